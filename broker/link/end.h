/* end.h: one of a link's two connections, with the channel that its messages use. A URI without a
 * host means this broker, which is reached from inside. */
#pragma once

#include "broker/catalog/link_settings.h"
#include "broker/node/alarms.h"
#include "broker/session/server.h"
#include "lib/client/client.h"

struct link_totals {
    size_t links, held_bytes;
};

/* What all links share. */
struct link_host {
    const struct server_options *options;
    struct server *server;
    const struct alarms *alarms;
    struct worker *worker; /* for looking up names and reading certificates */
    struct link_totals *totals;
};

struct end;

struct end_handler {
    void (*on_open)(struct end *end);
    void (*on_method)(struct end *end, const struct amqp_method *method);
    void (*on_message)(struct end *end, const struct client_message *message);
    void (*on_drained)(struct end *end);
    /* It is no longer connected. reply_code is the broker's, or 0. */
    void (*on_failed)(struct end *end, uint16_t reply_code, const struct error *error);
};

/* `reply` is the method's answer, or else the channel.close that refuses it. */
typedef void end_answer(struct end *end, const struct amqp_method *reply);

/* Set the first group of members, which it borrows, and zero the rest. */
struct end {
    const struct link_host *host;
    const struct end_handler *handler;
    const json_t *uris;
    struct slice default_vhost; /* for a URI that names none */
    struct slice local_user;    /* whose permissions apply on this broker; empty for all */
    const char *name;           /* of the connection, as the other broker shows it */

    size_t uri_index;
    struct slice vhost; /* of the latest URI to be tried */
    struct client *client;
    bool is_open;
    uint16_t channel, trial_channel;
    end_answer *on_trial;
    struct dial *dial;
};

/* Tries the current URI. Nothing is called back before it returns. */
void end_connect(struct end *end);

/* In any state. What has been sent is still delivered if it can be, but no callback follows. */
void end_disconnect(struct end *end);

void end_free(struct end *end);

/* Moves on to the next URI; true if that is the first again. */
bool end_rotate(struct end *end);

/* The current URI without its credentials and query. Release it with g_free(). */
char *end_safe_uri(const struct end *end);

static inline void end_send(struct end *end, const struct amqp_method *method)
{
    client_send(end->client, end->channel, method);
}

/* Sends a method that may be refused, on a channel of its own. One at a time. */
void end_try(struct end *end, const struct amqp_method *method, end_answer *on_answer);

/* For the answer to a passive declaration: sends the real one if the thing is missing, unless that
 * is NULL. False if the end has failed instead. */
bool end_make_if_missing(struct end *end, const struct amqp_method *reply,
                         const struct amqp_method *declaration);

/* Fails the end for a refusal that it has no remedy for. */
void end_give_up(struct end *end, const struct amqp_method *close);
