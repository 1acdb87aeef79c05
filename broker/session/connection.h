/* connection.h: one client's connection: its handshake, frames, heartbeats and back-pressure. */
#pragma once

#include "broker/catalog/access.h"
#include "broker/session/server.h"
#include "broker/session/throttle.h"
#include "lib/net/stream.h"

/* Deliveries wait while this much output is unsent. It is more than a stream reads in a turn, so
 * that a consumer can gain on a publisher. */
#define OUTPUT_HIGH_WATER_BYTES (3 * MIB / 2)

enum {
    WORK_PER_CLOCK_READING = 64
};

struct server {
    struct server_options options;
    GPtrArray *listeners;
    bool is_listening, is_drained;
    bool is_paused, listens_after_pause;
    LIST_HEAD(, connection) connections;
    uint64_t last_id;              /* of a connection or a channel */
    struct buffer start_frames[2]; /* connection.start, without and with TLS, once needed */
    const char *alarm;
    struct server_counts counts;
    LIST_HEAD(, server_observer) observers;

    struct catalog_observer catalog_observer;
    struct task review;
    uint64_t reviews_done;
    uint64_t access_epoch; /* rises when a channel must ask again whether it may publish */
    struct throttle throttle;
};

#define SERVER_TELL(server, callback, ...)                                                         \
    for (struct server_observer *told = LIST_FIRST(&(server)->observers); told;                    \
         told = LIST_NEXT(told, link))                                                             \
        if (told->callback)                                                                        \
    told->callback(told, __VA_ARGS__)

enum connection_state {
    CONNECTION_AWAITS_HEADER,
    CONNECTION_AWAITS_START_OK,
    CONNECTION_AWAITS_TUNE_OK,
    CONNECTION_AWAITS_OPEN,
    CONNECTION_RUNNING,
    CONNECTION_CLOSING, /* we have sent connection.close */
    CONNECTION_ENDED,   /* it has no stream, and is freed at the end of the turn */
};

/* Input is read only while none of these holds. */
enum pause_reason {
    PAUSE_FLOW = 1,     /* its publishes outrun the disk */
    PAUSE_ALARM = 2,    /* it tried to publish during an alarm */
    PAUSE_OUTPUT = 4,   /* it does not read our replies */
    PAUSE_CHANNELS = 8, /* until its channels have caught up with their frames */
    PAUSE_TURN = 16,    /* it has had its share of this loop turn */
    PAUSE_LOGIN = 32,   /* the answer to its login is being kept back */
};

struct connection {
    struct server *server;
    struct stream *stream;
    enum connection_state state;
    uint64_t id;
    char *name; /* "client -> server", once the client has spoken */
    struct slice user, mechanism, client_properties;
    uint64_t connected_ms;
    uint64_t counted_received, counted_sent; /* bytes that its vhost's totals include */
    struct user *account; /* from its login until it closes; NULL for the operator */
    struct vhost *vhost;  /* from connection.open until it closes */
    uint32_t frame_max;
    uint16_t channel_max, heartbeat_s;
    bool is_internal, returns_unseen, over_tls, wants_cancel_notice, wants_blocked_notice;

    GHashTable *channels; /* by number */
    struct channel *recent_channel;
    size_t busy_channels; /* that wait for an answer, or have frames put by */
    size_t backlog_bytes; /* of those frames */
    size_t held_bytes;    /* of messages that are incomplete or uncommitted */
    size_t earned_room;   /* for the next large body, by having sent one whole */

    unsigned paused;
    size_t bytes_without_room; /* published since on_room was parked */
    size_t unclocked_work;     /* since the clock was last read */
    unsigned turn;             /* the latest one in which it was, and when that first happened */
    uint64_t turn_start_ns;
    size_t work_this_turn;
    size_t delivered_output_bytes; /* how much was unsent after the latest delivery */
    bool has_published, was_told_blocked;
    struct task on_room, next_turn;
    struct task_list awaiting_output; /* subscriptions */
    struct timer hang_up_check, login_wait;

    ev_timer timer;                      /* the deadline of a handshake, or else the heartbeat */
    uint64_t bytes_received, bytes_sent; /* at the last heartbeat */
    unsigned silent_ticks;

    struct task release;
    LIST_ENTRY(connection) link;
};

static inline struct loop *connection_loop(const struct connection *connection)
{
    return connection->server->options.loop;
}

static inline const struct config *connection_config(const struct connection *connection)
{
    return connection->server->options.config;
}

static inline struct access connection_access(const struct connection *connection)
{
    return (struct access){connection->server->options.catalog, connection->user,
                           connection->vhost};
}

/* What is routine for an internal connection is no news for the log. */
static inline enum log_level connection_log_level(const struct connection *connection,
                                                  enum log_level level)
{
    return connection->is_internal ? LOG_LEVEL_DEBUG : level;
}

/* connection.c */
/* Without a peer it is an internal connection. */
struct connection *connection_new(struct server *server, int fd, const union address *peer,
                                  bool over_tls);

/* Sends connection.close, gives up everything that the client held, and waits for its reply. */
void connection_fail(struct connection *connection, const struct amqp_refusal *refusal,
                     enum amqp_method_id cause);

/* Ends it once what has been written is sent. `why` goes to the log. */
void connection_end(struct connection *connection, enum log_level level, const char *why);

/* The same at once, without its unsent output. It must not have ended yet. */
void connection_drop(struct connection *connection, const char *why);

/* Fails the connection with a text of its own. */
COLD void connection_refuse(struct connection *connection, enum amqp_method_id cause,
                            enum amqp_reply_code code, const char *format, ...) G_GNUC_PRINTF(4, 5);

/* frames.c */
size_t connection_take_input(void *context, struct slice input);

/* Decodes a method frame, or fails the connection. */
bool connection_decode(struct connection *connection, const struct amqp_frame *frame,
                       struct amqp_method *method);

/* handshake.c */
void handshake_forget_start(struct server *server);
size_t handshake_take_header(struct connection *connection, struct slice input);
void handshake_take_method(struct connection *connection, const struct amqp_method *method);
void handshake_update_secret(struct connection *connection);

/* standing.c */
void standing_watch(struct server *server);
void standing_stop_watching(struct server *server);
bool standing_enter(struct connection *connection, struct slice vhost_name,
                    struct amqp_refusal *refusal);
void standing_leave(struct connection *connection);
void standing_count_channel(const struct connection *connection, int sign);
void standing_count_bytes(struct connection *connection);
bool standing_check_channel_limits(const struct connection *connection,
                                   struct amqp_refusal *refusal);

/* heartbeat.c */
void heartbeat_set_deadline(struct connection *connection, uint64_t timeout_ms);
void heartbeat_start(struct connection *connection);

/* pressure.c */
void pressure_init(struct connection *connection);
void pressure_stop(struct connection *connection);
void connection_pause(struct connection *connection, enum pause_reason reason);
void connection_resume(struct connection *connection, enum pause_reason reason);
void pressure_on_sent(void *context);
void pressure_check_output(struct connection *connection);
void pressure_check_turn(struct connection *connection);
void pressure_after_publish(struct connection *connection, const struct message *message,
                            size_t queue_count);
void pressure_block(struct connection *connection);
void pressure_alarm_changed(struct connection *connection);

/* Counts an enqueue, a settlement or the like. They are too cheap to read the clock for each. */
static inline void pressure_count_work(struct connection *connection, size_t steps)
{
    connection->unclocked_work += steps;
    if (G_UNLIKELY(connection->unclocked_work >= WORK_PER_CLOCK_READING))
        pressure_check_turn(connection);
}

/* Wakes a list of subscriptions that compete for the same room, a different one first each time. */
void wake_in_turn(struct loop *loop, struct task_list *subscriptions);

/* sending.c */
void connection_send(struct connection *connection, uint16_t channel,
                     const struct amqp_method *method);
void connection_send_message(struct connection *connection, uint16_t channel,
                             const struct amqp_method *method, struct message *message);
void connection_send_heartbeat(struct connection *connection);
