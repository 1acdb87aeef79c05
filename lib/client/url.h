/* url.h: where a broker is and whom to log in as, from an amqp:// or amqps:// URL. */
#pragma once

#include "lib/base/error.h"

#include <openssl/types.h>
#include <stdint.h>

/* From the query. An empty text is absent. */
struct client_url_tls {
    bool enabled, verify_none;
    char cacertfile[1024], certfile[1024], keyfile[1024], password[1024];
    char server_name[256]; /* what the broker's certificate must name; by default, the host */
};

struct client_url {
    char host[256];
    uint16_t port;
    char user[256];
    char password[1024];
    char vhost[256];
    uint16_t heartbeat_s; /* 0 accepts what the broker proposes */
    bool logs_in_by_certificate;
    bool has_host, has_vhost; /* in the text, and not by default */
    struct client_url_tls tls;
};

/* Follows RabbitMQ's URI specification. Absent parts mean guest:guest@localhost:5672 and the vhost
 * "/", as does a path of just "/", unlike there. Of the query, `heartbeat` and
 * `auth_mechanism` are read, and with amqps:// (port 5671) `cacertfile`, `certfile`, `keyfile`,
 * `password`, `verify` and `server_name_indication`.
 * The error never quotes the text, which may hold a password. */
bool client_url_parse(const char *text, struct client_url *url, struct error *error);

/* Blocks while it reads the URL's certificate files. Sets *context to NULL for amqp://; release it
 * with SSL_CTX_free(). */
bool client_url_load_tls(const struct client_url *url, SSL_CTX **context, struct error *error);

struct client_url_text {
    char text[2048];
};

/* Leaves out the password, so the result may be shown and logged. */
struct client_url_text client_url_format(const struct client_url *url);

/* The text of a valid URL without its credentials and its query. Release it with g_free(). */
char *client_url_redact(const char *text);
