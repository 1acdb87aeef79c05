/* transaction.h: builds an etcd transaction. A zeroed one is empty.
 *
 * etcd tests every condition, nested ones too, before it performs any operation. It refuses a
 * transaction that writes a key twice. */
#pragma once

#include "lib/base/buffer.h"

/* What a stock etcd takes: this many operations, each of which may nest a few, and this many bytes
 * of keys and values. */
enum {
    ETCD_MOST_OPERATIONS = 122,
    ETCD_MOST_BYTES = 1400 * 1024,
};

struct etcd_operations {
    struct buffer text;
    size_t count;
};

struct etcd_transaction {
    struct etcd_operations conditions, then, otherwise;
};

/* False once there may be no room for another operation of half of ETCD_MOST_BYTES. */
bool etcd_transaction_has_room(const struct etcd_transaction *transaction);

/* Conditions on the revision of a key's last change, which is 0 if the key is absent. */
void etcd_require_revision(struct etcd_transaction *transaction, struct slice key,
                           uint64_t revision);
void etcd_require_at_least(struct etcd_transaction *transaction, struct slice key,
                           uint64_t revision);
void etcd_require_none_after(struct etcd_transaction *transaction, struct slice prefix,
                             uint64_t revision);

void etcd_get(struct etcd_operations *operations, struct slice key);

/* An empty value deletes the key. */
void etcd_put(struct etcd_operations *operations, struct slice key, struct slice value);
void etcd_delete_prefix(struct etcd_operations *operations, struct slice prefix);

/* Empties the nested transaction. */
void etcd_nest(struct etcd_operations *operations, struct etcd_transaction *nested);
