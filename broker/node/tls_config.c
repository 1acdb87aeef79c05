#include "broker/node/tls_config.h"

#include "lib/base/settings.h"

#include <limits.h>

void tls_config_init(struct tls_config *tls, const char *origin)
{
    *tls = (struct tls_config){
        .options = {.origin = origin, .is_server = true},
        .depth = TLS_DEFAULT_DEPTH,
        .versions = setting_list_new(),
        .ciphers = setting_list_new(),
    };
}

void tls_config_free(struct tls_config *tls)
{
    g_free(tls->cacertfile);
    g_free(tls->certfile);
    g_free(tls->keyfile);
    g_free(tls->password);
    g_tree_destroy(tls->versions);
    g_tree_destroy(tls->ciphers);
    g_strfreev(tls->cipher_names);
}

/* The row's `max` is the one value that holds of a server that never renegotiates. */
static bool check_renegotiation(void *member G_GNUC_UNUSED, const struct assignment *assignment,
                                struct error *error)
{
    bool is_on;
    bool must_be_on = assignment->setting->max;
    return settings_parse_bool(assignment->value, &is_on, error) &&
           (is_on == must_be_on ||
            error_set(error, "warren never renegotiates, so this can only be %s",
                      must_be_on ? "true" : "false"));
}

static bool add_version(void *member, const struct assignment *assignment, struct error *error)
{
    return add_item(member, assignment, error) ||
           error_wrap(error, "versions before TLS 1.2 are unsafe and not supported");
}

#define AT(name) .offset = offsetof(struct tls_config, name)

const struct setting tls_settings[] = {
    {"cacertfile", set_text, AT(cacertfile), 1, PATH_MAX},
    {"certfile", set_text, AT(certfile), 1, PATH_MAX},
    {"keyfile", set_text, AT(keyfile), 1, PATH_MAX},
    {"password", set_text, AT(password)},
    {"verify", set_choice, AT(verify_peer), CHOICES("verify_none", "verify_peer")},
    {"fail_if_no_peer_cert", set_flag, AT(fail_if_no_peer_cert)},
    {"depth", set_number, AT(depth), 0, UINT8_MAX},
    {"versions.", add_version, AT(versions), CHOICES("tlsv1.2", "tlsv1.3")},
    {"ciphers.", add_item, AT(ciphers)},
    {"honor_cipher_order", set_flag, AT(honor_cipher_order)},
    {"honor_ecc_order", set_flag, AT(honor_ecc_order)},
    {"secure_renegotiate", check_renegotiation, .max = true},
    {"client_renegotiation", check_renegotiation, .max = false},
    {0},
};

static void fill_options(struct tls_config *tls)
{
    struct tls_options *options = &tls->options;
    options->cacertfile = tls->cacertfile;
    options->certfile = tls->certfile;
    options->keyfile = tls->keyfile;
    options->password = tls->password;
    options->verify_peer = tls->verify_peer;
    options->fail_if_no_peer_cert = tls->fail_if_no_peer_cert != FLAG_FALSE;
    options->depth = (int)tls->depth;
    options->honor_order =
        tls->honor_cipher_order == FLAG_TRUE || tls->honor_ecc_order == FLAG_TRUE;
    tls->cipher_names = setting_list_values(tls->ciphers);
    options->ciphers = (const char *const *)tls->cipher_names;

    g_auto(GStrv) versions = setting_list_values(tls->versions);
    if (versions && !g_strv_contains((const char *const *)versions, "tlsv1.2"))
        options->min_version = TLS1_3_VERSION;
    if (versions && !g_strv_contains((const char *const *)versions, "tlsv1.3"))
        options->max_version = TLS1_2_VERSION;
}

bool tls_config_finish(struct tls_config *tls, struct error *error)
{
    const char *origin = tls->options.origin;
    fill_options(tls);
    if (tls->fail_if_no_peer_cert == FLAG_TRUE && !tls->verify_peer)
        return error_set(error, "%sfail_if_no_peer_cert needs %sverify = verify_peer", origin,
                         origin);
    if (tls->options.honor_order &&
        (tls->honor_cipher_order == FLAG_FALSE || tls->honor_ecc_order == FLAG_FALSE))
        return error_set(error,
                         "%shonor_cipher_order and %shonor_ecc_order cannot differ: OpenSSL has "
                         "one switch for both",
                         origin, origin);
    return true;
}
