/* etcd_rig.h: a real etcd on loopback, and a relay to it that can lose what passes. */
#pragma once

#include "self_signed.h"
#include "turning.h"

#include "lib/base/buffer.h"

struct etcd_server {
    char *directory;
    uint16_t port, peer_port;
    char endpoint[32];
    const struct self_signed *tls; /* if set, both ends must show this certificate */
    GPid pid;
};

/* Returns once it serves. */
void etcd_server_open(struct etcd_server *server, const struct self_signed *tls);
void etcd_server_close(struct etcd_server *server);
void etcd_server_start(struct etcd_server *server);
void etcd_server_kill(struct etcd_server *server);

/* Each of these restarts it. */
void etcd_server_wipe(struct etcd_server *server);
void etcd_server_back_up(struct etcd_server *server);
void etcd_server_restore(struct etcd_server *server);

/* A socket that listens on loopback. */
int listen_anywhere(uint16_t *port);

/* Runs a command such as "rm -r", and fails the test unless it succeeds. */
void run_command(const char *format, ...) G_GNUC_PRINTF(1, 2);

enum relay_mode {
    RELAY_PASSES,
    RELAY_LOSES_REPLIES,
    RELAY_HOLDS_REQUESTS, /* also when their sender gives up */
};

struct relay {
    struct loop *loop;
    enum relay_mode mode;
    uint16_t target;
    char endpoint[32];
    ev_io listener;
    GPtrArray *pipes;
    size_t writes; /* requests to write that have reached it */
};

void relay_open(struct relay *relay, struct loop *loop, const struct etcd_server *server);
void relay_close(struct relay *relay);

/* Ends the connections so far, for their clients. */
void relay_disconnect(struct relay *relay);

/* Hands etcd what was held, and waits for its answers. Returns how many requests wrote. */
size_t relay_deliver_held(struct relay *relay);
bool relay_holds_write(const struct relay *relay);
