/* trail.h: the list that a federated message or binding carries of the brokers that it has passed,
 * newest first, which keeps it from going round in a loop. */
#pragma once

#include "lib/amqp/table.h"

#define RECEIVED_FROM_HEADER "x-received-from"

/* `trail` is the contents of an array of tables. */
bool trail_has(struct slice trail, struct slice cluster, struct slice vhost);

/* Whether a message with these headers may be passed on to that vhost of that cluster. */
bool trail_allows(struct slice headers, uint64_t max_hops, struct slice cluster,
                  struct slice vhost);

/* Appends the table with `entry` at the front of the named array. */
void trail_extend(struct buffer *out, struct slice table, const char *name, struct slice entry);
