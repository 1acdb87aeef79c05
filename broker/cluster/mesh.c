#include "broker/cluster/mesh_internal.h"
#include "broker/cluster/mesh_tls.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

enum {
    TICKS_PER_SILENCE = 10,
    FIRST_REDIAL_MS = 10,
    LAST_REDIAL_MS = 500,
    /* While heartbeats arrive, the data connection may be quiet for this many silences. */
    DATA_SILENCES = 10,
    LASTING_SILENCES = 5, /* a link that is this old has proved itself */
    MOST_DOUBLINGS = 3,
    QUIET_FAILURES = 5 /* nodes that start together fail a few times */
};

struct peer *mesh_find_peer(const struct mesh *mesh, uint64_t member)
{
    for (guint i = 0; i < mesh->peers->len; i++) {
        struct peer *peer = mesh->peers->pdata[i];
        if (peer->member == member)
            return peer->is_removed ? NULL : peer;
    }
    return NULL;
}

static void hang_up(struct peer *peer, bool sends_the_rest)
{
    mesh_line_close(g_steal_pointer(&peer->data), sends_the_rest);
    mesh_line_close(g_steal_pointer(&peer->beats), false);
    peer->is_linked = peer->is_knocking = false;
}

static void free_peer(void *pointer)
{
    struct peer *peer = pointer;
    hang_up(peer, peer->is_linked);
    g_clear_pointer(&peer->lookup, lookup_cancel);
    ev_timer_stop(peer->mesh->options.loop->ev, &peer->redial);
    task_cancel(&peer->tell);
    g_free(peer->name);
    g_free(peer->host);
    g_free(peer);
}

static void tell_observers(struct peer *peer)
{
    if (peer->is_told_up == peer->is_linked)
        return;
    bool is_up = peer->is_told_up = peer->is_linked;
    struct mesh_observer *observer;
    LIST_FOREACH (observer, &peer->mesh->observers, link)
        observer->on_link(observer, peer->member, is_up);
}

static void tell_later(struct task *task)
{
    struct peer *peer = CONTAINER_OF(task, struct peer, tell);
    tell_observers(peer);
    if (peer->is_removed)
        g_ptr_array_remove(peer->mesh->peers, peer);
}

static void redial_in(struct peer *peer, unsigned delay_ms)
{
    struct ev_loop *ev = peer->mesh->options.loop->ev;
    ev_timer_stop(ev, &peer->redial);
    ev_timer_set(&peer->redial, delay_ms / 1000.0, 0);
    ev_timer_start(ev, &peer->redial);
}

static void end_link(struct peer *peer, const char *reason)
{
    if (peer->is_linked) {
        log_warning("lost the link to node %s: %s", peer->name, reason);
        error_set(&peer->fault, "%s", reason);
    }
    hang_up(peer, false);
    loop_defer(peer->mesh->options.loop, &peer->tell);
}

void peer_start_over(struct peer *peer, const char *reason)
{
    end_link(peer, reason);
    tell_observers(peer);
}

void peer_fail(struct peer *peer, const char *reason)
{
    end_link(peer, reason);
    peer->failures++;
    if (peer->failures == QUIET_FAILURES ||
        (peer->failures > QUIET_FAILURES && !g_str_equal(reason, peer->fault.text)))
        log_warning("cannot link to node %s at %s:%u: %s", peer->name, peer->host, peer->port,
                    reason);
    error_set(&peer->fault, "%s", reason);
    peer->is_refused = false;
    redial_in(peer, MIN(FIRST_REDIAL_MS << MIN(peer->failures - 1, 8), LAST_REDIAL_MS));
}

void peer_link(struct peer *peer)
{
    tell_observers(peer);
    if (!peer->data || !peer->beats)
        return; /* an observer has removed it */
    peer->is_linked = true;
    peer->is_refused = false;
    peer->failures = 0;
    peer->link_age_ms = 0;
    peer->data->quiet_ms = peer->beats->quiet_ms = 0;
    log_info("linked to node %s", peer->name);
    tell_observers(peer);
}

static bool is_idle(const struct peer *peer)
{
    return !peer->data && !peer->beats && !peer->is_removed;
}

static void on_looked_up(void *context, const union address *address, const struct error *error)
{
    struct peer *peer = context;
    bool awaits_it = !peer->has_address && is_idle(peer);
    peer->lookup = NULL;
    if (address) {
        peer->address = *address;
        peer->has_address = true;
    }
    if (awaits_it && address)
        greeting_dial(peer);
    else if (awaits_it)
        peer_fail(peer, error->text);
}

/* Goes to the last known address while it looks the name up again, so a name server that is down
 * keeps no link down. */
static void on_redial(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct peer *peer = CONTAINER_OF(timer, struct peer, redial);
    if (!is_idle(peer) || !peer->mesh->cluster)
        return;
    if (!peer->lookup)
        peer->lookup =
            lookup_start(peer->mesh->options.worker, peer->host, peer->port, on_looked_up, peer);
    if (peer->has_address)
        greeting_dial(peer);
}

void peer_dial_now(struct peer *peer)
{
    redial_in(peer, 0);
}

static uint64_t measure_quiet(struct line *line, uint64_t elapsed_ms)
{
    uint64_t received = stream_bytes_received(line->stream);
    line->quiet_ms = received == line->bytes_noticed ? line->quiet_ms + elapsed_ms : 0;
    line->bytes_noticed = received;
    return line->quiet_ms;
}

/* A peer that keeps coming back is busy, not dead: with a huge message, say, that each new link
 * brings it again. */
static uint64_t allowed_silence_ms(const struct peer *peer)
{
    unsigned doublings = CLAMP(peer->silences, 1, MOST_DOUBLINGS + 1) - 1;
    return (uint64_t)peer->mesh->options.silence_ms << doublings;
}

static void check_link(struct peer *peer, uint64_t elapsed_ms)
{
    peer->link_age_ms += elapsed_ms;
    if (peer->link_age_ms >= LASTING_SILENCES * allowed_silence_ms(peer))
        peer->silences = 0;
    uint64_t silence_ms = allowed_silence_ms(peer);
    uint64_t data_ms = measure_quiet(peer->data, elapsed_ms);
    uint64_t beats_ms = measure_quiet(peer->beats, elapsed_ms);
    if (MIN(data_ms, beats_ms) >= silence_ms) {
        peer->silences++;
        peer_fail(peer, "it has fallen silent");
    } else if (MAX(data_ms, beats_ms) >= DATA_SILENCES * silence_ms) {
        peer_fail(peer, "one of the link's two connections has fallen silent");
    } else {
        mesh_frame_append(mesh_line_output(peer->beats), MESH_KEEPALIVE, (struct slice){0});
        if (peer->mesh->ticks % TICKS_PER_SILENCE == 0 && stream_pending(peer->data->stream) == 0)
            mesh_frame_append(mesh_line_output(peer->data), MESH_KEEPALIVE, (struct slice){0});
    }
}

/* An attempt that has heard nothing gives way soon, so that a network that heals is noticed. */
static void check_attempt(struct peer *peer, uint64_t elapsed_ms)
{
    bool has_heard = !peer->data || stream_bytes_received(peer->data->stream) > 0;
    peer->attempt_age_ms += elapsed_ms;
    if (peer->attempt_age_ms >= (has_heard ? MESH_GREETING_MS : MESH_SILENCE_MS))
        peer_fail(peer, "it does not answer");
}

static void on_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct mesh *mesh = CONTAINER_OF(timer, struct mesh, tick);
    uint64_t now_ms = clock_monotonic_ms();
    /* Time in which this node was not listening is not held against the others. */
    uint64_t elapsed_ms =
        MIN(now_ms - mesh->last_tick_ms, 2 * mesh->options.silence_ms / TICKS_PER_SILENCE);
    mesh->last_tick_ms = now_ms;
    mesh->ticks++;

    for (guint i = 0; i < mesh->peers->len; i++) {
        struct peer *peer = mesh->peers->pdata[i];
        if (peer->is_linked)
            check_link(peer, elapsed_ms);
        else if (peer->data || peer->beats)
            check_attempt(peer, elapsed_ms);
    }
    for (GList *next, *item = mesh->strangers.head; item; item = next) {
        struct line *line = item->data;
        next = item->next;
        line->quiet_ms += elapsed_ms;
        if (line->quiet_ms >= MESH_GREETING_MS)
            mesh_line_close(line, false);
    }
}

struct mesh *mesh_open(const struct mesh_options *options, struct error *error)
{
    struct mesh *mesh = g_new0(struct mesh, 1);
    mesh->options = *options;
    if (!options->silence_ms)
        mesh->options.silence_ms = MESH_SILENCE_MS;
    if (!options->versions.newest)
        mesh->options.versions = MESH_VERSIONS;
    mesh->peers = g_ptr_array_new_with_free_func(free_peer);
    mesh->last_tick_ms = clock_monotonic_ms();
    ev_timer_init(&mesh->tick, on_tick, 0, mesh->options.silence_ms / 1000.0 / TICKS_PER_SILENCE);
    ev_set_priority(&mesh->tick, EV_MINPRI); /* after whatever has arrived has been read */
    ev_timer_again(options->loop->ev, &mesh->tick);

    mesh->tls = mesh_tls_new(options->cookie, error);
    if (mesh->tls)
        mesh->listener =
            listener_open(options->loop, &options->address, greeting_accept, mesh, error);
    if (mesh->listener)
        return mesh;
    mesh_close(mesh);
    return NULL;
}

void mesh_start(struct mesh *mesh, uint64_t cluster)
{
    mesh->cluster = cluster;
    for (guint i = 0; i < mesh->peers->len; i++)
        peer_dial_now(mesh->peers->pdata[i]);
}

void mesh_close(struct mesh *mesh)
{
    ev_timer_stop(mesh->options.loop->ev, &mesh->tick);
    g_clear_pointer(&mesh->listener, listener_close);
    while (mesh->strangers.head)
        mesh_line_close(g_queue_peek_head(&mesh->strangers), false);
    g_ptr_array_unref(mesh->peers);
    SSL_CTX_free(mesh->tls);
    g_free(mesh);
}

void mesh_observe(struct mesh *mesh, struct mesh_observer *observer)
{
    LIST_INSERT_HEAD(&mesh->observers, observer, link);
}

void mesh_stop_observing(struct mesh_observer *observer)
{
    LIST_REMOVE(observer, link);
}

void mesh_handle(struct mesh *mesh, uint8_t first_type, uint8_t last_type,
                 mesh_frame_handler *handler, void *context)
{
    for (unsigned type = first_type; type <= last_type; type++) {
        mesh->handlers[type].handle = handler;
        mesh->handlers[type].context = context;
    }
}

static struct peer *find_or_add(struct mesh *mesh, uint64_t member)
{
    for (guint i = 0; i < mesh->peers->len; i++) {
        struct peer *peer = mesh->peers->pdata[i];
        if (peer->member == member)
            return peer;
    }
    struct peer *peer = g_new(struct peer, 1);
    *peer = (struct peer){.mesh = mesh, .member = member, .tell.run = tell_later};
    ev_init(&peer->redial, on_redial);
    g_ptr_array_add(mesh->peers, peer);
    return peer;
}

void mesh_add_peer(struct mesh *mesh, const struct mesh_peer *wanted)
{
    struct peer *peer = find_or_add(mesh, wanted->member);
    if (peer->name && peer->boot == wanted->boot && !peer->is_removed)
        return;
    end_link(peer, "it has restarted");
    g_clear_pointer(&peer->lookup, lookup_cancel);
    g_free(peer->name);
    g_free(peer->host);
    peer->name = g_strdup(wanted->name);
    peer->host = g_strdup(wanted->host);
    peer->port = wanted->port;
    peer->boot = wanted->boot;
    peer->attempt = peer->failures = peer->silences = 0;
    peer->has_address = peer->is_refused = peer->is_removed = false;
    peer->fault = (struct error){0};
    peer_dial_now(peer);
}

void mesh_remove_peer(struct mesh *mesh, uint64_t member)
{
    struct peer *peer = mesh_find_peer(mesh, member);
    if (!peer)
        return;
    hang_up(peer, false);
    peer->is_removed = true;
    loop_defer(mesh->options.loop, &peer->tell);
}

void mesh_derive_key(const struct mesh *mesh, const char *purpose, uint8_t *key)
{
    mesh_tls_derive_key(mesh->tls, purpose, key);
}

uint64_t mesh_seal(const struct mesh *mesh, uint64_t member)
{
    return mesh_tls_seal(mesh->tls, member);
}

static struct peer *find_linked(const struct mesh *mesh, uint64_t member)
{
    struct peer *peer = mesh_find_peer(mesh, member);
    return peer && peer->is_linked ? peer : NULL;
}

void mesh_list_linked(const struct mesh *mesh, struct buffer *members)
{
    for (guint i = 0; i < mesh->peers->len; i++) {
        const struct peer *peer = mesh->peers->pdata[i];
        if (peer->is_linked)
            *BUFFER_PUSH(members, uint64_t) = peer->member;
    }
}

struct buffer *mesh_output(struct mesh *mesh, uint64_t member)
{
    struct peer *peer = find_linked(mesh, member);
    return peer ? mesh_line_output(peer->data) : NULL;
}

struct buffer *mesh_urgent_output(struct mesh *mesh, uint64_t member)
{
    struct peer *peer = find_linked(mesh, member);
    return peer ? mesh_line_output(peer->beats) : NULL;
}

struct mesh_link_status mesh_link_status(const struct mesh *mesh, uint64_t member)
{
    const struct peer *peer = mesh_find_peer(mesh, member);
    if (!peer)
        return (struct mesh_link_status){.fault = ""};
    if (!peer->is_linked)
        return (struct mesh_link_status){.is_refused = peer->is_refused, .fault = peer->fault.text};
    const struct stream *stream = peer->data->stream;
    return (struct mesh_link_status){.is_linked = true,
                                     .fault = "",
                                     .version = peer->version,
                                     .local = *stream_local(stream),
                                     .peer = *stream_peer(stream),
                                     .bytes_sent = stream_bytes_sent(stream),
                                     .bytes_received = stream_bytes_received(stream)};
}
