/* messaging_roles.c: the ways in which an actor can publish and consume. */
#include "cli/perf/actor.h"

#define REPLY_TO SLICE("amq.rabbitmq.reply-to")

static struct slice queue_of(const struct actor *actor)
{
    return slice_of_string(actor->scene->topology.queues[0]);
}

static void publish_to(const struct actor *actor, struct slice queue, struct slice body)
{
    const struct client_message message = {
        .method = {.id = AMQP_BASIC_PUBLISH, .routing_key = queue},
        .properties = buffer_slice(&actor->properties),
        .body = body};
    client_publish(actor->line->client, actor->channel, &message, NULL, NULL);
}

static bool has_sequence(const struct scene *scene)
{
    return scene->shape->body_bytes >= sizeof(uint64_t);
}

static void send_messages(const struct actor *actor, uint64_t count)
{
    struct scene *scene = actor->scene;
    const struct slice queue = queue_of(actor);
    for (; count > 0; count--, scene->sent++) {
        if (has_sequence(scene)) {
            store_u64(scene->body, scene->sent);
            scene->sequence_balance += scene->sent;
        }
        publish_to(actor, queue, slice_of(scene->body, scene->shape->body_bytes));
    }
}

static void encode_properties(struct actor *actor, struct slice reply_to)
{
    const uint8_t persistent = AMQP_PERSISTENT;
    struct amqp_properties properties = {0};
    if (actor->scene->shape->persistent)
        amqp_properties_set(&properties, AMQP_DELIVERY_MODE, slice_of(&persistent, 1));
    if (reply_to.len > 0)
        amqp_properties_set(&properties, AMQP_REPLY_TO, reply_to);
    amqp_properties_encode(&actor->properties, &properties);
}

/* Senders, with confirms or transactions */

static uint64_t room_in_window(const struct scene *scene)
{
    uint64_t end = scene->received + scene->shape->window;
    return scene->shape->window ? end - MIN(end, scene->sent) : UINT64_MAX;
}

static bool may_send(struct actor *actor)
{
    struct scene *scene = actor->scene;
    if (scene->is_ending || actor->is_stalled)
        return false;
    actor->is_stalled = room_in_window(scene) == 0;
    if (actor->is_stalled)
        g_queue_push_tail(&scene->stalled, actor);
    return !actor->is_stalled;
}

static void send_more(struct actor *actor)
{
    struct scene *scene = actor->scene;
    if (!may_send(actor))
        return;
    if (scene->shape->commit_every) {
        send_messages(actor, scene->shape->commit_every);
        actor_send(actor, &(struct amqp_method){.id = AMQP_TX_COMMIT});
        scene->awaited++;
        return;
    }
    uint64_t count =
        MIN(scene->shape->unconfirmed - actor->confirms.outstanding, room_in_window(scene));
    send_messages(actor, count);
    confirms_expect(&actor->confirms, count);
    scene->awaited += count;
}

static bool prepare_sender(struct actor *actor)
{
    const struct shape *shape = actor->scene->shape;
    encode_properties(actor, (struct slice){0});
    if (!shape->commit_every && !shape->unconfirmed)
        return driver_fail(actor->scene->driver, "--unconfirmed must be at least 1 here");
    return line_request(
        actor->line,
        &(struct amqp_method){.id = shape->commit_every ? AMQP_TX_SELECT : AMQP_CONFIRM_SELECT});
}

static void take_confirm(struct actor *actor, const struct amqp_method *reply)
{
    struct scene *scene = actor->scene;
    struct error error;
    uint64_t outstanding = actor->confirms.outstanding;
    if (reply->id == AMQP_TX_COMMIT_OK)
        scene->awaited--;
    else if (reply->id != AMQP_BASIC_ACK)
        driver_fail(scene->driver, "the broker answered a publish with %s",
                    amqp_method_name(reply->id));
    else if (!confirms_settle(&actor->confirms, reply->delivery_tag, reply->multiple, &error))
        driver_fail(scene->driver, "%s", error.text);
    scene->awaited -= outstanding - actor->confirms.outstanding;
    send_more(actor);
}

const struct role role_sender = {
    .prepare = prepare_sender, .begin = send_more, .on_reply = take_confirm};

/* Receivers */

/* Senders go on once half of the window is free, so that they send in batches. */
static void count_received(struct scene *scene, struct slice body)
{
    if (body.len != scene->shape->body_bytes) {
        driver_fail(scene->driver, "a foreign or damaged body of %zu bytes arrived", body.len);
        return;
    }
    scene->sequence_balance -= has_sequence(scene) ? load_u64(body.data) : 0;
    scene->received++;
    scene->driver->progress++;
    if (G_LIKELY(scene->stalled.length == 0) || room_in_window(scene) <= scene->shape->window / 2)
        return;
    for (guint left = scene->stalled.length; left > 0; left--) {
        struct actor *sender = g_queue_pop_head(&scene->stalled);
        sender->is_stalled = false;
        send_more(sender);
    }
}

static bool subscribe(const struct actor *actor, struct slice queue, bool no_ack)
{
    const struct amqp_method qos = {.id = AMQP_BASIC_QOS,
                                    .prefetch_count = (uint16_t)actor->scene->shape->prefetch};
    return line_request(actor->line, &qos) &&
           line_request(actor->line, &(struct amqp_method){.id = AMQP_BASIC_CONSUME,
                                                           .queue = queue,
                                                           .consumer_tag = SLICE("perf"),
                                                           .no_ack = no_ack});
}

static bool prepare_receiver(struct actor *actor)
{
    return subscribe(actor, queue_of(actor), actor->scene->shape->ack_every == 0);
}

/* One by one, in a random order. */
static void acknowledge_held(struct actor *actor)
{
    struct amqp_method ack = {.id = AMQP_BASIC_ACK};
    for (size_t left = BUFFER_COUNT(&actor->held_tags, uint64_t); left > 0; left--) {
        size_t index = left > 1 ? (size_t)g_rand_int(actor->scene->random) % left : 0;
        uint64_t *tag = BUFFER_ITEM(&actor->held_tags, uint64_t, index);
        ack.delivery_tag = *tag;
        *tag = *BUFFER_ITEM(&actor->held_tags, uint64_t, left - 1);
        actor_send(actor, &ack);
    }
    buffer_truncate(&actor->held_tags, 0);
}

static void receive(struct actor *actor, const struct client_message *message)
{
    const struct shape *shape = actor->scene->shape;
    count_received(actor->scene, message->body);
    if (!shape->ack_every)
        return;
    *BUFFER_PUSH(&actor->held_tags, uint64_t) = message->method.delivery_tag;
    size_t held = BUFFER_COUNT(&actor->held_tags, uint64_t);
    if (held == shape->ack_every || held == shape->prefetch)
        acknowledge_held(actor);
}

const struct role role_receiver = {
    .prepare = prepare_receiver, .on_message = receive, .end = acknowledge_held};

/* Pollers */

static void poll_queue(struct actor *actor)
{
    struct scene *scene = actor->scene;
    if (scene->is_ending && scene->received >= scene->sent)
        return;
    actor_send(actor, &(struct amqp_method){.id = AMQP_BASIC_GET,
                                            .queue = queue_of(actor),
                                            .no_ack = scene->shape->ack_every == 0});
    scene->awaited++;
}

static void poll_again(struct actor *actor, const struct amqp_method *empty G_GNUC_UNUSED)
{
    actor->scene->awaited--;
    poll_queue(actor);
}

static void receive_and_poll(struct actor *actor, const struct client_message *message)
{
    receive(actor, message);
    poll_again(actor, NULL);
}

const struct role role_poller = {.begin = poll_queue,
                                 .on_reply = poll_again,
                                 .on_message = receive_and_poll,
                                 .end = acknowledge_held};

/* Callers, and the servers that return their bodies by direct reply-to */

static bool prepare_caller(struct actor *actor)
{
    encode_properties(actor, REPLY_TO);
    return subscribe(actor, REPLY_TO, true);
}

static void call(struct actor *actor)
{
    if (!actor->scene->is_ending)
        send_messages(actor, 1);
}

static void call_again(struct actor *actor, const struct client_message *reply)
{
    count_received(actor->scene, reply->body);
    call(actor);
}

const struct role role_caller = {
    .prepare = prepare_caller, .begin = call, .on_message = call_again};

static bool prepare_server(struct actor *actor)
{
    return subscribe(actor, queue_of(actor), true);
}

static void answer(struct actor *actor, const struct client_message *request)
{
    struct amqp_properties properties;
    if (amqp_properties_decode(request->properties, &properties))
        publish_to(actor, amqp_properties_get(&properties, AMQP_REPLY_TO), request->body);
    else
        driver_fail(actor->scene->driver, "a request arrived with damaged properties");
}

const struct role role_server = {.prepare = prepare_server, .on_message = answer};
