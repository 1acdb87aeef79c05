/* server.h: the AMQP listeners, and the connections that they have accepted. Runs on the loop. */
#pragma once

#include "broker/dispatch/dispatch.h"
#include "broker/node/config.h"
#include "lib/net/tls_reloader.h"

struct server;

/* It borrows all of these. */
struct server_options {
    struct loop *loop;
    struct timetable *timetable;
    const struct config *config;
    struct catalog *catalog;
    struct dispatch *dispatch;
    struct tls_reloader *tls; /* NULL if there is no TLS listener */
};

/* Starts listening. */
struct server *server_open(const struct server_options *options, struct error *error);

/* Stops listening, and closes every connection with code 320. The loop must then run on, to send
 * them that. */
void server_close(struct server *server);

/* Blocks publishers for a reason, which it borrows, or lets them go on if that is NULL. */
void server_set_alarm(struct server *server, const char *reason);
