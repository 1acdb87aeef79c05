#include "broker/link/links.h"

#include "broker/link/federation.h"
#include "broker/link/shovel.h"
#include "broker/session/connection.h"

enum {
    DIAL_THREADS = 4,
    POLL_MS = 200 /* for who should run what, in a cluster */
};

/* An exchange or queue whose policy asks for federation. */
struct federated {
    struct links *links;
    struct destination *destination;
    GPtrArray *running; /* of struct federation */
    bool is_here;
    struct task review, on_demand;
};

struct links {
    struct link_host host;
    struct link_totals totals;
    struct cluster *cluster;
    struct catalog_observer observer;
    GHashTable *shovels;   /* from a parameter's entry to its link */
    GHashTable *federated; /* by destination */
    struct task review_shovels;

    uint64_t self, runners[MOST_MEMBERS]; /* the members that take links */
    size_t runner_count;
    struct timer poll;
};

static uint64_t claim_of(uint64_t member, uint64_t id)
{
    const uint64_t pair[] = {member, id};
    return hash_checksum(slice_of(pair, sizeof(pair)));
}

/* The highest claim wins, so when a member goes only its own links move. */
static bool is_ours(const struct links *links, uint64_t id)
{
    if (!links->cluster)
        return true;
    uint64_t winner = 0;
    for (size_t i = 0; i < links->runner_count; i++) {
        if (!winner || claim_of(links->runners[i], id) > claim_of(winner, id))
            winner = links->runners[i];
    }
    return winner == links->self;
}

/* True if they have changed. A node that is out of touch, or unfit, leaves its links to others. */
static bool find_runners(struct links *links)
{
    g_autofree struct cluster_status *status = g_new(struct cluster_status, 1);
    cluster_get_status(links->cluster, status);
    uint64_t runners[MOST_MEMBERS];
    size_t count = 0;
    for (size_t i = 0; i < status->member_count && status->standing.holds_lease; i++) {
        if (status->members[i].is_running && status->members[i].is_fit)
            runners[count++] = status->members[i].id;
    }
    bool is_same = count == links->runner_count &&
                   memcmp(runners, links->runners, count * sizeof(runners[0])) == 0;
    memcpy(links->runners, runners, count * sizeof(runners[0]));
    links->runner_count = count;
    links->self = status->self;
    return !is_same;
}

static void review_shovels(struct task *task)
{
    struct links *links = CONTAINER_OF(task, struct links, review_shovels);
    if (links->cluster)
        find_runners(links); /* or a new shovel may start on two members, and then move */
    CATALOG_EACH_ENTRY (entry, links->host.options->catalog, DEFINITION_PARAMETER, SLICE("")) {
        if (!slice_equal(entry->key.scope, SLICE(SHOVEL_COMPONENT)))
            continue;
        struct link *link = g_hash_table_lookup(links->shovels, entry);
        bool should_run = is_ours(links, entry->definition.id);
        if (link && (!should_run || !shovel_is_current(link, entry))) {
            shovel_stop(link, false);
            link = NULL;
            g_hash_table_remove(links->shovels, entry);
        }
        if (!link && should_run)
            g_hash_table_insert(links->shovels, entry, shovel_start(&links->host, entry));
    }
}

static void follow_demand(struct federated *federated)
{
    struct dispatch *dispatch = federated->links->host.options->dispatch;
    if (!destination_is_queue(federated->destination))
        return;
    bool is_wanted = dispatch_watch_demand(dispatch, federated->destination, &federated->on_demand);
    for (guint i = 0; i < federated->running->len; i++)
        link_set_wanted(&((struct federation *)federated->running->pdata[i])->link, is_wanted);
}

static void on_demand(struct task *task)
{
    follow_demand(CONTAINER_OF(task, struct federated, on_demand));
}

static bool runs_here(const struct federated *federated)
{
    const struct links *links = federated->links;
    const struct destination *destination = federated->destination;
    if (destination_is_queue(destination))
        return dispatch_runs_here(links->host.options->dispatch, destination);
    /* A built-in exchange has no id. */
    return is_ours(links,
                   destination->vhost->entry.definition.id ^ hash_checksum(destination->name));
}

/* Whether both make the same things upstream, so that the one carries on from the other. */
static bool is_successor(const json_t *upstream, const json_t *earlier)
{
    const json_t *exchange = json_object_get(upstream, "exchange");
    const json_t *earlier_exchange = json_object_get(earlier, "exchange");
    bool is_same_place =
        json_equal(json_object_get(upstream, "upstream"), json_object_get(earlier, "upstream")) ||
        json_equal(json_object_get(upstream, "uri"), json_object_get(earlier, "uri"));
    return is_same_place &&
           (exchange == earlier_exchange || json_equal(exchange, earlier_exchange));
}

/* Stops the links that are not wanted as they are, and takes the others off the list. */
static void stop_unwanted(struct federated *federated, json_t *wanted)
{
    for (guint i = federated->running->len; i-- > 0;) {
        struct federation *federation = federated->running->pdata[i];
        size_t same = SIZE_MAX;
        bool has_successor = false;
        for (size_t j = 0; j < json_array_size(wanted); j++) {
            has_successor |= is_successor(json_array_get(wanted, j), federation->upstream);
            if (json_equal(json_array_get(wanted, j), federation->upstream))
                same = j;
        }
        if (same != SIZE_MAX && federated->is_here)
            json_array_remove(wanted, same);
        else
            federation_stop(g_ptr_array_remove_index(federated->running, i), !has_successor);
    }
}

static void forget_federated(struct federated *federated, bool is_for_good)
{
    struct links *links = federated->links;
    for (guint i = 0; i < federated->running->len; i++)
        federation_stop(federated->running->pdata[i], is_for_good);
    if (destination_is_queue(federated->destination))
        dispatch_watch_demand(links->host.options->dispatch, federated->destination, NULL);
    g_hash_table_remove(links->federated, federated->destination);
    task_cancel(&federated->review);
    task_cancel(&federated->on_demand);
    g_ptr_array_unref(federated->running);
    g_free(federated);
}

static void review_federated(struct task *task)
{
    struct federated *federated = CONTAINER_OF(task, struct federated, review);
    const struct link_host *host = &federated->links->host;
    struct destination *destination = federated->destination;
    if (!federation_is_asked_for(destination)) {
        forget_federated(federated, true);
        return;
    }
    json_auto_t *wanted = federation_upstreams(host->options->catalog, destination);
    federated->is_here = runs_here(federated);
    stop_unwanted(federated, wanted);
    for (size_t i = 0; federated->is_here && i < json_array_size(wanted); i++)
        g_ptr_array_add(
            federated->running,
            (destination_is_queue(destination) ? federated_queue_start : federated_exchange_start)(
                host, json_array_get(wanted, i), destination));
    follow_demand(federated);
}

static void note_destination(struct links *links, struct destination *destination)
{
    struct federated *federated = g_hash_table_lookup(links->federated, destination);
    if (!federated && federation_is_asked_for(destination)) {
        federated = g_new(struct federated, 1);
        *federated = (struct federated){.links = links,
                                        .destination = destination,
                                        .running = g_ptr_array_new(),
                                        .review.run = review_federated,
                                        .on_demand.run = on_demand};
        g_hash_table_insert(links->federated, destination, federated);
    }
    if (federated)
        loop_defer(links->host.options->loop, &federated->review);
}

static void note_binding(const struct links *links, const struct binding *binding, bool is_added)
{
    const struct federated *federated = g_hash_table_lookup(links->federated, binding->source);
    for (guint i = 0; federated && i < federated->running->len; i++)
        federated_exchange_note_binding(federated->running->pdata[i], binding, is_added);
}

static void note_parameter(struct links *links, const struct entry *entry)
{
    struct loop *loop = links->host.options->loop;
    if (slice_equal(entry->key.scope, SLICE(SHOVEL_COMPONENT))) {
        loop_defer(loop, &links->review_shovels);
        return;
    }
    GHashTableIter all;
    struct federated *federated;
    g_hash_table_iter_init(&all, links->federated);
    while (g_hash_table_iter_next(&all, NULL, (gpointer *)&federated)) {
        if (slice_equal(federated->destination->vhost->name, entry->key.vhost))
            loop_defer(loop, &federated->review);
    }
}

static void on_changed(struct catalog_observer *observer, struct definition *definition)
{
    struct links *links = CONTAINER_OF(observer, struct links, observer);
    if (definition->kind == DEFINITION_PARAMETER)
        note_parameter(links, AS_ENTRY(definition));
    else if (definition->kind == DEFINITION_BINDING)
        note_binding(links, AS_BINDING(definition), true);
    else if (!definition_is_entry(definition))
        note_destination(links, AS_DESTINATION(definition));
}

static void on_removed(struct catalog_observer *observer, struct definition *definition)
{
    struct links *links = CONTAINER_OF(observer, struct links, observer);
    gpointer found;
    if (definition->kind == DEFINITION_BINDING)
        note_binding(links, AS_BINDING(definition), false);
    else if (g_hash_table_steal_extended(links->shovels, definition, NULL, &found))
        shovel_stop(found, true);
    else if (definition->kind == DEFINITION_PARAMETER)
        note_parameter(links, AS_ENTRY(definition));
    else if ((found = g_hash_table_lookup(links->federated, definition)))
        forget_federated(found, true);
}

static void poll_cluster(struct task *task)
{
    struct links *links = CONTAINER_OF(task, struct links, poll.task);
    const struct server_options *options = links->host.options;
    timer_set_within(options->timetable, &links->poll, POLL_MS);
    if (find_runners(links))
        loop_defer(options->loop, &links->review_shovels);
    GHashTableIter all;
    struct federated *federated;
    g_hash_table_iter_init(&all, links->federated);
    while (g_hash_table_iter_next(&all, NULL, (gpointer *)&federated)) {
        if (federated->is_here != runs_here(federated))
            loop_defer(options->loop, &federated->review);
        else if (federated->is_here)
            follow_demand(federated); /* it may have stopped and started again in between */
    }
}

struct links *links_open(struct server *server, const struct alarms *alarms,
                         struct cluster *cluster)
{
    const struct server_options *options = &server->options;
    struct links *links = g_new(struct links, 1);
    *links = (struct links){
        .host = {options, server, alarms, worker_pool_new(options->loop, DIAL_THREADS),
                 &links->totals},
        .cluster = cluster,
        .observer = {.added = on_changed, .changed = on_changed, .removed = on_removed},
        .shovels = g_hash_table_new(NULL, NULL),
        .federated = g_hash_table_new(NULL, NULL),
        .review_shovels.run = review_shovels,
        .poll.task.run = poll_cluster};
    if (cluster)
        poll_cluster(&links->poll.task);
    catalog_each(options->catalog, on_changed, &links->observer);
    catalog_observe(options->catalog, &links->observer);
    loop_defer(options->loop, &links->review_shovels);
    return links;
}

void links_close(struct links *links)
{
    catalog_stop_observing(links->host.options->catalog, &links->observer);
    task_cancel(&links->review_shovels);
    timer_cancel(&links->poll);
    g_autoptr(GPtrArray) shovels = links_shovels(links);
    for (guint i = 0; i < shovels->len; i++)
        shovel_stop(shovels->pdata[i], false);
    GList *all = g_hash_table_get_values(links->federated);
    for (const GList *item = all; item; item = item->next)
        forget_federated(item->data, false);
    g_list_free(all);
}

void links_free(struct links *links)
{
    worker_pool_free(links->host.worker);
    g_hash_table_destroy(links->shovels);
    g_hash_table_destroy(links->federated);
    g_free(links);
}

static void add_shovel(gpointer entry G_GNUC_UNUSED, gpointer link, gpointer array)
{
    g_ptr_array_add(array, link);
}

GPtrArray *links_shovels(const struct links *links)
{
    GPtrArray *array = g_ptr_array_new();
    g_hash_table_foreach(links->shovels, add_shovel, array);
    return array;
}

/* A link is the first member of its federation. */
static void add_federations(gpointer destination G_GNUC_UNUSED, gpointer federated, gpointer array)
{
    g_ptr_array_extend(array, ((struct federated *)federated)->running, NULL, NULL);
}

GPtrArray *links_federations(const struct links *links)
{
    GPtrArray *array = g_ptr_array_new();
    g_hash_table_foreach(links->federated, add_federations, array);
    return array;
}
