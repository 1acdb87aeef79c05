/* hashing.c: exchanges that pick one destination by a hash of the message.
 * The choice depends only on names and weights, so it is the same after a restart. */
#include "broker/route/internal.h"

#include "lib/amqp/table.h"
#include "lib/base/order.h"

#include <math.h>

struct candidate {
    struct destination *destination;
    uint64_t name_hash;
    uint64_t weight;
};

static int compare_candidates(gconstpointer left, gconstpointer right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->destination == b->destination)
        return order_u64(a->weight, b->weight);
    int order = slice_compare(a->destination->name, b->destination->name);
    return order ? order
                 : (int)a->destination->definition.kind - (int)b->destination->definition.kind;
}

/* Each destination once, in order of name. Built when a message first needs it. */
static const GArray *candidates_of(struct exchange *exchange)
{
    if (exchange->route_index)
        return exchange->route_index;
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    const struct binding *binding;
    TAILQ_FOREACH (binding, &exchange->outbound, among_outbound) {
        struct candidate candidate = {binding->destination,
                                      hash_checksum(binding->destination->name),
                                      exchange_binding_weight(binding->routing_key)};
        if (binding_is_in_effect(binding))
            g_array_append_val(all, candidate);
    }
    g_array_sort(all, compare_candidates);

    struct candidate *candidates = (void *)all->data;
    guint kept = 0;
    for (guint i = 0; i < all->len; i++) {
        if (kept == 0 || candidates[kept - 1].destination != candidates[i].destination)
            candidates[kept++] = candidates[i];
    }
    return exchange->route_index = g_array_set_size(all, kept);
}

static void forget_candidates(struct binding *binding)
{
    router_forget_exchange(binding->source);
}

static void free_index(void *index)
{
    g_array_unref(index);
}

static void match_modulus(struct routing *routing, struct exchange *exchange,
                          struct slice routing_key)
{
    const GArray *candidates = candidates_of(exchange);
    if (candidates->len == 0)
        return;
    guint chosen = hash_checksum(routing_key) % candidates->len;
    routing_reach(routing, g_array_index(candidates, struct candidate, chosen).destination);
}

static struct slice hashed_part(const struct exchange_settings *settings,
                                const struct message *message, struct slice routing_key)
{
    struct amqp_value header = {0};
    if (settings->hash_source == HASH_PROPERTY)
        return message_property(message, settings->hash_property);
    if (settings->hash_source == HASH_ROUTING_KEY)
        return routing_key;
    amqp_table_find(message_property(message, AMQP_HEADERS), settings->hash_header, &header);
    return header.bytes;
}

/* Weighted rendezvous hashing: each destination draws a lot for the key, and the best one wins. So
 * a destination that comes or goes moves only its own share of the keys. */
static void match_consistent(struct routing *routing, struct exchange *exchange,
                             struct slice routing_key)
{
    const GArray *candidates = candidates_of(exchange);
    uint64_t key_hash =
        hash_checksum(hashed_part(&exchange->settings, routing->message, routing_key));
    struct destination *best = NULL;
    double best_score = -INFINITY;
    for (guint i = 0; i < candidates->len; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        const uint64_t pair[] = {htole64(key_hash), htole64(candidate->name_hash)};
        double lot = (double)((hash_checksum(slice_of(pair, sizeof(pair))) >> 11) + 1) * 0x1p-53;
        double score = log(lot) / (double)candidate->weight;
        if (score > best_score && destination_is_active(candidate->destination)) {
            best_score = score;
            best = candidate->destination;
        }
    }
    if (best)
        routing_reach(routing, best);
}

const struct exchange_behaviour modulus_hash_behaviour = {.add = forget_candidates,
                                                          .remove = forget_candidates,
                                                          .free_index = free_index,
                                                          .match = match_modulus};

const struct exchange_behaviour consistent_hash_behaviour = {.add = forget_candidates,
                                                             .remove = forget_candidates,
                                                             .free_index = free_index,
                                                             .match = match_consistent};
