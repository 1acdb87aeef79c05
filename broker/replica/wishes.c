#include "broker/replica/wishes.h"

#include "broker/catalog/policy.h"
#include "broker/dispatch/sharding.h"
#include "lib/amqp/table.h"
#include "lib/base/hash.h"

enum {
    DEFAULT_REPLICAS = 3
};

bool wishes_need_majority(const struct destination *destination)
{
    return destination_is_quorum_queue(destination);
}

static bool says(const json_t *policy, const char *key, const char *value)
{
    return g_strcmp0(json_string_value(json_object_get(policy, key)), value) == 0;
}

bool wishes_sync_by_hand(const struct destination *destination)
{
    json_auto_t *policy = policy_effective_definition(destination);
    return says(policy, "ha-sync-mode", "manual");
}

static int64_t integer_argument(const struct destination *destination, const char *name)
{
    struct amqp_value value;
    int64_t integer = 0;
    if (amqp_table_find(destination->arguments, slice_of_string(name), &value))
        amqp_value_to_integer(value, &integer);
    return integer;
}

static size_t wished_count(const struct destination *destination, const json_t *policy,
                           const struct placement *current)
{
    int64_t count = 0;
    if (wishes_need_majority(destination)) {
        count = MAX(integer_argument(destination, "x-quorum-target-group-size"),
                    json_integer_value(json_object_get(policy, "target-group-size")));
        count = MAX(count, current->ordered_count);
        if (count <= 0)
            count = integer_argument(destination, "x-quorum-initial-group-size");
    } else if (says(policy, "ha-mode", "all")) {
        count = MOST_REPLICAS;
    } else if (says(policy, "ha-mode", "exactly")) {
        count = json_integer_value(json_object_get(policy, "ha-params"));
    }
    return count > 0 ? (size_t)MIN(count, MOST_REPLICAS) : DEFAULT_REPLICAS;
}

/* True for every member unless the policy lists nodes. */
static bool is_named(const json_t *policy, const struct peer *peer)
{
    const json_t *names = json_object_get(policy, "ha-params");
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (g_strcmp0(json_string_value(json_array_get(names, i)), peer->name) == 0)
            return true;
    }
    return !says(policy, "ha-mode", "nodes");
}

static void add_named(struct peers *peers, const json_t *policy, const struct placement *current,
                      struct placement *wished)
{
    for (guint i = 0; i < peers->all->len; i++) {
        const struct peer *peer = peers_at(peers, i);
        if (peer->is_member && is_named(policy, peer) &&
            (peer->is_linked || placement_has(current, peer->id)))
            placement_set(wished, peer->id, REPLICA_JOINING);
    }
}

static const struct peer *least_loaded(const struct peers *peers, const struct placement *without)
{
    const struct peer *best = NULL;
    for (guint i = 0; i < peers->all->len; i++) {
        const struct peer *peer = peers_at(peers, i);
        if (!peer->is_member || !peer->is_linked || placement_has(without, peer->id))
            continue;
        if (!best || (peer->is_fit != best->is_fit ? peer->is_fit
                                                   : peer->replica_count < best->replica_count))
            best = peer;
    }
    return best;
}

size_t wishes_count(const struct destination *destination, const struct placement *current)
{
    json_auto_t *policy = policy_effective_definition(destination);
    return wished_count(destination, policy, current);
}

struct placement wishes_replicas(struct peers *peers, const struct destination *destination,
                                 const struct placement *current)
{
    json_auto_t *policy = policy_effective_definition(destination);
    struct placement wished = {0};
    if (says(policy, "ha-mode", "nodes")) {
        add_named(peers, policy, current, &wished);
        if (wished.count == 0) /* as in RabbitMQ, it then stays where it is */
            placement_set(&wished, current->leader, REPLICA_JOINING);
        return wished;
    }

    size_t count = wished_count(destination, policy, current);
    if (current->leader != current->leaving)
        placement_set(&wished, current->leader, REPLICA_JOINING);
    for (int state = REPLICA_IN_SYNC; state >= REPLICA_JOINING; state--) {
        for (size_t i = 0; i < current->count && wished.count < count; i++) {
            if (current->states[i] == state && current->members[i] != current->leaving &&
                peers_get(peers, current->members[i])->is_member)
                placement_set(&wished, current->members[i], REPLICA_JOINING);
        }
    }
    const struct peer *newcomer;
    while (wished.count < count && (newcomer = least_loaded(peers, &wished)))
        placement_set(&wished, newcomer->id, REPLICA_JOINING);
    return wished;
}

static struct slice locator_of(const struct destination *destination, const json_t *policy,
                               const char *default_locator)
{
    static const char *const names[] = {"x-queue-leader-locator", "x-queue-master-locator"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        struct slice argument = amqp_table_get_string(destination->arguments, names[i]);
        if (argument.len > 0)
            return argument;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *value = json_string_value(json_object_get(policy, names[i] + strlen("x-")));
        if (value)
            return slice_of_string(value);
    }
    return slice_of_string(default_locator);
}

static size_t load_of(const struct peer *peer)
{
    return peer->leader_count + peer->chosen_count;
}

struct peer *wishes_first_leader(struct peers *peers, const struct destination *destination,
                                 const char *default_locator)
{
    struct peer *self = peers_get(peers, peers->fabric->self);
    json_auto_t *policy = policy_effective_definition(destination);
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    for (guint i = 0; i < peers->all->len; i++) {
        struct peer *peer = peers_at(peers, i);
        if (peer->is_linked && peer->is_fit && is_named(policy, peer))
            g_ptr_array_add(candidates, peer);
    }
    if (candidates->len == 0 || (destination_is_queue(destination) && AS_QUEUE(destination)->owner))
        return self;

    uint64_t turn;
    struct slice locator = locator_of(destination, policy, default_locator);
    if (sharding_get_turn(destination->name, &turn))
        return candidates->pdata[turn % candidates->len];
    if (slice_equal(locator, SLICE("random"))) {
        struct slice id = slice_of(&destination->definition.id, sizeof(destination->definition.id));
        return candidates->pdata[hash_checksum(id) % candidates->len];
    }

    bool has_self = g_ptr_array_find(candidates, self, NULL);
    struct peer *best = has_self ? self : candidates->pdata[0];
    if (has_self && slice_equal(locator, SLICE("client-local")))
        return self;
    for (guint i = 0; i < candidates->len; i++) {
        if (load_of(candidates->pdata[i]) < load_of(best))
            best = candidates->pdata[i];
    }
    return best;
}
