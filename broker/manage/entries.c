#include "broker/manage/entries.h"

#include "broker/manage/changes.h"
#include "broker/manage/submit.h"

static const struct listing_kind *const listings[] = {
    [DEFINITION_VHOST] = &vhost_listing,
    [DEFINITION_USER] = &user_listing,
    [DEFINITION_PERMISSION] = &permission_listing,
    [DEFINITION_TOPIC_PERMISSION] = &topic_permission_listing,
    [DEFINITION_POLICY] = &policy_listing,
    [DEFINITION_OPERATOR_POLICY] = &policy_listing,
    [DEFINITION_PARAMETER] = &parameter_listing,
    [DEFINITION_GLOBAL_PARAMETER] = &global_parameter_listing,
};

struct slice entry_vhost(const struct row *row)
{
    return ((const struct entry *)row->object)->key.vhost;
}

struct slice entry_scope(const struct row *row)
{
    return ((const struct entry *)row->object)->key.scope;
}

struct slice entry_name(const struct row *row)
{
    return ((const struct entry *)row->object)->key.name;
}

json_t *entry_document(const struct row *row)
{
    return json_incref(((const struct entry *)row->object)->value->document);
}

struct entry_key entry_key_in_path(const struct call *call)
{
    enum definition_kind kind = call->route->variant;
    struct slice vhost = call_param(call, "vhost");
    struct slice user = call_param(call, "user");
    if (kind == DEFINITION_VHOST || kind == DEFINITION_USER)
        return (struct entry_key){kind, .name = kind == DEFINITION_VHOST ? vhost : user};
    return (struct entry_key){kind, vhost, user.data ? user : call_param(call, "component"),
                              call_param(call, "name")};
}

struct entry *entry_find(struct call *call, const struct entry_key *key)
{
    const struct entry_key real_key =
        key->kind == DEFINITION_PARAMETER ? parameter_key(key->vhost, key->scope, key->name) : *key;
    struct entry *entry = catalog_find_entry(call_catalog(call), &real_key);
    if (!entry)
        call_not_found(call);
    return entry;
}

void entries_collect(const struct call *call, enum definition_kind kind, struct snapshot *rows)
{
    catalog_collect_entries(call_catalog(call), kind, call_param(call, "vhost"), &rows->objects);
}

bool entries_check_user(struct call *call)
{
    struct slice user = call_param(call, "user");
    return !user.data || entry_find(call, &(struct entry_key){DEFINITION_USER, .name = user});
}

void entries_list(struct call *call)
{
    enum definition_kind kind = call->route->variant;
    if (entries_check_user(call))
        entries_collect(call, kind, listing_reply(call, listings[kind]));
}

void entry_get(struct call *call)
{
    const struct entry_key key = entry_key_in_path(call);
    struct entry *entry = entry_find(call, &key);
    if (entry)
        shape_reply(call, listings[key.kind]->shape, entry);
}

bool entry_read_put(struct call *call, const struct entry_key *key, struct change *change)
{
    if (!change_read_entry(&call->body, key, change)) {
        call_reject_body(call);
        return false;
    }
    const struct entry_key real_key = {change->entry_kind, change->vhost, change->scope,
                                       change->name};
    return g_strcmp0(http_header(call->request, "If-None-Match"), "*") != 0 ||
           !catalog_find_entry(call_catalog(call), &real_key) ||
           call_fail(call, MHD_HTTP_PRECONDITION_FAILED, "it exists already");
}

void entry_put(struct call *call)
{
    const struct entry_key key = entry_key_in_path(call);
    struct change change;
    if (entry_read_put(call, &key, &change))
        submit(call, &change);
}

void entry_patch(struct call *call)
{
    const struct entry_key key = entry_key_in_path(call);
    struct change change;
    if (change_read_patch(&call->body, &key, &change))
        submit(call, &change);
    else
        call_reject_body(call);
}

void entry_delete(struct call *call)
{
    const struct entry_key key = entry_key_in_path(call);
    const struct entry *entry = entry_find(call, &key);
    if (!entry)
        return;
    const struct change change = change_deleting(&entry->key);
    submit(call, &change);
}
