/* route.h: the requests that the API serves, and who may make them.
 * Each api_*.c file exports a table of routes, ended by one without a method, which routes.c lists.
 */
#pragma once

#include "lib/base/slice.h"

struct call;

/* "The vhost" is the {vhost} of the path, if it has one. The node's operator passes every rule. */
enum access_rule {
    ACCESS_ANYONE,      /* no login */
    ACCESS_MANAGEMENT,  /* any of the four tags */
    ACCESS_VHOST,       /* that, and permissions in the vhost unless an administrator */
    ACCESS_VHOST_VIEW,  /* the same, but monitoring needs no permissions either */
    ACCESS_POLICYMAKER, /* that tag and permissions in the vhost, or an administrator */
    ACCESS_MONITORING,
    ACCESS_ADMINISTRATOR,
    ACCESS_OPERATOR, /* the control socket only */
};

enum route_flag {
    ROUTE_ANY_VHOST = 1 << 0,     /* a vhost that does not exist is the handler's matter, not 404 */
    ROUTE_LARGE_BODY = 1 << 1,    /* up to the configured size, instead of 1 MiB */
    ROUTE_FILE_BODY = 1 << 2,     /* a definitions file, maybe as the part "file" of a form */
    ROUTE_WHILE_STOPPED = 1 << 3, /* also served while there is no application */
    ROUTE_PROMETHEUS = 1 << 4,    /* also served on the Prometheus port, without a login */
    ROUTE_FOR_ANY_NODE = 1 << 5,  /* passed on to the member that the query's `node` names */

    /* In a cluster, the other members are asked before the handler runs: see canvass.h. */
    ROUTE_EVERYWHERE = 1 << 6,  /* they run the handler too, and a listing takes in their rows */
    ROUTE_NODE_SHARES = 1 << 7, /* they give their shares in these: see shares.h */
    ROUTE_VHOST_SHARES = 1 << 8,
    ROUTE_EXCHANGE_SHARES = 1 << 9,
    ROUTE_QUEUE_SHARES = 1 << 10,
    ROUTE_SHARES =
        ROUTE_NODE_SHARES | ROUTE_VHOST_SHARES | ROUTE_EXCHANGE_SHARES | ROUTE_QUEUE_SHARES,
};

struct route {
    const char *method; /* GET also serves HEAD */
    const char *path;   /* such as "/api/queues/{vhost}/{name}" */
    enum access_rule access;
    void (*handle)(struct call *call);
    unsigned flags;
    unsigned variant; /* for a handler that serves several routes */
};

struct path {
    const struct slice *segments;
    size_t count;
};

/* Steps over the "/word" that the text begins with. */
struct slice path_next_word(const char **path);

/* Of the routes that fit, the one with a word where the others have a parameter. NULL if none. */
const struct route *route_find(const char *method, struct path path);

/* Such as "HEAD, GET, OPTIONS", for the caller to free; NULL if no route has this path. */
char *route_methods(struct path path);

/* Where the segment called {name} is in the route's path, or -1. */
int route_parameter_position(const struct route *route, const char *name);
