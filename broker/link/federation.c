/* federation.c: which upstreams a policy asks for, and what federated exchanges and queues share.
 */
#include "broker/link/federation.h"

#include "broker/catalog/pattern.h"

#include <inttypes.h>

static const json_t *policy_key(const struct destination *destination, const char *name)
{
    return destination->policy ? json_object_get(destination->policy->policy.definition, name)
                               : NULL;
}

bool federation_is_asked_for(const struct destination *destination)
{
    bool is_internal = !destination_is_queue(destination) && AS_EXCHANGE(destination)->internal;
    bool is_exclusive = destination_is_queue(destination) && AS_QUEUE(destination)->owner;
    bool is_links_own = amqp_table_get_string(destination->arguments, "x-internal-purpose").len > 0;
    return destination->name.len > 0 && !is_internal && !is_exclusive && !is_links_own &&
           (policy_key(destination, "federation-upstream") ||
            policy_key(destination, "federation-upstream-set") ||
            policy_key(destination, "federation-upstream-pattern"));
}

static const struct entry *find_parameter(const struct catalog *catalog, struct slice vhost,
                                          const char *component, struct slice name)
{
    return catalog_find_entry(catalog, &(struct entry_key){DEFINITION_PARAMETER, vhost,
                                                           slice_of_string(component), name});
}

/* `member` of a set may be NULL. Whoever wrote the URI is the creator. */
static void add_upstream(json_t *upstreams, const struct entry *upstream, json_t *member,
                         const struct entry *set)
{
    if (!upstream)
        return;
    json_t *settings = json_copy(json_object_get(upstream->value->document, "value"));
    if (member)
        json_object_update(settings, member);
    const struct entry *author = set && json_object_get(member, "uri") ? set : upstream;
    json_object_set_new(settings, "upstream", json_from_bytes(upstream->key.name));
    json_object_set(settings, "creator", json_object_get(author->value->document, "creator"));
    json_array_append_new(upstreams, settings);
}

static void add_matching(json_t *upstreams, const struct catalog *catalog, struct slice vhost,
                         struct slice text)
{
    struct error unused;
    struct pattern *pattern = pattern_new(text, &unused);
    const struct entry_key start = {DEFINITION_PARAMETER, vhost, SLICE(UPSTREAM_COMPONENT), {0}};
    for (const struct entry *entry = catalog_next_entry(catalog, &start);
         pattern && entry && slice_equal(entry->key.vhost, vhost) &&
         slice_equal(entry->key.scope, start.scope);
         entry = catalog_next_entry(catalog, &entry->key)) {
        if (pattern_matches(pattern, entry->key.name))
            add_upstream(upstreams, entry, NULL, NULL);
    }
    pattern_free(pattern);
}

json_t *federation_upstreams(const struct catalog *catalog, const struct destination *destination)
{
    json_t *upstreams = json_array();
    if (!federation_is_asked_for(destination))
        return upstreams;
    struct slice vhost = destination->vhost->name;
    const json_t *one = policy_key(destination, "federation-upstream");
    const json_t *pattern = policy_key(destination, "federation-upstream-pattern");
    struct slice set_name = json_slice(policy_key(destination, "federation-upstream-set"));
    if (one) {
        add_upstream(upstreams, find_parameter(catalog, vhost, UPSTREAM_COMPONENT, json_slice(one)),
                     NULL, NULL);
    } else if (pattern || slice_equal(set_name, SLICE("all"))) {
        add_matching(upstreams, catalog, vhost, json_slice(pattern));
    } else {
        const struct entry *set = find_parameter(catalog, vhost, UPSTREAM_SET_COMPONENT, set_name);
        const json_t *members = set ? json_object_get(set->value->document, "value") : NULL;
        for (size_t i = 0; i < json_array_size(members); i++) {
            json_t *member = json_array_get(members, i);
            struct slice name = json_slice(json_object_get(member, "upstream"));
            add_upstream(upstreams, find_parameter(catalog, vhost, UPSTREAM_COMPONENT, name),
                         member, set);
        }
    }
    return upstreams;
}

void federation_start(struct federation *federation, const struct link_kind *kind,
                      const struct link_host *host, json_t *upstream,
                      struct destination *downstream)
{
    federation->upstream = json_incref(upstream);
    federation->local_uri = json_string("amqp://");
    federation->storage = g_string_chunk_new(KIB / 2);
    federation->downstream = downstream;
    federation->name = slice_store(downstream->name, federation->storage);

    struct upstream_settings *settings = &federation->settings;
    struct error unused;
    json_auto_t *written = json_copy(upstream);
    json_object_del(written, "creator");
    upstream_settings_read(&(struct input){written, federation->storage, &unused}, settings);
    struct slice named = destination_is_queue(downstream) ? settings->queue : settings->exchange;
    federation->upstream_name = named.len > 0 ? named : federation->name;

    /* The policy is what lets messages in here, so this end needs no user's permissions. */
    struct slice vhost = slice_store(downstream->vhost->name, federation->storage);
    federation->link = (struct link){
        .kind = kind,
        .settings = settings->forwarding,
        .source = {.host = host,
                   .uris = settings->uris,
                   .default_vhost = vhost,
                   .local_user = json_slice(json_object_get(upstream, "creator"))},
        .destination = {.host = host, .uris = federation->local_uri, .default_vhost = vhost},
        .vhost = vhost,
        .title = g_strdup_printf("federation of %s from upstream '%s'",
                                 destination_describe(downstream).text,
                                 json_string_value(json_object_get(upstream, "upstream"))),
        .needs_route = destination_is_queue(downstream)};
    link_start(&federation->link);
}

void federation_stop(struct federation *federation, bool is_for_good)
{
    federation->end(federation, is_for_good);
    link_stop(&federation->link);
    buffer_free(&federation->headers);
    g_string_chunk_free(federation->storage);
    json_decref(federation->upstream);
    json_decref(federation->local_uri);
    g_free(federation);
}

void federation_set_properties(struct federation *federation, struct amqp_properties *properties)
{
    amqp_properties_set(properties, AMQP_HEADERS, buffer_slice(&federation->headers));
    if (!federation->settings.trusts_user_id)
        amqp_properties_unset(properties, AMQP_USER_ID);
    amqp_properties_encode(&federation->link.properties, properties);
}

void federation_describe(const struct link *link, json_t *status)
{
    static const char *const states[] = {"starting", "running", "error", "shutdown"};
    const struct federation *federation = CONTAINER_OF(link, struct federation, link);
    bool is_queue = destination_is_queue(federation->downstream);
    json_t *upstream = json_object_get(federation->upstream, "upstream");
    g_autofree char *uri = end_safe_uri(&link->source);
    g_autofree char *identity =
        g_strdup_printf("%s %.*s", link->title, SLICE_ARG(federation->upstream_name));
    char id[sizeof("01234567")];
    g_snprintf(id, sizeof(id), "%08" PRIx32, (uint32_t)hash_checksum(slice_of_string(identity)));
    json_object_update_new(
        status, json_pack("{sssososOsssssosI}", "type", is_queue ? "queue" : "exchange",
                          is_queue ? "queue" : "exchange", json_from_bytes(federation->name),
                          is_queue ? "upstream_queue" : "upstream_exchange",
                          json_from_bytes(federation->upstream_name), "upstream", upstream, "id",
                          id, "status", states[link->state], "uri", json_from_text(uri),
                          "forwarded", (json_int_t)link->forwarded));
    if (link->state == LINK_FAILED)
        json_object_set_new(status, "error", json_from_text(link->fault.text));
}
