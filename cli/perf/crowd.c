#include "cli/perf/crowd.h"

#include "cli/perf/actor.h"
#include "cli/perf/report.h"

#include <inttypes.h>

enum {
    CONSUMERS_PER_CONNECTION = 100
};

/* There are `connections` times `channels` leads, and `consumers` partners. */
static const struct cast {
    const struct role *lead, *partner;
} casts[] = {
    [WORKLOAD_CROWD] = {&role_sender, &role_receiver},
    [WORKLOAD_POLLING] = {&role_sender, &role_poller},
    [WORKLOAD_RPC] = {&role_caller, &role_server},
    [WORKLOAD_CONNECTION_CHURN] = {&role_visitor, NULL},
    [WORKLOAD_QUEUE_CHURN] = {&role_declarer, NULL},
    [WORKLOAD_BINDING_CHURN] = {&role_binder, NULL},
};

/* A connection whose channels, from the first, are actors of one role. */
struct troupe {
    struct line line;
    const struct role *role;
    size_t count;
    struct actor actors[];
};

static struct troupe *troupe_of(struct line *line)
{
    return CONTAINER_OF(line, struct troupe, line);
}

static bool is_cast(const struct troupe *troupe, uint16_t channel, bool can_take_it,
                    enum amqp_method_id id)
{
    return (can_take_it && channel >= 1 && channel <= troupe->count) ||
           driver_fail(troupe->line.driver, "the broker sent %s unasked", amqp_method_name(id));
}

static void on_reply(struct line *line, uint16_t channel, const struct amqp_method *reply)
{
    struct troupe *troupe = troupe_of(line);
    if (is_cast(troupe, channel, troupe->role->on_reply, reply->id))
        troupe->role->on_reply(&troupe->actors[channel - 1], reply);
}

static void on_delivery(struct line *line, uint16_t channel, const struct client_message *message)
{
    struct troupe *troupe = troupe_of(line);
    if (is_cast(troupe, channel, troupe->role->on_message, message->method.id))
        troupe->role->on_message(&troupe->actors[channel - 1], message);
}

static void on_closed(struct line *line)
{
    struct troupe *troupe = troupe_of(line);
    if (troupe->role->on_closed)
        troupe->role->on_closed(troupe->actors);
}

static bool add_troupe(struct scene *scene, GPtrArray *troupes, const struct role *role,
                       size_t count)
{
    struct troupe *troupe = g_malloc0(sizeof(*troupe) + count * sizeof(struct actor));
    struct line *line = &troupe->line;
    g_ptr_array_add(troupes, troupe);
    troupe->role = role;
    troupe->count = count;
    bool ok = line_open(line, scene->driver);
    for (size_t i = 0; ok && i < count; i++) {
        ok = i == 0 || line_open_channel(line);
        troupe->actors[i] = (struct actor){.scene = scene, .line = line, .channel = line->channel};
        ok = ok && (!role->prepare || role->prepare(&troupe->actors[i]));
    }
    ok = line_settle(line);
    line->on_reply = on_reply;
    line->on_delivery = on_delivery;
    line->on_closed = on_closed;
    return ok;
}

static bool assemble(struct scene *scene, GPtrArray *troupes, const struct cast *cast)
{
    const struct shape *shape = scene->shape;
    size_t channels = cast->lead->on_closed ? 1 : MAX(shape->channels, 1);
    driver_begin(scene->driver, "connecting");
    bool ok = true;
    for (size_t i = 0; ok && i < shape->connections; i++)
        ok = add_troupe(scene, troupes, cast->lead, channels);
    for (size_t i = 0; ok && cast->partner && i < shape->consumers; i += CONSUMERS_PER_CONNECTION)
        ok = add_troupe(scene, troupes, cast->partner,
                        MIN(shape->consumers - i, CONSUMERS_PER_CONNECTION));
    return ok;
}

static void cue(const GPtrArray *troupes, bool is_end)
{
    for (guint t = 0; t < troupes->len; t++) {
        struct troupe *troupe = troupes->pdata[t];
        void (*action)(struct actor *) = is_end ? troupe->role->end : troupe->role->begin;
        for (size_t i = 0; action && i < troupe->count; i++)
            action(&troupe->actors[i]);
    }
}

static bool finish(struct scene *scene)
{
    struct driver *driver = scene->driver;
    scene->is_ending = true;
    driver_begin(driver, "waiting for the last messages and replies");
    while (scene->awaited > 0 || scene->received < scene->sent)
        if (!driver_turn(driver))
            return error_wrap(&driver->error, "%" PRIu64 " of %" PRIu64 " messages arrived",
                              scene->received, scene->sent);
    return (scene->received == scene->sent && scene->sequence_balance == 0) ||
           driver_fail(driver, "messages were duplicated or lost");
}

static void dismiss(gpointer pointer)
{
    struct troupe *troupe = pointer;
    troupe->line.on_closed = NULL;
    line_close(&troupe->line);
    for (size_t i = 0; i < troupe->count; i++) {
        buffer_free(&troupe->actors[i].properties);
        buffer_free(&troupe->actors[i].held_tags);
        confirms_free(&troupe->actors[i].confirms);
    }
    g_free(troupe);
}

bool crowd_run(struct driver *driver, const struct workload *workload)
{
    /* The topology is that of a steady workload with one queue. */
    struct workload setting = *workload;
    setting.kind = workload->kind == WORKLOAD_BINDING_CHURN ? WORKLOAD_TOPIC : WORKLOAD_DIRECT;
    setting.shape.queues = 1;
    struct scene scene = {.driver = driver,
                          .shape = &workload->shape,
                          .body = g_malloc0(workload->shape.body_bytes + 1),
                          .random = g_rand_new_with_seed(1)};
    topology_init(&scene.topology, &setting, driver->options);
    GPtrArray *troupes = g_ptr_array_new_with_free_func(dismiss);
    struct round rounds[MAX_ROUNDS];

    if (topology_declare(&scene.topology, driver) &&
        assemble(&scene, troupes, &casts[workload->kind])) {
        cue(troupes, false);
        if (report_rounds(driver, scene.topology.name, NULL, rounds) && finish(&scene))
            cue(troupes, true);
    }
    driver_begin(driver, "closing");
    g_ptr_array_unref(troupes);
    if (topology_delete(&scene.topology, driver))
        report_print(driver, workload, rounds, (size_t)driver->options->rounds);

    topology_free(&scene.topology);
    g_queue_clear(&scene.stalled);
    g_rand_free(scene.random);
    g_free(scene.body);
    return !driver->failed;
}
