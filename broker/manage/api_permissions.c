/* api_permissions.c: permissions and topic permissions. */
#include "broker/manage/entries.h"
#include "broker/manage/routes.h"
#include "broker/manage/submit.h"

static const struct field permission_fields[] = {
    {"user", .text = entry_scope},
    {"vhost", .text = entry_vhost},
    {0},
};
static const struct field topic_fields[] = {{"exchange", .text = entry_name}, {0}};

static const struct shape permission_shape = {{permission_fields}, .more = entry_document};
static const struct shape topic_shape = {{permission_fields, topic_fields}, .more = entry_document};

static bool is_of_user_in_path(const struct row *row)
{
    struct slice user = call_param(row->call, "user");
    return !user.data || slice_equal(user, entry_scope(row));
}

const struct listing_kind permission_listing = {&permission_shape, "vhost,user",
                                                .shows = is_of_user_in_path};
const struct listing_kind topic_permission_listing = {&topic_shape, "vhost,user,exchange",
                                                      .shows = is_of_user_in_path};

static bool check_owners(struct call *call)
{
    return (call_vhost(call) && catalog_find_user(call_catalog(call), call_param(call, "user"))) ||
           call_fail(call, MHD_HTTP_BAD_REQUEST, "vhost_or_user_not_found");
}

static void put_permission(struct call *call)
{
    if (check_owners(call))
        entry_put(call);
}

/* The topic permission after `key` of the same user and vhost, or the first; or NULL. */
static const struct entry *next_topic(const struct call *call, const struct entry_key *key)
{
    struct entry_key first = entry_key_in_path(call);
    first.name = SLICE("");
    const struct entry *entry = key ? NULL : catalog_find_entry(call_catalog(call), &first);
    if (!entry)
        entry = catalog_next_entry(call_catalog(call), key ? key : &first);
    return entry && slice_equal(entry->key.vhost, first.vhost) &&
                   slice_equal(entry->key.scope, first.scope)
               ? entry
               : NULL;
}

static void get_topic_permissions(struct call *call)
{
    if (next_topic(call, NULL))
        entries_list(call);
    else
        call_not_found(call);
}

/* As in RabbitMQ, what a first PUT creates is the user's list, and not its item. */
static void put_topic_permission(struct call *call)
{
    struct entry_key key = entry_key_in_path(call);
    struct change change;
    if (!check_owners(call))
        return;
    if (!input_required_name(&call->body, "exchange", &key.name))
        call_reject_body(call);
    else if (entry_read_put(call, &key, &change))
        (next_topic(call, NULL) ? submit_update : submit)(call, &change);
}

static void delete_topic_permissions(struct call *call)
{
    const struct entry *entry = next_topic(call, NULL);
    if (!entry) {
        call_not_found(call);
        return;
    }
    struct slice only = call_exchange_param(call, "exchange");
    struct entry_key key = entry_key_in_path(call);
    struct buffer keys = {0};
    for (; entry; entry = next_topic(call, &entry->key)) {
        key.name = slice_store(entry->key.name, call->body.storage);
        if (!only.data || slice_equal(only, key.name))
            *BUFFER_PUSH(&keys, struct entry_key) = key;
    }
    submit_deletions(call, &keys);
}

#define PERMISSION(method, path, handler, flags)                                                   \
    {                                                                                              \
        method, path, ACCESS_ADMINISTRATOR, handler, flags, DEFINITION_PERMISSION                  \
    }
#define TOPIC(method, path, handler, flags)                                                        \
    {                                                                                              \
        method, path, ACCESS_ADMINISTRATOR, handler, flags, DEFINITION_TOPIC_PERMISSION            \
    }

const struct route permission_routes[] = {
    PERMISSION("GET", "/api/permissions", entries_list, 0),
    PERMISSION("GET", "/api/vhosts/{vhost}/permissions", entries_list, 0),
    PERMISSION("GET", "/api/users/{user}/permissions", entries_list, 0),
    PERMISSION("GET", "/api/permissions/{vhost}/{user}", entry_get, 0),
    PERMISSION("PUT", "/api/permissions/{vhost}/{user}", put_permission, ROUTE_ANY_VHOST),
    PERMISSION("DELETE", "/api/permissions/{vhost}/{user}", entry_delete, 0),
    TOPIC("GET", "/api/topic-permissions", entries_list, 0),
    TOPIC("GET", "/api/vhosts/{vhost}/topic-permissions", entries_list, 0),
    TOPIC("GET", "/api/users/{user}/topic-permissions", entries_list, 0),
    TOPIC("GET", "/api/topic-permissions/{vhost}/{user}", get_topic_permissions, 0),
    TOPIC("PUT", "/api/topic-permissions/{vhost}/{user}", put_topic_permission, ROUTE_ANY_VHOST),
    TOPIC("DELETE", "/api/topic-permissions/{vhost}/{user}", delete_topic_permissions, 0),
    TOPIC("GET", "/api/topic-permissions/{vhost}/{user}/{exchange}", get_topic_permissions, 0),
    TOPIC("DELETE", "/api/topic-permissions/{vhost}/{user}/{exchange}", delete_topic_permissions,
          0),
    {0},
};
