#include "broker/link/shovel.h"

#include "broker/link/naming.h"
#include "broker/route/trail.h"

/* The queue for a source exchange holds messages through an outage, but not for ever: its shovel
 * may be deleted while it cannot be reached. */
enum {
    OWN_QUEUE_EXPIRES_MS = 24 * 60 * 60 * 1000
};

struct shovel {
    struct link link;
    struct entry_value *value;
    GStringChunk *storage;
    struct shovel_settings settings;
    struct amqp_properties overrides;
    struct slice name;
    struct slice own_queue; /* for every source exchange that it has had; its data may be NULL */
    size_t next_unbinding;
    uint64_t source_length;
    bool is_limited;
    struct buffer forward_entry, headers;
};

static struct shovel *shovel_of(const struct link *link)
{
    return CONTAINER_OF(link, struct shovel, link);
}

static struct shovel *shovel_at(const struct end *source)
{
    return shovel_of(CONTAINER_OF(source, struct link, source));
}

static struct amqp_method declaration(const struct shovel_end *settings, bool passive)
{
    return (struct amqp_method){.id = AMQP_QUEUE_DECLARE,
                                .queue = settings->queue,
                                .passive = passive,
                                .durable = true,
                                .arguments = settings->queue_arguments};
}

static bool make_if_missing(struct end *end, const struct shovel_end *settings,
                            const struct amqp_method *reply)
{
    const struct amqp_method declare = declaration(settings, false);
    return end_make_if_missing(end, reply, settings->is_predeclared ? NULL : &declare);
}

static void on_destination_queue(struct end *end, const struct amqp_method *reply)
{
    struct link *link = CONTAINER_OF(end, struct link, destination);
    if (make_if_missing(end, &shovel_of(link)->settings.destination, reply))
        link_destination_ready(link);
}

static void prepare_destination(struct link *link)
{
    const struct shovel_end *settings = &shovel_of(link)->settings.destination;
    const struct amqp_method probe = declaration(settings, true);
    if (settings->queue.data) {
        end_try(&link->destination, &probe, on_destination_queue);
        return;
    }
    if (settings->exchange.len > 0)
        end_send(&link->destination, &(struct amqp_method){.id = AMQP_EXCHANGE_DECLARE,
                                                           .exchange = settings->exchange,
                                                           .passive = true});
    link_destination_ready(link);
}

static void put_end(struct buffer *entry, const char *side, const struct end *end,
                    const struct shovel_end *settings)
{
    g_autofree char *uri = end_safe_uri(end);
    const struct {
        const char *suffix;
        struct slice value;
    } members[] = {{"uri", slice_of_string(uri)},
                   {"queue", settings->queue},
                   {"exchange", settings->exchange},
                   {"exchange-key", settings->routing_key}};
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
        g_autofree char *name = g_strconcat(side, "-", members[i].suffix, NULL);
        if (members[i].value.data)
            amqp_table_put_string(entry, name, members[i].value);
    }
}

static void put_ends(struct buffer *entry, const struct shovel *shovel)
{
    put_end(entry, "src", &shovel->link.source, &shovel->settings.source);
    put_end(entry, "dest", &shovel->link.destination, &shovel->settings.destination);
}

static void consume(struct shovel *shovel)
{
    struct link *link = &shovel->link;
    const struct shovel_settings *settings = &shovel->settings;
    if (!shovel->is_limited && settings->delete_after != DELETE_NEVER)
        link_limit(link, settings->delete_after < 0 ? shovel->source_length
                                                    : (uint64_t)settings->delete_after);
    shovel->is_limited = true;

    struct buffer *entry = &shovel->forward_entry;
    buffer_truncate(entry, 0);
    amqp_table_put_string(entry, "shovelled-by",
                          slice_of_string(server_cluster_name(link->source.host->server)));
    amqp_table_put_string(entry, "shovel-type", SLICE("dynamic"));
    amqp_table_put_string(entry, "shovel-name", shovel->name);
    amqp_table_put_string(entry, "shovel-vhost", link->vhost);
    put_ends(entry, shovel);
    link_source_ready(link,
                      settings->source.queue.data ? settings->source.queue : shovel->own_queue,
                      SLICE("shovel"), settings->consumer_arguments);
}

/* Gives one of the bindings that its own queue has had, or false past the last. */
static bool get_binding(const struct shovel *shovel, size_t index, GStringChunk *storage,
                        struct amqp_method *method)
{
    const json_t *pair =
        json_array_get(json_object_get(shovel->value->document, "bindings"), index);
    if (!pair)
        return false;
    method->exchange = json_unspell(json_slice(json_array_get(pair, 0)), storage);
    method->routing_key = json_unspell(json_slice(json_array_get(pair, 1)), storage);
    return true;
}

/* A refusal, as for an exchange that has gone, does not stop the shovel. */
static void unbind_next(struct end *end, const struct amqp_method *reply G_GNUC_UNUSED)
{
    struct shovel *shovel = shovel_at(end);
    const struct shovel_end *source = &shovel->settings.source;
    g_autoptr(GStringChunk) storage = g_string_chunk_new(KIB / 2);
    struct amqp_method unbind = {.id = AMQP_QUEUE_UNBIND, .queue = shovel->own_queue};
    while (get_binding(shovel, shovel->next_unbinding++, storage, &unbind)) {
        if (source->queue.data || !slice_equal(unbind.exchange, source->exchange) ||
            !slice_equal(unbind.routing_key, source->routing_key)) {
            end_try(end, &unbind, unbind_next);
            return;
        }
    }
    consume(shovel);
}

static void on_source_queue(struct end *end, const struct amqp_method *reply)
{
    struct shovel *shovel = shovel_at(end);
    shovel->source_length = reply->id == AMQP_CHANNEL_CLOSE ? 0 : reply->message_count;
    if (make_if_missing(end, &shovel->settings.source, reply))
        unbind_next(end, NULL);
}

/* Earlier bindings go only now, so that no message falls between them and this one. */
static void on_bound(struct end *end, const struct amqp_method *reply)
{
    if (reply->id == AMQP_CHANNEL_CLOSE)
        end_give_up(end, reply);
    else
        unbind_next(end, NULL);
}

static void on_own_queue(struct end *end, const struct amqp_method *reply)
{
    struct shovel *shovel = shovel_at(end);
    if (reply->id == AMQP_CHANNEL_CLOSE) {
        end_give_up(end, reply);
        return;
    }
    shovel->source_length = reply->message_count;
    end_try(end,
            &(struct amqp_method){.id = AMQP_QUEUE_BIND,
                                  .queue = shovel->own_queue,
                                  .exchange = shovel->settings.source.exchange,
                                  .routing_key = shovel->settings.source.routing_key},
            on_bound);
}

/* It keeps its name, and so its backlog, when the source exchange or the cluster's name changes. */
static struct slice name_own_queue(const struct shovel *shovel)
{
    struct amqp_method first;
    if (!get_binding(shovel, 0, shovel->storage, &first))
        return (struct slice){0};
    struct slice cluster = json_slice(json_object_get(shovel->value->document, "cluster"));
    return naming_fit(shovel->storage, "shovel: %.*s (%.*s) -> %.*s:%.*s:%.*s",
                      SLICE_ARG(first.exchange), SLICE_ARG(first.routing_key), SLICE_ARG(cluster),
                      SLICE_ARG(shovel->link.vhost), SLICE_ARG(shovel->name));
}

static void prepare_source(struct link *link)
{
    struct shovel *shovel = shovel_of(link);
    shovel->next_unbinding = 0;
    if (shovel->settings.source.queue.data) {
        const struct amqp_method probe = declaration(&shovel->settings.source, true);
        end_try(&link->source, &probe, on_source_queue);
        return;
    }
    struct buffer arguments = {0};
    amqp_table_put_integer(&arguments, "x-expires", OWN_QUEUE_EXPIRES_MS);
    end_try(&link->source,
            &(struct amqp_method){.id = AMQP_QUEUE_DECLARE,
                                  .queue = shovel->own_queue,
                                  .durable = true,
                                  .arguments = buffer_slice(&arguments)},
            on_own_queue);
    buffer_free(&arguments);
}

static void add_headers(struct shovel *shovel, struct amqp_properties *properties)
{
    const struct shovel_settings *settings = &shovel->settings;
    struct slice given = amqp_properties_get(properties, AMQP_HEADERS);
    struct buffer stamped = {0};
    if (settings->adds_timestamp) {
        uint64_t now_ms = loop_now_ms(shovel->link.source.host->options->loop);
        amqp_table_copy_except(&stamped, given,
                               (const char *const[]){"x-shovelled-timestamp", NULL});
        amqp_table_put_integer(&stamped, "x-shovelled-timestamp", (int64_t)(now_ms / 1000));
        given = buffer_slice(&stamped);
    }
    buffer_truncate(&shovel->headers, 0);
    if (settings->adds_forward_headers)
        trail_extend(&shovel->headers, given, "x-shovelled", buffer_slice(&shovel->forward_entry));
    else
        buffer_append(&shovel->headers, given);
    buffer_free(&stamped);
    amqp_properties_set(properties, AMQP_HEADERS, buffer_slice(&shovel->headers));
}

static bool translate(struct link *link, struct client_message *out)
{
    struct shovel *shovel = shovel_of(link);
    const struct shovel_settings *settings = &shovel->settings;
    const struct shovel_end *destination = &settings->destination;
    if (destination->queue.data || destination->exchange.data)
        out->method.exchange = destination->exchange;
    if (destination->queue.data || destination->routing_key.data)
        out->method.routing_key =
            destination->queue.data ? destination->queue : destination->routing_key;

    struct amqp_properties properties;
    bool adds_headers = settings->adds_forward_headers || settings->adds_timestamp;
    if ((!adds_headers && !shovel->overrides.flags) ||
        !amqp_properties_decode(out->properties, &properties))
        return true;
    for (enum amqp_property property = 0; property < AMQP_PROPERTY_COUNT; property++) {
        if (amqp_properties_has(&shovel->overrides, property))
            amqp_properties_set(&properties, property, shovel->overrides.values[property]);
    }
    if (adds_headers)
        add_headers(shovel, &properties);
    amqp_properties_encode(&link->properties, &properties);
    return true;
}

static void on_finished(struct link *link)
{
    catalog_submit(link->source.host->options->catalog,
                   &(struct change){.kind = CHANGE_DELETE_ENTRY,
                                    .entry_kind = DEFINITION_PARAMETER,
                                    .vhost = link->vhost,
                                    .scope = SLICE(SHOVEL_COMPONENT),
                                    .name = shovel_of(link)->name},
                   NULL);
}

static void describe(const struct link *link, json_t *status)
{
    static const char *const states[] = {"starting", "running", "terminated", "terminated"};
    const struct shovel *shovel = shovel_of(link);
    json_object_update_new(
        status, json_pack("{sosssssssssssIsIsI}", "name", json_from_bytes(shovel->name), "type",
                          "dynamic", "state", states[link->state], "src_protocol", "amqp091",
                          "dest_protocol", "amqp091", "blocked_status",
                          link->is_blocked ? "blocked" : "running", "forwarded",
                          (json_int_t)link->forwarded, "pending", (json_int_t)link->refused_count,
                          "remaining_unacked", (json_int_t)transit_count(link)));
    if (link->state == LINK_FAILED)
        json_object_set_new(status, "reason", json_from_text(link->fault.text));

    struct buffer ends = {0};
    struct amqp_field field;
    put_ends(&ends, shovel);
    for (struct reader reader = reader_of(buffer_slice(&ends)); amqp_table_next(&reader, &field);) {
        g_autofree char *name = g_strndup((const char *)field.name.data, field.name.len);
        json_object_set_new(status, g_strdelimit(name, "-", '_'), json_from_value(field.value));
    }
    buffer_free(&ends);
}

struct link *shovel_start(const struct link_host *host, const struct entry *parameter)
{
    static const struct link_kind kind = {.prepare_destination = prepare_destination,
                                          .prepare_source = prepare_source,
                                          .translate = translate,
                                          .on_finished = on_finished,
                                          .describe = describe};
    struct shovel *shovel = g_new(struct shovel, 1);
    *shovel = (struct shovel){.value = entry_value_ref(parameter->value),
                              .storage = g_string_chunk_new(KIB / 2)};
    const json_t *document = shovel->value->document;
    struct shovel_settings *settings = &shovel->settings;
    struct error unused;
    shovel_settings_read(
        &(struct input){json_object_get(document, "value"), shovel->storage, &unused}, settings);
    if (settings->properties.data)
        amqp_properties_decode(settings->properties, &shovel->overrides);
    shovel->name = slice_store(parameter->key.name, shovel->storage);

    const struct end end = {.host = host,
                            .default_vhost = slice_of_string(host->options->config->default_vhost),
                            .local_user = json_slice(json_object_get(document, "creator"))};
    shovel->link = (struct link){.kind = &kind,
                                 .settings = settings->forwarding,
                                 .source = end,
                                 .destination = end,
                                 .vhost = slice_store(parameter->key.vhost, shovel->storage),
                                 .title = g_strdup_printf("shovel '%.*s' in vhost '%.*s'",
                                                          SLICE_ARG(parameter->key.name),
                                                          SLICE_ARG(parameter->key.vhost)),
                                 .needs_route = settings->destination.queue.data};
    shovel->link.source.uris = settings->source.uris;
    shovel->link.destination.uris = settings->destination.uris;
    shovel->own_queue = name_own_queue(shovel);
    link_start(&shovel->link);
    return &shovel->link;
}

bool shovel_is_current(const struct link *link, const struct entry *parameter)
{
    return shovel_of(link)->value == parameter->value;
}

void shovel_stop(struct link *link, bool is_for_good)
{
    struct shovel *shovel = shovel_of(link);
    if (is_for_good && !shovel->settings.source.queue.data && link->source.is_open)
        end_send(&link->source,
                 &(struct amqp_method){.id = AMQP_QUEUE_DELETE, .queue = shovel->own_queue});
    link_stop(link);
    buffer_free(&shovel->forward_entry);
    buffer_free(&shovel->headers);
    g_string_chunk_free(shovel->storage);
    entry_value_unref(shovel->value);
    g_free(shovel);
}
