/* internal.h: what the files of this layer share. */
#pragma once

#include "broker/announce/announce.h"
#include "broker/announce/draft.h"
#include "broker/announce/feed.h"

struct announcer {
    struct server_options options;

    struct feed events;
    struct catalog_observer definition_observer;
    struct server_observer session_observer;
    bool has_memory_alarm, has_disk_alarm;

    struct feed traces;
    struct server_observer trace_observer;

    struct log_relay *log_relay; /* NULL if log.exchange is false */
};

/* event.c */
struct event {
    struct draft draft;
    struct feed *feed;
    struct exchange *exchange;
};

/* False if nobody would get it. Otherwise, add headers and call event_send(). Borrows the key. */
bool event_begin(struct event *event, struct announcer *announcer, const char *key);
void event_send(struct event *event);

void event_put_string(struct event *event, const char *name, struct slice string);
void event_put_text(struct event *event, const char *name, const char *text);
void event_put_integer(struct event *event, const char *name, uint64_t integer);
void event_put_bool(struct event *event, const char *name, bool value);
void event_put_table(struct event *event, const char *name, struct slice table);

/* An empty user is the broker itself, or its operator. */
void event_put_actor(struct event *event, struct slice user);

/* definition_events.c, session_events.c and firehose.c */
extern const struct catalog_observer definition_events;
extern const struct server_observer session_events, firehose;

/* log_relay.c */
struct log_relay *log_relay_open(const struct server_options *options);
void log_relay_close(struct log_relay *relay);
