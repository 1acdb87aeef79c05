#include "ledger_rig.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "node_rig.h"

struct counted_job {
    struct job job;
    struct job *inner;
    struct ledger_node *node;
};

static void run_counted(struct job *job)
{
    struct job *inner = CONTAINER_OF(job, struct counted_job, job)->inner;
    inner->run(inner);
}

static void finish_counted(struct job *job)
{
    struct counted_job *counted = CONTAINER_OF(job, struct counted_job, job);
    counted->node->jobs--;
    counted->inner->finish(counted->inner);
    g_free(counted);
}

static void submit_counted(struct worker *worker, struct job *job)
{
    struct ledger_node *node = CONTAINER_OF(worker, struct ledger_node, worker);
    struct counted_job *counted = g_new(struct counted_job, 1);
    *counted = (struct counted_job){{run_counted, finish_counted}, job, node};
    node->jobs++;
    worker_submit(node->rig->pool, &counted->job);
}

static void home_alone(uint64_t member, struct buffer *home)
{
    buffer_append(home, SLICE("alone on "));
    buffer_append_u8(home, (uint8_t)('0' + member));
}

static void advance_placement(struct slice placement, struct buffer *advanced)
{
    buffer_append(advanced, SLICE("after "));
    buffer_append(advanced, placement);
}

static void choose_home(void *context G_GNUC_UNUSED, const struct destination *destination,
                        struct buffer *home)
{
    buffer_append(home, destination->policy ? destination->policy->policy.name : SLICE("home"));
}

int ledger_rig_set_up(void **state)
{
    struct ledger_rig *rig = *state = g_new0(struct ledger_rig, 1);
    log_set_level(g_getenv("WARREN_TEST_LOG") ? LOG_LEVEL_DEBUG : LOG_LEVEL_NONE);
    rig->loop = loop_new();
    rig->pool = worker_pool_new(rig->loop, 1);
    etcd_server_open(&rig->server, NULL);
    relay_open(&rig->relay, rig->loop, &rig->server);
    for (size_t i = 0; i < RIG_NODES; i++) {
        struct ledger_node *node = &rig->nodes[i];
        *node = (struct ledger_node){.rig = rig,
                                     .directory = g_dir_make_tmp("warren-ledger-XXXXXX", NULL),
                                     .worker.submit = submit_counted};
        node->options =
            (struct ledger_options){.etcd.loop = rig->loop,
                                    .prefix = "/warren/test/",
                                    .data_dir = node->directory,
                                    .member = i + 1,
                                    .keeps_copy = true,
                                    .catalog = test_catalog_options(rig->loop, &node->worker),
                                    .home_alone = home_alone,
                                    .advance_placement = advance_placement};
    }
    rig->a = &rig->nodes[0];
    rig->b = &rig->nodes[1];
    rig->relayed = &rig->nodes[2];
    return 0;
}

int ledger_rig_tear_down(void **state)
{
    struct ledger_rig *rig = *state;
    for (size_t i = 0; i < RIG_NODES; i++) {
        ledger_node_stop(&rig->nodes[i]);
        run_command("rm -r '%s'", rig->nodes[i].directory);
        g_free(rig->nodes[i].directory);
    }
    relay_close(&rig->relay);
    etcd_server_close(&rig->server);
    worker_pool_free(rig->pool);
    loop_free(rig->loop);
    g_free(rig);
    return 0;
}

void ledger_rig_settle(struct ledger_rig *rig)
{
    uint64_t least = UINT64_MAX;
    for (const struct ledger_node *node = rig->nodes; node < rig->nodes + RIG_NODES; node++) {
        if (node->ledger && ledger_state(node->ledger) == LEDGER_UP)
            least = MIN(least, ledger_applied(node->ledger));
    }
    for (const struct ledger_node *node = rig->nodes; node < rig->nodes + RIG_NODES; node++) {
        if (node->ledger && !rig->withholds_settling)
            ledger_settle(node->ledger, MIN(least, ledger_applied(node->ledger)));
    }
}

static void on_progress(struct ledger_observer *observer)
{
    ledger_rig_settle(CONTAINER_OF(observer, struct ledger_node, observer)->rig);
}

void ledger_node_open(struct ledger_node *node)
{
    struct ledger_rig *rig = node->rig;
    const char *endpoints[] = {node == rig->relayed ? rig->relay.endpoint : rig->server.endpoint,
                               NULL};
    struct ledger_options options = node->options;
    options.etcd.endpoints = endpoints;
    struct error error;
    node->ledger = ledger_open(&options, &error);
    assert_non_null(node->ledger);
    node->catalog = ledger_catalog(node->ledger);
    node->observer = (struct ledger_observer){.progressed = on_progress};
    ledger_observe(node->ledger, &node->observer);
    catalog_choose_homes(node->catalog, choose_home, NULL);
}

void ledger_node_await(struct ledger_node *node, enum ledger_state state)
{
    TURN_UNTIL(node->rig->loop, ledger_state(node->ledger) == state);
}

void ledger_node_start(struct ledger_node *node)
{
    ledger_node_open(node);
    ledger_node_await(node, LEDGER_UP);
}

void ledger_node_stop(struct ledger_node *node)
{
    if (!node->ledger)
        return;
    ledger_stop(node->ledger);
    turn(node->rig->loop);
    TURN_UNTIL(node->rig->loop, node->jobs == 0);
    g_clear_pointer(&node->ledger, ledger_free);
}

struct ledger_rig *ledger_rig_start_all(void **state)
{
    struct ledger_rig *rig = *state;
    for (size_t i = 0; i < RIG_NODES; i++)
        ledger_node_open(&rig->nodes[i]);
    for (size_t i = 0; i < RIG_NODES; i++)
        ledger_node_await(&rig->nodes[i], LEDGER_UP);
    return rig;
}

void ledger_node_catch_up(struct ledger_node *node)
{
    uint64_t now_ns = clock_monotonic_ns();
    TURN_UNTIL(node->rig->loop, ledger_current_as_of_ns(node->ledger) > now_ns);
}

static void on_verdict(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                       struct destination *declared)
{
    struct verdict *verdict = CONTAINER_OF(waiter, struct verdict, waiter);
    assert_false(verdict->has_come);
    verdict->has_come = true;
    verdict->id = declared ? declared->definition.id : 0;
    if (refusal)
        verdict->refusal = *refusal;
}

void verdict_ask(struct verdict *verdict, struct catalog *catalog, struct change change)
{
    if (change.vhost.len == 0 && !change.entry_kind)
        change.vhost = SLICE("/");
    *verdict = (struct verdict){.waiter.done = on_verdict};
    catalog_submit(catalog, &change, &verdict->waiter);
}

enum amqp_reply_code verdict_await(struct verdict *verdict, struct loop *loop)
{
    TURN_UNTIL(loop, verdict->has_come);
    return verdict->refusal.code;
}

uint64_t ledger_node_change(struct ledger_node *node, struct change change)
{
    struct verdict verdict;
    verdict_ask(&verdict, node->catalog, change);
    verdict_await(&verdict, node->rig->loop);
    assert_string_equal(verdict.refusal.text, "");
    return verdict.id;
}

struct change queue_declaration(const char *name)
{
    return (struct change){
        .kind = CHANGE_DECLARE_QUEUE, .name = slice_of_string(name), .durable = true};
}

struct change queue_deletion(const char *name)
{
    return (struct change){.kind = CHANGE_DELETE_QUEUE, .name = slice_of_string(name)};
}

struct queue_definition *ledger_node_queue(const struct ledger_node *node, const char *name)
{
    const struct vhost *vhost = catalog_find_vhost(node->catalog, SLICE("/"));
    return vhost ? vhost_find_queue(vhost, slice_of_string(name)) : NULL;
}

static void count_one(void *count, const struct ledger_record *record)
{
    *(size_t *)count += !slice_starts_with(record->name, SLICE("run-"));
}

size_t ledger_node_count(const struct ledger_node *node, enum ledger_family family)
{
    size_t count = 0;
    ledger_each(node->ledger, family, count_one, &count);
    return count;
}

struct ledger_record ledger_node_placement(const struct ledger_node *node, uint64_t queue)
{
    const struct id_name name = ledger_name_of_id(queue);
    struct ledger_record record =
        ledger_read(node->ledger, LEDGER_PLACEMENTS, slice_of_string(name.text));
    record.name = (struct slice){0};
    return record;
}

static void note_outcome(void *context, struct slice name G_GNUC_UNUSED, enum swap_outcome outcome)
{
    *(int *)context = (int)outcome;
}

enum swap_outcome ledger_node_place(struct ledger_node *node, uint64_t queue, const char *value)
{
    const struct id_name name = ledger_name_of_id(queue);
    int outcome = -1;
    ledger_swap(node->ledger,
                &(struct ledger_swap){.family = LEDGER_PLACEMENTS,
                                      .name = slice_of_string(name.text),
                                      .revision = ledger_node_placement(node, queue).revision,
                                      .value = slice_of_string(value),
                                      .ended = note_outcome,
                                      .context = &outcome});
    TURN_UNTIL(node->rig->loop, outcome >= 0);
    return outcome;
}
