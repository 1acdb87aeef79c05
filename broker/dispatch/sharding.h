/* sharding.h: an x-modulus-hash exchange as one logical queue, made of the queues bound to it. */
#pragma once

#include "broker/catalog/access.h"
#include "lib/base/buffer.h"

/* The exchange that stands for a queue of this name; NULL if there is none, or a real queue. */
const struct exchange *sharding_find(const struct vhost *vhost, struct slice queue_name);

/* Appends each struct queue_definition * that is bound to the exchange, once. */
void sharding_list(const struct exchange *exchange, struct buffer *shards);

/* NULL if the name is no sharded queue's, or it has no shard. */
const struct queue_definition *sharding_first_shard(const struct vhost *vhost,
                                                    struct slice queue_name);

/* Checks the permission to read a queue that may be sharded. That covers its own shards, but not
 * other queues bound to the exchange, since binding one takes only the permission to write. */
bool sharding_check_read(const struct access *access, struct slice queue_name,
                         struct amqp_refusal *refusal);

/* If the name is a shard's, gives a number that rises by one from each shard to the next. */
bool sharding_get_turn(struct slice queue_name, uint64_t *turn);

/* Declares and binds the shards that an exchange asks for, unless they exist. Calls `done` once,
 * with the first refusal if there is one, and perhaps before returning. */
struct shard_setup;
typedef void shard_setup_done(void *context, const struct amqp_refusal *refusal);

/* *setup is NULL again by the time that `done` is called. If nobody waits, pass NULL for both. */
void shard_setup_start(struct shard_setup **setup, struct catalog *catalog,
                       const struct exchange *exchange, shard_setup_done *done, void *context);

/* The set-up carries on, but `done` is not called. Does nothing if *setup is NULL. */
void shard_setup_abandon(struct shard_setup **setup);
