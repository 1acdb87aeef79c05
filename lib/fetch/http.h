/* http.h: blocking requests to one node, over its control socket or its management port. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

struct http;

enum {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_NOT_FOUND = 404,
    HTTP_CONFLICT = 409,
    HTTP_UNAVAILABLE = 503
};

/* It borrows these; all but the URL may be NULL. */
struct http_remote {
    const char *url; /* what precedes /api */
    const char *username, *password;
    const char *ca_file, *cert_file, *key_file;
};

struct http *http_open_local(const char *data_dir);
struct http *http_open_remote(const struct http_remote *remote);
/* For another server than a node's API, at host:port: paths follow the first slash. */
struct http *http_open_plain(const char *address);
void http_close(struct http *http);

/* Gets the next bytes of a body. False ends the exchange. */
typedef bool http_sink(void *context, struct slice bytes, struct error *error);

struct http_exchange {
    const char *method;
    const char *path;    /* what follows /api/ */
    const char *header;  /* a further one, or NULL */
    struct slice body;   /* JSON */
    int64_t deadline_us; /* by g_get_monotonic_time(); negative for none */
    http_sink *sink;     /* if set, it gets the body of a 2xx answer instead of `answer` */
    void *context;

    long status; /* 0 if no answer began */
    GString *answer;
};

/* True if the whole answer arrived, whatever its status. The os_code is ETIMEDOUT if the deadline
 * passed, and ENOENT or ECONNREFUSED if nobody listens on the control socket. */
bool http_exchange(struct http *http, struct http_exchange *exchange, struct error *error);

/* Whether a TCP connection can be made. An IPv6 host stands in brackets. */
bool http_can_connect(const char *host, unsigned port, int64_t deadline_us);
