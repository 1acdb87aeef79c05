/* mesh_greeting.c: how two connections become a link.
 *
 * Of two members, only the one with the lower id dials a link, so attempts never cross. The other
 * knocks, which brings that about at once and tells it what is wrong if nothing comes of it. */
#include "broker/cluster/mesh_internal.h"
#include "broker/cluster/mesh_tls.h"

enum {
    MOST_STRANGERS = 64
};

static bool dials_link(const struct peer *peer)
{
    return peer->mesh->options.member < peer->member;
}

static void say_hello(struct line *line, enum mesh_purpose purpose)
{
    const struct mesh *mesh = line->mesh;
    const struct peer *peer = line->peer;
    mesh_hello_append(mesh_line_output(line),
                      &(struct mesh_hello){.versions = mesh->options.versions,
                                           .purpose = (uint8_t)purpose,
                                           .cluster = mesh->cluster,
                                           .from = mesh->options.member,
                                           .from_boot = mesh->options.boot,
                                           .to = peer->member,
                                           .to_boot = peer->boot,
                                           .attempt = peer->attempt});
}

static struct line *dial(struct peer *peer, enum mesh_purpose purpose)
{
    struct mesh *mesh = peer->mesh;
    struct line *line = mesh_line_new(mesh, peer);
    line->stream = stream_connect_from(mesh->options.loop, &mesh->options.address, &peer->address,
                                       &mesh_line_handler, line);
    stream_connect_tls(line->stream, mesh->tls, MESH_TLS_HOST);
    say_hello(line, purpose);
    return line;
}

void greeting_dial(struct peer *peer)
{
    peer->attempt_age_ms = 0;
    if (dials_link(peer)) {
        peer->attempt = ++peer->mesh->attempts;
        peer->data = dial(peer, MESH_FOR_DATA);
        peer->beats = dial(peer, MESH_FOR_BEATS);
    } else {
        peer->data = dial(peer, MESH_FOR_KNOCKING);
        peer->is_knocking = true;
    }
}

void greeting_accept(void *context, int fd, const union address *from)
{
    struct mesh *mesh = context;
    if (mesh->strangers.length >= MOST_STRANGERS)
        mesh_line_close(g_queue_peek_head(&mesh->strangers), false);
    struct line *line = mesh_line_new(mesh, NULL);
    line->stream = stream_adopt(mesh->options.loop, fd, from, &mesh_line_handler, line);
    stream_accept_tls(line->stream, mesh->tls, MESH_GREETING_MS);
}

/* The error is in words for the sender's log. */
static struct peer *identify(const struct mesh *mesh, const struct mesh_hello *hello,
                             struct error *error)
{
    struct peer *peer = mesh_find_peer(mesh, hello->from);
    if (!mesh->cluster)
        error_set(error, "it is still starting");
    else if (hello->cluster != mesh->cluster)
        error_set(error, "the node at its address belongs to another cluster");
    else if (hello->to != mesh->options.member)
        error_set(error, "another member answers at its address");
    else if (hello->to_boot != mesh->options.boot)
        error_set(error, "it has restarted, which this node has not yet read in etcd");
    else if (!peer)
        error_set(error, "it does not know this node as a running member");
    else if (hello->from_boot != peer->boot)
        error_set(error, "it has not yet read in etcd that this node has started");
    else if (dials_link(peer) != (hello->purpose == MESH_FOR_KNOCKING) ||
             (!dials_link(peer) && hello->attempt < peer->attempt))
        error_set(error, "it has seen a later attempt");
    else
        return peer;
    return NULL;
}

static void answer_and_close(struct line *line, uint8_t type, struct slice payload)
{
    mesh_frame_append(mesh_line_output(line), type, payload);
    mesh_line_close(line, true);
}

static void adopt(struct peer *peer, struct line *line, const struct mesh_hello *hello)
{
    struct line **place = hello->purpose == MESH_FOR_DATA ? &peer->data : &peer->beats;
    if (hello->attempt != peer->attempt || peer->is_knocking || *place)
        peer_start_over(peer, "it has opened a new link");
    peer->attempt = hello->attempt;
    peer->attempt_age_ms = 0;
    g_queue_unlink(&line->mesh->strangers, &line->among_strangers);
    line->peer = peer;
    *place = line;
    if (peer->data && peer->beats) {
        say_hello(peer->data, MESH_FOR_DATA);
        peer_link(peer);
    }
}

static void on_strangers_hello(struct line *line, const struct mesh_hello *hello)
{
    struct mesh *mesh = line->mesh;
    struct error error;
    uint16_t version = mesh_hello_agree(hello, mesh->options.versions, &error);
    if (version && hello->purpose == MESH_FOR_JOINING) {
        answer_and_close(line, MESH_INVITATION, mesh->options.invitation);
        return;
    }
    struct peer *peer = version ? identify(mesh, hello, &error) : NULL;
    if (!peer) {
        answer_and_close(line, MESH_REFUSAL, slice_of_string(error.text));
    } else if (hello->purpose == MESH_FOR_KNOCKING) {
        answer_and_close(line, MESH_REFUSAL, SLICE("it hears this node, but has not reached it"));
        peer_dial_now(peer);
    } else {
        peer->version = version;
        adopt(peer, line, hello);
    }
}

static void on_answer(struct peer *peer, const struct mesh_hello *hello)
{
    struct error error;
    peer->version = mesh_hello_agree(hello, peer->mesh->options.versions, &error);
    if (!peer->version)
        peer_fail(peer, error.text);
    else if (hello->from != peer->member || hello->from_boot != peer->boot)
        peer_fail(peer, "another member answers at its address");
    else
        peer_link(peer);
}

void greeting_on_frame(struct line *line, const struct mesh_frame *frame)
{
    struct peer *peer = line->peer;
    struct mesh_hello hello;
    bool is_hello = frame->type == MESH_HELLO && mesh_hello_parse(frame->payload, &hello);
    if (frame->type == MESH_REFUSAL) {
        g_autofree char *reason = g_strdup_printf("%.*s", SLICE_ARG(frame->payload));
        mesh_line_fail(line, reason);
    } else if (!peer && is_hello) {
        on_strangers_hello(line, &hello);
    } else if (peer && is_hello && line == peer->data && dials_link(peer)) {
        on_answer(peer, &hello);
    } else if (!peer || line != peer->beats) { /* a heartbeat may overtake the answer */
        mesh_line_fail(line, "it did not begin with a hello");
    }
}
