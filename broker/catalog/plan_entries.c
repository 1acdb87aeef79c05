/* plan_entries.c: the rules for putting and deleting an entry. */
#include "broker/catalog/internal.h"

#include "broker/catalog/documents.h"
#include "lib/json/json.h"

#include <inttypes.h>

enum key_part {
    HAS_VHOST = 1,
    HAS_USER = 2,
    NEEDS_NAME = 4
};

static const struct {
    const char *noun;
    unsigned parts;
} kinds[] = {
    [DEFINITION_VHOST] = {"vhost", NEEDS_NAME},
    [DEFINITION_USER] = {"user", NEEDS_NAME},
    [DEFINITION_PERMISSION] = {"permission", HAS_VHOST | HAS_USER},
    [DEFINITION_TOPIC_PERMISSION] = {"topic permission", HAS_VHOST | HAS_USER},
    [DEFINITION_POLICY] = {"policy", HAS_VHOST | NEEDS_NAME},
    [DEFINITION_OPERATOR_POLICY] = {"operator policy", HAS_VHOST | NEEDS_NAME},
    [DEFINITION_PARAMETER] = {"parameter", HAS_VHOST | NEEDS_NAME},
    [DEFINITION_GLOBAL_PARAMETER] = {"global parameter", NEEDS_NAME},
};

static enum plan refuse_absent(enum definition_kind kind, struct slice name,
                               struct amqp_refusal *refusal)
{
    amqp_refuse(refusal, AMQP_NOT_FOUND, "%s %.*s not found", kinds[kind].noun, SLICE_ARG(name));
    return PLAN_REFUSE;
}

enum plan plan_owner(const struct catalog *catalog, enum definition_kind kind, struct slice name,
                     struct entry **owner, struct amqp_refusal *refusal)
{
    *owner = registry_find_entry(catalog, &(struct entry_key){kind, .name = name});
    if (!*owner)
        return refuse_absent(kind, name, refusal);
    bool is_changing = (*owner)->definition.state != DEFINITION_ACTIVE || (*owner)->next_value;
    return is_changing ? PLAN_WAIT : PLAN_NOTHING;
}

static bool check_name(const struct entry_key *key, struct amqp_refusal *refusal)
{
    struct slice name = key->name;
    bool is_valid =
        name.len == 0
            ? !(kinds[key->kind].parts & NEEDS_NAME)
            : name.len <= UINT8_MAX && g_utf8_validate_len((const char *)name.data, name.len, NULL);
    return is_valid || amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                                   "the name of a %s must be 1 to 255 bytes of UTF-8, with no NUL",
                                   kinds[key->kind].noun);
}

static bool check_room(const struct catalog *catalog, const struct entry_key *key,
                       struct amqp_refusal *refusal)
{
    return key->kind != DEFINITION_VHOST || catalog->vhost_count < catalog->options.most_vhosts ||
           amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                       "cannot create vhost '%.*s': vhost limit of %" PRIu64 " is reached",
                       SLICE_ARG(key->name), catalog->options.most_vhosts);
}

/* Once the changes that are planned already have been made. */
static struct slice coming_cluster_name(const struct catalog *catalog)
{
    const struct entry *found =
        registry_find_entry(catalog, &(struct entry_key){DEFINITION_GLOBAL_PARAMETER,
                                                         .name = SLICE(CLUSTER_NAME_PARAMETER)});
    if (!found)
        return catalog->options.cluster_name;
    return json_slice(json_object_get((found->next_value ?: found->value)->document, "value"));
}

static struct entry_value *read_value(const struct catalog *catalog, const struct change *change,
                                      const struct entry *current, struct error *error)
{
    if (change->document.len > ENTRY_MAX_DOCUMENT_BYTES) {
        error_set(error, "it is larger than %zu bytes", (size_t)ENTRY_MAX_DOCUMENT_BYTES);
        return NULL;
    }
    json_auto_t *given =
        json_loadb((const char *)change->document.data, change->document.len, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(given)) {
        error_set(error, "it should be a JSON object");
        return NULL;
    }
    const json_t *replaced = current ? current->value->document : NULL;
    json_auto_t *merged = change->merges ? document_merge(replaced, given) : NULL;
    const struct entry_key key = change_key(change);
    return document_read(&(struct document_source){&key, merged ? merged : given,
                                                   catalog->options.password_algorithm, true,
                                                   change->user, replaced,
                                                   coming_cluster_name(catalog)},
                         error);
}

static enum plan plan_put(struct catalog *catalog, const struct change *change, struct entry *found,
                          struct definition **subject, struct amqp_refusal *refusal)
{
    const struct entry_key key = change_key(change);
    if (!found && (!check_name(&key, refusal) || !check_room(catalog, &key, refusal)))
        return PLAN_REFUSE;
    struct error error;
    struct entry_value *value = read_value(catalog, change, found, &error);
    if (!value) {
        amqp_refuse(refusal, AMQP_PRECONDITION_FAILED, "%s", error.text);
        return PLAN_REFUSE;
    }
    if (!found) {
        *subject = &registry_add_entry(catalog, catalog_new_id(catalog), &key, value)->definition;
        return PLAN_CREATE;
    }
    if (json_equal(value->document, found->value->document)) {
        entry_value_unref(value);
        return PLAN_NOTHING;
    }
    found->next_value = value;
    return PLAN_UPDATE;
}

enum plan plan_entry(struct catalog *catalog, const struct change *change,
                     struct definition **subject, struct amqp_refusal *refusal)
{
    const struct entry_key key = change_key(change);
    struct entry *owner;
    enum plan plan = PLAN_NOTHING;
    if (kinds[key.kind].parts & HAS_VHOST)
        plan = plan_owner(catalog, DEFINITION_VHOST, key.vhost, &owner, refusal);
    if (plan == PLAN_NOTHING && kinds[key.kind].parts & HAS_USER)
        plan = plan_owner(catalog, DEFINITION_USER, key.scope, &owner, refusal);
    if (plan != PLAN_NOTHING)
        return plan;

    struct entry *found = registry_find_entry(catalog, &key);
    *subject = found ? &found->definition : NULL;
    if (found && (found->definition.state != DEFINITION_ACTIVE || found->next_value))
        return PLAN_WAIT;
    if (!found && (change->passive || change->kind != CHANGE_PUT_ENTRY))
        return refuse_absent(key.kind, key.name.len ? key.name : key.scope, refusal);
    if (found && change->only_if_absent)
        return PLAN_NOTHING;
    if (change->kind == CHANGE_PUT_ENTRY)
        return plan_put(catalog, change, found, subject, refusal);
    if (!found->value->is_protected)
        return PLAN_DELETE;
    amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                "Refusing to delete virtual host '%.*s' because it is protected from deletion",
                SLICE_ARG(key.name));
    return PLAN_REFUSE;
}
