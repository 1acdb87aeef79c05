#include "broker/route/internal.h"

#include "broker/route/trail.h"

#define LONGEST_DELAY_MS ((uint64_t)1 << 40)

static void match_fanout(struct routing *routing, struct exchange *exchange,
                         struct slice routing_key G_GNUC_UNUSED)
{
    const struct binding *binding;
    TAILQ_FOREACH (binding, &exchange->outbound, among_outbound) {
        if (binding_is_in_effect(binding))
            routing_reach(routing, binding->destination);
    }
}

static void match_downstream(struct routing *routing, struct exchange *exchange,
                             struct slice routing_key)
{
    const struct exchange_settings *settings = &exchange->settings;
    if (trail_allows(message_property(routing->message, AMQP_HEADERS), settings->max_hops,
                     settings->downstream_cluster, settings->downstream_vhost))
        match_fanout(routing, exchange, routing_key);
}

static void match_queue_name(struct routing *routing, struct exchange *exchange,
                             struct slice routing_key)
{
    /* Publishers mostly send runs of messages to one queue. */
    const struct vhost *vhost = exchange->base.vhost;
    struct destination *queue = routing->router->recent_queue;
    if (!queue || queue->vhost != vhost || !slice_equal(queue->name, routing_key))
        queue = slice_table_get(vhost->queues, routing_key);
    routing->router->recent_queue = destination_is_active(queue) ? queue : NULL;
    if (queue)
        routing_reach(routing, queue);
}

static const struct exchange_behaviour *behaviour_of(const struct exchange *exchange)
{
    static const struct exchange_behaviour fanout_behaviour = {.match = match_fanout};
    static const struct exchange_behaviour downstream_behaviour = {.match = match_downstream};
    static const struct exchange_behaviour default_behaviour = {.match = match_queue_name,
                                                                .takes_extra_keys = true};
    static const struct exchange_behaviour *const by_type[] = {
        [EXCHANGE_DIRECT] = &direct_behaviour,
        [EXCHANGE_FANOUT] = &fanout_behaviour,
        [EXCHANGE_TOPIC] = &topic_behaviour,
        [EXCHANGE_HEADERS] = &headers_behaviour,
        [EXCHANGE_CONSISTENT_HASH] = &consistent_hash_behaviour,
        [EXCHANGE_MODULUS_HASH] = &modulus_hash_behaviour,
        [EXCHANGE_FEDERATION_UPSTREAM] = &downstream_behaviour,
    };
    return exchange->base.name.len == 0 ? &default_behaviour : by_type[exchange->settings.type];
}

void router_free(struct router *router)
{
    buffer_free(&router->targets);
    buffer_free(&router->pending_exchanges);
    buffer_free(&router->frontiers[0]);
    buffer_free(&router->frontiers[1]);
}

void router_add_binding(struct binding *binding)
{
    const struct exchange_behaviour *behaviour = behaviour_of(binding->source);
    if (behaviour->add)
        behaviour->add(binding);
}

void router_remove_binding(struct binding *binding)
{
    const struct exchange_behaviour *behaviour = behaviour_of(binding->source);
    if (behaviour->remove)
        behaviour->remove(binding);
}

void router_forget_exchange(struct exchange *exchange)
{
    const struct exchange_behaviour *behaviour = behaviour_of(exchange);
    if (exchange->route_index && behaviour->free_index)
        behaviour->free_index(exchange->route_index);
    exchange->route_index = NULL;
}

void routing_reach(struct routing *routing, struct destination *destination)
{
    struct router *router = routing->router;
    if (!destination_is_active(destination))
        return;
    routing->matched = true;
    if (destination->route_stamp == router->stamp)
        return;
    destination->route_stamp = router->stamp;
    struct buffer *list =
        destination_is_queue(destination) ? &router->targets : &router->pending_exchanges;
    *BUFFER_PUSH(list, struct destination *) = destination;
}

static void route_through(struct routing *routing, struct exchange *exchange)
{
    const struct message *message = routing->message;
    if (exchange->settings.delays && message_delay_ms(message) > 0) {
        *BUFFER_PUSH(&routing->router->targets, struct destination *) = &exchange->base;
        return;
    }

    const struct exchange_behaviour *behaviour = behaviour_of(exchange);
    routing->matched = false;
    behaviour->match(routing, exchange, message_routing_key(message));
    for (struct reader keys = reader_of(message_extra_keys(message));
         keys.rest.len > 0 && behaviour->takes_extra_keys;)
        behaviour->match(routing, exchange, read_short_string(&keys));

    /* As in RabbitMQ, the default exchange is nobody's alternate. */
    if (!routing->matched && exchange->settings.alternate.len > 0) {
        struct exchange *alternate =
            vhost_find_exchange(exchange->base.vhost, exchange->settings.alternate);
        if (alternate)
            routing_reach(routing, &alternate->base);
    }
}

const struct buffer *router_route(struct router *router, struct exchange *exchange,
                                  const struct message *message)
{
    struct routing routing = {.router = router, .message = message};
    buffer_truncate(&router->targets, 0);
    exchange->base.route_stamp = ++router->stamp;
    route_through(&routing, exchange);

    struct buffer *pending = &router->pending_exchanges;
    while (buffer_len(pending) > 0) {
        struct destination *next = *BUFFER_ITEM(pending, struct destination *, 0);
        BUFFER_SHIFT(pending, struct destination *);
        route_through(&routing, AS_EXCHANGE(next));
    }
    return &router->targets;
}

uint64_t message_delay_ms(const struct message *message)
{
    struct amqp_value value;
    if (!amqp_table_find(message_property(message, AMQP_HEADERS), SLICE("x-delay"), &value))
        return 0;
    int64_t integer;
    double delay = 0;
    if (amqp_value_to_integer(value, &integer)) {
        delay = (double)integer;
    } else if (value.type == AMQP_STRING) {
        g_autofree char *text = g_strndup((const char *)value.bytes.data, value.bytes.len);
        char *end;
        delay = g_ascii_strtod(text, &end);
        if (*end)
            return 0;
    } else {
        amqp_value_to_real(value, &delay);
    }
    return delay > 0 ? (uint64_t)MIN(delay, (double)LONGEST_DELAY_MS) : 0;
}
