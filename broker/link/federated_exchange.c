/* federated_exchange.c: keeps a queue upstream that gets what this exchange's bindings want.
 *
 * As in RabbitMQ, the bindings go to an internal exchange in front of that queue. Each connection
 * builds a new one, named A or B in turn, and only then deletes the old: so bindings that went
 * during an outage are dropped, and no message falls between the two. */
#include "broker/link/federation.h"

#include "broker/link/naming.h"
#include "broker/route/trail.h"
#include "lib/base/log.h"

#define BOUND_FROM_ARGUMENT "x-bound-from"

enum {
    CHECK_EVERY_MS = 5000
};

struct federated_exchange {
    struct federation base;
    bool lacks_type; /* the upstream has no x-federation-upstream exchanges */
    bool is_trying_type;

    /* Of this connection. */
    struct slice cluster, upstream_cluster;
    struct slice queue, helpers[2];
    size_t side;
    GHashTable *bound; /* from a GBytes of key and arguments to how many bindings want them */
    struct buffer received_from[2]; /* by whether it was redelivered */
    struct timer check;
};

static struct federated_exchange *exchange_of(const struct link *link)
{
    return CONTAINER_OF(link, struct federated_exchange, base.link);
}

static struct federated_exchange *exchange_at(const struct end *source)
{
    return exchange_of(CONTAINER_OF(source, struct link, source));
}

static struct end *source_of(struct federated_exchange *exchange)
{
    return &exchange->base.link.source;
}

/* How much further the binding may travel; 0 if it came from this very upstream. */
static int64_t hops_left(struct federated_exchange *exchange, struct slice arguments)
{
    struct slice trail = amqp_table_get(arguments, SLICE(BOUND_FROM_ARGUMENT), AMQP_ARRAY);
    struct reader reader = reader_of(trail);
    struct amqp_value newest;
    struct amqp_value value;
    int64_t hops = 0;
    if (!amqp_array_next(&reader, &newest))
        return exchange->base.settings.max_hops;
    if (newest.type != AMQP_TABLE || !amqp_table_find(newest.bytes, SLICE("hops"), &value) ||
        !amqp_value_to_integer(value, &hops) || hops < 1 ||
        trail_has(trail, exchange->upstream_cluster, source_of(exchange)->vhost))
        return 0;
    return MIN(hops - 1, exchange->base.settings.max_hops);
}

static void write_arguments(const struct federated_exchange *exchange, struct slice given,
                            int64_t hops, struct buffer *out)
{
    const struct federation *base = &exchange->base;
    g_autofree char *name = g_strdup_printf("%.*s:%.*s %c", SLICE_ARG(base->link.vhost),
                                            SLICE_ARG(base->name), "AB"[exchange->side]);
    struct buffer entry = {0};
    amqp_table_put_string(&entry, "cluster-name", exchange->cluster);
    amqp_table_put_string(&entry, "vhost", base->link.vhost);
    amqp_table_put_string(&entry, "exchange", slice_of_string(name));
    amqp_table_put_number(&entry, "hops", AMQP_I16, hops);
    trail_extend(out, given, BOUND_FROM_ARGUMENT, buffer_slice(&entry));
    buffer_free(&entry);
}

/* True if it is the first binding to want them, or was the last. */
static bool count_binding(GHashTable *bound, struct slice key, struct slice arguments,
                          bool is_added)
{
    struct buffer both = {0};
    buffer_append_short_string(&both, key);
    buffer_append(&both, arguments);
    g_autoptr(GBytes) bytes = g_bytes_new(buffer_at(&both, 0), buffer_len(&both));
    buffer_free(&both);
    size_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(bound, bytes));
    size_t after = is_added ? before + 1 : before - (before > 0);
    if (after > 0)
        g_hash_table_replace(bound, g_bytes_ref(bytes), GSIZE_TO_POINTER(after));
    else
        g_hash_table_remove(bound, bytes);
    return (before > 0) != (after > 0);
}

void federated_exchange_note_binding(struct federation *federation, const struct binding *binding,
                                     bool is_added)
{
    struct federated_exchange *exchange = exchange_of(&federation->link);
    int64_t hops = exchange->bound ? hops_left(exchange, binding->arguments) : 0;
    if (hops == 0 || !federation->link.source.is_open ||
        !count_binding(exchange->bound, binding->routing_key, binding->arguments, is_added))
        return;
    struct buffer arguments = {0};
    write_arguments(exchange, binding->arguments, hops, &arguments);
    end_send(source_of(exchange),
             &(struct amqp_method){.id = is_added ? AMQP_EXCHANGE_BIND : AMQP_EXCHANGE_UNBIND,
                                   .destination = exchange->helpers[exchange->side],
                                   .exchange = federation->upstream_name,
                                   .routing_key = binding->routing_key,
                                   .no_wait = true,
                                   .arguments = buffer_slice(&arguments)});
    buffer_free(&arguments);
}

static void delete_helper(struct federated_exchange *exchange, size_t side)
{
    end_send(source_of(exchange), &(struct amqp_method){.id = AMQP_EXCHANGE_DELETE,
                                                        .exchange = exchange->helpers[side]});
}

static void check_later(struct federated_exchange *exchange)
{
    timer_set_within(source_of(exchange)->host->options->timetable, &exchange->check,
                     CHECK_EVERY_MS);
}

/* Deleting either exchange upstream would stop the messages without a word; this fails the link. */
static void check_exchanges(struct task *task)
{
    struct federated_exchange *exchange = CONTAINER_OF(task, struct federated_exchange, check.task);
    const struct slice names[] = {exchange->helpers[exchange->side], exchange->base.upstream_name};
    for (size_t i = 0; i < G_N_ELEMENTS(names) && exchange->base.link.state == LINK_RUNNING; i++)
        end_send(source_of(exchange), &(struct amqp_method){.id = AMQP_EXCHANGE_DECLARE,
                                                            .exchange = names[i],
                                                            .passive = true});
    check_later(exchange);
}

static guint hash_bytes(gconstpointer bytes)
{
    size_t len;
    const void *data = g_bytes_get_data((GBytes *)bytes, &len);
    return (guint)hash_keyed(slice_of(data, len), 0);
}

static void bind_and_consume(struct federated_exchange *exchange)
{
    struct federation *base = &exchange->base;
    end_send(source_of(exchange),
             &(struct amqp_method){.id = AMQP_QUEUE_BIND,
                                   .queue = exchange->queue,
                                   .exchange = exchange->helpers[exchange->side]});
    exchange->bound =
        g_hash_table_new_full(hash_bytes, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    const struct binding *binding;
    TAILQ_FOREACH (binding, &AS_EXCHANGE(base->downstream)->outbound, among_outbound) {
        if (binding->definition.state != DEFINITION_CREATING)
            federated_exchange_note_binding(base, binding, true);
    }
    delete_helper(exchange, !exchange->side);
    check_later(exchange);
    link_source_ready(&base->link, exchange->queue, SLICE("federation"), (struct slice){0});
}

static void declare_helper(struct federated_exchange *exchange);

static void on_helper(struct end *end, const struct amqp_method *reply)
{
    struct federated_exchange *exchange = exchange_at(end);
    bool was_trying_type = exchange->is_trying_type;
    exchange->is_trying_type = false;
    if (reply->id != AMQP_CHANNEL_CLOSE) {
        bind_and_consume(exchange);
    } else if (was_trying_type && reply->reply_code == AMQP_PRECONDITION_FAILED) {
        exchange->lacks_type = true;
        declare_helper(exchange);
    } else {
        end_give_up(end, reply);
    }
}

/* A plain fanout works too, but sends back what this link would only drop. */
static void declare_helper(struct federated_exchange *exchange)
{
    struct buffer arguments = {0};
    amqp_table_put_string(&arguments, "x-internal-purpose", SLICE("federation"));
    if (!exchange->lacks_type) {
        amqp_table_put_integer(&arguments, "x-max-hops", exchange->base.settings.max_hops);
        amqp_table_put_string(&arguments, "x-downstream-name", exchange->cluster);
        amqp_table_put_string(&arguments, "x-downstream-vhost", exchange->base.link.vhost);
    }
    exchange->is_trying_type = !exchange->lacks_type;
    end_try(source_of(exchange),
            &(struct amqp_method){.id = AMQP_EXCHANGE_DECLARE,
                                  .exchange = exchange->helpers[exchange->side],
                                  .exchange_type = exchange->lacks_type
                                                       ? SLICE("fanout")
                                                       : SLICE("x-federation-upstream"),
                                  .durable = true,
                                  .auto_delete = true,
                                  .internal = true,
                                  .arguments = buffer_slice(&arguments)},
            on_helper);
    buffer_free(&arguments);
}

/* If both exist, a connection ended halfway, and B may be the one that is complete: it is kept. */
static void on_side_a(struct end *end, const struct amqp_method *reply)
{
    struct federated_exchange *exchange = exchange_at(end);
    exchange->side = reply->id != AMQP_CHANNEL_CLOSE;
    declare_helper(exchange);
}

static void on_queue(struct end *end, const struct amqp_method *reply)
{
    struct federated_exchange *exchange = exchange_at(end);
    if (reply->id == AMQP_CHANNEL_CLOSE && reply->reply_code != AMQP_PRECONDITION_FAILED) {
        end_give_up(end, reply);
        return;
    }
    if (reply->id == AMQP_CHANNEL_CLOSE)
        log_warning("%s goes on with its queue upstream as it is, so as not to lose what it holds; "
                    "delete that queue for the new settings to apply (%.*s)",
                    exchange->base.link.title, SLICE_ARG(reply->reply_text));
    end_try(end,
            &(struct amqp_method){
                .id = AMQP_EXCHANGE_DECLARE, .exchange = exchange->helpers[0], .passive = true},
            on_side_a);
}

static struct amqp_method declaration(const struct federation *federation, bool passive)
{
    const struct destination *downstream = federation->downstream;
    const char *type = exchange_settings_type_name(&AS_EXCHANGE(downstream)->settings);
    return (struct amqp_method){.id = AMQP_EXCHANGE_DECLARE,
                                .exchange = federation->upstream_name,
                                .exchange_type = slice_of_string(type),
                                .passive = passive,
                                .durable = downstream->durable,
                                .auto_delete = downstream->auto_delete,
                                .arguments = downstream->arguments};
}

static void on_upstream_exchange(struct end *end, const struct amqp_method *reply)
{
    struct federated_exchange *exchange = exchange_at(end);
    const struct upstream_settings *settings = &exchange->base.settings;
    const struct amqp_method declare = declaration(&exchange->base, false);
    if (!end_make_if_missing(end, reply, &declare))
        return;
    struct buffer arguments = {0};
    amqp_table_put_string(&arguments, "x-internal-purpose", SLICE("federation"));
    amqp_table_put_string(&arguments, "x-queue-type",
                          settings->has_quorum_queue ? SLICE("quorum") : SLICE("classic"));
    if (settings->expires_ms >= 0)
        amqp_table_put_integer(&arguments, "x-expires", settings->expires_ms);
    if (settings->message_ttl_ms >= 0)
        amqp_table_put_integer(&arguments, "x-message-ttl", settings->message_ttl_ms);
    end_try(end,
            &(struct amqp_method){.id = AMQP_QUEUE_DECLARE,
                                  .queue = exchange->queue,
                                  .durable = true,
                                  .arguments = buffer_slice(&arguments)},
            on_queue);
    buffer_free(&arguments);
}

/* RabbitMQ's names, so that a link which moves from there to here finds its messages. */
static void choose_names(struct federated_exchange *exchange)
{
    const struct federation *base = &exchange->base;
    struct end *source = source_of(exchange);
    struct slice properties = client_server_properties(source->client);
    exchange->cluster = naming_fit(base->storage, "%s", server_cluster_name(source->host->server));
    exchange->upstream_cluster = naming_fit(
        base->storage, "%.*s", SLICE_ARG(amqp_table_get_string(properties, "cluster_name")));

    g_autoptr(GString) here = g_string_new(NULL);
    bool is_same_vhost = slice_equal(source->vhost, base->link.vhost);
    if (!is_same_vhost)
        g_string_append_printf(here, ":%.*s", SLICE_ARG(base->link.vhost));
    if (!is_same_vhost || !slice_equal(base->name, base->upstream_name))
        g_string_append_printf(here, ":%.*s", SLICE_ARG(base->name));
    exchange->queue =
        naming_fit(base->storage, "federation: %.*s -> %.*s%s", SLICE_ARG(base->upstream_name),
                   SLICE_ARG(exchange->cluster), here->str);
    for (size_t side = 0; side < G_N_ELEMENTS(exchange->helpers); side++)
        exchange->helpers[side] =
            naming_fit(base->storage, "%.*s %c", SLICE_ARG(exchange->queue), "AB"[side]);
}

static void forget_connection(struct federated_exchange *exchange)
{
    g_clear_pointer(&exchange->bound, g_hash_table_destroy);
    timer_cancel(&exchange->check);
    for (size_t i = 0; i < G_N_ELEMENTS(exchange->received_from); i++)
        buffer_free(&exchange->received_from[i]);
}

static void prepare_source(struct link *link)
{
    struct federated_exchange *exchange = exchange_of(link);
    forget_connection(exchange);
    choose_names(exchange);
    g_autofree char *uri = end_safe_uri(&link->source);
    for (size_t redelivered = 0; redelivered < 2; redelivered++) {
        struct buffer *entry = &exchange->received_from[redelivered];
        amqp_table_put_string(entry, "uri", slice_of_string(uri));
        amqp_table_put_string(entry, "exchange", exchange->base.upstream_name);
        amqp_table_put_bool(entry, "redelivered", redelivered);
        amqp_table_put_string(entry, "cluster-name", exchange->upstream_cluster);
        amqp_table_put_string(entry, "vhost", link->source.vhost);
    }
    const struct amqp_method probe = declaration(&exchange->base, true);
    end_try(&link->source, &probe, on_upstream_exchange);
}

static bool translate(struct link *link, struct client_message *out)
{
    struct federated_exchange *exchange = exchange_of(link);
    struct federation *base = &exchange->base;
    struct amqp_properties properties;
    out->method.exchange = base->name;
    if (!amqp_properties_decode(out->properties, &properties))
        return true;
    struct slice headers = amqp_properties_get(&properties, AMQP_HEADERS);
    if (!trail_allows(headers, (uint64_t)base->settings.max_hops, exchange->cluster, link->vhost))
        return false;
    buffer_truncate(&base->headers, 0);
    trail_extend(&base->headers, headers, RECEIVED_FROM_HEADER,
                 buffer_slice(&exchange->received_from[out->method.redelivered]));
    federation_set_properties(base, &properties);
    return true;
}

/* RabbitMQ 3 closes the whole connection for an exchange type that it lacks. */
static bool on_failed(struct link *link, uint16_t reply_code)
{
    struct federated_exchange *exchange = exchange_of(link);
    exchange->lacks_type = exchange->is_trying_type && reply_code == AMQP_COMMAND_INVALID;
    exchange->is_trying_type = false;
    forget_connection(exchange);
    return exchange->lacks_type;
}

static void end(struct federation *federation, bool is_for_good)
{
    struct federated_exchange *exchange = exchange_of(&federation->link);
    if (is_for_good && !federation->settings.keeps_resources && exchange->bound &&
        federation->link.source.is_open) {
        delete_helper(exchange, exchange->side);
        end_send(source_of(exchange),
                 &(struct amqp_method){.id = AMQP_QUEUE_DELETE, .queue = exchange->queue});
    }
    forget_connection(exchange);
}

struct federation *federated_exchange_start(const struct link_host *host, json_t *upstream,
                                            struct destination *exchange)
{
    static const struct link_kind kind = {.prepare_source = prepare_source,
                                          .translate = translate,
                                          .on_failed = on_failed,
                                          .describe = federation_describe};
    struct federated_exchange *federated = g_new0(struct federated_exchange, 1);
    federated->base.end = end;
    federated->check.task.run = check_exchanges;
    federation_start(&federated->base, &kind, host, upstream, exchange);
    return &federated->base;
}
