/* mesh.h: this node's links to the other members. Runs on the loop.
 *
 * A link is two TLS connections, keyed by the cookie: one for data, which keeps its order, and one
 * for heartbeats, which no backlog delays. They begin and end together. Callbacks come only from
 * the loop, never from inside a mesh_*() call. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/worker.h"
#include "lib/net/address.h"

#define MESH_MAX_FRAME_BYTES GIB

enum {
    MESH_SILENCE_MS = 1000
};

/* Frames are as fabric.h describes them. */
enum mesh_frame_type {
    MESH_HELLO = 1,
    MESH_REFUSAL,
    MESH_INVITATION,
    MESH_KEEPALIVE,
    MESH_BEAT,
    MESH_REQUEST,
    MESH_REPLY,
    MESH_CENSUS,
};

struct mesh;

/* Borrows the payload. False if it is malformed, which ends the link. */
typedef bool mesh_frame_handler(void *context, uint64_t member, uint8_t type, struct slice payload);

/* Embedded in its owner. A link's end is told before the next one's beginning. */
struct mesh_observer {
    void (*on_link)(struct mesh_observer *observer, uint64_t member, bool is_up);
    LIST_ENTRY(mesh_observer) link;
};

struct mesh_versions {
    uint16_t oldest, newest;
};

struct mesh_options {
    struct loop *loop;
    struct worker *worker; /* looks up names */
    const char *cookie;
    union address address; /* to listen on, and to dial from unless it is a wildcard */
    uint64_t member, boot;
    struct slice invitation;       /* for a node that knows the cookie and asks to join; borrowed */
    unsigned silence_ms;           /* 0 for MESH_SILENCE_MS */
    struct mesh_versions versions; /* zeroed for this release's */
};

/* Starts listening, but links to nobody before mesh_start(). */
struct mesh *mesh_open(const struct mesh_options *options, struct error *error);
void mesh_start(struct mesh *mesh, uint64_t cluster);

/* Ends every link without telling the observers. The loop must then run on, to send the rest. */
void mesh_close(struct mesh *mesh);

void mesh_observe(struct mesh *mesh, struct mesh_observer *observer);
void mesh_stop_observing(struct mesh_observer *observer);

/* A frame whose type has no handler is malformed. */
void mesh_handle(struct mesh *mesh, uint8_t first_type, uint8_t last_type,
                 mesh_frame_handler *handler, void *context);

struct mesh_peer {
    uint64_t member, boot;
    const char *name, *host;
    uint16_t port;
};

/* Keeps a link to this start of this member from now on, and to no earlier one. Copies the text. */
void mesh_add_peer(struct mesh *mesh, const struct mesh_peer *wanted);
void mesh_remove_peer(struct mesh *mesh, uint64_t member);

/* The same for a member on every node that has the same cookie. */
uint64_t mesh_seal(const struct mesh *mesh, uint64_t member);
void mesh_derive_key(const struct mesh *mesh, const char *purpose, uint8_t *key);

/* Appends the uint64_t id of every member that is linked. */
void mesh_list_linked(const struct mesh *mesh, struct buffer *members);

/* Where to append whole frames now, to be sent at the end of this turn; NULL without a link. The
 * second is the heartbeat connection: for small frames, of which the first may be lost. */
struct buffer *mesh_output(struct mesh *mesh, uint64_t member);
struct buffer *mesh_urgent_output(struct mesh *mesh, uint64_t member);

/* Borrowed for this turn. The counts are the current link's. */
struct mesh_link_status {
    bool is_linked;
    bool is_refused;   /* its machine says that nothing listens there */
    const char *fault; /* why there is no link; empty if no attempt has ended yet */
    uint16_t version;  /* of the protocol */
    union address local, peer;
    uint64_t bytes_sent, bytes_received;
};
struct mesh_link_status mesh_link_status(const struct mesh *mesh, uint64_t member);

/* Append the payload between these two. */
static inline size_t mesh_frame_begin(struct buffer *out, uint8_t type)
{
    size_t start = buffer_len(out);
    buffer_append_u32(out, 0);
    buffer_append_u8(out, type);
    return start;
}

static inline void mesh_frame_end(struct buffer *out, size_t start)
{
    store_u32(buffer_at(out, start), (uint32_t)(buffer_len(out) - start - sizeof(uint32_t)));
}
