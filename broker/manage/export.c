#include "broker/manage/export.h"

#include "broker/catalog/access.h"
#include "broker/manage/destinations.h"
#include "broker/manage/entries.h"

static bool is_lasting_queue(const struct row *row)
{
    return row_is_active(row) && !((const struct queue_definition *)row->object)->owner;
}

static bool is_declared_exchange(const struct row *row)
{
    const struct destination *exchange = row->object;
    return row_is_active(row) && exchange->name.len &&
           !slice_starts_with(exchange->name, SLICE("amq."));
}

/* Bindings are gathered last, and a new one may come from an exchange that was not written. */
static bool is_lasting_binding(const struct row *row)
{
    const struct definition *definition = row->object;
    if (definition->kind != DEFINITION_BINDING || !row_is_active(row) ||
        definition_is_later(definition, row->context))
        return false;
    const struct destination *destination = AS_BINDING(definition)->destination;
    return destination_is_active(destination) &&
           destination_is_active(&AS_BINDING(definition)->source->base) &&
           !(destination_is_queue(destination) && AS_QUEUE(destination)->owner);
}

static const struct listing_kind queues = {&queue_shape, .shows = is_lasting_queue};
static const struct listing_kind exchanges = {&exchange_shape, .shows = is_declared_exchange};
static const struct listing_kind bindings = {&binding_shape, BINDING_ORDER, bindings_add_inbound,
                                             .shows = is_lasting_binding};

/* Columns that begin with the vhost make a section part of one vhost's file too, without it. */
#define IN_VHOST "vhost,"

static const struct section {
    const char *name;
    const struct listing_kind *listing;
    const char *columns; /* NULL for all */
    enum definition_kind kinds[2];
} sections[] = {
    {"users", &user_listing, NULL, {DEFINITION_USER}},
    {"vhosts", &vhost_listing, "name,description,tags,metadata", {DEFINITION_VHOST}},
    {"permissions", &permission_listing, NULL, {DEFINITION_PERMISSION}},
    {"topic_permissions", &topic_permission_listing, NULL, {DEFINITION_TOPIC_PERMISSION}},
    {"global_parameters", &global_parameter_listing, NULL, {DEFINITION_GLOBAL_PARAMETER}},
    {"parameters",
     &parameter_listing,
     IN_VHOST "component,name,value",
     {DEFINITION_PARAMETER, DEFINITION_OPERATOR_POLICY}},
    {"policies",
     &policy_listing,
     IN_VHOST "name,pattern,apply-to,definition,priority",
     {DEFINITION_POLICY}},
    {"queues", &queues, IN_VHOST "name,durable,auto_delete,arguments", {DEFINITION_QUEUE}},
    {"exchanges",
     &exchanges,
     IN_VHOST "name,type,durable,auto_delete,internal,arguments",
     {DEFINITION_EXCHANGE}},
    {"bindings",
     &bindings,
     IN_VHOST "source,destination,destination_type,routing_key,arguments",
     {DEFINITION_QUEUE, DEFINITION_EXCHANGE}},
};

struct export
{
    struct catalog_moment start;
    struct buffer prelude;                            /* goes before the next slice */
    struct listing *listings[G_N_ELEMENTS(sections)]; /* NULL if it is written or left out */
    size_t next;
    bool is_in_section;
};

static void export_free(void *state)
{
    struct export *export = state;
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        g_clear_pointer(&export->listings[i], listing_free);
    buffer_free(&export->prelude);
    g_free(export);
}

static struct listing *begin_section(struct call *call, const struct section *section,
                                     struct catalog_moment *start)
{
    const char *columns = section->columns;
    if (call_vhost(call)) {
        if (!columns || !g_str_has_prefix(columns, IN_VHOST))
            return NULL;
        columns += strlen(IN_VHOST);
    }
    struct listing_kind kind = *section->listing;
    kind.context = start;
    struct listing *listing = listing_new(call, &kind, columns);
    for (size_t i = 0; i < G_N_ELEMENTS(section->kinds) && section->kinds[i]; i++) {
        if (definition_is_entry(&(struct definition){.kind = section->kinds[i]}))
            entries_collect(call, section->kinds[i], listing_objects(listing));
        else
            destinations_collect(call, section->kinds[i], listing_objects(listing));
    }
    return listing;
}

static void put_text(struct buffer *out, const char *name, const char *text)
{
    json_put_key(out, slice_of_string(name));
    json_put_bytes(out, slice_of_string(text));
}

static void put_member(struct buffer *out, const char *name, const json_t *value)
{
    json_put_key(out, slice_of_string(name));
    json_put(out, value);
}

static void put_vhost_prelude(struct call *call, struct vhost *vhost, struct buffer *out)
{
    json_auto_t *metadata =
        field_to_json(shape_find_field(vhost_listing.shape, "metadata"), call, vhost);
    json_auto_t *none = json_object();
    const struct entry *limits = access_vhost_limits(call_catalog(call), vhost);
    put_text(out, "rabbitmq_definition_format", "single_virtual_host");
    put_text(out, "original_vhost_name", (const char *)vhost->name.data);
    put_member(out, "metadata", metadata);
    put_member(out, "description", json_object_get(metadata, "description"));
    put_member(out, "limits", limits ? json_object_get(limits->value->document, "value") : none);
}

static void put_prelude(struct call *call, struct buffer *out)
{
    const char *version = call->manage->host.config->version;
    buffer_append_u8(out, '{');
    put_text(out, "rabbit_version", version);
    put_text(out, "rabbitmq_version", version);
    put_text(out, "product_name", "warren");
    put_text(out, "product_version", WARREN_VERSION);
    if (call_vhost(call)) {
        put_vhost_prelude(call, call_vhost(call), out);
    } else {
        put_text(out, "rabbitmq_definition_format", "cluster");
        put_text(out, "original_cluster_name", server_cluster_name(call->manage->app.server));
    }
}

static bool produce(void *state, struct buffer *out)
{
    struct export *export = state;
    buffer_append(out, buffer_slice(&export->prelude));
    buffer_free(&export->prelude);
    for (; export->next < G_N_ELEMENTS(sections); export->next++) {
        struct listing **listing = &export->listings[export->next];
        if (!*listing)
            continue;
        if (!export->is_in_section) {
            buffer_append_u8(out, ',');
            json_put_bytes(out, slice_of_string(sections[export->next].name));
            buffer_append_u8(out, ':');
        }
        export->is_in_section = !listing_produce(*listing, out);
        if (export->is_in_section)
            return false;
        g_clear_pointer(listing, listing_free);
    }
    buffer_append_u8(out, '}');
    return true;
}

void export_reply(struct call *call)
{
    struct export *export = call_keep(call, g_new0(struct export, 1), export_free);
    export->start = catalog_now(call_catalog(call));
    put_prelude(call, &export->prelude);
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        export->listings[i] = begin_section(call, &sections[i], &export->start);
    call_stream(call, JSON_TYPE, produce, export);
}
