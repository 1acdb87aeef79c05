/* request.h: what a handler can learn from an HTTP request, and how it answers.
 *
 * A request gets one answer, from the handler or in any later turn. The request and all that is
 * borrowed from it stay valid until it is answered or abandoned (with a streamed answer, until the
 * producer is released), and through the callback in which that happens. Callbacks come from the
 * loop or from http_server_close(), never from inside a call made here.
 *
 * What the server refuses by itself gets {"error": ..., "reason": ...} as JSON. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/address.h"

#include <microhttpd.h> /* for the names of statuses, methods and headers */

struct http_request {
    const char *method; /* answer HEAD like GET; the body is left out for you */
    const char *path;   /* as it was sent: not decoded, and without the query */
    /* The path split at its slashes, and then decoded: any bytes, followed by a NUL that len does
     * not count. A last slash adds no segment, so "/a//b%2F/" is "a", "" and "b/". */
    const struct slice *segments;
    size_t segment_count;
    union address peer;            /* behind a balancer, the client that it named */
    union address local, balancer; /* the VIP and the balancer; zeroed unless is_balanced */
    bool is_balanced;
    bool is_loopback; /* as stream_is_loopback() decides */
    bool is_tls;
    bool is_control; /* came through the control socket; the peer is then 127.0.0.1:0 */
};

/* NULL if it is absent. The name's case does not matter. */
const char *http_header(const struct http_request *request, const char *name);
const char *http_cookie(const struct http_request *request, const char *name);

/* The first query argument of that name, decoded and ended like a segment. Its data is NULL if it
 * is absent, and its len is 0 if it has no value. */
struct slice http_query(const struct http_request *request, const char *name);

/* Visits the decoded text of every query argument, in order. */
typedef void http_query_visitor(void *context, const char *name, const char *value);
void http_query_each(const struct http_request *request, http_query_visitor *visit, void *context);

/* False unless there is a well-formed Authorization header of the Basic kind. Both are ended like
 * segments. */
bool http_basic_credentials(const struct http_request *request, struct slice *user,
                            struct slice *password);

/* Whoever keeps a request beyond the handler's call must set this. It is called if the request ends
 * without an answer: the client has hung up (if only its sending half) or was too slow, its body
 * was refused, or the server is closing. A later call replaces it. An answer given from inside the
 * callback is discarded. */
void http_on_abandon(struct http_request *request, void (*abandon)(void *context), void *context);

/* Borrows body, which is never NULL, for as long as the request; g_bytes_ref() keeps it longer. */
typedef void http_body_callback(void *context, struct http_request *request, GBytes *body);

/* Nothing of a body is kept before this call, which may come in a later turn; a request that is
 * answered with its body unread ends its connection. Do not answer between the call and on_body().
 *
 * Instead of on_body(), the request is abandoned and gets 413 if the body exceeds max_bytes, or 503
 * if, with the bodies of other unanswered requests, it exceeds the server's max_buffered_bytes. The
 * first 64 KiB of each body are exempt from that.
 *
 * If form_part is not NULL and the body is multipart/form-data, only the part of that name is
 * kept, and a form without it gets 400. Borrows form_part. */
void http_read_body(struct http_request *request, size_t max_bytes, const char *form_part,
                    http_body_callback *on_body, void *context);

/* Adds a header to the coming answer. Copies both; control characters in the value are
 * percent-encoded, and an empty value adds nothing. */
void http_add_header(struct http_request *request, const char *name, const char *value);

/* Takes the reference to body, whose bytes are not copied. Both content_type and body may be NULL.
 */
void http_respond(struct http_request *request, unsigned status, const char *content_type,
                  GBytes *body);

/* Copies text, and ends it with a newline. */
void http_respond_text(struct http_request *request, unsigned status, const char *text);

enum http_progress {
    HTTP_MORE,
    HTTP_DONE,
    HTTP_FAILED, /* breaks the connection, so that the client knows the body is incomplete */
};

struct http_producer {
    /* Appends about a millisecond's work to the empty `out`; that may be nothing. The loop turns
     * between calls, which pause while the client is more than a socket's buffers behind. */
    enum http_progress (*produce)(void *context, struct buffer *out);
    /* Called exactly once: after the last slice, or when no more is wanted (HEAD wants none). */
    void (*release)(void *context);
};

/* Answers with a body of unknown length. Borrows producer. */
void http_respond_stream(struct http_request *request, unsigned status, const char *content_type,
                         const struct http_producer *producer, void *context);
