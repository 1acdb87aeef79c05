#include "lib/net/tls_context.h"

#include <openssl/err.h>

/* Forward secrecy and authenticated encryption only, the fastest first. */
#define DEFAULT_CIPHERS_1_2 "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20"
#define DEFAULT_CIPHERS_1_3                                                                        \
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

enum {
    MIN_SECURITY_LEVEL = 2, /* 112 bits: RSA keys of 2048 bits, and no SHA-1 signatures */
    MIN_CIPHER_BITS = 128
};

bool tls_take_error(struct error *error)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? g_strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return error_set(error, "%s", reason ? reason : "OpenSSL gives no reason");
}

static bool refuse_file(const struct tls_options *options, const char *option, const char *path,
                        const char *content, struct error *error)
{
    tls_take_error(error);
    return error_wrap(error, "%s%s: cannot load %s from %s", options->origin, option, content,
                      path);
}

static bool has_strong_cipher(const SSL_CTX *context, const char *name)
{
    STACK_OF(SSL_CIPHER) *ciphers = SSL_CTX_get_ciphers(context);
    for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++) {
        const SSL_CIPHER *cipher = sk_SSL_CIPHER_value(ciphers, i);
        if (g_str_equal(SSL_CIPHER_get_name(cipher), name))
            return SSL_CIPHER_get_auth_nid(cipher) != NID_auth_null &&
                   SSL_CIPHER_get_bits(cipher, NULL) >= MIN_CIPHER_BITS;
    }
    return false;
}

static bool set_versions_and_ciphers(SSL_CTX *context, const struct tls_options *options,
                                     struct error *error)
{
    g_autoptr(GString) for_1_2 = g_string_new(options->ciphers ? "" : DEFAULT_CIPHERS_1_2);
    g_autoptr(GString) for_1_3 = g_string_new(options->ciphers ? "" : DEFAULT_CIPHERS_1_3);
    for (const char *const *name = options->ciphers; name && *name; name++) {
        GString *list = g_str_has_prefix(*name, "TLS_") ? for_1_3 : for_1_2;
        g_string_append_printf(list, "%s%s", list->len ? ":" : "", *name);
    }
    /* OpenSSL skips names that it does not know, so the outcome is checked instead. */
    SSL_CTX_set_ciphersuites(context, for_1_3->str);
    SSL_CTX_set_cipher_list(context, for_1_2->str);
    ERR_clear_error();
    for (const char *const *name = options->ciphers; name && *name; name++) {
        if (!has_strong_cipher(context, *name))
            return error_set(error, "%sciphers: '%s' is unknown or too weak; see `openssl ciphers`",
                             options->origin, *name);
    }

    int min =
        for_1_2->len && options->min_version != TLS1_3_VERSION ? TLS1_2_VERSION : TLS1_3_VERSION;
    int max =
        for_1_3->len && options->max_version != TLS1_2_VERSION ? TLS1_3_VERSION : TLS1_2_VERSION;
    if (min > max)
        return error_set(error, "%sciphers: none suits the allowed versions", options->origin);
    SSL_CTX_set_min_proto_version(context, min);
    SSL_CTX_set_max_proto_version(context, max);
    return true;
}

struct password_request {
    const char *password;
    bool was_made;
};

/* Without this, OpenSSL would ask on the terminal. */
static int give_password(char *out, int capacity, int is_writing G_GNUC_UNUSED, void *context)
{
    struct password_request *request = context;
    if (!request)
        return -1;
    request->was_made = true;
    if (!request->password || strlen(request->password) >= (size_t)capacity)
        return -1;
    return (int)g_strlcpy(out, request->password, (size_t)capacity);
}

static bool load_key(SSL_CTX *context, const struct tls_options *options, struct error *error)
{
    const char *path = options->keyfile ? options->keyfile : options->certfile;
    struct password_request request = {.password = options->password};
    BIO *file = BIO_new_file(path, "re");
    EVP_PKEY *key = file ? PEM_read_bio_PrivateKey(file, NULL, give_password, &request) : NULL;
    BIO_free(file);
    if (!key && request.was_made)
        return error_set(error, "%spassword is missing or wrong for the encrypted key in %s",
                         options->origin, path);
    if (!key)
        return refuse_file(options, "keyfile", path, "a PEM private key", error);

    bool matches = X509_check_private_key(SSL_CTX_get0_certificate(context), key) &&
                   SSL_CTX_use_PrivateKey(context, key);
    EVP_PKEY_free(key);
    return matches ||
           error_set(error, "%skeyfile: the key in %s does not match the certificate in %s",
                     options->origin, path, options->certfile);
}

static bool load_identity(SSL_CTX *context, const struct tls_options *options, struct error *error)
{
    if (!options->certfile && (options->is_server || options->keyfile))
        return error_set(error, "%scertfile is missing", options->origin);
    if (!options->certfile)
        return true;
    if (!SSL_CTX_use_certificate_chain_file(context, options->certfile))
        return refuse_file(options, "certfile", options->certfile, "a PEM certificate", error);
    return load_key(context, options, error);
}

static bool load_authorities(SSL_CTX *context, const struct tls_options *options,
                             struct error *error)
{
    const char *path = options->cacertfile;
    if (path && !SSL_CTX_load_verify_file(context, path))
        return refuse_file(options, "cacertfile", path, "PEM certificates", error);
    if (!options->verify_peer)
        return true;

    int demand = options->fail_if_no_peer_cert ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | demand, NULL);
    SSL_CTX_set_verify_depth(context, options->depth);
    if (!options->is_server)
        return path || SSL_CTX_set_default_verify_paths(context) || tls_take_error(error);
    if (!path)
        return error_set(error, "%scacertfile is missing, and verify_peer needs it",
                         options->origin);
    /* Clients that hold several certificates choose by these names. */
    SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(path));
    return true;
}

static void set_policy(SSL_CTX *context, const struct tls_options *options)
{
    SSL_CTX_set_security_level(context,
                               MAX(SSL_CTX_get_security_level(context), MIN_SECURITY_LEVEL));
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    if (options->honor_order)
        SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_dh_auto(context, 1);
    SSL_CTX_set_default_passwd_cb(context, give_password);

    /* Connections are long-lived, and a resumed one would skip the check of its certificate. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
}

SSL_CTX *tls_context_new(const struct tls_options *options, struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(options->is_server ? TLS_server_method() : TLS_client_method());
    if (!context) {
        tls_take_error(error);
        return NULL;
    }
    set_policy(context, options);
    bool loaded = set_versions_and_ciphers(context, options, error) &&
                  load_identity(context, options, error) &&
                  load_authorities(context, options, error);
    ERR_clear_error();
    if (loaded)
        return context;
    SSL_CTX_free(context);
    return NULL;
}
