/* handshake.h: the client's side of opening a connection. Pure: methods in, bytes out. */
#pragma once

#include "lib/amqp/method.h"
#include "lib/client/url.h"

struct handshake {
    enum amqp_method_id awaited; /* AMQP_NO_METHOD once the connection is open */
    /* The client's wishes, and from connection.tune on what was agreed. */
    uint32_t frame_max;
    uint16_t channel_max, heartbeat_s;
    struct slice server_properties;
    const char *mechanism;
    struct slice name, vhost, secret;
};

/* Appends the first bytes to send. Copies what it needs; name may be NULL. */
void handshake_begin(struct handshake *handshake, const struct client_url *url, const char *name,
                     struct buffer *out);

/* Takes the broker's next method and appends the answer. */
bool handshake_step(struct handshake *handshake, const struct amqp_method *method,
                    struct buffer *out, struct error *error);

void handshake_free(struct handshake *handshake);
