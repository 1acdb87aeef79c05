#include "broker/manage/changes.h"

/* No AMQP client could reach what these refuse: even line breaks are dropped from its names. */
static bool check_name(const struct input *input, struct slice name)
{
    if (name.len == 0 || name.len > INPUT_MAX_NAME_BYTES)
        return error_set(input->error, "the name must be 1 to %d bytes long, not %zu",
                         INPUT_MAX_NAME_BYTES, name.len);
    if (!slice_is_utf8(name))
        return error_set(input->error, "the name must be UTF-8");
    return (!memchr(name.data, '\n', name.len) && !memchr(name.data, '\r', name.len)) ||
           error_set(input->error, "the name must have no line break");
}

static bool read_destination(const struct input *input, struct change *change)
{
    return input_bool(input, "durable", &change->durable) &&
           input_bool(input, "auto_delete", &change->auto_delete) &&
           input_table(input, "arguments", &change->arguments);
}

bool change_read_queue(const struct input *input, struct change *change)
{
    bool is_exclusive = false;
    change->kind = CHANGE_DECLARE_QUEUE;
    return check_name(input, change->name) && read_destination(input, change) &&
           input_bool(input, "exclusive", &is_exclusive) &&
           (!is_exclusive ||
            error_set(input->error, "only an AMQP connection can declare an exclusive queue"));
}

bool change_read_exchange(const struct input *input, struct change *change)
{
    change->kind = CHANGE_DECLARE_EXCHANGE;
    change->exchange_type = SLICE("direct");
    /* The catalog has its own refusal for the default exchange. */
    return (change->name.len == 0 || check_name(input, change->name)) &&
           read_destination(input, change) && input_name(input, "type", &change->exchange_type) &&
           input_bool(input, "internal", &change->internal);
}

bool change_read_binding(const struct input *input, struct change *change)
{
    change->kind = CHANGE_BIND;
    return input_name(input, "routing_key", &change->routing_key) &&
           input_table(input, "arguments", &change->arguments);
}

static struct change change_of(enum change_kind kind, const struct entry_key *key)
{
    return (struct change){.kind = kind,
                           .entry_kind = key->kind,
                           .vhost = key->vhost,
                           .scope = key->scope,
                           .name = key->name};
}

struct change change_deleting(const struct entry_key *key)
{
    return change_of(CHANGE_DELETE_ENTRY, key);
}

static struct change change_putting(const struct entry_key *key, const json_t *document,
                                    GStringChunk *storage)
{
    struct change change = change_of(CHANGE_PUT_ENTRY, key);
    struct buffer text = {0};
    json_put(&text, document);
    change.document = slice_store(buffer_slice(&text), storage);
    buffer_free(&text);
    return change;
}

struct change change_merging(const struct entry_key *key, json_t *patch, GStringChunk *storage)
{
    struct change change = change_putting(key, patch, storage);
    change.merges = true;
    json_decref(patch);
    return change;
}

struct change change_granting_all(struct slice vhost, struct slice user)
{
    struct change change = change_of(
        CHANGE_PUT_ENTRY, &(struct entry_key){DEFINITION_PERMISSION, vhost, .scope = user});
    change.document = SLICE("{\"configure\":\".*\",\"write\":\".*\",\"read\":\".*\"}");
    return change;
}

/* Copies the members that are there, and not null. */
static void copy_members(json_t *patch, const struct input *input, const char *const *names)
{
    for (; *names; names++)
        if (input_member(input, *names))
            json_object_set(patch, *names, input_member(input, *names));
}

static bool patch_vhost(const struct input *input, json_t *patch)
{
    static const char *const members[] = {
        "description", "tags", "default_queue_type", "tracing", "protected_from_deletion", NULL};
    struct input metadata = {.error = input->error};
    if (!input_object(input, "metadata", &metadata.object))
        return false;
    if (input_member(input, "defaultqueuetype")) /* as RabbitMQ 3's pages send it */
        json_object_set(patch, "default_queue_type", input_member(input, "defaultqueuetype"));
    copy_members(patch, &metadata, members);
    copy_members(patch, input, members);
    return true;
}

static bool patch_user(const struct input *input, json_t *patch)
{
    static const char *const members[] = {"password", "password_hash", "hashing_algorithm", "tags",
                                          NULL};
    json_t *limits = NULL;
    if (input_member(input, "password") && input_member(input, "password_hash"))
        return error_set(input->error, "both_password_and_password_hash_are_provided");
    if (!input_object(input, "limits", &limits))
        return false;
    copy_members(patch, input, members);
    if (input_member(input, "limits")) {
        json_t *all = json_pack("{sn sn}", "max-connections", "max-channels");
        json_object_update(all, limits);
        json_object_set_new(patch, "limits", all);
    }
    return true;
}

/* Takes `patch`, which holds the values of members that the input lacks. */
static bool read_over(const struct input *input, const struct entry_key *key, json_t *patch,
                      struct change *change)
{
    bool is_valid = (key->kind == DEFINITION_USER ? patch_user : patch_vhost)(input, patch);
    *change = change_merging(key, patch, input->storage);
    return is_valid;
}

bool change_read_patch(const struct input *input, const struct entry_key *key,
                       struct change *change)
{
    bool is_valid = read_over(input, key, json_object(), change);
    change->passive = true;
    return is_valid;
}

static const char *const policy_components[] = {"policy", "operator_policy", NULL};

struct entry_key parameter_key(struct slice vhost, struct slice component, struct slice name)
{
    unsigned index = 0;
    if (!slice_find_among(component, policy_components, &index))
        return (struct entry_key){DEFINITION_PARAMETER, vhost, component, name};
    return (struct entry_key){index ? DEFINITION_OPERATOR_POLICY : DEFINITION_POLICY, vhost,
                              .name = name};
}

struct slice parameter_component(const struct entry_key *key)
{
    return key->kind == DEFINITION_PARAMETER
               ? key->scope
               : slice_of_string(policy_components[key->kind == DEFINITION_OPERATOR_POLICY]);
}

bool change_read_entry(const struct input *input, const struct entry_key *key,
                       struct change *change)
{
    if (key->kind == DEFINITION_USER)
        return read_over(input, key, json_pack("{sn sn}", "password_hash", "tags"), change);
    if (key->kind == DEFINITION_VHOST)
        return read_over(input, key,
                         json_pack("{sn sn sn}", "description", "tags", "default_queue_type"),
                         change);
    struct input document = *input;
    struct entry_key real_key = *key;
    if (key->kind == DEFINITION_PARAMETER)
        real_key = parameter_key(key->vhost, key->scope, key->name);
    if (real_key.kind != key->kind &&
        !(input_require(input, "value", NULL) && input_object(input, "value", &document.object)))
        return false;
    *change = change_putting(&real_key, document.object, input->storage);
    return true;
}
