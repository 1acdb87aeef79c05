#include "broker/catalog/documents.h"

#include "broker/catalog/access.h"
#include "broker/catalog/link_settings.h"
#include "broker/catalog/pattern.h"
#include "broker/catalog/policy.h"

enum {
    MOST_TAGS = 32
};

struct reading {
    const struct document_source *source;
    struct entry_value *value;
    struct error *error;
};

static void clear_value(gpointer pointer)
{
    struct entry_value *value = pointer;
    json_decref(value->document);
    for (size_t i = 0; i < PERMISSION_KINDS; i++)
        pattern_free(value->permitted[i]);
    pattern_free(value->policy.pattern);
    slice_free(&value->policy.name);
}

struct entry_value *entry_value_ref(struct entry_value *value)
{
    return value ? g_rc_box_acquire(value) : NULL;
}

void entry_value_unref(struct entry_value *value)
{
    if (value)
        g_rc_box_release_full(value, clear_value);
}

/* NULL if it is absent or null. */
static json_t *given(const struct reading *reading, const char *name)
{
    json_t *member = json_object_get(reading->source->document, name);
    return json_is_null(member) ? NULL : member;
}

/* Takes the member, and borrows it back from the document being made. */
static json_t *keep(const struct reading *reading, const char *name, json_t *member)
{
    json_object_set_new(reading->value->document, name, member);
    return member;
}

/* Without a fallback the member is required. */
static bool read_text(const struct reading *reading, const char *name, const char *fallback,
                      struct slice *text)
{
    json_t *member = given(reading, name);
    if (!member && !fallback)
        return error_set(reading->error, "%s not found", name);
    if (member && !json_is_string(member))
        return error_set(reading->error, "%s should be a string", name);
    *text = json_slice(keep(reading, name, member ? json_incref(member) : json_string(fallback)));
    return true;
}

static bool read_flag(const struct reading *reading, const char *name, bool *flag)
{
    const json_t *member = given(reading, name);
    struct slice text = json_slice(member);
    *flag = json_is_true(member) || slice_equal(text, SLICE("true"));
    keep(reading, name, json_boolean(*flag));
    return !member || *flag || json_is_false(member) || slice_equal(text, SLICE("false")) ||
           error_set(reading->error, "%s should be true or false", name);
}

static void add_tags(json_t *tags, const char *list)
{
    g_auto(GStrv) names = g_strsplit(list, ",", -1);
    for (char **name = names; *name; name++) {
        if (*g_strstrip(*name))
            json_array_append_new(tags, json_string(*name));
    }
}

/* A list, or as RabbitMQ 3 wrote them, one string with commas. */
static const json_t *read_tags(const struct reading *reading)
{
    const json_t *member = given(reading, "tags");
    json_t *tags = keep(reading, "tags", json_array());
    bool is_valid = !member || json_is_string(member) || json_is_array(member);
    if (json_is_string(member))
        add_tags(tags, json_string_value(member));
    for (size_t i = 0; is_valid && i < json_array_size(member); i++) {
        is_valid = json_is_string(json_array_get(member, i));
        if (is_valid)
            add_tags(tags, json_string_value(json_array_get(member, i)));
    }
    if (is_valid && json_array_size(tags) <= MOST_TAGS)
        return tags;
    error_set(reading->error, "tags should be a list of at most %d strings", MOST_TAGS);
    return NULL;
}

static bool read_vhost(const struct reading *reading)
{
    struct entry_value *value = reading->value;
    struct slice description = {0};
    struct slice type = {0};
    if (!read_text(reading, "description", "", &description) || !read_tags(reading) ||
        !read_flag(reading, "tracing", &value->tracing) ||
        !read_flag(reading, "protected_from_deletion", &value->is_protected) ||
        !read_text(reading, "default_queue_type", "undefined", &type))
        return false;
    value->default_queue_type = slice_equal(type, SLICE("quorum")) ? QUEUE_QUORUM : QUEUE_CLASSIC;
    value->has_default_queue_type =
        value->default_queue_type == QUEUE_QUORUM || slice_equal(type, SLICE("classic"));
    if (value->has_default_queue_type)
        return true;
    bool is_unset = type.len == 0 || slice_equal(type, SLICE("undefined"));
    if (!is_unset)
        return error_set(reading->error, "default_queue_type '%.*s' should be classic or quorum",
                         SLICE_ARG(type));
    json_object_del(value->document, "default_queue_type");
    return true;
}

/* `allowed` has a bit for each enum limit. A negative limit is none. */
static bool read_limits(const struct reading *reading, const char *member, unsigned allowed)
{
    static const char *const names[] = {"max-connections", "max-channels", "max-queues", NULL};
    json_t *limits = given(reading, member);
    if (limits && !json_is_object(limits) && !(json_is_array(limits) && !json_array_size(limits)))
        return error_set(reading->error, "%s should be an object", member);
    keep(reading, member, json_is_object(limits) ? json_incref(limits) : json_object());

    const char *name;
    json_t *number;
    json_object_foreach (limits, name, number) {
        unsigned limit;
        if (!slice_find_among(slice_of_string(name), names, &limit) || !(allowed & 1U << limit))
            return error_set(reading->error, "Unrecognised terms [%s] in limits", name);
        if (!json_is_integer(number))
            return error_set(reading->error, "%s should be a number without a fraction", name);
        if (json_integer_value(number) >= 0)
            reading->value->limits[limit] = (uint64_t)json_integer_value(number);
    }
    return true;
}

/* Error texts never quote a password or its hash. */
static bool read_password(const struct reading *reading)
{
    struct password_hash *hash = &reading->value->password;
    const json_t *password = given(reading, "password");
    unsigned algorithm = reading->source->password_algorithm;
    struct slice name = {0};
    struct slice encoded = {0};
    if (!read_text(reading, "hashing_algorithm", password_algorithm_names[algorithm], &name) ||
        !read_text(reading, "password_hash", "", &encoded))
        return false;
    if (!slice_find_among(name, password_algorithm_names, &algorithm))
        return error_set(reading->error, "hashing_algorithm '%.*s' is not supported",
                         SLICE_ARG(name));
    if (password && !json_is_string(password))
        return error_set(reading->error, "password should be a string");
    if (password)
        *hash = password_hash_new(algorithm, json_slice(password));
    else if (!password_hash_decode(algorithm, (const char *)encoded.data, hash))
        return error_set(reading->error, "password_hash is not a base64 hash of %.*s",
                         SLICE_ARG(name));
    g_autofree char *text = password_hash_encode(hash);
    keep(reading, "password_hash", json_string(text));
    return true;
}

static unsigned roles_of_tag(const char *tag)
{
    static const struct {
        const char *tag;
        unsigned roles;
    } meanings[] = {
        {"management", ROLE_MANAGEMENT},
        {"policymaker", ROLE_MANAGEMENT | ROLE_POLICYMAKER},
        {"monitoring", ROLE_MANAGEMENT | ROLE_MONITORING},
        {"administrator",
         ROLE_MANAGEMENT | ROLE_POLICYMAKER | ROLE_MONITORING | ROLE_ADMINISTRATOR},
        {"impersonator", ROLE_IMPERSONATOR},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++) {
        if (g_str_equal(tag, meanings[i].tag))
            return meanings[i].roles;
    }
    return 0;
}

static void read_logouts(const struct reading *reading)
{
    json_t *earlier = given(reading, "logouts");
    json_t *added = given(reading, "logout");
    if (!earlier && !added)
        return;
    json_t *all = keep(reading, "logouts", earlier ? json_copy(earlier) : json_array());
    size_t at = json_array_size(all);
    while (at > 0 && json_integer_value(json_array_get(all, at - 1)) >= json_integer_value(added))
        at--;
    if (added && !json_equal(added, json_array_get(all, at)))
        json_array_insert(all, at, added);
    if (json_array_size(all) > MOST_LOGOUTS)
        json_array_remove(all, 0);
}

static bool read_user(const struct reading *reading)
{
    read_logouts(reading);
    const json_t *tags = read_tags(reading);
    for (size_t i = 0; i < json_array_size(tags); i++)
        reading->value->roles |= roles_of_tag(json_string_value(json_array_get(tags, i)));
    return tags && read_password(reading) &&
           read_limits(reading, "limits", 1U << LIMIT_CONNECTIONS | 1U << LIMIT_CHANNELS);
}

static bool compile(const struct reading *reading, const char *name, struct slice text,
                    struct pattern **pattern)
{
    *pattern = reading->source->is_new ? pattern_new_checked(text, reading->error)
                                       : pattern_new(text, reading->error);
    return *pattern ||
           error_wrap(reading->error, "%s should be regular expression but is invalid", name);
}

static void expand(GString *pattern, const char *variable, struct slice value)
{
    g_autofree char *quoted = g_regex_escape_string((const char *)value.data, (gint)value.len);
    g_string_replace(pattern, variable, quoted, 0);
}

static bool read_permission(const struct reading *reading)
{
    const struct entry_key *key = reading->source->key;
    bool is_topic = key->kind == DEFINITION_TOPIC_PERMISSION;
    for (enum permission kind = is_topic ? PERMISSION_WRITE : 0; kind < PERMISSION_KINDS; kind++) {
        struct slice text = {0};
        if (!read_text(reading, permission_names[kind], NULL, &text))
            return false;
        if (text.len == 0)
            text = SLICE("^$");
        g_autoptr(GString) pattern = g_string_new_len((const char *)text.data, (gssize)text.len);
        if (is_topic) {
            expand(pattern, "{username}", key->scope);
            expand(pattern, "{vhost}", key->vhost);
        }
        if (!compile(reading, permission_names[kind], slice_of(pattern->str, pattern->len),
                     &reading->value->permitted[kind]))
            return false;
    }
    return true;
}

static bool read_policy(const struct reading *reading)
{
    const struct entry_key *key = reading->source->key;
    struct entry_value *value = reading->value;
    json_t *definition = given(reading, "definition");
    json_t *priority = given(reading, "priority");
    struct slice pattern = {0};
    struct slice apply_to = {0};
    if (priority && !json_is_number(priority))
        return error_set(reading->error, "priority should be a number");
    if (!definition)
        return error_set(reading->error, "definition not found");
    value->policy.name = slice_copy(key->name);
    value->policy.definition = keep(reading, "definition", json_incref(definition));
    value->policy.priority = json_number_value(
        keep(reading, "priority", priority ? json_incref(priority) : json_integer(0)));
    return read_text(reading, "pattern", NULL, &pattern) &&
           read_text(reading, "apply-to", "all", &apply_to) &&
           compile(reading, "pattern", pattern, &value->policy.pattern) &&
           policy_check(definition, apply_to, key->kind == DEFINITION_OPERATOR_POLICY,
                        &value->policy.targets, reading->error);
}

/* A shovel's own queue is named after its first binding, and after the cluster as it was then. */
static void keep_shovel_history(const struct reading *reading, const json_t *value)
{
    const struct document_source *source = reading->source;
    const json_t *earlier = source->is_new ? source->replaced : source->document;
    json_t *bindings = shovel_note_binding(json_object_get(earlier, "bindings"), value);
    json_t *cluster = json_object_get(earlier, "cluster");
    if (json_array_size(keep(reading, "bindings", bindings)) > 0)
        keep(reading, "cluster",
             cluster ? json_incref(cluster) : json_from_bytes(source->cluster_name));
}

/* A link that stays on this broker has only its creator's permissions. */
static bool read_link_parameter(const struct reading *reading)
{
    const struct document_source *source = reading->source;
    json_t *value = given(reading, "value");
    struct slice creator = source->is_new ? source->author : json_slice(given(reading, "creator"));
    if (value)
        keep(reading, "value", json_incref(value));
    keep(reading, "creator", json_from_bytes(creator));
    if (slice_equal(source->key->scope, SLICE(SHOVEL_COMPONENT)))
        keep_shovel_history(reading, value);
    return link_parameter_check(source->key->scope, value, reading->error);
}

static bool read_parameter(const struct reading *reading)
{
    const struct entry_key *key = reading->source->key;
    if (!slice_equal(key->scope, SLICE(VHOST_LIMITS_COMPONENT)))
        return read_link_parameter(reading);
    if (!slice_equal(key->name, SLICE(VHOST_LIMITS_NAME)))
        return error_set(reading->error, "the one parameter of " VHOST_LIMITS_COMPONENT
                                         " is called '" VHOST_LIMITS_NAME "'");
    return (given(reading, "value") || error_set(reading->error, "value not found")) &&
           read_limits(reading, "value", 1U << LIMIT_CONNECTIONS | 1U << LIMIT_QUEUES);
}

static bool read_global_parameter(const struct reading *reading)
{
    json_t *value = json_object_get(reading->source->document, "value");
    if (!value)
        return error_set(reading->error, "value not found");
    keep(reading, "value", json_incref(value));
    return !slice_equal(reading->source->key->name, SLICE(CLUSTER_NAME_PARAMETER)) ||
           (json_string_length(value) > 0 && json_string_length(value) <= UINT8_MAX) ||
           error_set(reading->error, "the cluster's name should be a string of 1 to 255 bytes");
}

struct entry_value *document_read(const struct document_source *source, struct error *error)
{
    static bool (*const readers[])(const struct reading *) = {
        [DEFINITION_VHOST] = read_vhost,
        [DEFINITION_USER] = read_user,
        [DEFINITION_PERMISSION] = read_permission,
        [DEFINITION_TOPIC_PERMISSION] = read_permission,
        [DEFINITION_POLICY] = read_policy,
        [DEFINITION_OPERATOR_POLICY] = read_policy,
        [DEFINITION_PARAMETER] = read_parameter,
        [DEFINITION_GLOBAL_PARAMETER] = read_global_parameter,
    };
    struct entry_value *value = g_rc_box_new0(struct entry_value);
    value->document = json_object();
    for (size_t i = 0; i < LIMIT_KINDS; i++)
        value->limits[i] = NO_LIMIT;
    if (readers[source->key->kind](&(struct reading){source, value, error}))
        return value;
    entry_value_unref(value);
    return NULL;
}

static void lay_over(json_t *target, const json_t *patch)
{
    const char *name;
    json_t *member;
    json_object_foreach ((json_t *)patch, name, member) {
        if (json_is_null(member))
            json_object_del(target, name);
        else
            json_object_set(target, name, member);
    }
}

/* Two levels are enough: the deepest thing that is changed by itself is one limit. */
json_t *document_merge(const json_t *current, const json_t *patch)
{
    json_t *merged = current ? json_deep_copy(current) : json_object();
    /* A new password is hashed in the node's own way, whatever the old one's was. */
    if (json_object_get(patch, "password") || json_object_get(patch, "password_hash"))
        json_object_del(merged, "hashing_algorithm");

    json_t *top = json_copy((json_t *)patch);
    const char *name;
    json_t *member;
    json_object_foreach ((json_t *)patch, name, member) {
        if (!json_is_object(member))
            continue;
        json_t *held = json_object_get(merged, name);
        json_t *inner = json_is_object(held) ? json_incref(held) : json_object();
        lay_over(inner, member);
        json_object_set_new(top, name, inner);
    }
    lay_over(merged, top);
    json_decref(top);
    return merged;
}
