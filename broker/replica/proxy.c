/* proxy.c: a proxy's attachment to its leader, and its publishes and settlements. */
#include "broker/replica/proxy.h"

/* Publishers wait while this much is unresolved. When the node as a whole holds too much, the
 * smaller share applies. */
#define WINDOW_BYTES (4 * MIB)
#define NODE_WINDOW_BYTES (64 * MIB)
#define SHARE_BYTES (16 * KIB)

struct unresolved {
    struct message *message; /* NULL for a sync */
    struct confirmer *confirmer;
    uint64_t tag;
    unsigned flags;
    bool is_in_doubt; /* a sync whose settlements went to a gate that has closed since */
};

static struct proxy *proxy_of(struct queue_handle *handle)
{
    return CONTAINER_OF(handle, struct proxy, handle);
}

static size_t unresolved_count(const struct proxy *proxy)
{
    return BUFFER_COUNT(&proxy->unresolved, struct unresolved);
}

uint64_t proxy_next_number(const struct proxy *proxy)
{
    return proxy->first_number + unresolved_count(proxy);
}

static struct frame begin(const struct proxy *proxy, enum frame_type type)
{
    return frame_begin(&proxy->replication->peers, proxy->member, type, proxy->token);
}

static void send_settled(struct proxy *proxy)
{
    if (proxy->settled.count == 0)
        return;
    struct frame frame = begin(proxy, FRAME_SETTLE);
    buffer_append_u8(frame.out, proxy->settled.settlement);
    buffer_append_u64(frame.out, proxy->settled.first_tag);
    buffer_append_u64(frame.out, proxy->settled.count);
    frame_end(frame);
    proxy->settled.count = 0;
}

static void on_send_settled(struct task *task)
{
    send_settled(CONTAINER_OF(task, struct proxy, send_settled));
}

struct frame proxy_frame(struct proxy *proxy, enum frame_type type)
{
    send_settled(proxy);
    return begin(proxy, type);
}

void proxy_settle_tag(struct proxy *proxy, uint64_t tag, enum settlement settlement)
{
    if (settlement != proxy->settled.settlement ||
        tag != proxy->settled.first_tag + proxy->settled.count)
        send_settled(proxy);
    if (proxy->settled.count++ == 0) {
        proxy->settled.settlement = settlement;
        proxy->settled.first_tag = tag;
        loop_defer(proxy->replication->loop, &proxy->send_settled);
    }
}

/* A receipt holds the delivery's tag, and enough of the token to tell an earlier attachment's. */
static bool is_current(const struct proxy *proxy, struct receipt receipt)
{
    return proxy->attachment == PROXY_ATTACHED && receipt.body_size == (uint32_t)proxy->token;
}

static bool has_revoked(struct queue_handle *handle, struct receipt receipt)
{
    const struct proxy *proxy = proxy_of(handle);
    return !proxy->is_deleted && !is_current(proxy, receipt);
}

static void settle(struct queue_handle *handle, struct receipt receipt, enum settlement settlement)
{
    struct proxy *proxy = proxy_of(handle);
    if (is_current(proxy, receipt))
        proxy_settle_tag(proxy, receipt.seq, settlement);
}

void proxy_attach(struct proxy *proxy)
{
    struct replication *replication = proxy->replication;
    bool is_wanted = unresolved_count(proxy) > 0 || !TAILQ_EMPTY(&proxy->unsent);
    if (proxy->attachment != PROXY_DETACHED || !proxy->member || !is_wanted)
        return;
    proxy->attachment = PROXY_ATTACHING;
    proxy->token = ++replication->last_token;
    g_hash_table_insert(replication->proxies, GSIZE_TO_POINTER(proxy->token), proxy);
    struct frame frame = begin(proxy, FRAME_ATTACH);
    buffer_append_u64(frame.out, replication->options.fabric->boot);
    buffer_append_u64(frame.out, proxy->first_number);
    buffer_append_u64(frame.out, proxy->home ? proxy->home->id : 0);
    buffer_append(frame.out, proxy->address);
    frame_end(frame);
}

static void detach(struct proxy *proxy, bool tells_gate)
{
    if (proxy->attachment == PROXY_DETACHED)
        return;
    if (tells_gate) {
        struct frame frame = proxy_frame(proxy, FRAME_DETACH);
        buffer_append_u64(frame.out, proxy->home ? proxy->home->placement.epoch : 0);
        frame_end(frame);
    }
    proxy->settled.count = 0;
    task_cancel(&proxy->send_settled);
    g_hash_table_remove(proxy->replication->proxies, GSIZE_TO_POINTER(proxy->token));
    proxy->attachment = PROXY_DETACHED;
    feeds_detach(proxy);
}

static void send_unresolved(struct proxy *proxy, struct unresolved *entry)
{
    struct frame frame = proxy_frame(proxy, entry->message ? FRAME_PUBLISH : FRAME_SYNC);
    if (entry->message) {
        buffer_append_u8(frame.out, (uint8_t)entry->flags);
        frame_add_message(&proxy->replication->peers, frame, entry->message);
    }
    frame_end(frame);
    entry->is_in_doubt = !entry->message && entry->flags & PUBLISH_IS_RESENT;
    entry->flags |= PUBLISH_IS_RESENT;
}

static size_t cost_of(const struct unresolved *entry)
{
    return sizeof(*entry) + (entry->message ? message_footprint(entry->message) : 0);
}

static bool is_full(const struct proxy *proxy)
{
    bool is_node_full = proxy->replication->unresolved_bytes > NODE_WINDOW_BYTES;
    return proxy->unresolved_bytes > (is_node_full ? SHARE_BYTES : WINDOW_BYTES);
}

static enum publish_outcome add_unresolved(struct proxy *proxy, struct unresolved entry)
{
    if (!proxy->replication)
        return PUBLISH_ACCEPTED;
    if (proxy->is_down)
        return PUBLISH_REFUSED;
    if (entry.message)
        message_ref(entry.message);
    if (proxy->attachment == PROXY_ATTACHED)
        send_unresolved(proxy, &entry);
    *BUFFER_PUSH(&proxy->unresolved, struct unresolved) = entry;
    proxy->unresolved_bytes += cost_of(&entry);
    proxy->replication->unresolved_bytes += cost_of(&entry);
    proxy_attach(proxy);
    return entry.confirmer ? PUBLISH_PENDING : PUBLISH_ACCEPTED;
}

static enum publish_outcome publish(struct queue_handle *handle,
                                    const struct publication *publication)
{
    struct proxy *proxy = proxy_of(handle);
    unsigned flags = (publication->is_forwarded ? PUBLISH_IS_FORWARDED : 0) |
                     (publication->is_due ? PUBLISH_IS_DUE : 0);
    enum publish_outcome outcome =
        add_unresolved(proxy, (struct unresolved){publication->message, publication->confirmer,
                                                  publication->tag, flags, false});
    if (publication->on_room && proxy->replication && is_full(proxy))
        task_schedule(publication->on_room, &proxy->room_waiters);
    return outcome;
}

static enum publish_outcome sync_settlements(struct queue_handle *handle,
                                             struct confirmer *confirmer, uint64_t tag)
{
    return add_unresolved(proxy_of(handle),
                          (struct unresolved){.confirmer = confirmer, .tag = tag});
}

static void resolve_first(struct proxy *proxy, size_t count, bool accepted)
{
    struct replication *replication = proxy->replication;
    for (; count > 0; count--) {
        struct unresolved entry = *BUFFER_ITEM(&proxy->unresolved, struct unresolved, 0);
        BUFFER_SHIFT(&proxy->unresolved, struct unresolved);
        proxy->first_number++;
        proxy->unresolved_bytes -= cost_of(&entry);
        replication->unresolved_bytes -= cost_of(&entry);
        if (entry.message)
            message_unref(entry.message);
        if (entry.confirmer)
            entry.confirmer->resolve(entry.confirmer, entry.tag, accepted && !entry.is_in_doubt);
    }
    if (unresolved_count(proxy) == 0)
        buffer_free(&proxy->unresolved);
    if (!is_full(proxy))
        loop_defer_all(replication->loop, &proxy->room_waiters);
}

void proxy_aim(struct proxy *proxy, uint64_t member, bool is_down)
{
    if (member != proxy->member)
        detach(proxy, true);
    proxy->member = member;
    proxy->is_down = is_down;
    if (is_down) {
        resolve_first(proxy, unresolved_count(proxy), false);
        feeds_note_outage(proxy);
    } else {
        proxy_attach(proxy);
    }
}

void proxy_lose_link(struct proxy *proxy, uint64_t member)
{
    if (proxy->member != member)
        return;
    detach(proxy, false);
    proxy->member = 0;
}

void proxy_end(struct proxy *proxy, bool is_deleted)
{
    proxy->is_deleted = is_deleted;
    detach(proxy, true);
    proxy->member = 0;
    resolve_first(proxy, unresolved_count(proxy), is_deleted);
    feeds_end(proxy, is_deleted ? REQUEST_QUEUE_GONE : REQUEST_UNREACHABLE);
    timer_cancel(&proxy->patience);
    proxy->replication = NULL;
    proxy->home = NULL;
    queue_handle_unref(&proxy->handle);
}

static void take_attached(struct proxy *proxy, uint64_t epoch)
{
    if (epoch == 0) { /* nobody waits at this reply address */
        detach(proxy, false);
        resolve_first(proxy, unresolved_count(proxy), true);
        feeds_end(proxy, REQUEST_QUEUE_GONE);
        return;
    }
    if (proxy->epoch && proxy->epoch != epoch)
        feeds_note_failover(proxy);
    proxy->epoch = epoch;
    proxy->attachment = PROXY_ATTACHED;
    feeds_send_due(proxy);
    for (size_t i = 0; i < unresolved_count(proxy); i++)
        send_unresolved(proxy, BUFFER_ITEM(&proxy->unresolved, struct unresolved, i));
}

bool proxy_take_frame(struct replication *replication, uint64_t member, enum frame_type type,
                      uint64_t token, struct reader *reader)
{
    struct proxy *proxy = g_hash_table_lookup(replication->proxies, GSIZE_TO_POINTER(token));
    if (!proxy || proxy->member != member)
        return true;
    if (type == FRAME_DETACHED) {
        proxy->is_deleted |= read_u8(reader) != 0;
        detach(proxy, false);
        proxy_attach(proxy); /* which waits there, unless the placement says otherwise */
        return true;
    }
    if ((type == FRAME_ATTACHED) != (proxy->attachment == PROXY_ATTACHING))
        return false;
    if (type == FRAME_ATTACHED) {
        take_attached(proxy, read_u64(reader));
        return true;
    }
    if (type == FRAME_CANCELLED) {
        frame_end(proxy_frame(proxy, FRAME_RETURNED));
        return true;
    }
    if (type != FRAME_RESOLVED)
        return feeds_take_frame(proxy, type, reader);

    uint64_t count = read_u64(reader);
    bool accepted = read_u8(reader);
    if (!reader_finished(reader) || count > unresolved_count(proxy))
        return false;
    resolve_first(proxy, count, accepted);
    feeds_send_due(proxy);
    return true;
}

/* Only the leader's node knows. */
static struct queue_handle *local_queue(struct queue_handle *handle)
{
    const struct home *home = proxy_of(handle)->home;
    return home && home->local && home->local->operations->read ? home->local : NULL;
}

static void read_counts(struct queue_handle *handle, struct queue_readings *readings)
{
    static const struct traffic none;
    struct queue_handle *local = local_queue(handle);
    *readings = (struct queue_readings){.traffic = &none};
    if (local)
        local->operations->read(local, readings);
    readings->first_consumer = TAILQ_FIRST(&proxy_of(handle)->consumers);
}

static void read_storage(struct queue_handle *handle, struct queue_storage *storage)
{
    struct queue_handle *local = local_queue(handle);
    *storage = (struct queue_storage){0};
    if (local)
        local->operations->read_storage(local, storage);
}

static void free_proxy(struct queue_handle *handle)
{
    struct proxy *proxy = proxy_of(handle);
    slice_free(&proxy->address);
    g_free(proxy);
}

struct proxy *proxy_new(struct replication *replication, struct home *home, struct slice address)
{
    static const struct queue_operations operations = {.publish = publish,
                                                       .sync = sync_settlements,
                                                       .request = feeds_take_request,
                                                       .withdraw = feeds_withdraw,
                                                       .resume = feeds_resume,
                                                       .cancel = feeds_cancel,
                                                       .settle = settle,
                                                       .has_revoked = has_revoked,
                                                       .read = read_counts,
                                                       .read_storage = read_storage,
                                                       .free = free_proxy};
    struct proxy *proxy = g_new(struct proxy, 1);
    *proxy = (struct proxy){.handle = {&operations, 1},
                            .replication = replication,
                            .home = home,
                            .first_number = 1,
                            .patience.task.run = feeds_lose_patience,
                            .send_settled.run = on_send_settled};
    if (address.len > 0)
        proxy->address = slice_copy(address);
    TAILQ_INIT(&proxy->room_waiters);
    TAILQ_INIT(&proxy->unsent);
    TAILQ_INIT(&proxy->sent);
    TAILQ_INIT(&proxy->consumers);
    return proxy;
}
