#include "broker/manage/ticket.h"

#include "broker/manage/changes.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>

/* A token is its expiry, its serial number, a nonce and its user's name. */
enum {
    NONCE_BYTES = 16,
    SERIAL_AT = sizeof(uint64_t),
    NAME_AT = SERIAL_AT + sizeof(uint64_t) + NONCE_BYTES,
    S_PER_MINUTE = 60
};

static void fill_randomly(uint8_t *bytes, int len)
{
    int status = RAND_bytes(bytes, len);
    WR_ASSERT(status == 1);
}

void tickets_start(struct manage *manage)
{
    if (manage->host.cluster)
        cluster_derive_key(manage->host.cluster, "management login sessions", manage->ticket_key);
    else
        fill_randomly(manage->ticket_key, DERIVED_KEY_BYTES);
}

static uint64_t now_s(void)
{
    return (uint64_t)g_get_real_time() / G_USEC_PER_SEC;
}

static const json_t *logouts_of(const struct user *user)
{
    return json_object_get(user->entry.value->document, "logouts");
}

/* The time, unless the clock is behind that of a session that has been logged out. */
static json_int_t next_serial(const struct user *user)
{
    const json_t *logouts = logouts_of(user);
    json_int_t highest = json_integer_value(json_array_get(logouts, json_array_size(logouts) - 1));
    return MAX(g_get_real_time(), highest + 1);
}

/* A full list may have dropped any number below its first, so all of those count as on it. */
static bool is_logged_out(const struct user *user, json_int_t serial)
{
    const json_t *logouts = logouts_of(user);
    for (size_t i = 0; i < json_array_size(logouts); i++)
        if (json_integer_value(json_array_get(logouts, i)) == serial)
            return true;
    return json_array_size(logouts) == MOST_LOGOUTS &&
           serial < json_integer_value(json_array_get(logouts, 0));
}

/* With the id, since a user who is deleted and imported again has the same hash and no logouts. */
static char *sign(const struct manage *manage, const char *token, const struct user *user)
{
    g_autofree char *password = password_hash_encode(&user->entry.value->password);
    g_autofree char *text =
        g_strdup_printf("%" PRIu64 " %s %s", user->entry.definition.id, password, token);
    return g_compute_hmac_for_string(G_CHECKSUM_SHA256, manage->ticket_key,
                                     sizeof(manage->ticket_key), text, -1);
}

/* Cookies ignore ports, so brokers that share a host would otherwise end each other's sessions. */
static char *cookie_name(const struct http_request *request)
{
    const char *host = http_header(request, "Host");
    const char *colon = host ? strrchr(host, ':') : NULL;
    return g_strdup_printf("warren_session_%" PRIu64,
                           colon ? g_ascii_strtoull(colon + 1, NULL, 10) : 0);
}

/* Without a Path, the browser sends it to /api only, under whatever prefix it sees that. */
static void set_cookie(struct call *call, const char *value, uint64_t lifetime_s)
{
    g_autofree char *name = cookie_name(call->request);
    g_autofree char *cookie =
        g_strdup_printf("%s=%s; Max-Age=%" PRIu64 "; HttpOnly; SameSite=Strict%s", name, value,
                        lifetime_s, call->request->is_tls ? "; Secure" : "");
    call_add_header(call, MHD_HTTP_HEADER_SET_COOKIE, cookie);
}

char *ticket_issue(struct call *call, const struct user *user)
{
    uint64_t lifetime_s = call->manage->host.config->http.session_minutes * S_PER_MINUTE;
    uint8_t bytes[NAME_AT + INPUT_MAX_NAME_BYTES];
    store_u64(bytes, now_s() + lifetime_s);
    uint8_t *nonce = store_u64(bytes + SERIAL_AT, (uint64_t)next_serial(user));
    fill_randomly(nonce, NONCE_BYTES);
    WR_ASSERT(user->name.len <= INPUT_MAX_NAME_BYTES);
    const uint8_t *end = slice_put(nonce + NONCE_BYTES, user->name);

    char *token = g_base64_encode(bytes, (size_t)(end - bytes));
    g_autofree char *signature = sign(call->manage, token, user);
    set_cookie(call, signature, lifetime_s);
    return token;
}

static const struct user *read_ticket(const struct call *call, json_int_t *serial)
{
    g_autofree char *name = cookie_name(call->request);
    const char *token = http_header(call->request, TICKET_HEADER);
    const char *shown = http_cookie(call->request, name);
    if (!token || !shown)
        return NULL;
    size_t len = 0;
    g_autofree uint8_t *bytes = g_base64_decode(token, &len);
    if (len <= NAME_AT || load_u64(bytes) < now_s())
        return NULL;
    *serial = (json_int_t)load_u64(bytes + SERIAL_AT);
    const struct user *user =
        catalog_find_user(call_catalog(call), slice_from(slice_of(bytes, len), NAME_AT));
    g_autofree char *signature = user ? sign(call->manage, token, user) : NULL;
    bool is_signed = signature && strlen(shown) == strlen(signature) &&
                     CRYPTO_memcmp(shown, signature, strlen(signature)) == 0;
    return is_signed && !is_logged_out(user, *serial) ? user : NULL;
}

const struct user *ticket_holder(const struct call *call)
{
    json_int_t serial = 0;
    return read_ticket(call, &serial);
}

bool ticket_withdraw(struct call *call, struct change *change)
{
    set_cookie(call, "", 0);
    json_int_t serial = 0;
    const struct user *user = read_ticket(call, &serial);
    if (!user)
        return false;
    call->caller.name = slice_store(user->name, call->body.storage);
    *change = change_merging(&(struct entry_key){DEFINITION_USER, .name = call->caller.name},
                             json_pack("{sI}", "logout", serial), call->body.storage);
    change->passive = true;
    return true;
}
