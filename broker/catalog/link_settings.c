#include "broker/catalog/link_settings.h"

#include "broker/catalog/queue_settings.h"
#include "lib/client/url.h"
#include "lib/json/properties.h"

enum {
    DEFAULT_PREFETCH = 1000,
    DEFAULT_RECONNECT_DELAY_S = 5,
    LONGEST_RECONNECT_DELAY_S = 86400,
    MOST_BINDINGS = 32,
    MOST_HOPS = 100,
    MOST_URIS = 64
};

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool check_known(const struct input *input, const char *const *known)
{
    if (!json_is_object(input->object))
        return error_set(input->error, "the value should be an object");
    const char *name;
    json_t *member;
    unsigned index;
    json_object_foreach (input->object, name, member) {
        if (!slice_find_among(slice_of_string(name), known, &index))
            return error_set(input->error, "Unrecognised terms [%.80s]", name);
    }
    return true;
}

static bool read_choice(const struct input *input, const char *name, const char *const *choices,
                        unsigned *index)
{
    const json_t *member = input_member(input, name);
    if (!member || slice_find_among(json_slice(member), choices, index))
        return true;
    g_autofree char *list = g_strjoinv(", ", (char **)choices);
    return error_set(input->error, "'%s' must be one of: %s", name, list);
}

static bool read_uris(const struct input *input, const char *name, const json_t **uris)
{
    *uris = input_member(input, name);
    if (*uris && (uris_count(*uris) == 0 || uris_count(*uris) > MOST_URIS))
        return error_set(input->error, "'%s' must list 1 to %d URIs", name, MOST_URIS);
    for (size_t i = 0; *uris && i < uris_count(*uris); i++) {
        struct client_url url;
        if (!uris_at(*uris, i))
            return error_set(input->error, "'%s' must be a URI or a list of them", name);
        if (!client_url_parse(uris_at(*uris, i), &url, input->error))
            return error_wrap(input->error, "'%s' is not a valid URI", name);
    }
    return true;
}

static bool read_forwarding(const struct input *input, struct forwarding_settings *settings)
{
    *settings = (struct forwarding_settings){.prefetch = DEFAULT_PREFETCH,
                                             .reconnect_delay_s = DEFAULT_RECONNECT_DELAY_S};
    return read_choice(input, "ack-mode", NAMES("on-confirm", "on-publish", "no-ack"),
                       &settings->ack_mode) &&
           input_integer(input, "prefetch-count", 0, UINT16_MAX, &settings->prefetch) &&
           input_integer(input, "src-prefetch-count", 0, UINT16_MAX, &settings->prefetch) &&
           input_integer(input, "reconnect-delay", 0, LONGEST_RECONNECT_DELAY_S,
                         &settings->reconnect_delay_s);
}

static bool read_end(const struct input *input, const char *side, struct shovel_end *end)
{
    enum {
        PROTOCOL,
        URI,
        QUEUE,
        QUEUE_ARGS,
        EXCHANGE,
        KEY,
        PREDECLARED,
        COUNT
    };
    static const char *const suffixes[COUNT] = {
        "protocol", "uri", "queue", "queue-args", "exchange", "exchange-key", "predeclared"};
    char names[COUNT][32];
    for (size_t i = 0; i < COUNT; i++)
        g_snprintf(names[i], sizeof(names[i]), "%s-%s", side, suffixes[i]);

    unsigned protocol;
    if (!read_choice(input, names[PROTOCOL], NAMES("amqp091", "local"), &protocol) ||
        !input_require(input, names[URI], NULL) || !read_uris(input, names[URI], &end->uris) ||
        !input_name(input, names[QUEUE], &end->queue) ||
        !input_table(input, names[QUEUE_ARGS], &end->queue_arguments) ||
        !input_name(input, names[EXCHANGE], &end->exchange) ||
        !input_name(input, names[KEY], &end->routing_key) ||
        !input_bool(input, names[PREDECLARED], &end->is_predeclared))
        return false;
    if (end->queue.data && (end->exchange.data || end->queue.len == 0))
        return error_set(input->error, "'%s' must name a queue, and cannot go with '%s'",
                         names[QUEUE], names[EXCHANGE]);
    return true;
}

static bool read_delete_after(const struct input *input, const char *name, int64_t *count)
{
    struct slice text = json_slice(input_member(input, name));
    if (slice_equal(text, SLICE("queue-length")))
        *count = DELETE_AFTER_QUEUE_LENGTH;
    else if (!slice_equal(text, SLICE("never")) && !input_integer(input, name, 0, INT64_MAX, count))
        return error_set(input->error, "'%s' must be never, queue-length or a count", name);
    return true;
}

static bool read_properties(const struct input *input, const char *name, struct slice *wire)
{
    struct input properties = {.storage = input->storage, .error = input->error};
    if (!input_object(input, name, &properties.object))
        return false;
    if (!properties.object)
        return true;
    struct buffer encoded = {0};
    bool is_valid =
        check_known(&properties, property_names) && properties_from_json(&properties, &encoded);
    *wire = slice_store(buffer_slice(&encoded), input->storage);
    buffer_free(&encoded);
    return is_valid || error_wrap(input->error, "'%s'", name);
}

bool shovel_settings_read(const struct input *input, struct shovel_settings *settings)
{
    *settings = (struct shovel_settings){.delete_after = DELETE_NEVER};
    if (!check_known(input,
                     NAMES("ack-mode", "reconnect-delay", "prefetch-count", "src-prefetch-count",
                           "delete-after", "src-delete-after", "src-protocol", "src-uri",
                           "src-queue", "src-queue-args", "src-exchange", "src-exchange-key",
                           "src-predeclared", "src-consumer-args", "dest-protocol", "dest-uri",
                           "dest-queue", "dest-queue-args", "dest-exchange", "dest-exchange-key",
                           "dest-predeclared", "add-forward-headers", "dest-add-forward-headers",
                           "dest-add-timestamp-header", "publish-properties",
                           "dest-publish-properties")) ||
        !read_forwarding(input, &settings->forwarding) ||
        !read_end(input, "src", &settings->source) ||
        !read_end(input, "dest", &settings->destination) ||
        !input_table(input, "src-consumer-args", &settings->consumer_arguments) ||
        !read_delete_after(input, "delete-after", &settings->delete_after) ||
        !read_delete_after(input, "src-delete-after", &settings->delete_after) ||
        !input_bool(input, "add-forward-headers", &settings->adds_forward_headers) ||
        !input_bool(input, "dest-add-forward-headers", &settings->adds_forward_headers) ||
        !input_bool(input, "dest-add-timestamp-header", &settings->adds_timestamp) ||
        !read_properties(input, "publish-properties", &settings->properties) ||
        !read_properties(input, "dest-publish-properties", &settings->properties))
        return false;
    if (!settings->source.queue.data && !settings->source.exchange.data)
        return error_set(input->error, "Must specify 'src-exchange' or 'src-queue'");
    return settings->delete_after == DELETE_NEVER || settings->forwarding.ack_mode != ACK_NEVER ||
           error_set(input->error, "Cannot specify 'no-ack' and 'delete-after': messages that "
                                   "arrive after the last would be lost");
}

json_t *shovel_note_binding(const json_t *earlier, const json_t *value)
{
    json_t *bindings = earlier ? json_deep_copy(earlier) : json_array();
    json_t *key = json_object_get(value, "src-exchange-key");
    json_t *exchange = json_object_get(value, "src-exchange");
    if (!json_is_string(exchange))
        return bindings;
    json_auto_t *binding =
        json_pack("[Oo]", exchange, json_is_string(key) ? json_incref(key) : json_string(""));
    for (size_t i = 0; i < json_array_size(bindings); i++) {
        if (json_equal(json_array_get(bindings, i), binding))
            return bindings;
    }
    if (json_array_size(bindings) == MOST_BINDINGS)
        json_array_remove(bindings, 1);
    json_array_append(bindings, binding);
    return bindings;
}

bool upstream_settings_read(const struct input *input, struct upstream_settings *settings)
{
    *settings = (struct upstream_settings){.max_hops = 1, .expires_ms = -1, .message_ttl_ms = -1};
    unsigned queue_type = 0;
    unsigned cleanup = 0;
    /* A link never waits for a binding and has one channel for them, which suits either value. */
    unsigned channel_use;
    bool binds_without_wait;
    bool is_valid =
        check_known(input, NAMES("uri", "upstream", "ack-mode", "prefetch-count", "reconnect-delay",
                                 "exchange", "queue", "consumer-tag", "max-hops", "expires",
                                 "message-ttl", "trust-user-id", "queue-type",
                                 "resource-cleanup-mode", "bind-nowait", "channel-use-mode")) &&
        read_forwarding(input, &settings->forwarding) && read_uris(input, "uri", &settings->uris) &&
        input_name(input, "exchange", &settings->exchange) &&
        input_name(input, "queue", &settings->queue) &&
        input_name(input, "consumer-tag", &settings->consumer_tag) &&
        input_integer(input, "max-hops", 1, MOST_HOPS, &settings->max_hops) &&
        input_integer(input, "expires", 1, LONGEST_TTL_MS, &settings->expires_ms) &&
        input_integer(input, "message-ttl", 0, LONGEST_TTL_MS, &settings->message_ttl_ms) &&
        input_bool(input, "trust-user-id", &settings->trusts_user_id) &&
        input_bool(input, "bind-nowait", &binds_without_wait) &&
        read_choice(input, "queue-type", NAMES("classic", "quorum"), &queue_type) &&
        read_choice(input, "resource-cleanup-mode", NAMES("default", "never"), &cleanup) &&
        read_choice(input, "channel-use-mode", NAMES("multiple", "single"), &channel_use);
    settings->has_quorum_queue = queue_type == 1;
    settings->keeps_resources = cleanup == 1;
    settings->forwarding.reconnect_delay_s = MAX(settings->forwarding.reconnect_delay_s, 1);
    return is_valid;
}

static bool check_set(struct input *input, const json_t *members)
{
    struct upstream_settings settings;
    struct slice name = {0};
    for (size_t i = 0; i < json_array_size(members); i++) {
        input->object = json_array_get(members, i);
        if (!upstream_settings_read(input, &settings) ||
            !input_required_name(input, "upstream", &name))
            return error_wrap(input->error, "member %zu of the set", i + 1);
    }
    return json_is_array(members) || error_set(input->error, "the value should be a list");
}

bool link_parameter_check(struct slice component, json_t *value, struct error *error)
{
    g_autoptr(GStringChunk) storage = g_string_chunk_new(KIB);
    struct input input = {value, storage, error};
    if (slice_equal(component, SLICE(SHOVEL_COMPONENT)))
        return shovel_settings_read(&input, &(struct shovel_settings){0});
    if (slice_equal(component, SLICE(UPSTREAM_COMPONENT)))
        return upstream_settings_read(&input, &(struct upstream_settings){0}) &&
               input_require(&input, "uri", NULL);
    if (slice_equal(component, SLICE(UPSTREAM_SET_COMPONENT)))
        return check_set(&input, value);
    return error_set(error, "component %.*s not found", SLICE_ARG(component));
}
