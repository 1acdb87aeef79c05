/* api_exchanges.c: exchanges. */
#include "broker/manage/changes.h"
#include "broker/manage/destinations.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/manage/submit.h"

static struct slice type(const struct row *row)
{
    const struct exchange *exchange = row->object;
    return slice_of_string(exchange_settings_type_name(&exchange->settings));
}

static bool is_internal(const struct row *row)
{
    return ((const struct exchange *)row->object)->internal;
}

static const struct field exchange_fields[] = {
    {"type", .text = type},
    {"internal", .flag = is_internal},
    {0},
};

const struct shape exchange_shape = {
    .fields = {destination_fields, exchange_fields, exchange_stats_fields}};

static void list_exchanges(struct call *call)
{
    static const struct listing_kind kind = {&exchange_shape, .shows = row_is_active};
    destinations_collect(call, DEFINITION_EXCHANGE, listing_reply(call, &kind));
}

static void get_exchange(struct call *call)
{
    struct exchange *exchange = exchange_in_path(call);
    if (exchange)
        shape_reply(call, &exchange_shape, exchange);
}

static void put_exchange(struct call *call)
{
    struct change change = {.vhost = call_param(call, "vhost"),
                            .name = call_exchange_param(call, "exchange")};
    if (change_read_exchange(&call->body, &change))
        submit(call, &change);
    else
        call_reject_body(call);
}

static void delete_exchange(struct call *call)
{
    const struct exchange *exchange = exchange_in_path(call);
    if (exchange)
        submit_update(call, &(struct change){.kind = CHANGE_DELETE_EXCHANGE,
                                             .vhost = exchange->base.vhost->name,
                                             .name = exchange->base.name,
                                             .if_unused = call_query_is_true(call, "if-unused")});
}

const struct route exchange_routes[] = {
    {"GET", "/api/exchanges", ACCESS_MANAGEMENT, list_exchanges, .flags = ROUTE_EXCHANGE_SHARES},
    {"GET", "/api/exchanges/{vhost}", ACCESS_VHOST, list_exchanges, .flags = ROUTE_EXCHANGE_SHARES},
    {"GET", "/api/exchanges/{vhost}/{exchange}", ACCESS_VHOST, get_exchange,
     .flags = ROUTE_EXCHANGE_SHARES},
    {"PUT", "/api/exchanges/{vhost}/{exchange}", ACCESS_VHOST, .handle = put_exchange},
    {"DELETE", "/api/exchanges/{vhost}/{exchange}", ACCESS_VHOST, .handle = delete_exchange},
    {0},
};
