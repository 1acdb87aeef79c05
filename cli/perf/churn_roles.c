/* churn_roles.c: actors that make something and remove it again, one step at a time. */
#include "cli/perf/actor.h"

#include <inttypes.h>

/* False if the scene is ending. */
static bool begin_cycle(struct actor *actor)
{
    struct scene *scene = actor->scene;
    if (scene->is_ending)
        return false;
    scene->awaited++;
    g_snprintf(actor->name, sizeof(actor->name), "%s.%" PRIu64, scene->topology.name,
               scene->names_made++);
    return true;
}

static void end_cycle(const struct actor *actor)
{
    actor->scene->awaited--;
    actor->scene->driver->progress++;
}

static void leave(struct actor *actor, const struct amqp_method *channel_open_ok G_GNUC_UNUSED)
{
    client_close(actor->line->client);
}

static void begin_visits(struct actor *actor)
{
    if (begin_cycle(actor))
        leave(actor, NULL);
}

static void visit_again(struct actor *actor)
{
    end_cycle(actor);
    if (begin_cycle(actor))
        line_connect(actor->line, actor->scene->driver);
}

const struct role role_visitor = {
    .begin = begin_visits, .on_reply = leave, .on_closed = visit_again};

static void declare(struct actor *actor)
{
    bool is_durable = actor->scene->shape->persistent;
    if (begin_cycle(actor))
        actor_send(actor, &(struct amqp_method){.id = AMQP_QUEUE_DECLARE,
                                                .queue = slice_of_string(actor->name),
                                                .durable = is_durable,
                                                .exclusive = !is_durable});
}

static void delete_or_declare(struct actor *actor, const struct amqp_method *reply)
{
    if (reply->id == AMQP_QUEUE_DECLARE_OK) {
        actor_send(actor, &(struct amqp_method){.id = AMQP_QUEUE_DELETE,
                                                .queue = slice_of_string(actor->name)});
        return;
    }
    end_cycle(actor);
    declare(actor);
}

const struct role role_declarer = {.begin = declare, .on_reply = delete_or_declare};

static void send_binding(const struct actor *actor, enum amqp_method_id id)
{
    const struct topology *topology = &actor->scene->topology;
    actor_send(actor, &(struct amqp_method){.id = id,
                                            .queue = slice_of_string(topology->queues[0]),
                                            .exchange = topology->exchange,
                                            .routing_key = slice_of_string(actor->name)});
}

static void add_binding(struct actor *actor)
{
    if (begin_cycle(actor))
        send_binding(actor, AMQP_QUEUE_BIND);
}

static void unbind_or_bind(struct actor *actor, const struct amqp_method *reply)
{
    if (reply->id == AMQP_QUEUE_BIND_OK) {
        send_binding(actor, AMQP_QUEUE_UNBIND);
        return;
    }
    end_cycle(actor);
    add_binding(actor);
}

const struct role role_binder = {.begin = add_binding, .on_reply = unbind_or_bind};
