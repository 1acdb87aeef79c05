/* routes.h: the tables of routes. */
#pragma once

#include "broker/manage/route.h"

extern const struct route about_routes[];
