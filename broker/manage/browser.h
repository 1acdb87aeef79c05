/* browser.h: what pages of other sites may do. A browser sends its user's cached credentials with
 * any page's request, so a change must come from our own site or from one that is configured. */
#pragma once

#include "broker/node/http_config.h"
#include "lib/http/request.h"

/* The headers of every answer, CORS among them. `methods` is NULL except for OPTIONS. */
void browser_add_headers(const struct http_config *config, struct http_request *request,
                         const char *methods);

/* True also for every request that is not a browser's. */
bool browser_may_change(const struct http_config *config, const struct http_request *request);
