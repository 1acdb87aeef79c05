/* mesh_internal.h: what the parts of the mesh share: mesh.c keeps the peers and the time,
 * mesh_greeting.c opens connections, and mesh_link.c carries frames on them. */
#pragma once

#include "broker/cluster/lookup.h"
#include "broker/cluster/mesh_wire.h"
#include "lib/net/listener.h"
#include "lib/net/stream.h"

enum {
    MESH_GREETING_MS = 3000
};

struct line {
    struct mesh *mesh;
    struct peer *peer; /* NULL while it is a stranger's */
    struct stream *stream;
    bool is_closed;
    uint64_t bytes_noticed, quiet_ms;
    struct task release;
    GList among_strangers;
};

struct peer {
    struct mesh *mesh;
    uint64_t member, boot;
    char *name, *host;
    uint16_t port, version;

    struct line *data, *beats;
    bool is_knocking; /* on `data` */
    uint64_t attempt, attempt_age_ms;
    bool is_linked, is_refused;
    bool is_told_up; /* what the observers believe */
    bool is_removed;
    struct task tell;
    struct error fault;
    unsigned failures; /* since it was last linked */
    uint64_t link_age_ms;
    unsigned silences; /* that have ended a link, with no lasting one since */

    struct lookup *lookup;
    bool has_address;
    union address address;
    ev_timer redial;
};

struct mesh {
    struct mesh_options options;
    uint64_t cluster; /* 0 before mesh_start() */
    SSL_CTX *tls;
    struct listener *listener;
    GPtrArray *peers;
    GQueue strangers;
    uint64_t attempts, ticks, last_tick_ms, next_complaint_ms;
    ev_timer tick;
    LIST_HEAD(, mesh_observer) observers;
    struct {
        mesh_frame_handler *handle;
        void *context;
    } handlers[UINT8_MAX + 1];
};

struct peer *mesh_find_peer(const struct mesh *mesh, uint64_t member);

/* Ends its link, or the attempt at one, and tries again soon. */
void peer_fail(struct peer *peer, const char *reason);
/* Likewise, to make way for the next; the observers are told at once. */
void peer_start_over(struct peer *peer, const char *reason);

void peer_link(struct peer *peer);
void peer_dial_now(struct peer *peer);

extern const struct stream_handler mesh_line_handler;
struct line *mesh_line_new(struct mesh *mesh, struct peer *peer);
struct buffer *mesh_line_output(struct line *line);
void mesh_line_close(struct line *line, bool sends_the_rest);
void mesh_line_fail(struct line *line, const char *reason);

listener_callback greeting_accept;
void greeting_dial(struct peer *peer);

/* A frame on a line that is not part of a link yet. */
void greeting_on_frame(struct line *line, const struct mesh_frame *frame);
