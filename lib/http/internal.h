/* internal.h: what the files of lib/http share.
 *
 * libmicrohttpd never sees a client's socket. Each client is a lib/net stream, bridged to it over a
 * socketpair. That gives every listener TLS and PROXY headers, and lets the server do what
 * libmicrohttpd cannot: notice a hang-up while an answer is awaited, measure a client's speed,
 * refuse a body halfway, and close without a reset that would destroy the refusal. */
#pragma once

#include "lib/http/server.h"
#include "lib/net/stream.h"

struct http_server {
    struct loop *loop;
    struct http_options options;
    struct MHD_Daemon *daemon;
    ev_io events;
    ev_timer grace; /* for the last answers, once closed */
    struct task run, release;
    uint64_t run_end_ns; /* when the daemon has had its share of this turn */
    GPtrArray *doors;
    GQueue connections;
    GQueue idle, busy; /* those that are limited, oldest first */
    struct http_connection *joining;
    size_t buffered_bytes;
    bool is_closed;
};

enum http_phase {
    HTTP_PHASE_IDLE, /* until the head of a request is complete */
    HTTP_PHASE_WORKING,
    HTTP_PHASE_RECEIVING,
    HTTP_PHASE_SENDING,
    HTTP_PHASE_ENDED,
};

struct http_bridge {
    struct stream *client; /* NULL once ended */
    int client_fd;
    int fd; /* our end of the socketpair: -1 before the first input, and after the daemon's last */
    ev_io readable, writable;
    bool daemon_is_done;
    char *last_words; /* sent after all that the daemon has written */
};

/* Lives until both the client and the daemon have left it. */
struct http_connection {
    struct http_server *server;
    struct http_bridge bridge;
    struct MHD_Connection *handle;
    struct http_call *call;
    bool is_tls, is_control;
    enum http_phase phase;
    ev_timer period;
    ev_tstamp period_start;
    int64_t moved_before_period;
    GList link, limit_link;
    GQueue *limited_by;
    struct task release;
};

enum http_stage {
    HTTP_STAGE_NEW,     /* the handler has not seen it */
    HTTP_STAGE_OWED,    /* its owner is to answer, or to ask for the body */
    HTTP_STAGE_READING, /* its owner waits for the body */
    HTTP_STAGE_ANSWERED,
    HTTP_STAGE_ABANDONED,
};

struct http_upload {
    bool is_announced, has_begun;
    uint64_t announced_bytes, received_bytes; /* the first is 0 if the body is chunked */
    size_t max_bytes, charged_bytes;
    const char *form_part;
    struct MHD_PostProcessor *form;
    bool has_form_part;
    struct buffer bytes;
    GBytes *body;
    http_body_callback *on_body;
    void *context;
};

struct http_answer {
    unsigned status;
    struct MHD_Response *response;
    GPtrArray *headers;                   /* a name, its value, the next name, ... */
    const struct http_producer *producer; /* NULL once released */
    void *context;
    enum http_progress progress;
    struct buffer produced;
    struct task produce;
};

/* One request and its answer. Lives until the daemon is done with it. */
struct http_call {
    struct http_request request;
    struct http_connection *connection;
    enum http_stage stage;
    bool is_suspended;
    struct task start;
    GPtrArray *borrowed; /* what the request has lent out */
    void (*abandon)(void *context);
    void *abandon_context;
    struct http_upload upload;
    struct http_answer answer;
};

static inline struct http_call *http_call_of(const struct http_request *request)
{
    return CONTAINER_OF(request, struct http_call, request);
}

/* server.c */

/* Takes fd. Sets the connection's handle, unless it fails. */
bool http_server_join(struct http_connection *connection, int fd);
void http_server_run_soon(struct http_server *server);
void http_server_release_if_done(struct http_server *server);

/* connection.c */

/* Takes fd. */
struct http_connection *http_connection_open(struct http_server *server, int fd,
                                             const union address *peer, bool is_control);

/* Moves it to the phase that its call and its output put it in. */
void http_connection_update(struct http_connection *connection);

/* False if the server is too busy for a request on this connection. */
bool http_connection_make_room(const struct http_connection *connection);

/* Hangs up, and abandons the call. */
void http_connection_end(struct http_connection *connection);
void http_connection_lose_handle(struct http_connection *connection);

/* bridge.c */

void http_bridge_open(struct http_connection *connection, int fd, const union address *peer);
void http_bridge_close(struct http_connection *connection);

/* Moves what the daemon has written to the client's output, as far as that has room. */
void http_bridge_pull(struct http_connection *connection);

/* call.c */

enum MHD_Result http_call_on_progress(void *context, struct MHD_Connection *handle,
                                      const char *path, const char *method, const char *version,
                                      const char *upload, size_t *upload_len, void **state);
void http_call_on_completed(void *context, struct MHD_Connection *handle, void **state,
                            enum MHD_RequestTerminationCode cause);

/* Also makes the daemon look at the call again. */
void http_call_set_stage(struct http_call *call, enum http_stage stage);

/* Only from the daemon's callbacks. The daemon leaves the call alone until it is resumed. */
void http_call_suspend(struct http_call *call);
void http_call_resume(struct http_call *call);

/* Ends the owner's part, if any is left. */
void http_call_abandon(struct http_call *call);

/* Answers in the owner's stead, and abandons. The reason must need no escaping in JSON. */
void http_call_refuse(struct http_call *call, unsigned status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* request.c */

/* False if the path has a malformed escape. */
bool http_request_split_path(struct http_call *call);

/* upload.c */

/* Reads from the headers whether a body follows. False if it cannot be told where that ends. */
bool http_upload_announce(struct http_call *call);

/* Each of these may refuse the call. */
void http_upload_begin(struct http_call *call);
void http_upload_add(struct http_call *call, struct slice bytes);
void http_upload_finish(struct http_call *call);

void http_upload_free(struct http_call *call);

/* answer.c */

/* Like http_respond(), whatever the call's stage. */
void http_answer_set(struct http_call *call, unsigned status, const char *content_type,
                     GBytes *body);
void http_answer_release_producer(struct http_call *call);
void http_answer_free(struct http_call *call);
