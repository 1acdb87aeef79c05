/* inquiry.c: finds the queue that a method names, and puts a request to it or to all its shards. */
#include "broker/session/consumer.h"

bool channel_expand_queue_name(struct channel *channel, struct slice *name)
{
    if (name->len == 0)
        *name = channel->last_queue;
    return name->len > 0 || channel_refuse(channel, AMQP_NOT_FOUND, "no previously declared queue");
}

void channel_set_subject(struct channel *channel, struct slice name)
{
    if (slice_equal(channel->subject, name))
        return;
    slice_free(&channel->subject);
    channel->subject = slice_copy(name);
}

struct resource_text channel_describe_subject(const struct channel *channel)
{
    return resource_describe(DEFINITION_QUEUE, channel->connection->vhost, channel->subject);
}

void channel_refuse_missing_subject(struct channel *channel)
{
    struct amqp_refusal refusal;
    refuse_missing(&refusal, DEFINITION_QUEUE, channel->connection->vhost, channel->subject);
    channel_fail(channel, &refusal);
}

void inquiry_add_queue(struct channel *channel, struct queue_handle *queue)
{
    *BUFFER_PUSH(&channel->inquiry.queues, struct queue_handle *) = queue_handle_ref(queue);
}

size_t inquiry_queue_count(const struct channel *channel)
{
    return BUFFER_COUNT(&channel->inquiry.queues, struct queue_handle *);
}

static bool add_definition(struct channel *channel, const struct queue_definition *queue)
{
    struct amqp_refusal refusal;
    if (!queue_check_owner(queue, channel->connection->id, &refusal))
        return channel_fail(channel, &refusal);
    inquiry_add_queue(channel, queue->base.handle);
    return true;
}

/* Returns one of them. They start at a different shard each time, so that gets drain them all. */
static const struct queue_definition *add_shards(struct channel *channel,
                                                 const struct exchange *exchange)
{
    struct buffer shards = {0};
    sharding_list(exchange, &shards);
    size_t count = BUFFER_COUNT(&shards, struct queue_definition *);
    const struct queue_definition *shard = NULL;
    for (size_t i = 0; i < count && channel_is_open(channel); i++) {
        shard = *BUFFER_ITEM(&shards, struct queue_definition *,
                             (channel->last_delivery_tag + i) % count);
        add_definition(channel, shard);
    }
    buffer_free(&shards);
    return shard;
}

const struct queue_definition *inquiry_find_queues(struct channel *channel, struct slice name)
{
    channel_set_subject(channel, name);
    const struct queue_definition *queue = vhost_find_queue(channel->connection->vhost, name);
    const struct exchange *sharded = queue ? NULL : sharding_find(channel->connection->vhost, name);
    if (queue)
        add_definition(channel, queue);
    else if (sharded)
        queue = add_shards(channel, sharded);
    if (!queue)
        channel_refuse_missing_subject(channel);
    return channel_is_open(channel) ? queue : NULL;
}

bool channel_check_queue_access(struct channel *channel, enum permission permission,
                                struct slice name)
{
    const struct access access = connection_access(channel->connection);
    struct amqp_refusal refusal;
    return access_check(&access, permission, DEFINITION_QUEUE, name, &refusal) ||
           channel_fail(channel, &refusal);
}

const struct queue_definition *inquiry_find_queues_to_read(struct channel *channel,
                                                           struct slice name)
{
    const struct access access = connection_access(channel->connection);
    struct amqp_refusal refusal;
    bool is_allowed =
        channel_expand_queue_name(channel, &name) &&
        (sharding_check_read(&access, name, &refusal) || channel_fail(channel, &refusal));
    return is_allowed ? inquiry_find_queues(channel, name) : NULL;
}

static struct queue_handle *queue_at(const struct inquiry *inquiry, size_t index)
{
    return *BUFFER_ITEM(&inquiry->queues, struct queue_handle *, index);
}

static void drop_queues(struct channel *channel)
{
    for (size_t i = 0; i < inquiry_queue_count(channel); i++)
        queue_handle_unref(queue_at(&channel->inquiry, i));
    buffer_free(&channel->inquiry.queues);
}

static bool is_complete(const struct channel *channel)
{
    const struct inquiry *inquiry = &channel->inquiry;
    bool has_got = inquiry->request.kind == REQUEST_GET && inquiry->status == REQUEST_OK;
    return inquiry->next == inquiry_queue_count(channel) || has_got ||
           inquiry->status == REQUEST_IN_EXCLUSIVE_USE;
}

static void ask(struct channel *channel);

static void on_answer(struct queue_request *request)
{
    struct channel *channel = CONTAINER_OF(request, struct channel, inquiry.request);
    struct inquiry *inquiry = &channel->inquiry;
    inquiry->is_pending = false;
    inquiry->next++;
    bool has_answered = request->status < REQUEST_QUEUE_GONE;
    bool leaves_a_shard =
        request->kind == REQUEST_PURGE &&
        (request->status == REQUEST_UNREACHABLE || inquiry->status == REQUEST_UNREACHABLE);
    if (leaves_a_shard)
        inquiry->status = REQUEST_UNREACHABLE;
    else if (has_answered || inquiry->status == REQUEST_QUEUE_GONE)
        inquiry->status = request->status;
    if (!has_answered && inquiry->consumer)
        inquiry->consumer->ended_count++;
    inquiry->message_count += request->message_count;
    inquiry->consumer_count += request->consumer_count;
    if (!inquiry->is_asking)
        ask(channel);
}

static uint8_t deletion_conditions(const struct channel *channel)
{
    if (channel->method_id != AMQP_QUEUE_DELETE)
        return 0;
    return (channel->if_empty ? DELETE_IF_EMPTY : 0) | (channel->if_unused ? DELETE_IF_UNUSED : 0);
}

static bool deletes_regardless(const struct channel *channel)
{
    return channel->method_id == AMQP_QUEUE_DELETE && !deletion_conditions(channel);
}

/* A loop rather than a chain of callbacks, since most answers come at once. */
static void ask(struct channel *channel)
{
    struct inquiry *inquiry = &channel->inquiry;
    inquiry->is_asking = true;
    while (!inquiry->is_pending && !is_complete(channel)) {
        struct queue_handle *queue = queue_at(inquiry, inquiry->next);
        inquiry->is_pending = true;
        inquiry->request.consumer =
            inquiry->consumer ? &inquiry->consumer->subscriptions[inquiry->next].base : NULL;
        queue->operations->request(queue, &inquiry->request);
    }
    inquiry->is_asking = false;
    if (inquiry->is_pending)
        return;

    drop_queues(channel);
    if (inquiry->status == REQUEST_QUEUE_GONE || inquiry->status == REQUEST_QUEUE_CONDEMNED)
        inquiry->if_gone(channel);
    else if (inquiry->status == REQUEST_UNREACHABLE && !deletes_regardless(channel))
        channel_refuse(channel, AMQP_NOT_FOUND, "home node of %s is down or inaccessible",
                       channel_describe_subject(channel).text);
    else
        inquiry->done(channel);
}

void inquiry_start(struct channel *channel, enum request_kind kind, void (*done)(struct channel *))
{
    inquiry_start_or(channel, kind, done, channel_refuse_missing_subject);
}

void inquiry_start_or(struct channel *channel, enum request_kind kind,
                      void (*done)(struct channel *), void (*if_gone)(struct channel *))
{
    struct inquiry *inquiry = &channel->inquiry;
    *inquiry = (struct inquiry){
        .request = {.kind = kind, .conditions = deletion_conditions(channel), .done = on_answer},
        .queues = inquiry->queues,
        .consumer = inquiry->consumer,
        .done = done,
        .if_gone = if_gone,
        .status = REQUEST_QUEUE_GONE};
    channel_wait(channel);
    ask(channel);
}

void inquiry_cancel(struct channel *channel)
{
    struct inquiry *inquiry = &channel->inquiry;
    if (inquiry->is_pending) {
        struct queue_handle *queue = queue_at(inquiry, inquiry->next);
        queue->operations->withdraw(queue, &inquiry->request);
        inquiry->is_pending = false;
    }
    drop_queues(channel);
    if (inquiry->consumer)
        consumer_cancel(g_steal_pointer(&inquiry->consumer));
}
