/* api_bindings.c: bindings. Among those between two ends, one is named by its properties_key. */
#include "broker/manage/changes.h"
#include "broker/manage/destinations.h"
#include "broker/manage/routes.h"
#include "broker/manage/submit.h"

/* A queue's own definition stands for the way from the default exchange to it. */
static struct binding binding_of(struct definition *definition)
{
    if (definition->kind == DEFINITION_BINDING)
        return *AS_BINDING(definition);
    struct destination *queue = AS_DESTINATION(definition);
    return (struct binding){
        .source = queue->vhost->default_exchange, .destination = queue, .routing_key = queue->name};
}

/* As a form does, and "~" too, since that separates the parts of a properties_key. */
static void append_quoted(GString *out, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = (char)text.data[i];
        if (g_ascii_isalnum(c) || c == '.' || c == '-' || c == '_')
            g_string_append_c(out, c);
        else if (c == ' ')
            g_string_append_c(out, '+');
        else
            g_string_append_printf(out, "%%%02X", text.data[i]);
    }
}

/* The arguments must be sorted. */
static char *properties_key_of(struct slice routing_key, struct slice arguments)
{
    GString *key = g_string_new(NULL);
    append_quoted(key, routing_key);
    if (arguments.len)
        g_string_append_printf(key, "~%016" G_GINT64_MODIFIER "x", hash_checksum(arguments));
    else if (key->len == 0)
        g_string_append_c(key, '~');
    return g_string_free(key, FALSE);
}

static struct slice vhost_name(const struct row *row)
{
    return binding_of(row->object).destination->vhost->name;
}

static struct slice source_name(const struct row *row)
{
    return binding_of(row->object).source->base.name;
}

static struct slice destination_name(const struct row *row)
{
    return binding_of(row->object).destination->name;
}

static struct slice destination_type(const struct row *row)
{
    return destination_is_queue(binding_of(row->object).destination) ? SLICE("queue")
                                                                     : SLICE("exchange");
}

static struct slice routing_key(const struct row *row)
{
    return binding_of(row->object).routing_key;
}

static json_t *arguments(const struct row *row)
{
    return json_from_table(binding_of(row->object).arguments);
}

static json_t *properties_key(const struct row *row)
{
    const struct binding binding = binding_of(row->object);
    g_autofree char *key = properties_key_of(binding.routing_key, binding.arguments);
    return json_string_nocheck(key);
}

static const struct field binding_fields[] = {
    {"source", .text = source_name},
    {"vhost", .text = vhost_name},
    {"destination", .text = destination_name},
    {"destination_type", .text = destination_type},
    {"routing_key", .text = routing_key},
    {"arguments", .json = arguments},
    {"properties_key", .json = properties_key},
    {0},
};

const struct shape binding_shape = {.fields = {binding_fields}};

void bindings_add_inbound(struct call *call G_GNUC_UNUSED, void *destination, struct snapshot *rows)
{
    struct destination *end = destination;
    if (destination_is_queue(end))
        snapshot_add(rows, &end->definition);
    struct binding *binding = NULL;
    TAILQ_FOREACH (binding, &end->inbound, among_inbound)
        snapshot_add(rows, &binding->definition);
}

static bool is_from_source_in_path(const struct row *row)
{
    struct slice source = call_exchange_param(row->call, "source");
    return row_is_active(row) && (!source.data || slice_equal(source, source_name(row)));
}

static const struct listing_kind by_destination = {
    &binding_shape, BINDING_ORDER, bindings_add_inbound, .shows = is_from_source_in_path};

static void list_all(struct call *call)
{
    struct snapshot *parents = listing_reply(call, &by_destination);
    destinations_collect(call, DEFINITION_QUEUE, parents);
    destinations_collect(call, DEFINITION_EXCHANGE, parents);
}

static void list_by_source(struct call *call)
{
    static const struct listing_kind kind = {&binding_shape, BINDING_ORDER, .shows = row_is_active};
    struct snapshot *rows = listing_reply(call, &kind);
    const struct vhost *vhost = call_vhost(call);
    const struct exchange *source = vhost_find_exchange(vhost, call_exchange_param(call, "source"));
    struct binding *binding = NULL;
    if (source == vhost->default_exchange)
        destinations_collect(call, DEFINITION_QUEUE, rows);
    else if (source)
        TAILQ_FOREACH (binding, &source->outbound, among_outbound)
            snapshot_add(rows, &binding->definition);
}

/* The path has either a {queue} or an {exchange}. */
static struct change ends_in_path(const struct call *call)
{
    struct slice exchange = call_exchange_param(call, "exchange");
    return (struct change){.vhost = call_param(call, "vhost"),
                           .source = call_exchange_param(call, "source"),
                           .name = exchange.data ? exchange : call_param(call, "queue"),
                           .to_exchange = exchange.data != NULL};
}

static struct destination *destination_in_path(const struct call *call)
{
    const struct change ends = ends_in_path(call);
    const struct vhost *vhost = call_vhost(call);
    struct destination *found =
        slice_table_get(ends.to_exchange ? vhost->exchanges : vhost->queues, ends.name);
    return destination_is_active(found) ? found : NULL;
}

static void list_by_destination(struct call *call)
{
    struct snapshot *parents = listing_reply(call, &by_destination);
    struct destination *destination = destination_in_path(call);
    if (destination)
        snapshot_add(parents, destination);
}

/* Scripts write the key themselves, and quote less than we do, so its first part is unquoted. */
static char *normalise_key(struct slice key)
{
    g_autofree char *text = g_strdelimit(g_strndup((const char *)key.data, key.len), "+", ' ');
    const char *hash = strchrnul(text, '~');
    g_autoptr(GBytes) bytes = g_uri_unescape_bytes(text, hash - text, NULL, NULL);
    struct slice routing = slice_of(text, (size_t)(hash - text));
    if (bytes)
        routing.data = g_bytes_get_data(bytes, &routing.len);
    GString *normal = g_string_new(NULL);
    append_quoted(normal, routing);
    return g_string_free(g_string_append(normal, hash), FALSE);
}

static bool has_key(struct definition *definition, struct slice source, const char *wanted)
{
    const struct binding binding = binding_of(definition);
    if (definition->state != DEFINITION_ACTIVE || !slice_equal(binding.source->base.name, source))
        return false;
    g_autofree char *key = properties_key_of(binding.routing_key, binding.arguments);
    return g_str_equal(key, wanted);
}

/* Answers 404 if there is none. */
static struct definition *binding_in_path(struct call *call)
{
    struct destination *destination = destination_in_path(call);
    struct slice source = call_exchange_param(call, "source");
    g_autofree char *key = normalise_key(call_param(call, "key"));
    if (destination && destination_is_queue(destination) &&
        has_key(&destination->definition, source, key))
        return &destination->definition;
    for (struct binding *binding = destination ? TAILQ_FIRST(&destination->inbound) : NULL; binding;
         binding = TAILQ_NEXT(binding, among_inbound))
        if (has_key(&binding->definition, source, key))
            return &binding->definition;
    call_not_found(call);
    return NULL;
}

static void get_binding(struct call *call)
{
    struct definition *definition = binding_in_path(call);
    if (definition)
        shape_reply(call, &binding_shape, definition);
}

static void delete_binding(struct call *call)
{
    struct definition *definition = binding_in_path(call);
    if (!definition)
        return;
    struct change change = ends_in_path(call);
    change.kind = CHANGE_UNBIND;
    change.routing_key = binding_of(definition).routing_key;
    change.arguments = binding_of(definition).arguments;
    submit_update(call, &change);
}

static void on_bound(struct call *call, void *location, bool existed G_GNUC_UNUSED)
{
    call_add_header(call, "Location", location);
    call_reply(call, MHD_HTTP_CREATED, NULL);
}

/* Relative to the path that was posted to. */
static char *location_of(const struct change *change)
{
    struct buffer sorted = {0};
    amqp_table_sort(&sorted, change->arguments);
    g_autofree char *key = properties_key_of(change->routing_key, buffer_slice(&sorted));
    buffer_free(&sorted);
    g_autofree char *name = g_uri_escape_bytes(change->name.data, change->name.len, NULL);
    g_autofree char *quoted_key = g_uri_escape_string(key, NULL, FALSE);
    return g_strconcat(name, "/", quoted_key, NULL);
}

static void post_binding(struct call *call)
{
    struct change change = ends_in_path(call);
    if (change_read_binding(&call->body, &change))
        submit_then(call, &change, on_bound, call_keep(call, location_of(&change), g_free));
    else
        call_reject_body(call);
}

#define TO_QUEUE "/api/bindings/{vhost}/e/{source}/q/{queue}"
#define TO_EXCHANGE "/api/bindings/{vhost}/e/{source}/e/{exchange}"

const struct route binding_routes[] = {
    {"GET", "/api/bindings", ACCESS_MANAGEMENT, .handle = list_all},
    {"GET", "/api/bindings/{vhost}", ACCESS_VHOST, .handle = list_all},
    {"GET", "/api/exchanges/{vhost}/{source}/bindings/source", ACCESS_VHOST,
     .handle = list_by_source},
    {"GET", "/api/exchanges/{vhost}/{exchange}/bindings/destination", ACCESS_VHOST,
     .handle = list_by_destination},
    {"GET", "/api/queues/{vhost}/{queue}/bindings", ACCESS_VHOST, .handle = list_by_destination},
    {"GET", TO_QUEUE, ACCESS_VHOST, .handle = list_by_destination},
    {"POST", TO_QUEUE, ACCESS_VHOST, .handle = post_binding},
    {"GET", TO_QUEUE "/{key}", ACCESS_VHOST, .handle = get_binding},
    {"DELETE", TO_QUEUE "/{key}", ACCESS_VHOST, .handle = delete_binding},
    {"GET", TO_EXCHANGE, ACCESS_VHOST, .handle = list_by_destination},
    {"POST", TO_EXCHANGE, ACCESS_VHOST, .handle = post_binding},
    {"GET", TO_EXCHANGE "/{key}", ACCESS_VHOST, .handle = get_binding},
    {"DELETE", TO_EXCHANGE "/{key}", ACCESS_VHOST, .handle = delete_binding},
    {0},
};
