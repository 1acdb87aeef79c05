/* body.h: reads a call's body within its route's limits. A large one is parsed on a worker. */
#pragma once

#include "broker/manage/call.h"

/* Sets call->body and calls `then`, unless the call is refused or its client goes. */
void body_read(struct call *call, void (*then)(struct call *call));
