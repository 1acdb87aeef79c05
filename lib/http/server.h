/* server.h: an HTTP server on the loop: lib/net accepts, libmicrohttpd parses and answers.
 *
 * A connection carries one request. Its memory and its lifetime are bounded, and when there are too
 * many the oldest is dropped, so idle or slow clients cannot keep a prompt one out. */
#pragma once

#include "lib/base/loop.h"
#include "lib/net/address.h"

#include <microhttpd.h>

struct http_server;

/* Borrowed for the handler's call only. */
struct http_request {
    const char *method;
    const char *path; /* decoded, and without the query */
    struct MHD_Connection *connection;
};

/* Called once the headers have arrived; a body is not read. It must respond before returning. */
typedef void http_handler(void *context, const struct http_request *request);

struct http_server *http_server_open(struct loop *loop, const union address *address,
                                     http_handler *handle, void *context, struct error *error);

/* Drops every connection. Not from inside the handler. */
void http_server_close(struct http_server *server);

/* Copies text, and ends it with a newline. */
void http_respond_text(const struct http_request *request, unsigned status, const char *text);
