#include "broker/replica/peers.h"

static void free_peer(gpointer pointer)
{
    struct peer *peer = pointer;
    g_hash_table_destroy(peer->gates);
    g_free(peer->name);
    g_free(peer);
}

void peers_init(struct peers *peers, struct fabric *fabric, struct loop *loop)
{
    *peers = (struct peers){
        .fabric = fabric, .loop = loop, .all = g_ptr_array_new_with_free_func(free_peer)};
    peers_refresh(peers);
}

static void own_frames_free(struct own_frames *frames)
{
    for (size_t i = 0; i < BUFFER_COUNT(&frames->messages, struct message *); i++)
        message_unref(*BUFFER_ITEM(&frames->messages, struct message *, i));
    buffer_free(&frames->messages);
    buffer_free(&frames->bytes);
}

void peers_free(struct peers *peers)
{
    task_cancel(&peers->read_own);
    g_ptr_array_unref(peers->all);
    own_frames_free(&peers->to_self);
    buffer_free(&peers->discarded);
}

struct peer *peers_get(struct peers *peers, uint64_t id)
{
    guint index = 0;
    while (index < peers->all->len && peers_at(peers, index)->id < id)
        index++;
    if (index < peers->all->len && peers_at(peers, index)->id == id)
        return peers_at(peers, index);

    struct peer *peer = g_new(struct peer, 1);
    *peer = (struct peer){
        .id = id, .name = g_strdup("(a forgotten node)"), .gates = g_hash_table_new(NULL, NULL)};
    TAILQ_INIT(&peer->copy_waiters);
    g_ptr_array_insert(peers->all, (gint)index, peer);
    return peer;
}

/* `view` is NULL for one that is no member. */
static bool update(const struct peers *peers, struct peer *peer, const struct member_view *view)
{
    struct fabric *fabric = peers->fabric;
    const struct peer before = *peer;
    peer->is_member = view;
    peer->is_linked =
        peer->id == fabric->self || (view && view->is_linked && fabric->output(fabric, peer->id));
    peer->was_linked |= peer->is_linked;
    peer->is_fit = view && view->is_fit;
    peer->is_behind = view && view->is_behind;
    peer->is_gone = !view || view->is_gone;
    peer->boot = view ? view->boot : 0;
    if (view && !g_str_equal(peer->name, view->name)) {
        g_free(peer->name);
        peer->name = g_strdup(view->name);
    }
    return peer->is_member != before.is_member || peer->is_linked != before.is_linked ||
           peer->is_fit != before.is_fit || peer->is_gone != before.is_gone ||
           peer->is_behind != before.is_behind || peer->boot != before.boot;
}

bool peers_refresh(struct peers *peers)
{
    size_t count;
    const struct member_view *views = peers->fabric->members(peers->fabric, &count);
    for (size_t i = 0; i < count; i++)
        peers_get(peers, views[i].id);

    bool has_changed = false;
    for (guint index = 0; index < peers->all->len; index++) {
        struct peer *peer = peers_at(peers, index);
        size_t i = 0;
        while (i < count && views[i].id != peer->id)
            i++;
        has_changed |= update(peers, peer, i < count ? &views[i] : NULL);
    }
    return has_changed;
}

struct frame frame_begin(struct peers *peers, uint64_t member, enum frame_type type,
                         uint64_t address)
{
    struct buffer *out = &peers->to_self.bytes;
    if (member == peers->fabric->self) {
        loop_defer(peers->loop, &peers->read_own);
    } else if (!(out = peers->fabric->output(peers->fabric, member))) {
        out = &peers->discarded;
        buffer_free(out);
    }
    struct frame frame = {out, buffer_len(out)};
    uint8_t *at = buffer_extend(out, sizeof(uint32_t) + 1 + sizeof(address));
    store_u64(store_u8(at + sizeof(uint32_t), type), address);
    return frame;
}

void frame_add_message(struct peers *peers, struct frame frame, struct message *message)
{
    struct own_frames *own = &peers->to_self;
    if (frame.out != &own->bytes) {
        message_encode(frame.out, message);
        return;
    }
    buffer_append_u64(frame.out, BUFFER_COUNT(&own->messages, struct message *));
    *BUFFER_PUSH(&own->messages, struct message *) = message_ref(message);
}

struct message *frame_read_message(const struct peers *peers, uint64_t member,
                                   struct reader *reader)
{
    if (member != peers->fabric->self)
        return message_decode(reader);
    const struct buffer *messages = &peers->being_read.messages;
    uint64_t place = read_u64(reader);
    WR_ASSERT(place < BUFFER_COUNT(messages, struct message *));
    return message_ref(*BUFFER_ITEM(messages, struct message *, place));
}

void peers_read_own(struct peers *peers, own_frame_reader *read)
{
    peers->being_read = peers->to_self;
    peers->to_self = (struct own_frames){0};
    struct reader frames = reader_of(buffer_slice(&peers->being_read.bytes));
    while (frames.rest.len > 0) {
        struct reader frame = reader_of(read_long_string(&frames));
        uint8_t type = read_u8(&frame);
        read(peers, type, frame.rest);
    }
    own_frames_free(&peers->being_read);
}
