/* admission.h: checks a published message's properties, and acts on those that mean something to
 * the broker. Pure. */
#pragma once

#include "broker/catalog/access.h"
#include "broker/message/message.h"

struct admission {
    struct slice exchange, routing_key, properties;
    size_t body_room;
    const struct access *publisher;
    struct slice reply_address; /* of the channel's direct reply-to consumer; empty without one */
};

/* Returns a message that awaits its body, or NULL. Its properties are the publisher's own bytes,
 * unless a BCC header had to be removed or a reply address filled in. */
struct message *admit_message(const struct admission *admission, struct amqp_refusal *refusal);
