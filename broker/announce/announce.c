#include "broker/announce/internal.h"

#include "broker/session/connection.h"

struct announcer *announcer_open(struct server *server)
{
    struct announcer *announcer = g_new(struct announcer, 1);
    *announcer = (struct announcer){.options = server->options,
                                    .definition_observer = definition_events,
                                    .session_observer = session_events,
                                    .trace_observer = firehose};
    const struct server_options *options = &announcer->options;
    feed_init(&announcer->events, options, EVENT_EXCHANGE);
    feed_init(&announcer->traces, options, TRACE_EXCHANGE);
    catalog_observe(options->catalog, &announcer->definition_observer);
    server_observe(server, &announcer->session_observer);
    server_observe(server, &announcer->trace_observer);
    if (options->config->log.exchange != FLAG_FALSE)
        announcer->log_relay = log_relay_open(options);
    return announcer;
}

void announcer_close(struct announcer *announcer)
{
    catalog_stop_observing(announcer->options.catalog, &announcer->definition_observer);
    feed_finish(&announcer->events);
    feed_finish(&announcer->traces);
    g_clear_pointer(&announcer->log_relay, log_relay_close);
    g_free(announcer);
}

static void note_alarm(struct announcer *announcer, const char *source, bool *was_set, bool is_set)
{
    struct event event;
    if (is_set != *was_set &&
        event_begin(&event, announcer, is_set ? "alarm.set" : "alarm.cleared")) {
        event_put_text(&event, "source", source);
        event_put_text(&event, "node", announcer->options.config->node_name);
        event_send(&event);
    }
    *was_set = is_set;
}

void announcer_note_alarms(struct announcer *announcer, const struct alarms *alarms)
{
    note_alarm(announcer, "memory", &announcer->has_memory_alarm, alarms->memory);
    note_alarm(announcer, "disk", &announcer->has_disk_alarm, alarms->disk);
}
