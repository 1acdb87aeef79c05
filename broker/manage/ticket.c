#include "broker/manage/ticket.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>

enum {
    NONCE_BYTES = 16,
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

static char *sign(const struct manage *manage, const char *token, const struct user *user)
{
    g_autofree char *password = password_hash_encode(&user->entry.value->password);
    g_autofree char *text = g_strconcat(password, " ", token, NULL);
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
    uint8_t bytes[sizeof(uint64_t) + NONCE_BYTES + INPUT_MAX_NAME_BYTES];
    uint8_t *nonce = store_u64(bytes, now_s() + lifetime_s);
    fill_randomly(nonce, NONCE_BYTES);
    WR_ASSERT(user->name.len <= INPUT_MAX_NAME_BYTES);
    const uint8_t *end = slice_put(nonce + NONCE_BYTES, user->name);

    char *token = g_base64_encode(bytes, (size_t)(end - bytes));
    g_autofree char *signature = sign(call->manage, token, user);
    set_cookie(call, signature, lifetime_s);
    return token;
}

void ticket_withdraw(struct call *call)
{
    set_cookie(call, "", 0);
}

const struct user *ticket_holder(const struct call *call)
{
    g_autofree char *name = cookie_name(call->request);
    const char *token = http_header(call->request, TICKET_HEADER);
    const char *shown = http_cookie(call->request, name);
    if (!token || !shown)
        return NULL;
    size_t len = 0;
    g_autofree uint8_t *bytes = g_base64_decode(token, &len);
    const size_t name_at = sizeof(uint64_t) + NONCE_BYTES;
    if (len <= name_at || load_u64(bytes) < now_s())
        return NULL;
    const struct user *user =
        catalog_find_user(call_catalog(call), slice_from(slice_of(bytes, len), name_at));
    g_autofree char *signature = user ? sign(call->manage, token, user) : NULL;
    return signature && strlen(shown) == strlen(signature) &&
                   CRYPTO_memcmp(shown, signature, strlen(signature)) == 0
               ? user
               : NULL;
}
