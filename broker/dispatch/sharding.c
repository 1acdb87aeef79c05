#include "broker/dispatch/sharding.h"

#include <inttypes.h>

/* Followed by the shard's number. */
#define SHARD_NAME_FORMAT SHARD_PREFIX "%.*s - "

#define SHARD_PREFIX "sharding: "

struct shard {
    struct change_waiter waiter;
    struct shard_setup *setup;
};

struct shard_setup {
    struct shard_setup **holder; /* NULL if nobody waits */
    shard_setup_done *done;
    void *context;
    struct catalog *catalog;
    struct slice exchange;
    size_t unfinished;
    struct amqp_refusal refusal; /* its code is 0 while all is well */
    struct shard shards[];
};

const struct exchange *sharding_find(const struct vhost *vhost, struct slice queue_name)
{
    const struct exchange *exchange = vhost_find_exchange(vhost, queue_name);
    bool is_sharded = exchange && exchange->settings.type == EXCHANGE_MODULUS_HASH;
    return is_sharded && !slice_table_get(vhost->queues, queue_name) ? exchange : NULL;
}

void sharding_list(const struct exchange *exchange, struct buffer *shards)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    const struct binding *binding;
    TAILQ_FOREACH (binding, &exchange->outbound, among_outbound) {
        struct destination *shard = binding->destination;
        if (destination_is_queue(shard) && destination_is_active(shard) &&
            g_hash_table_add(seen, shard))
            *BUFFER_PUSH(shards, struct queue_definition *) = AS_QUEUE(shard);
    }
}

static bool is_own_shard(struct slice name, struct slice prefix)
{
    return slice_starts_with(name, prefix) &&
           strspn((const char *)name.data + prefix.len, "0123456789") == name.len - prefix.len;
}

bool sharding_check_read(const struct access *access, struct slice queue_name,
                         struct amqp_refusal *refusal)
{
    if (!access_check(access, PERMISSION_READ, DEFINITION_QUEUE, queue_name, refusal))
        return false;
    const struct exchange *exchange = sharding_find(access->vhost, queue_name);
    if (!exchange)
        return true;
    g_autofree char *prefix = g_strdup_printf(SHARD_NAME_FORMAT, SLICE_ARG(queue_name));
    const struct binding *binding;
    TAILQ_FOREACH (binding, &exchange->outbound, among_outbound) {
        const struct destination *bound = binding->destination;
        if (destination_is_queue(bound) && !is_own_shard(bound->name, slice_of_string(prefix)) &&
            !access_check(access, PERMISSION_READ, DEFINITION_QUEUE, bound->name, refusal))
            return false;
    }
    return true;
}

const struct queue_definition *sharding_first_shard(const struct vhost *vhost,
                                                    struct slice queue_name)
{
    const struct exchange *exchange = sharding_find(vhost, queue_name);
    const struct binding *binding = exchange ? TAILQ_FIRST(&exchange->outbound) : NULL;
    while (binding && !destination_is_queue(binding->destination))
        binding = TAILQ_NEXT(binding, among_outbound);
    return binding ? AS_QUEUE(binding->destination) : NULL;
}

bool sharding_get_turn(struct slice queue_name, uint64_t *turn)
{
    g_autofree char *name = g_strndup((const char *)queue_name.data, queue_name.len);
    const char *separator = g_strrstr(name, " - ");
    if (!g_str_has_prefix(name, SHARD_PREFIX) || !separator)
        return false;
    *turn = (uint32_t)hash_checksum(slice_of(name, (size_t)(separator - name))) +
            g_ascii_strtoull(separator + strlen(" - "), NULL, 10);
    return true;
}

static void finish_one(struct shard_setup *setup, const struct amqp_refusal *refusal)
{
    if (refusal && !setup->refusal.code)
        setup->refusal = *refusal;
    if (--setup->unfinished > 0)
        return;
    if (setup->holder) {
        *setup->holder = NULL;
        setup->done(setup->context, setup->refusal.code ? &setup->refusal : NULL);
    }
    slice_free(&setup->exchange);
    g_free(setup);
}

/* Called once for the shard's declaration, and then for its binding. */
static void on_step_done(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                         struct destination *declared)
{
    struct shard_setup *setup = CONTAINER_OF(waiter, struct shard, waiter)->setup;
    if (!declared) {
        finish_one(setup, refusal);
        return;
    }
    const struct change bind = {.kind = CHANGE_BIND,
                                .vhost = declared->vhost->name,
                                .name = declared->name,
                                .source = setup->exchange};
    catalog_submit(setup->catalog, &bind, waiter);
}

static void declare_shard(struct shard_setup *setup, uint64_t index, const struct vhost *vhost,
                          bool durable)
{
    g_autofree char *name =
        g_strdup_printf(SHARD_NAME_FORMAT "%" PRIu64, SLICE_ARG(setup->exchange), index);
    const struct slice queue_name = slice_of_string(name);
    const struct queue_definition *existing = vhost_find_queue(vhost, queue_name);
    const struct change declare = {.kind = CHANGE_DECLARE_QUEUE,
                                   .vhost = vhost->name,
                                   .name = queue_name,
                                   .passive = existing != NULL, /* whatever its arguments */
                                   .durable = durable};
    setup->shards[index] = (struct shard){.waiter.done = on_step_done, .setup = setup};
    catalog_submit(setup->catalog, &declare, &setup->shards[index].waiter);
}

void shard_setup_start(struct shard_setup **setup, struct catalog *catalog,
                       const struct exchange *exchange, shard_setup_done *done, void *context)
{
    uint64_t count = exchange->settings.shard_count;
    struct shard_setup *started = g_malloc(sizeof(*started) + count * sizeof(struct shard));
    *started = (struct shard_setup){.holder = setup,
                                    .done = done,
                                    .context = context,
                                    .catalog = catalog,
                                    .exchange = slice_copy(exchange->base.name),
                                    .unfinished = count + 1};
    if (setup)
        *setup = started;
    for (uint64_t i = 0; i < count; i++)
        declare_shard(started, i, exchange->base.vhost, exchange->base.durable);
    finish_one(started, NULL);
}

void shard_setup_abandon(struct shard_setup **setup)
{
    if (*setup)
        (*setup)->holder = NULL;
    *setup = NULL;
}
