/* agent_check.h: answers HAProxy's agent check with one line, from the latest verdict.
 *
 * A checker that first sends the line "even" is told 100% whatever the load. Any other line, or a
 * moment's silence, gets the node's weight. */
#pragma once

#include "lbagent/health.h"
#include "lib/base/loop.h"
#include "lib/net/address.h"

struct agent_check;

/* Borrows health until agent_check_close(), and then until the loop has run out. */
struct agent_check *agent_check_open(struct loop *loop, const union address *address,
                                     struct health *health, struct error *error);
void agent_check_close(struct agent_check *check);
