/* link.h: the engine under shovels and federation: it keeps two connections up, and forwards what
 * it consumes on one to the other. With on-confirm it acknowledges a message only once the
 * destination has confirmed it, and offers a refused one again itself. Runs on the loop. */
#pragma once

#include "broker/link/end.h"

struct link;

/* Only prepare_source(), translate() and describe() are required. */
struct link_kind {
    /* Each makes what its end needs. The first then calls link_destination_ready(), and the second
     * link_source_ready(). */
    void (*prepare_destination)(struct link *link);
    void (*prepare_source)(struct link *link);

    /* Says where a delivery goes, in `out`, which starts as a copy of it. Changed properties are
     * written to link->properties. False if it is not to be forwarded. */
    bool (*translate)(struct link *link, struct client_message *out);

    /* Its connections have ended. True if it should try again at once. */
    bool (*on_failed)(struct link *link, uint16_t reply_code);
    /* It has forwarded as many as link_limit() allowed. */
    void (*on_finished)(struct link *link);
    /* Adds its own members to its status. */
    void (*describe)(const struct link *link, json_t *status);
};

enum link_state {
    LINK_STARTING,
    LINK_RUNNING,
    LINK_FAILED,
    LINK_FINISHED
};

/* Set the first group of members and the ends' own, and zero the rest. */
struct link {
    const struct link_kind *kind;
    struct forwarding_settings settings;
    struct end source, destination;
    struct slice vhost;
    char *title;      /* for the log; the link frees it */
    bool needs_route; /* the destination is one queue, so a return means that it has gone */

    enum link_state state;
    uint64_t changed_ms;
    struct error fault;
    unsigned failures; /* in a row */
    struct timer retry;
    bool is_destination_ready, is_blocked;

    struct amqp_method subscription;
    bool is_wanted, is_subscribed;
    bool is_winding_down, has_had_last; /* the second once the source has cancelled it */

    uint64_t forwarded, remaining; /* UINT64_MAX for no limit */
    struct buffer in_transit, published, properties;
    uint64_t settled_tags, resolved_publishes;
    size_t held_bytes, refused_count;
    size_t offer_size;    /* of the latest offer of refused messages; 0 after a refusal */
    unsigned vain_offers; /* in a row */
    bool is_paused;
    bool has_failed_laden; /* with messages in hand, since its last confirm */
    struct task acknowledge;
    struct timer offer_again;
};

void link_start(struct link *link);

/* Ends the connections, after whatever has been sent on them, and frees what the link holds. */
void link_stop(struct link *link);

/* Connects again now. */
void link_restart(struct link *link);

void link_destination_ready(struct link *link);

/* Borrows the slices for as long as the connection lasts. It consumes while it is wanted. */
void link_source_ready(struct link *link, struct slice queue, struct slice consumer_tag,
                       struct slice arguments);

/* A link begins as wanted. */
void link_set_wanted(struct link *link, bool is_wanted);

void link_limit(struct link *link, uint64_t count);

/* Asks for no more messages, and stops until a restart once those under way are acknowledged. */
void link_wind_down(struct link *link);

/* Returns a new object, in the shape of RabbitMQ's API. */
json_t *link_describe(const struct link *link);

/* For transit.c. */
void link_finish(struct link *link);
void link_review_subscription(struct link *link);

/* transit.c: the messages between the two ends */
void transit_init(struct link *link);
/* Takes all that a lost destination had not answered as refused. */
void transit_recall(struct link *link);
/* Of the refused messages, once every publish has its answer. */
void transit_plan_offer(struct link *link);
void transit_reset(struct link *link);
void transit_take_delivery(struct link *link, const struct client_message *delivery);
void transit_take_confirm(struct link *link, const struct amqp_method *confirm);
void transit_review_pause(struct link *link);
void transit_note_drained(struct link *link);
size_t transit_count(const struct link *link); /* of deliveries that are not acknowledged yet */
