/* agent_check.h: answers HAProxy's agent check with one line, from the latest verdict. */
#pragma once

#include "lbagent/health.h"
#include "lib/base/loop.h"
#include "lib/net/address.h"

struct agent_check;

/* Borrows health until agent_check_close(). */
struct agent_check *agent_check_open(struct loop *loop, const union address *address,
                                     const struct health *health, struct error *error);
void agent_check_close(struct agent_check *check);
