/* core_settings.h: the settings that are members of struct config itself. */
#pragma once

#include "broker/node/setting.h"

extern const struct setting core_settings[];
