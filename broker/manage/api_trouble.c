/* api_trouble.c: the queues that need an operator's attention. In a cluster each node judges those
 * that it leads, so only the troubled ones cross a link. */
#include "broker/manage/canvass.h"
#include "broker/manage/destinations.h"
#include "broker/manage/rates.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"

enum {
    GROWTH_WINDOW_MS = 60 * 1000
};

/* A queue whose messages expire, or that does itself, may well be meant to have no consumer. */
static bool grows_unattended(const struct row *row)
{
    const struct queue_settings *settings = &((struct queue_definition *)row->object)->settings;
    if (MIN(MIN(settings->message_ttl_ms, settings->policy_ttl_ms), settings->expires_ms) !=
        QUEUE_UNLIMITED)
        return false;
    struct measures present;
    measures_read(SUBJECT_QUEUE, row->object, &present);
    if (present.of[MEASURE_CONSUMERS] > 0 || present.of[MEASURE_READY] == 0)
        return false;

    struct series series;
    series_read(&series, row->call->manage, SUBJECT_QUEUE, row->object);
    uint64_t now_ms = loop_now_ms(row->call->manage->host.loop);
    uint64_t then_ms =
        MAX(now_ms - GROWTH_WINDOW_MS, MIN(history_start_ms(series.history), now_ms));
    return present.of[MEASURE_READY] >
           history_value(series.history, MEASURE_READY - series.first, then_ms,
                         (struct history_reading){now_ms, &present.of[series.first]});
}

/* Empty if there is none, or if another node will tell. */
static struct slice get_trouble(const struct row *row)
{
    struct home_status home;
    placement_describe(row->call->manage, row->object, &home);
    if (!home.is_led_here && (row->call->deputy || canvass_has_heard(row->call, home.leader)))
        return SLICE("");
    if (!home.is_available)
        return placement_state(&home);
    if (placement_is_short(&home))
        return SLICE("short_of_replicas");
    return home.is_running && grows_unattended(row) ? SLICE("growing") : SLICE("");
}

static bool is_troubled(const struct row *row)
{
    return row_is_active(row) && get_trouble(row).len > 0;
}

static void list(struct call *call)
{
    static const struct field fields[] = {{"trouble", .text = get_trouble}, {0}};
    static const struct shape shape = {.fields = {destination_fields, placement_fields, fields}};
    static const struct listing_kind kind = {&shape, .shows = is_troubled};
    destinations_collect(call, DEFINITION_QUEUE, listing_reply(call, &kind));
}

const struct route trouble_routes[] = {
    {"GET", "/api/troubled-queues", ACCESS_MANAGEMENT, list, .flags = ROUTE_EVERYWHERE},
    {"GET", "/api/troubled-queues/{vhost}", ACCESS_VHOST, list, .flags = ROUTE_EVERYWHERE},
    {0},
};
