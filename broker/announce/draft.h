/* draft.h: a message of the broker's own, while it is being written. For any thread. */
#pragma once

#include "broker/message/message.h"
#include "lib/amqp/table.h"

/* Zeroed but for the exchange and the key, it is an empty transient message. */
struct draft {
    const char *exchange;
    struct slice routing_key, body;
    const char *content_type; /* or NULL */
    uint64_t time_ms;         /* or 0 */
    bool persistent;
    struct buffer headers;
};

/* For a value whose size or depth a client chose: adds the header only if a consumer could still be
 * sent the message. */
bool draft_try_put(struct draft *draft, struct slice name, struct amqp_value value);

/* Returns the only reference to the message, and frees the headers. */
struct message *draft_finish(struct draft *draft);
