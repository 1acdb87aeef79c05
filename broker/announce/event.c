/* event.c: a message for amq.rabbitmq.event, which says everything in its key and headers. */
#include "broker/announce/internal.h"

bool event_begin(struct event *event, struct announcer *announcer, const char *key)
{
    struct exchange *exchange = feed_admit(&announcer->events, NULL);
    if (!exchange)
        return false;
    *event = (struct event){.draft = {.exchange = EVENT_EXCHANGE,
                                      .routing_key = slice_of_string(key),
                                      .time_ms = loop_now_ms(announcer->options.loop),
                                      .persistent = true},
                            .feed = &announcer->events,
                            .exchange = exchange};
    event_put_integer(event, "timestamp_in_ms", event->draft.time_ms);
    return true;
}

void event_send(struct event *event)
{
    feed_add(event->feed, event->exchange, draft_finish(&event->draft));
}

void event_put_string(struct event *event, const char *name, struct slice string)
{
    amqp_table_put_string(&event->draft.headers, name, string);
}

void event_put_text(struct event *event, const char *name, const char *text)
{
    event_put_string(event, name, slice_of_string(text));
}

void event_put_integer(struct event *event, const char *name, uint64_t integer)
{
    amqp_table_put_integer(&event->draft.headers, name, (int64_t)integer);
}

void event_put_bool(struct event *event, const char *name, bool value)
{
    amqp_table_put_bool(&event->draft.headers, name, value);
}

void event_put_table(struct event *event, const char *name, struct slice table)
{
    draft_try_put(&event->draft, slice_of_string(name), (struct amqp_value){AMQP_TABLE, table});
}

void event_put_actor(struct event *event, struct slice user)
{
    event_put_string(event, "user_who_performed_action", user.len ? user : SLICE("rmq-internal"));
}
