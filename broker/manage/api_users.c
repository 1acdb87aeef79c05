/* api_users.c: users and their passwords. */
#include "broker/manage/entries.h"
#include "broker/manage/routes.h"
#include "broker/manage/submit.h"

static json_t *public_document(const struct row *row)
{
    json_t *document = json_copy(((const struct entry *)row->object)->value->document);
    json_object_del(document, "logouts");
    return document;
}

static const struct field user_fields[] = {{"name", .text = entry_name}, {0}};
static const struct shape user_shape = {{user_fields}, .more = public_document};
const struct listing_kind user_listing = {&user_shape, .order = "name"};

static bool has_no_permissions(const struct row *row)
{
    const struct entry *grant;
    LIST_FOREACH (grant, &AS_USER((const struct entry *)row->object)->grants, among_grants)
        if (grant->key.kind == DEFINITION_PERMISSION)
            return false;
    return true;
}

static void list_without_permissions(struct call *call)
{
    const struct listing_kind kind = {&user_shape, "name", .shows = has_no_permissions};
    entries_collect(call, DEFINITION_USER, listing_reply(call, &kind));
}

static json_t *tags_of(const struct user *user)
{
    return user ? json_object_get(user->entry.value->document, "tags") : NULL;
}

/* The tag "protected" leaves a user to the node's operator. */
static bool check_unprotected(struct call *call, struct slice name)
{
    const json_t *tags = tags_of(catalog_find_user(call_catalog(call), name));
    for (size_t i = 0; i < json_array_size(tags) && !call->caller.is_operator; i++)
        if (slice_equal(json_slice(json_array_get(tags, i)), SLICE("protected")))
            return call_fail(call, MHD_HTTP_BAD_REQUEST,
                             "Protected users cannot be modified via the HTTP API");
    return true;
}

static void put_user(struct call *call)
{
    if (!input_member(&call->body, "tags"))
        call_fail(call, MHD_HTTP_BAD_REQUEST, "tags_not_present");
    else if (check_unprotected(call, call_param(call, "user")))
        entry_put(call);
}

static void patch_user(struct call *call)
{
    if (check_unprotected(call, call_param(call, "user")))
        entry_patch(call);
}

static void delete_user(struct call *call)
{
    if (check_unprotected(call, call_param(call, "user")))
        entry_delete(call);
}

static bool read_user_keys(struct call *call, struct buffer *keys)
{
    const json_t *names = input_member(&call->body, "users");
    bool is_list = json_is_array(names);
    for (size_t i = 0; is_list && i < json_array_size(names); i++) {
        is_list = json_is_string(json_array_get(names, i));
        struct slice name = json_slice(json_array_get(names, i));
        if (!check_unprotected(call, name))
            return false;
        *BUFFER_PUSH(keys, struct entry_key) = (struct entry_key){DEFINITION_USER, .name = name};
    }
    return is_list || call_fail(call, MHD_HTTP_BAD_REQUEST, "'users' must be an array of names");
}

static void delete_users(struct call *call)
{
    struct buffer keys = {0};
    if (read_user_keys(call, &keys))
        submit_deletions(call, &keys);
    else
        buffer_free(&keys);
}

static void who_am_i(struct call *call)
{
    const struct caller *caller = &call->caller;
    json_t *tags = caller->is_operator
                       ? json_pack("[s]", "administrator")
                       : json_incref(tags_of(catalog_find_user(call_catalog(call), caller->name)));
    shape_reply_json(call, json_pack("{so so sb}", "name", json_from_bytes(caller->name), "tags",
                                     tags, "is_internal_user", !caller->is_operator));
}

static void hash_password(struct call *call)
{
    struct slice password = call_param(call, "password");
    if (!password.data && !(input_require(&call->body, "password", NULL) &&
                            input_string(&call->body, "password", &password))) {
        call_reject_body(call);
        return;
    }
    unsigned algorithm = PASSWORD_SHA256;
    slice_find_among(slice_of_string(call->manage->host.config->password_hashing_module),
                     password_algorithm_names, &algorithm);
    const struct password_hash hash = password_hash_new(algorithm, password);
    g_autofree char *text = password_hash_encode(&hash);
    call_reply(call, MHD_HTTP_OK, json_pack("{ss}", "ok", text));
}

#define USER "/api/users/{user}"

const struct route user_routes[] = {
    {"GET", "/api/whoami", ACCESS_MANAGEMENT, .handle = who_am_i},
    {"GET", "/api/users", ACCESS_ADMINISTRATOR, entries_list, .variant = DEFINITION_USER},
    {"GET", "/api/users/without-permissions", ACCESS_ADMINISTRATOR,
     .handle = list_without_permissions},
    {"POST", "/api/users/bulk-delete", ACCESS_ADMINISTRATOR, .handle = delete_users},
    {"GET", USER, ACCESS_ADMINISTRATOR, entry_get, .variant = DEFINITION_USER},
    {"PUT", USER, ACCESS_ADMINISTRATOR, put_user, .variant = DEFINITION_USER},
    {"PATCH", USER, ACCESS_ADMINISTRATOR, patch_user, .variant = DEFINITION_USER},
    {"DELETE", USER, ACCESS_ADMINISTRATOR, delete_user, .variant = DEFINITION_USER},
    {"GET", "/api/auth/hash_password/{password}", ACCESS_ADMINISTRATOR, .handle = hash_password},
    {"POST", "/api/auth/hash_password", ACCESS_ADMINISTRATOR, .handle = hash_password},
    {0},
};
