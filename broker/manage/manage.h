/* manage.h: the management API of a node: its listeners, and what its routes work on.
 * Runs on the loop. */
#pragma once

#include "broker/cluster/cluster.h"
#include "broker/node/alarms.h"
#include "broker/node/life.h"
#include "broker/node/machine.h"
#include "broker/session/server.h"

struct links;
struct manage;

/* What lasts as long as the process. All of it is borrowed. */
struct manage_host {
    struct loop *loop;
    struct worker *worker;
    const struct config *config;
    struct machine *machine;
    struct alarms *alarms;
    struct life *life;
    int control_fd;          /* from control_socket_open() */
    struct cluster *cluster; /* NULL unless a member's application is starting or running */
};

/* What exists only while the node's application runs. Borrowed likewise. */
struct manage_app {
    struct catalog *catalog;
    struct store *store;
    struct dispatch *dispatch;
    struct server *server;
    struct links *links;
    void (*check_resources)(void *context); /* brings the alarms up to date now */
    void *context;
};

/* Serves the control socket. */
struct manage *manage_open(const struct manage_host *host, struct error *error);

/* The application must be detached. The loop must then run on, for the last answers to leave. */
void manage_close(struct manage *manage);

/* Opens the TCP listeners. Call manage_detach() afterwards, also on failure. */
bool manage_attach(struct manage *manage, const struct manage_app *app, struct error *error);

/* Closes them, and ends every call but those of ROUTE_WHILE_STOPPED. Does nothing if detached. */
void manage_detach(struct manage *manage);

void manage_reload_tls(struct manage *manage);
