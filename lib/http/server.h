/* server.h: an HTTP server on the loop: lib/net carries the bytes, libmicrohttpd reads and writes
 * HTTP. One handler serves any number of listeners; request.h tells what it can do.
 *
 * Idle connections and those with a request in progress are limited separately, so the first kind
 * never displaces the second. One idle connection too many drops the oldest. One request too many
 * drops the slowest client that the server is waiting for, or else gets 503. Connections on the
 * control socket count towards neither limit. */
#pragma once

#include "lib/http/request.h"
#include "lib/net/tls_reloader.h"

struct http_server;

/* Called once the headers have arrived. The handler now owes the request an answer. */
typedef void http_handler(void *context, struct http_request *request);

/* A limit that is left 0 has its default. */
struct http_options {
    http_handler *handle;
    /* Whether a TCP peer is a balancer, which must send a PROXY header first. May be NULL. */
    bool (*trusts_proxy)(void *context, const union address *peer);
    void *context;
    /* For the whole head of the next request; and in each such period, a body on its way in or out
     * must move HTTP_MIN_BYTES_PER_S on average. The handler's own time is not limited. */
    unsigned timeout_ms;       /* 30 s */
    unsigned max_idle;         /* 256 connections */
    unsigned max_busy;         /* 512 connections */
    size_t max_buffered_bytes; /* 256 MiB: see http_read_body() */
};

#define HTTP_MIN_BYTES_PER_S (4 * KIB)

struct http_endpoint {
    union address address;
    struct tls_reloader *tls; /* NULL for plain HTTP; borrowed until the server is closed */
};

struct http_server *http_server_open(struct loop *loop, const struct http_options *options,
                                     struct error *error);

bool http_server_listen(struct http_server *server, const struct http_endpoint *endpoint,
                        struct error *error);

/* Serves a socket from control_socket_open(), which it borrows until the server is closed. Only
 * root and this process's user are let in. */
void http_server_listen_control(struct http_server *server, int fd);

/* Stops listening, abandons the requests that have no answer and releases unfinished producers, all
 * before it returns; nothing is called back later. Answers already given get two seconds of the
 * loop to leave, and their clients two more to hang up; then no watcher is left. May be called from
 * any callback but a producer's. */
void http_server_close(struct http_server *server);
