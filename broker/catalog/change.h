/* change.h: a request to change a definition. Every interface describes its wish this way, and the
 * catalog alone decides whether it is valid. */
#pragma once

#include "broker/catalog/definition.h"
#include "lib/base/slice.h"

enum change_kind {
    CHANGE_DECLARE_EXCHANGE,
    CHANGE_DELETE_EXCHANGE,
    CHANGE_DECLARE_QUEUE,
    CHANGE_DELETE_QUEUE,
    CHANGE_BIND,
    CHANGE_UNBIND,
    CHANGE_PUT_ENTRY,
    CHANGE_DELETE_ENTRY,
};

struct change {
    enum change_kind kind;
    /* Who asks. The user's permissions apply to exchanges, queues and bindings, unless it is empty;
     * who may change an entry is for the caller to decide. */
    struct slice user;
    uint64_t connection; /* for the rules on exclusive queues */
    struct slice vhost;
    struct slice name; /* of the exchange, queue or entry, or of a binding's destination */
    struct slice arguments;

    /* Declaring. An empty queue name asks for a generated one. */
    struct slice exchange_type;
    bool passive, durable, exclusive, auto_delete, internal;
    bool keeps_existing; /* however it differs, as an import does */

    /* Deleting. */
    bool if_unused;   /* exchanges only: a queue's consumers are not the catalog's to know */
    uint64_t only_id; /* unless 0, spares a later definition of the same name */

    /* Binding. */
    struct slice source, routing_key;
    bool to_exchange;

    /* Entries: see entry.h. With `passive`, the entry must exist already. */
    enum definition_kind entry_kind;
    struct slice scope;
    struct slice document; /* JSON text */
    bool only_if_absent;
    bool merges; /* members that it lacks keep their values, and null removes one */
};
