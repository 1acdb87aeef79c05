/* errand.h: does a call's work with messages as any client would: over an AMQP connection of its
 * own, inside the node, as the caller. So confirms, permissions and alarms exist only once. */
#pragma once

#include "broker/manage/call.h"
#include "lib/client/client.h"

enum {
    ERRAND_CHANNEL = 1
};

struct errand;

/* Only `begin` and on_method() are required. */
struct errand_steps {
    /* The channel may be used, though channel.open_ok is still to come. */
    void (*begin)(struct errand *errand);
    void (*on_method)(struct errand *errand, const struct amqp_method *method);
    void (*on_message)(struct errand *errand, const struct client_message *message);
    /* Answers the call when the broker has closed the channel; call_refuse() by default. */
    void (*refuse)(struct call *call, const struct amqp_refusal *refusal);
    /* Answers it after errand_finish(); 204 by default. */
    void (*answer)(struct errand *errand);
    bool returns_unseen; /* see server_connect_internally() */
};

struct errand {
    struct call *call;
    void *state;
    struct client *client;

    /* The rest is errand.c's. */
    const struct errand_steps *steps;
    bool is_open, is_refused;
    struct amqp_refusal refusal;
    ev_timer deadline;
};

/* Borrows steps and state until the call ends. One way or another, the call gets its answer. */
void errand_start(struct call *call, const struct vhost *vhost, const struct errand_steps *steps,
                  void *state);

static inline void errand_send(struct errand *errand, const struct amqp_method *method)
{
    client_send(errand->client, ERRAND_CHANNEL, method);
}

/* For a long errand that is making progress: its deadline starts again. */
void errand_renew(struct errand *errand);

/* Closes the connection, so that all that was sent has had its effect before the answer. */
void errand_finish(struct errand *errand);

/* The same, but the answer is a refusal. */
void errand_give_up(struct errand *errand, const struct amqp_refusal *refusal);
