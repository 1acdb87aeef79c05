/* declaring.c: the methods that declare, bind, purge and delete exchanges and queues. */
#include "broker/session/channel.h"

enum {
    MOST_DECLARATION_ATTEMPTS = 5
};

struct name {
    uint8_t bytes[UINT8_MAX];
};

/* A queue.declare, kept in case the queue that it finds is just being deleted. */
struct declaration {
    struct change change;
    unsigned attempts;
    uint8_t bytes[]; /* its name and arguments */
};

typedef void change_handler(struct change_waiter *, const struct amqp_refusal *,
                            struct destination *);

/* RabbitMQ drops line breaks from the names in these methods. */
static struct slice without_line_breaks(struct slice text, struct name *storage)
{
    size_t len = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] != '\r' && text.data[i] != '\n')
            storage->bytes[len++] = text.data[i];
    }
    return slice_of(storage->bytes, len);
}

static struct channel *channel_of(struct change_waiter *waiter)
{
    return CONTAINER_OF(waiter, struct channel, change);
}

static void submit(struct channel *channel, struct change *change, change_handler *done)
{
    change->user = channel->connection->user;
    change->connection = channel->connection->id;
    change->vhost = channel->connection->vhost->name;
    channel->change.done = done;
    channel_wait(channel);
    catalog_submit(channel_server(channel)->catalog, change, &channel->change);
}

static void reply_or_fail(void *context, const struct amqp_refusal *refusal)
{
    struct channel *channel = context;
    /* A reply's id follows its request's, with one exception. */
    enum amqp_method_id reply = channel->method_id == AMQP_EXCHANGE_UNBIND ? AMQP_EXCHANGE_UNBIND_OK
                                                                           : channel->method_id + 1;
    if (refusal)
        channel_fail(channel, refusal);
    else
        channel_finish(channel, &(struct amqp_method){
                                    .id = reply,
                                    .message_count = wire_count(channel->inquiry.message_count),
                                });
}

static void on_changed(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                       struct destination *declared G_GNUC_UNUSED)
{
    reply_or_fail(channel_of(waiter), refusal);
}

static void on_exchange_declared(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                                 struct destination *declared)
{
    struct channel *channel = channel_of(waiter);
    if (declared && AS_EXCHANGE(declared)->settings.shard_count > 0)
        shard_setup_start(&channel->shard_setup, channel_server(channel)->catalog,
                          AS_EXCHANGE(declared), reply_or_fail, channel);
    else
        reply_or_fail(channel, refusal);
}

void on_exchange_declare(struct channel *channel, const struct amqp_method *method)
{
    struct name name;
    submit(channel,
           &(struct change){.kind = CHANGE_DECLARE_EXCHANGE,
                            .name = without_line_breaks(method->exchange, &name),
                            .exchange_type = method->exchange_type,
                            .arguments = method->arguments,
                            .passive = method->passive,
                            .durable = method->durable,
                            .auto_delete = method->auto_delete,
                            .internal = method->internal},
           method->passive ? on_changed : on_exchange_declared);
}

void on_exchange_delete(struct channel *channel, const struct amqp_method *method)
{
    struct name name;
    submit(channel,
           &(struct change){.kind = CHANGE_DELETE_EXCHANGE,
                            .name = without_line_breaks(method->exchange, &name),
                            .if_unused = method->if_unused},
           on_changed);
}

static void submit_binding(struct channel *channel, const struct amqp_method *method,
                           struct slice destination, struct slice routing_key)
{
    struct name names[2];
    bool binds = method->id == AMQP_EXCHANGE_BIND || method->id == AMQP_QUEUE_BIND;
    submit(channel,
           &(struct change){.kind = binds ? CHANGE_BIND : CHANGE_UNBIND,
                            .source = without_line_breaks(method->exchange, &names[0]),
                            .name = without_line_breaks(destination, &names[1]),
                            .to_exchange = method->id == AMQP_EXCHANGE_BIND ||
                                           method->id == AMQP_EXCHANGE_UNBIND,
                            .routing_key = routing_key,
                            .arguments = method->arguments},
           on_changed);
}

void on_exchange_binding(struct channel *channel, const struct amqp_method *method)
{
    submit_binding(channel, method, method->destination, method->routing_key);
}

void on_queue_binding(struct channel *channel, const struct amqp_method *method)
{
    struct slice queue = method->queue;
    bool names_nothing = queue.len == 0 && method->routing_key.len == 0;
    if (channel_expand_queue_name(channel, &queue))
        submit_binding(channel, method, queue, names_nothing ? queue : method->routing_key);
}

static void reply_declared(struct channel *channel, uint64_t message_count, uint64_t consumer_count)
{
    slice_free(&channel->last_queue);
    channel->last_queue = slice_copy(channel->subject);
    channel_finish(channel, &(struct amqp_method){.id = AMQP_QUEUE_DECLARE_OK,
                                                  .queue = channel->subject,
                                                  .message_count = wire_count(message_count),
                                                  .consumer_count = wire_count(consumer_count)});
}

void declaration_forget(struct channel *channel)
{
    g_clear_pointer(&channel->declaration, g_free);
}

/* Submitting a condemned queue's deletion once more is the way to wait for it. */
static void await_deletion(struct channel *channel, change_handler *done)
{
    if (channel->inquiry.status == REQUEST_QUEUE_CONDEMNED)
        submit(channel,
               &(struct change){.kind = CHANGE_DELETE_QUEUE,
                                .name = channel->subject,
                                .only_id = channel->subject_id},
               done);
    else
        done(&channel->change, NULL, NULL);
}

static change_handler on_queue_declared;

static void declare_again(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                          struct destination *declared G_GNUC_UNUSED)
{
    struct channel *channel = channel_of(waiter);
    if (refusal)
        channel_fail(channel, refusal);
    else
        submit(channel, &channel->declaration->change, on_queue_declared);
}

static void replace_gone_queue(struct channel *channel)
{
    struct declaration *declaration = channel->declaration;
    if (declaration->change.passive || ++declaration->attempts == MOST_DECLARATION_ATTEMPTS)
        channel_refuse_missing_subject(channel);
    else
        await_deletion(channel, declare_again);
}

static void finish_queue_declare(struct channel *channel)
{
    declaration_forget(channel);
    reply_declared(channel, channel->inquiry.message_count, channel->inquiry.consumer_count);
}

static void on_queue_declared(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                              struct destination *declared)
{
    struct channel *channel = channel_of(waiter);
    if (refusal) {
        channel_fail(channel, refusal);
        return;
    }
    channel_set_subject(channel, declared->name);
    channel->subject_id = declared->definition.id;
    inquiry_add_queue(channel, declared->handle);
    inquiry_start_or(channel, REQUEST_DECLARE, finish_queue_declare, replace_gone_queue);
}

static void declare_queue(struct channel *channel, const struct amqp_method *method,
                          struct slice name)
{
    struct declaration *declaration = channel->declaration =
        g_malloc(sizeof(*declaration) + name.len + method->arguments.len);
    uint8_t *arguments = slice_put(declaration->bytes, name);
    slice_put(arguments, method->arguments);
    declaration->attempts = 0;
    declaration->change = (struct change){.kind = CHANGE_DECLARE_QUEUE,
                                          .name = slice_of(declaration->bytes, name.len),
                                          .arguments = slice_of(arguments, method->arguments.len),
                                          .passive = method->passive,
                                          .durable = method->durable,
                                          .exclusive = method->exclusive,
                                          .auto_delete = method->auto_delete};
    submit(channel, &declaration->change, on_queue_declared);
}

static void finish_reply_declare(struct channel *channel)
{
    reply_declared(channel, 0, 1);
}

/* Responders declare a reply address to learn whether its requester still waits. */
static void declare_reply_address(struct channel *channel, struct slice name)
{
    struct queue_handle *replies =
        reply_queue_find(channel_server(channel)->dispatch, channel->connection->vhost, name);
    channel_set_subject(channel, name);
    if (replies) {
        inquiry_add_queue(channel, replies);
        inquiry_start(channel, REQUEST_COUNT, finish_reply_declare);
    } else if (name.len == strlen(REPLY_TO_NAME)) {
        finish_reply_declare(channel);
    } else {
        channel_refuse_missing_subject(channel);
    }
}

void on_queue_declare(struct channel *channel, const struct amqp_method *method)
{
    struct name storage;
    struct slice name = without_line_breaks(method->queue, &storage);
    if (slice_equal(name, SLICE(REPLY_TO_NAME)) ||
        slice_starts_with(name, SLICE(REPLY_TO_NAME "."))) {
        declare_reply_address(channel, name);
    } else if (sharding_find(channel->connection->vhost, name)) {
        if ((method->passive || channel_check_queue_access(channel, PERMISSION_CONFIGURE, name)) &&
            inquiry_find_queues(channel, name))
            inquiry_start(channel, REQUEST_DECLARE, finish_queue_declare);
    } else {
        declare_queue(channel, method, name);
    }
}

static void finish_purge(struct channel *channel)
{
    reply_or_fail(channel, NULL);
}

void on_queue_purge(struct channel *channel, const struct amqp_method *method)
{
    if (inquiry_find_queues_to_read(channel, method->queue))
        inquiry_start(channel, REQUEST_PURGE, finish_purge);
}

/* A replicated queue that met the conditions has been condemned. What reaches any other after it
 * was counted fares as if the deletion had come first. */
static void delete_counted_queue(struct channel *channel)
{
    const struct inquiry *counts = &channel->inquiry;
    if (channel->if_empty && counts->message_count > 0)
        channel_refuse(channel, AMQP_PRECONDITION_FAILED, "%s not empty",
                       channel_describe_subject(channel).text);
    else if (channel->if_unused && counts->consumer_count > 0)
        channel_refuse(channel, AMQP_PRECONDITION_FAILED, "%s in use",
                       channel_describe_subject(channel).text);
    else
        submit(channel,
               &(struct change){.kind = CHANGE_DELETE_QUEUE,
                                .name = channel->subject,
                                .only_id = channel->subject_id},
               on_changed);
}

static void delete_gone_queue(struct channel *channel)
{
    channel->inquiry.message_count = 0;
    await_deletion(channel, on_changed);
}

void on_queue_delete(struct channel *channel, const struct amqp_method *method)
{
    struct name storage;
    struct slice name = without_line_breaks(method->queue, &storage);
    /* The catalog checks too, but "not empty" would tell something before that. */
    if (!channel_expand_queue_name(channel, &name) ||
        !channel_check_queue_access(channel, PERMISSION_CONFIGURE, name))
        return;
    channel->if_empty = method->if_empty;
    channel->if_unused = method->if_unused;
    const struct queue_definition *queue = vhost_find_queue(channel->connection->vhost, name);
    if (!queue) {
        channel_set_subject(channel, name);
        channel->inquiry.message_count = channel->inquiry.consumer_count = channel->subject_id = 0;
        delete_counted_queue(channel);
    } else if (inquiry_find_queues(channel, name)) {
        channel->subject_id = queue->base.definition.id;
        inquiry_start_or(channel, REQUEST_COUNT, delete_counted_queue, delete_gone_queue);
    }
}
