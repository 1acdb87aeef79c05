/* pages.h: serves the web console's files, which need no login. */
#pragma once

#include "broker/manage/route.h"
#include "broker/node/http_config.h"
#include "lib/http/request.h"

/* `path` is the request's, without the prefix. False, and no answer, unless it is the console's. */
bool pages_serve(const struct http_config *config, struct http_request *request, struct path path);
