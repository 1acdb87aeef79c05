/* api_move.c: moves messages to another queue, or dead letters back to where they died.
 * A message is acknowledged only once its copy is confirmed, so a failure can repeat one but loses
 * none. Those that cannot move are held to the end, and then return to their places.
 * Any publisher can write the header that says where a message died, so a dead letter goes only to
 * a queue that the caller has listed. */
#include "broker/manage/destinations.h"
#include "broker/manage/errand.h"
#include "broker/manage/routes.h"
#include "broker/session/admission.h"

#define MAX_UNCONFIRMED_BYTES (16 * MIB)

enum {
    MAX_UNCONFIRMED = 256,
    MOST_DESTINATIONS = 1000
};

/* A copy that has been published. */
struct copy {
    uint64_t original_tag; /* 0 once it is resolved */
    size_t bytes;
    bool may_be_returned;
};

struct move {
    struct slice destination; /* its data is NULL for dead letters that go back */
    json_t *listed;           /* where those may go: a set of names */
    json_t *unlisted;         /* by name, the other queues that they would go to */
    int64_t wanted;
    bool is_getting;

    struct buffer copies; /* of struct copy, from first_number on */
    uint64_t first_number;
    size_t unconfirmed_bytes;

    json_int_t moved, kept;
    struct error reason; /* why the first that was kept could not move */
};

static void free_move(void *state)
{
    struct move *move = state;
    buffer_free(&move->copies);
    json_decref(move->listed);
    json_decref(move->unlisted);
    g_free(move);
}

static void keep(struct move *move, const char *reason)
{
    if (move->kept++ == 0)
        error_set(&move->reason, "%s", reason);
}

static void advance(struct errand *errand)
{
    struct move *move = errand->state;
    size_t unconfirmed = BUFFER_COUNT(&move->copies, struct copy);
    if (!errand->call->request || server_alarm(errand->call->manage->app.server))
        move->wanted = 0;
    if (move->is_getting)
        return;
    if (move->wanted > 0 && unconfirmed < MAX_UNCONFIRMED &&
        move->unconfirmed_bytes < MAX_UNCONFIRMED_BYTES) {
        move->wanted--;
        move->is_getting = true;
        errand_send(errand, &(struct amqp_method){.id = AMQP_BASIC_GET,
                                                  .queue = call_param(errand->call, "queue")});
    } else if (unconfirmed == 0) {
        errand_finish(errand);
    }
}

static void begin(struct errand *errand)
{
    errand_send(errand, &(struct amqp_method){.id = AMQP_CONFIRM_SELECT, .no_wait = true});
    advance(errand);
}

static bool drops_overflow(const struct queue_settings *settings)
{
    return settings->overflow == OVERFLOW_DROP_HEAD && !settings->dead_letters &&
           (settings->max_length != QUEUE_UNLIMITED ||
            settings->max_length_bytes != QUEUE_UNLIMITED);
}

static void count_unlisted(json_t *unlisted, struct slice name,
                           const struct queue_definition *queue)
{
    const json_t *row = json_object_getn(unlisted, (const char *)name.data, name.len);
    json_int_t earlier = json_integer_value(json_object_get(row, "messages"));
    if (earlier || json_object_size(unlisted) < MOST_DESTINATIONS)
        json_object_setn_new(unlisted, (const char *)name.data, name.len,
                             json_pack("{sI sb}", "messages", earlier + 1, "dead_letters",
                                       queue->settings.dead_letters));
}

static bool check_listed(struct move *move, const struct queue_definition *queue,
                         struct amqp_refusal *refusal)
{
    if (move->destination.data)
        return true;
    json_auto_t *name = json_from_bytes(queue->base.name);
    if (json_object_getn(move->listed, json_string_value(name), json_string_length(name)))
        return true;
    count_unlisted(move->unlisted, json_slice(name), queue);
    return amqp_refuse(refusal, AMQP_ACCESS_REFUSED, "%s is not among the destinations",
                       destination_describe(&queue->base).text);
}

/* Also for what the broker would refuse by closing the channel, or would confirm and drop. */
static bool check_copy(const struct errand *errand, const struct client_message *copy,
                       struct amqp_refusal *refusal)
{
    const struct call *call = errand->call;
    const struct access access = {call_catalog(call), call->caller.name, call_vhost(call)};
    struct slice name = copy->method.routing_key;
    if (!name.len || slice_equal(name, call_param(call, "queue")))
        return amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                           "it is not a dead letter of another queue");
    if (!access.vhost)
        return amqp_refuse(refusal, AMQP_NOT_FOUND, "the vhost has been deleted");
    const struct queue_definition *queue = vhost_find_queue(access.vhost, name);
    if (!queue)
        return refuse_missing(refusal, DEFINITION_QUEUE, access.vhost, name);
    if (!check_listed(errand->state, queue, refusal))
        return false;
    if (drops_overflow(&queue->settings))
        return amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                           "%s has a length limit, and might drop messages to make room",
                           destination_describe(&queue->base).text);
    struct message *message = admit_message(
        &(struct admission){.properties = copy->properties, .publisher = &access}, refusal);
    if (!message)
        return false;
    bool has_id = message_property(message, AMQP_MESSAGE_ID).len > 0;
    message_unref(message);
    return !has_id || !queue->settings.deduplication_window ||
           amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                       "%s deduplicates, and might drop it for its message_id",
                       destination_describe(&queue->base).text);
}

/* The default exchange would obey CC again, and the count belongs to the queue that it leaves. */
static void encode_without_residue(struct buffer *out, struct amqp_properties properties)
{
    struct buffer headers = {0};
    if (amqp_properties_has(&properties, AMQP_HEADERS)) {
        amqp_table_copy_except(&headers, properties.values[AMQP_HEADERS],
                               (const char *const[]){"CC", "x-delivery-count", NULL});
        amqp_properties_set(&properties, AMQP_HEADERS, buffer_slice(&headers));
    }
    amqp_properties_encode(out, &properties);
    buffer_free(&headers);
}

static void publish_copy(struct errand *errand, const struct client_message *original)
{
    struct move *move = errand->state;
    struct amqp_properties properties = {0};
    struct buffer encoded = {0};
    amqp_properties_decode(original->properties, &properties);
    encode_without_residue(&encoded, properties);
    struct slice queue = move->destination.data
                             ? move->destination
                             : amqp_table_get_string(amqp_properties_get(&properties, AMQP_HEADERS),
                                                     "x-last-death-queue");
    const struct client_message copy = {
        {.id = AMQP_BASIC_PUBLISH, .routing_key = queue, .mandatory = true},
        buffer_slice(&encoded),
        original->body};

    struct amqp_refusal refusal;
    if (check_copy(errand, &copy, &refusal)) {
        client_publish(errand->client, ERRAND_CHANNEL, &copy, NULL, NULL);
        *BUFFER_PUSH(&move->copies, struct copy) =
            (struct copy){.original_tag = original->method.delivery_tag, .bytes = copy.body.len};
        move->unconfirmed_bytes += copy.body.len;
    } else {
        keep(move, amqp_refusal_reason(&refusal));
    }
    buffer_free(&encoded);
}

/* A queue has just been deleted. A return has no number, so it may be any unconfirmed copy. */
static void doubt_copies(struct move *move)
{
    for (size_t i = 0; i < BUFFER_COUNT(&move->copies, struct copy); i++)
        BUFFER_ITEM(&move->copies, struct copy, i)->may_be_returned = true;
}

static void on_message(struct errand *errand, const struct client_message *message)
{
    struct move *move = errand->state;
    if (message->method.id == AMQP_BASIC_RETURN) {
        doubt_copies(move);
        return;
    }
    move->is_getting = false;
    /* What arrives later stays, or a message that dies again at once would go round for ever. */
    move->wanted = MIN(move->wanted, (int64_t)message->method.message_count);
    publish_copy(errand, message);
    errand_renew(errand);
    advance(errand);
}

static void resolve(struct errand *errand, struct copy *copy, bool is_accepted)
{
    struct move *move = errand->state;
    if (is_accepted && !copy->may_be_returned) {
        errand_send(errand, &(struct amqp_method){.id = AMQP_BASIC_ACK,
                                                  .delivery_tag = copy->original_tag});
        move->moved++;
    } else {
        keep(move, is_accepted ? "its destination was deleted meanwhile"
                               : "its destination refused it, being full or unavailable");
        move->wanted = 0;
    }
    move->unconfirmed_bytes -= copy->bytes;
    copy->original_tag = 0;
}

static void take_confirm(struct errand *errand, const struct amqp_method *confirm)
{
    struct move *move = errand->state;
    for (size_t i = 0; i < BUFFER_COUNT(&move->copies, struct copy); i++) {
        struct copy *copy = BUFFER_ITEM(&move->copies, struct copy, i);
        uint64_t number = move->first_number + i;
        if (copy->original_tag &&
            (confirm->multiple ? number <= confirm->delivery_tag : number == confirm->delivery_tag))
            resolve(errand, copy, confirm->id == AMQP_BASIC_ACK);
    }
    while (buffer_len(&move->copies) && !BUFFER_ITEM(&move->copies, struct copy, 0)->original_tag) {
        BUFFER_SHIFT(&move->copies, struct copy);
        move->first_number++;
    }
}

static void on_method(struct errand *errand, const struct amqp_method *method)
{
    struct move *move = errand->state;
    if (method->id == AMQP_BASIC_ACK || method->id == AMQP_BASIC_NACK) {
        take_confirm(errand, method);
    } else if (method->id == AMQP_BASIC_GET_EMPTY) {
        move->is_getting = false;
        move->wanted = 0;
    } else {
        return;
    }
    advance(errand);
}

static void answer(struct errand *errand)
{
    const struct move *move = errand->state;
    const char *alarm = server_alarm(errand->call->manage->app.server);
    const char *reason = move->kept ? move->reason.text : alarm;
    call_reply(errand->call, MHD_HTTP_OK,
               json_pack("{sI sI so* sO*}", "moved", move->moved, "kept", move->kept, "reason",
                         json_from_text(reason), "unlisted", move->unlisted));
}

static bool read_destinations(const struct input *body, struct move *move)
{
    move->listed = json_object();
    move->unlisted = json_object();
    const json_t *names = input_member(body, "destinations");
    bool is_list = json_is_array(names);
    for (size_t i = 0; is_list && i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        is_list = json_object_setn_new(move->listed, json_string_value(name),
                                       json_string_length(name), json_true()) == 0;
    }
    return is_list || error_set(body->error, "'destinations' must be an array of queues' names");
}

static bool read_order(struct call *call, struct move *move)
{
    const struct input *body = &call->body;
    bool goes_back = call->route->variant;
    if (!input_integer(body, "count", 1, INT64_MAX, &move->wanted))
        return false;
    if (goes_back)
        return read_destinations(body, move);
    return input_required_name(body, "destination", &move->destination) &&
           (!slice_equal(move->destination, call_param(call, "queue")) ||
            error_set(body->error, "the destination is the queue itself"));
}

static bool check_way(const struct call *call, const struct move *move,
                      struct amqp_refusal *refusal)
{
    const struct access access = {call_catalog(call), call->caller.name, call_vhost(call)};
    return access_check(&access, PERMISSION_WRITE, DEFINITION_EXCHANGE, SLICE(""), refusal) &&
           (!move->destination.data || vhost_find_queue(access.vhost, move->destination) ||
            refuse_missing(refusal, DEFINITION_QUEUE, access.vhost, move->destination));
}

static void start(struct call *call)
{
    static const struct errand_steps steps = {begin, on_method, on_message, .answer = answer,
                                              .returns_unseen = true};
    if (!queue_in_path(call))
        return;
    struct move *move = call_keep(call, g_new(struct move, 1), free_move);
    *move = (struct move){.wanted = INT64_MAX, .first_number = 1};
    const char *alarm = server_alarm(call->manage->app.server);
    struct amqp_refusal refusal;
    if (!read_order(call, move))
        call_reject_body(call);
    else if (!check_way(call, move, &refusal))
        call_refuse(call, &refusal);
    else if (alarm)
        call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE, "publishing is blocked: %s", alarm);
    else
        errand_start(call, call_vhost(call), &steps, move);
}

const struct route move_routes[] = {
    {"POST", "/api/queues/{vhost}/{queue}/move", ACCESS_VHOST, .handle = start},
    {"POST", "/api/queues/{vhost}/{queue}/send-back", ACCESS_VHOST, start, .variant = true},
    {0},
};
