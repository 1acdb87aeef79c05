/* gate.h: the checks that every request passes before its route's handler sees it, in this order:
 * path, method, origin, login, role, vhost, body. The context of both handlers is the manage. */
#pragma once

#include "broker/manage/call.h"
#include "broker/session/login.h"
#include "lib/http/server.h"

http_handler gate_serve_api, gate_serve_prometheus;

/* For a deputy's call, whose caller the other member has checked. */
void gate_serve_member(struct call *call);

/* Checks the login's credentials, waits out the throttle, and then answers 401 or calls `admit`,
 * with the caller's name set. */
void gate_check_login(struct call *call, struct login login, void (*admit)(struct call *call));
