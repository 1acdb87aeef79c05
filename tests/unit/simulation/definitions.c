/* definitions.c: the shared catalog. Everything is declared once on a standalone node, whose
 * records each host then applies to a catalog in memory. */
#include "world.h"

#include "broker/catalog/sharing.h"

const char *const target_names[TARGETS] = {"plain",         "pair",    "quorum", "priority",
                                           "deduplicating", "limited", "single", "rejecting",
                                           "delays",        "dead",    "due"};

static const char *const arguments[TARGETS] = {
    [TARGET_QUORUM] = "x-queue-type=quorum x-delivery-limit=100000",
    [TARGET_PRIORITY] = "x-max-priority=2",
    [TARGET_DEDUPLICATING] = "x-deduplication-window=1000",
    [TARGET_LIMITED] = "x-max-length=8 x-overflow=reject-publish",
    [TARGET_SINGLE_ACTIVE] = "x-single-active-consumer=true",
    [TARGET_REJECTING] = "x-dead-letter-exchange=amq.direct x-dead-letter-routing-key=dead"};

#define EXACTLY(count) "\"ha-mode\": \"exactly\", \"ha-params\": " #count
#define BY_HAND ", \"ha-sync-mode\": \"manual\""
static const char *const policies[POLICIES] = {
    EXACTLY(3),
    EXACTLY(1),
    EXACTLY(2),
    EXACTLY(3) BY_HAND,
    EXACTLY(4) BY_HAND,
    "\"ha-mode\": \"all\"",
    "\"ha-mode\": \"nodes\", \"ha-params\": [\"node1\", \"node2\"]"};

/* Records are kept as pairs of long strings: a name and a value. */
static struct node *standalone;
static struct buffer entry_records[POLICIES];

static void keep_record(void *records, struct slice name, struct slice value)
{
    buffer_append_long_string(records, name);
    buffer_append_long_string(records, value);
}

static void put_policy(const char *name, const char *pattern, const char *definition)
{
    g_autofree char *document =
        g_strdup_printf("{\"pattern\": \"%s\", \"definition\": {%s}}", pattern, definition);
    node_submit(standalone,
                (struct change){.kind = CHANGE_PUT_ENTRY,
                                .entry_kind = DEFINITION_POLICY,
                                .name = slice_of_string(name),
                                .document = slice_of_string(document)},
                "");
}

void definitions_prepare(void)
{
    standalone = node_new(0);
    put_policy("fixed", "^pair$", EXACTLY(2));
    for (size_t i = POLICIES; i-- > 0;) {
        put_policy("changing", "^(plain|priority|deduplicating|rejecting|delays)$", policies[i]);
        catalog_export_records(standalone->catalog, keep_record, &entry_records[i]);
    }
    for (enum target target = 0; target < TARGETS; target++) {
        if (target == TARGET_DELAYS)
            node_declare_delays(standalone, target_names[target]);
        else
            node_declare_queue(standalone, target_names[target],
                               arguments[target] ? arguments[target] : "");
    }
    node_bind(standalone, "amq.direct", "dead");
    node_bind(standalone, "delays", "due");
}

void definitions_release(void)
{
    g_clear_pointer(&standalone, node_free);
    for (size_t i = 0; i < POLICIES; i++)
        buffer_free(&entry_records[i]);
}

struct declaration {
    struct host *declarer;
    bool is_past_entries;
    struct target_state *next; /* whose record comes next, if it is a target's */
};

static void choose_home(void *context, const struct destination *destination, struct buffer *home)
{
    struct declaration *declaration = context;
    struct host *declarer = declaration->declarer;
    enum target target = 0;
    while (!slice_equal(destination->name, slice_of_string(target_names[target])))
        target++;
    struct target_state *state = &declarer->world->targets[target];
    state->id = destination->definition.id;
    slice_free(&catalog_find_by_id(standalone->catalog, state->id)->home); /* the last schedule's */
    declaration->is_past_entries = true;
    declaration->next = state;
    if (!state->is_used)
        return;
    replication_choose_home(declarer->replication, destination, home);
    REQUIRE(placement_decode(buffer_slice(home), &state->stored.placement), "a home is malformed");
}

static void keep_if_used(void *context, struct slice name, struct slice value)
{
    struct declaration *declaration = context;
    struct target_state *state = g_steal_pointer(&declaration->next);
    if (state)
        keep_record(&state->record, name, value);
    if (state ? state->is_used : declaration->is_past_entries)
        keep_record(&declaration->declarer->world->queue_records, name, value);
}

void definitions_declare(struct host *declarer)
{
    struct declaration declaration = {.declarer = declarer};
    catalog_choose_homes(standalone->catalog, choose_home, &declaration);
    catalog_export_records(standalone->catalog, keep_if_used, &declaration);
    catalog_choose_homes(standalone->catalog, NULL, NULL);
}

static void apply(struct catalog *catalog, const struct buffer *records)
{
    for (struct reader reader = reader_of(buffer_slice(records)); reader.rest.len > 0;) {
        struct slice name = read_long_string(&reader);
        catalog_apply(catalog, name, read_long_string(&reader), (struct slice){0}, 1);
    }
    catalog_end_update(catalog);
}

void definitions_follow(struct host *host)
{
    const struct world *world = host->world;
    if (host->policy != world->policy)
        apply(host->catalog, &entry_records[world->policy]);
    host->policy = world->policy;
    if (!host->has_queues && buffer_len(&world->queue_records) > 0) {
        apply(host->catalog, &world->queue_records);
        host->has_queues = true;
    }
    for (const struct target_state *state = world->targets; state < world->targets + TARGETS;
         state++) {
        if (!state->is_deleted || !catalog_find_by_id(host->catalog, state->id))
            continue;
        struct reader record = reader_of(buffer_slice(&state->record));
        struct slice name = read_long_string(&record);
        catalog_apply(host->catalog, name, (struct slice){0}, read_long_string(&record), 1);
        catalog_end_update(host->catalog);
    }
}

static void ignore_change(struct catalog_sharer *sharer G_GNUC_UNUSED)
{
}

void definitions_open(struct host *host)
{
    static struct catalog_sharer deaf = {.wake = ignore_change}; /* a condemned queue stays */
    const struct catalog_options options = test_catalog_options(host->rig->options.loop, NULL);
    host->catalog = catalog_new_shared(&options, &deaf);
    host->policy = POLICIES;
    host->has_queues = false;
    definitions_follow(host);
}

enum target target_of_id(const struct world *world, uint64_t id)
{
    enum target target = 0;
    while (target < TARGETS && world->targets[target].id != id)
        target++;
    return target;
}

enum target any_target(const struct world *world)
{
    enum target target;
    do
        target = (enum target)below(world, TARGETS);
    while (!world->targets[target].is_used);
    return target;
}
