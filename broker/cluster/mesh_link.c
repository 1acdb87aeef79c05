/* mesh_link.c: one connection between two nodes, and the frames that arrive on it. */
#include "broker/cluster/mesh_internal.h"
#include "broker/cluster/mesh_tls.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

#include <errno.h>

enum {
    COMPLAINT_INTERVAL_MS = 10000
};

static void release(struct task *task)
{
    g_free(CONTAINER_OF(task, struct line, release));
}

struct line *mesh_line_new(struct mesh *mesh, struct peer *peer)
{
    struct line *line = g_new(struct line, 1);
    *line = (struct line){
        .mesh = mesh, .peer = peer, .release.run = release, .among_strangers.data = line};
    if (!peer)
        g_queue_push_tail_link(&mesh->strangers, &line->among_strangers);
    return line;
}

struct buffer *mesh_line_output(struct line *line)
{
    return &stream_output(line->stream)->bytes;
}

void mesh_line_close(struct line *line, bool sends_the_rest)
{
    if (!line)
        return;
    if (!line->peer)
        g_queue_unlink(&line->mesh->strangers, &line->among_strangers);
    if (line->stream && sends_the_rest)
        stream_finish(line->stream);
    else if (line->stream)
        stream_close(line->stream);
    line->is_closed = true;
    loop_defer(line->mesh->options.loop, &line->release);
}

void mesh_line_fail(struct line *line, const char *reason)
{
    if (line->peer)
        peer_fail(line->peer, reason);
    else
        mesh_line_close(line, false);
}

static void hand_over(struct line *line, const struct mesh_frame *frame)
{
    const struct mesh *mesh = line->mesh;
    mesh_frame_handler *handle = mesh->handlers[frame->type].handle;
    if (frame->type == MESH_KEEPALIVE ||
        (handle && handle(mesh->handlers[frame->type].context, line->peer->member, frame->type,
                          frame->payload)))
        return;
    struct error error;
    error_set(&error, "it sent a malformed frame of type %u", frame->type);
    if (!line->is_closed)
        mesh_line_fail(line, error.text);
}

static size_t on_input(void *context, struct slice input)
{
    struct line *line = context;
    struct slice rest = input;
    while (!line->is_closed) {
        bool is_linked = line->peer && line->peer->is_linked;
        struct mesh_frame frame;
        enum mesh_parse_result result = mesh_frame_parse(
            &rest, is_linked ? MESH_MAX_FRAME_BYTES : MESH_MAX_GREETING_BYTES, &frame);
        if (result == MESH_INCOMPLETE)
            break;
        if (result == MESH_MALFORMED)
            mesh_line_fail(line, "it sent a frame of an impossible length");
        else if (is_linked)
            hand_over(line, &frame);
        else
            greeting_on_frame(line, &frame);
    }
    return input.len - rest.len;
}

static void complain(struct mesh *mesh, const union address *stranger, const char *reason)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms < mesh->next_complaint_ms)
        return;
    mesh->next_complaint_ms = now_ms + COMPLAINT_INTERVAL_MS;
    log_warning("refused a connection from %s on the port between nodes: %s",
                address_format_host(stranger).text, reason);
}

static void on_closed(void *context, const struct error *error)
{
    struct line *line = context;
    struct peer *peer = line->peer;
    if (!peer && error && error->os_code == EPROTO && !strstr(error->text, "hung up"))
        complain(line->mesh, stream_peer(line->stream), mesh_tls_explain(error));
    line->stream = NULL;
    mesh_line_fail(line, mesh_tls_explain(error));
    if (peer && error && error->os_code == ECONNREFUSED)
        peer->is_refused = true;
}

const struct stream_handler mesh_line_handler = {.on_input = on_input, .on_closed = on_closed};
