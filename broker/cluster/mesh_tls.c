#include "broker/cluster/mesh_tls.h"

#include "lib/base/bytes.h"
#include "lib/base/macros.h"
#include "lib/net/tls_context.h"

#include <errno.h>
#include <openssl/hmac.h>

#define KEY_NAME "warren cookie 1"

enum {
    KEY_BYTES = 32,
    STRETCH_ROUNDS = 20000 /* a recorded handshake lets an eavesdropper try cookies at leisure */
};

static void free_key(void *parent G_GNUC_UNUSED, void *key, CRYPTO_EX_DATA *data G_GNUC_UNUSED,
                     int index G_GNUC_UNUSED, long number G_GNUC_UNUSED,
                     void *pointer G_GNUC_UNUSED)
{
    OPENSSL_clear_free(key, KEY_BYTES);
}

static int key_index(void)
{
    static int index = -1;
    if (index < 0)
        index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_key);
    return index;
}

static int make_session(SSL *ssl, SSL_SESSION **session)
{
    static const uint8_t aes_128_gcm_sha256[] = {0x13, 0x01};
    const uint8_t *key = SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), key_index());
    *session = SSL_SESSION_new();
    if (*session && SSL_SESSION_set1_master_key(*session, key, KEY_BYTES) &&
        SSL_SESSION_set_cipher(*session, SSL_CIPHER_find(ssl, aes_128_gcm_sha256)) &&
        SSL_SESSION_set_protocol_version(*session, TLS1_3_VERSION))
        return 1;
    g_clear_pointer(session, SSL_SESSION_free);
    return 0;
}

static int offer_key(SSL *ssl, const EVP_MD *digest G_GNUC_UNUSED, const unsigned char **name,
                     size_t *name_len, SSL_SESSION **session)
{
    /* No authority is trusted, so a server that shows a certificate instead of the key fails. */
    SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    *name = SLICE(KEY_NAME).data;
    *name_len = SLICE(KEY_NAME).len;
    return make_session(ssl, session);
}

static int find_key(SSL *ssl, const unsigned char *name, size_t name_len, SSL_SESSION **session)
{
    return slice_equal(slice_of(name, name_len), SLICE(KEY_NAME)) && make_session(ssl, session);
}

SSL_CTX *mesh_tls_new(const char *cookie, struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    uint8_t *key = OPENSSL_malloc(KEY_BYTES);
    if (!context || !key || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !PKCS5_PBKDF2_HMAC(cookie, -1, SLICE(KEY_NAME).data, (int)SLICE(KEY_NAME).len,
                           STRETCH_ROUNDS, EVP_sha256(), KEY_BYTES, key) ||
        !SSL_CTX_set_ex_data(context, key_index(), key)) {
        tls_take_error(error);
        OPENSSL_clear_free(key, KEY_BYTES);
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_psk_use_session_callback(context, offer_key);
    SSL_CTX_set_psk_find_session_callback(context, find_key);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static void sign(const SSL_CTX *context, struct slice text, uint8_t *digest)
{
    const uint8_t *done = HMAC(EVP_sha256(), SSL_CTX_get_ex_data(context, key_index()), KEY_BYTES,
                               text.data, text.len, digest, NULL);
    WR_ASSERT(done);
}

uint64_t mesh_tls_seal(const SSL_CTX *context, uint64_t salt)
{
    uint8_t text[sizeof(salt)];
    uint8_t digest[EVP_MAX_MD_SIZE];
    store_u64(text, salt);
    sign(context, slice_of(text, sizeof(text)), digest);
    return load_u64(digest);
}

void mesh_tls_derive_key(const SSL_CTX *context, const char *purpose, uint8_t *key)
{
    sign(context, slice_of_string(purpose), key);
}

const char *mesh_tls_explain(const struct error *error)
{
    /* What OpenSSL says at either end when the keys differ; the alert depends on its release. */
    static const char *const signs[] = {"binder does not verify", "alert illegal parameter",
                                        "alert decrypt error"};
    if (!error)
        return "it closed the connection";
    for (size_t i = 0; error->os_code == EPROTO && i < G_N_ELEMENTS(signs); i++) {
        if (strstr(error->text, signs[i]))
            return "its cookie differs from this node's";
    }
    return error->text;
}
