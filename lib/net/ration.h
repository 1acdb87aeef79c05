/* ration.h: runs a thread's costly tasks in order, but only a few milliseconds of them per loop
 * turn, so that a burst of TLS handshakes does not stall the streams that are open. */
#pragma once

#include "lib/base/loop.h"

/* Like loop_defer(), except that the task may wait for a later turn. */
void ration_defer(struct loop *loop, struct task *task);
