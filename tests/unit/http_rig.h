/* http_rig.h: an HTTP server on loopback and its clients, on one loop that the test turns.
 *
 * The handler answers the path /now at once, and keeps every other request for the test. */
#pragma once

#include "turning.h"

#include "lib/http/server.h"
#include "lib/net/stream.h"

#define GET "GET / HTTP/1.1\r\n\r\n"
#define GET_NOW "GET /now HTTP/1.1\r\n\r\n"

struct http_rig {
    struct loop *loop;
    struct http_server *server; /* NULL once closed */
    union address address;
    bool trusts_proxy;
    GQueue requests;
    GPtrArray *clients;
    int abandoned;
    GBytes *body; /* the last one read */
};

struct http_client {
    struct http_rig *rig;
    struct stream *stream; /* NULL once it is closed */
    GString *input;
    char *head;    /* of the last answer taken */
    GString *body; /* likewise, without the framing of chunks */
};

/* cmocka's fixture. The initial state may point to http_options with other limits. Tearing down
 * checks that the loop ends. */
int http_rig_set_up(void **state);
int http_rig_tear_down(void **state);
#define HTTP_TEST(test, ...)                                                                       \
    cmocka_unit_test_prestate_setup_teardown(                                                      \
        test, http_rig_set_up, http_rig_tear_down,                                                 \
        (&(struct http_options){.handle = NULL, __VA_ARGS__}))

void http_rig_open(struct http_rig *rig, struct http_options options);
void http_rig_close(struct http_rig *rig);

/* Adds a listener on a free port, to which new clients then go. */
void http_rig_listen(struct http_rig *rig, struct tls_reloader *tls);

/* Waits for the next request that the handler has kept. */
struct http_request *http_rig_request(struct http_rig *rig);

/* Keeps the body in rig->body, and answers 204. A form's part is "file". */
void http_rig_read_body(struct http_rig *rig, struct http_request *request, size_t max_bytes);

void http_rig_pass_time(struct http_rig *rig, unsigned ms);

/* The rig frees its clients. */
struct http_client *http_client_connect(struct http_rig *rig);
struct http_client *http_client_adopt(struct http_rig *rig, int fd);
struct http_client *http_client_ask(struct http_rig *rig, const char *text);

void http_client_send(struct http_client *client, const char *text);
void http_client_send_filler(struct http_client *client, size_t len);
void http_client_hang_up(struct http_client *client);

/* Both wait for the next answer, and return its status. */
unsigned http_client_take_head(struct http_client *client);
unsigned http_client_take_answer(struct http_client *client);

/* A streamed body of 'x', of `slices` times HTTP_SLICE_BYTES. */
#define HTTP_SLICE_BYTES (50 * KIB)
struct http_listing {
    size_t slices, produced;
    bool fails_at_end;
    int releases;
};
void http_listing_answer(struct http_listing *listing, struct http_request *request);
