/* http_check.h: answers HTTP health checks from the latest verdict. */
#pragma once

#include "lbagent/health.h"
#include "lib/http/server.h"

/* Borrows health until http_server_close(). */
struct http_server *http_check_open(struct loop *loop, const union address *address,
                                    struct health *health, struct error *error);
