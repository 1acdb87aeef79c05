/* change.h: a request to change a definition. Every interface describes its wish this way, and the
 * catalog alone decides whether it is valid. */
#pragma once

#include "lib/base/slice.h"

enum change_kind {
    CHANGE_DECLARE_EXCHANGE,
    CHANGE_DELETE_EXCHANGE,
    CHANGE_DECLARE_QUEUE,
    CHANGE_DELETE_QUEUE,
    CHANGE_BIND,
    CHANGE_UNBIND,
};

struct change {
    enum change_kind kind;
    uint64_t connection; /* who asks, for the rules on exclusive queues */
    struct slice vhost;
    struct slice name; /* of the exchange or queue, or of a binding's destination */
    struct slice arguments;

    /* Declaring. An empty queue name asks for a generated one. */
    struct slice exchange_type;
    bool passive, durable, exclusive, auto_delete, internal;

    /* Deleting. */
    bool if_unused;   /* exchanges only: a queue's consumers are not the catalog's to know */
    uint64_t only_id; /* unless 0, spares a later definition of the same name */

    /* Binding. */
    struct slice source, routing_key;
    bool to_exchange;
};
