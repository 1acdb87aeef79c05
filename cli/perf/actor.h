/* actor.h: one channel of a crowd, and the roles that it can play. */
#pragma once

#include "cli/perf/confirms.h"
#include "cli/perf/line.h"
#include "cli/perf/topology.h"

/* What the actors share. Several publish and consume at once, so order is not defined: a count and
 * a sum of sequence numbers show what is lost or repeated. */
struct scene {
    struct driver *driver;
    const struct shape *shape;
    struct topology topology;
    uint8_t *body;
    GRand *random;
    uint64_t sent, received, sequence_balance;
    uint64_t awaited; /* confirms and replies */
    uint64_t names_made;
    GQueue stalled; /* senders that wait for the window to move */
    bool is_ending;
};

struct actor {
    struct scene *scene;
    struct line *line;
    uint16_t channel;
    struct buffer properties;
    struct confirms confirms;
    struct buffer held_tags;
    char name[64]; /* of the queue or binding that it has made */
    bool is_stalled;
};

/* Any of these may be NULL. */
struct role {
    /* Runs the loop. The line's channel is the actor's meanwhile. */
    bool (*prepare)(struct actor *actor);
    void (*begin)(struct actor *actor);
    void (*on_reply)(struct actor *actor, const struct amqp_method *reply);
    void (*on_message)(struct actor *actor, const struct client_message *message);
    void (*on_closed)(struct actor *actor);
    void (*end)(struct actor *actor);
};

/* messaging_roles.c */
extern const struct role role_sender, role_caller;
extern const struct role role_receiver, role_poller, role_server;

/* churn_roles.c */
extern const struct role role_visitor, role_declarer, role_binder;

static inline void actor_send(const struct actor *actor, const struct amqp_method *method)
{
    client_send(actor->line->client, actor->channel, method);
}
