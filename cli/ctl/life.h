/* life.h: stop_app and start_app, for the commands that do them on the way. Both wait. */
#pragma once

#include "cli/ctl/ctl.h"

bool life_stop_app(struct ctl *ctl);
bool life_start_app(struct ctl *ctl);
