#include "broker/manage/tls_facts.h"

#include "lib/net/certificate.h"

#include <openssl/ssl.h>

struct time_text {
    char text[sizeof("2000-01-01T00:00:00Z")];
};

static time_t seconds_of(const ASN1_TIME *time)
{
    struct tm parts = {0};
    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) : 0;
}

static struct time_text format_time(const ASN1_TIME *time, bool is_iso)
{
    struct time_text result = {0};
    struct tm parts = {0};
    if (ASN1_TIME_to_tm(time, &parts))
        (void)strftime(result.text, sizeof(result.text), is_iso ? "%FT%TZ" : "%F %T", &parts);
    return result;
}

/* OpenSSL's "kx-ecdhe" becomes "ecdhe", and "aes-128-gcm" "aes_128_gcm". */
static char *spell(int nid, const char *prefix)
{
    const char *name = OBJ_nid2ln(nid);
    return g_strdelimit(g_strdup(g_str_has_prefix(name, prefix) ? name + strlen(prefix) : name),
                        "-", '_');
}

static char *session_fact(const SSL *session, enum tls_fact fact)
{
    const SSL_CIPHER *cipher = SSL_get_current_cipher(session);
    if (fact == TLS_FACT_PROTOCOL)
        return g_ascii_strdown(SSL_get_version(session), -1);
    if (fact == TLS_FACT_KEY_EXCHANGE)
        return spell(SSL_CIPHER_get_kx_nid(cipher), "kx-");
    if (fact == TLS_FACT_CIPHER)
        return spell(SSL_CIPHER_get_cipher_nid(cipher), "");
    return SSL_CIPHER_is_aead(cipher) ? g_strdup("aead")
                                      : spell(SSL_CIPHER_get_digest_nid(cipher), "");
}

char *tls_fact(const struct stream *stream, enum tls_fact fact)
{
    const SSL *session = stream_tls_session(stream);
    if (fact < TLS_FACT_SUBJECT)
        return session ? session_fact(session, fact) : NULL;
    const X509 *certificate = stream_peer_certificate(stream);
    if (!certificate)
        return NULL;
    if (fact == TLS_FACT_VALIDITY)
        return g_strdup_printf("%s - %s", format_time(X509_get0_notBefore(certificate), true).text,
                               format_time(X509_get0_notAfter(certificate), true).text);
    return certificate_name(certificate,
                            fact == TLS_FACT_SUBJECT ? CERTIFICATE_SUBJECT : CERTIFICATE_ISSUER, 0);
}

static void add_if_expiring(json_t *ends, const X509 *certificate, time_t before)
{
    const ASN1_TIME *end = certificate ? X509_get0_notAfter(certificate) : NULL;
    if (end && seconds_of(end) < before)
        json_array_append_new(ends, json_string(format_time(end, false).text));
}

json_t *tls_own_expiring(SSL_CTX *context, time_t before)
{
    json_t *ends = json_array();
    STACK_OF(X509) *chain = NULL;
    add_if_expiring(ends, SSL_CTX_get0_certificate(context), before);
    SSL_CTX_get0_chain_certs(context, &chain);
    for (int i = 0; i < sk_X509_num(chain); i++)
        add_if_expiring(ends, sk_X509_value(chain, i), before);
    return ends;
}

json_t *tls_authorities_expiring(SSL_CTX *context, time_t before)
{
    json_t *ends = json_array();
    STACK_OF(X509_OBJECT) *trusted = X509_STORE_get0_objects(SSL_CTX_get_cert_store(context));
    for (int i = 0; i < sk_X509_OBJECT_num(trusted); i++)
        add_if_expiring(ends, X509_OBJECT_get0_X509(sk_X509_OBJECT_value(trusted, i)), before);
    return ends;
}
