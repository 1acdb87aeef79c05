/* api_limits.c: the limits of a vhost, which are a parameter, and of a user, which are part of it.
 * A route's variant is the kind of entry that holds them. */
#include "broker/manage/changes.h"
#include "broker/manage/entries.h"
#include "broker/manage/routes.h"
#include "broker/manage/submit.h"

static const char *member_of(enum definition_kind kind)
{
    return kind == DEFINITION_USER ? "limits" : "value";
}

/* Borrowed; NULL if the entry is. */
static json_t *limits_of(const struct entry *entry)
{
    return entry ? json_object_get(entry->value->document, member_of(entry->key.kind)) : NULL;
}

static json_t *value(const struct row *row)
{
    return json_incref(limits_of(row->object));
}

static bool shows_vhost_limits(const struct row *row)
{
    return slice_equal(entry_scope(row), SLICE(VHOST_LIMITS_COMPONENT)) &&
           json_object_size(limits_of(row->object)) &&
           caller_may_view(&row->call->caller,
                           catalog_find_vhost(call_catalog(row->call), entry_vhost(row)));
}

static bool shows_user_limits(const struct row *row)
{
    struct slice user = call_param(row->call, "user");
    return json_object_size(limits_of(row->object)) &&
           caller_may_watch(&row->call->caller, entry_name(row)) &&
           (!user.data || slice_equal(user, entry_name(row)));
}

static void list_vhost_limits(struct call *call)
{
    static const struct field fields[] = {
        {"vhost", .text = entry_vhost}, {"value", .json = value}, {0}};
    static const struct shape shape = {.fields = {fields}};
    static const struct listing_kind kind = {&shape, "vhost", .shows = shows_vhost_limits};
    entries_collect(call, DEFINITION_PARAMETER, listing_reply(call, &kind));
}

static void list_user_limits(struct call *call)
{
    static const struct field fields[] = {
        {"user", .text = entry_name}, {"value", .json = value}, {0}};
    static const struct shape shape = {.fields = {fields}};
    static const struct listing_kind kind = {&shape, "user", .shows = shows_user_limits};
    if (!caller_is(&call->caller, ROLE_MONITORING) || entries_check_user(call))
        entries_collect(call, DEFINITION_USER, listing_reply(call, &kind));
}

static struct entry_key holder_of(const struct call *call)
{
    if (call->route->variant == DEFINITION_USER)
        return entry_key_in_path(call);
    return (struct entry_key){DEFINITION_PARAMETER, call_param(call, "vhost"),
                              SLICE(VHOST_LIMITS_COMPONENT), SLICE(VHOST_LIMITS_NAME)};
}

static void merge_limit(struct call *call, json_t *limit)
{
    const struct entry_key key = holder_of(call);
    g_autofree char *name = g_utf8_make_valid((const char *)call_param(call, "name").data,
                                              (gssize)call_param(call, "name").len);
    struct change change = change_merging(
        &key, json_pack("{s{sO}}", member_of(key.kind), name, limit), call->body.storage);
    change.passive = key.kind == DEFINITION_USER;
    submit_update(call, &change);
}

static void put_limit(struct call *call)
{
    struct slice user = call_param(call, "user");
    if (user.data && !catalog_find_user(call_catalog(call), user))
        call_fail(call, MHD_HTTP_BAD_REQUEST, "no_such_user: %.*s", SLICE_ARG(user));
    else if (!input_require(&call->body, "value", NULL))
        call_reject_body(call);
    else
        merge_limit(call, input_member(&call->body, "value"));
}

static void delete_limit(struct call *call)
{
    if (!entries_check_user(call))
        return;
    const struct entry_key key = holder_of(call);
    const json_t *limits = limits_of(catalog_find_entry(call_catalog(call), &key));
    const struct change deletion = change_deleting(&key);
    if (!json_object_get(limits, (const char *)call_param(call, "name").data))
        call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
    else if (key.kind == DEFINITION_PARAMETER && json_object_size(limits) == 1)
        submit(call, &deletion);
    else
        merge_limit(call, json_null());
}

const struct route limit_routes[] = {
    {"GET", "/api/vhost-limits", ACCESS_MANAGEMENT, .handle = list_vhost_limits},
    {"GET", "/api/vhost-limits/{vhost}", ACCESS_VHOST_VIEW, .handle = list_vhost_limits},
    {"PUT", "/api/vhost-limits/{vhost}/{name}", ACCESS_ADMINISTRATOR, put_limit,
     .variant = DEFINITION_PARAMETER},
    {"DELETE", "/api/vhost-limits/{vhost}/{name}", ACCESS_ADMINISTRATOR, delete_limit,
     .variant = DEFINITION_PARAMETER},
    {"GET", "/api/user-limits", ACCESS_MANAGEMENT, .handle = list_user_limits},
    {"GET", "/api/user-limits/{user}", ACCESS_MANAGEMENT, .handle = list_user_limits},
    {"PUT", "/api/user-limits/{user}/{name}", ACCESS_ADMINISTRATOR, put_limit,
     .variant = DEFINITION_USER},
    {"DELETE", "/api/user-limits/{user}/{name}", ACCESS_ADMINISTRATOR, delete_limit,
     .variant = DEFINITION_USER},
    {0},
};
