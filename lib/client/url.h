/* url.h: where a broker is and whom to log in as, from an amqp:// URL. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

struct client_url {
    char host[256];
    uint16_t port;
    char user[256];
    char password[1024];
    char vhost[256];
    uint16_t heartbeat_s; /* 0 accepts what the broker proposes */
};

/* Follows RabbitMQ's URI specification. Absent parts mean guest:guest@localhost:5672 and the vhost
 * "/", while a path of just "/" names the empty vhost. Of the query, only `heartbeat` is read.
 * The error never quotes the text, which may hold a password. */
bool client_url_parse(const char *text, struct client_url *url, struct error *error);

struct client_url_text {
    char text[2048];
};

/* Leaves out the password, so the result may be shown and logged. */
struct client_url_text client_url_format(const struct client_url *url);
