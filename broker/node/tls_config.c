#include "broker/node/config.h"

#include "lib/base/settings.h"

/* Shorter names go first, so that 2 comes before 10. */
static int compare_names(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    int longer_by = (int)strlen(a) - (int)strlen(b);
    return longer_by ? longer_by : strcmp(a, b);
}

void tls_config_init(struct tls_config *tls)
{
    *tls = (struct tls_config){
        .listeners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .depth = TLS_DEFAULT_DEPTH,
        .handshake_timeout_ms = 5000,
        .versions = g_tree_new_full(compare_names, NULL, g_free, g_free),
        .ciphers = g_tree_new_full(compare_names, NULL, g_free, g_free),
        .mechanisms = g_tree_new_full(compare_names, NULL, g_free, g_free),
        .subject_part = CERTIFICATE_SUBJECT,
        .san_type = CERTIFICATE_DNS,
        .options = {.origin = "ssl_options.", .is_server = true},
    };
}

void tls_config_free(struct tls_config *tls)
{
    g_hash_table_destroy(tls->listeners);
    g_free(tls->cacertfile);
    g_free(tls->certfile);
    g_free(tls->keyfile);
    g_free(tls->password);
    g_tree_destroy(tls->versions);
    g_tree_destroy(tls->ciphers);
    g_tree_destroy(tls->mechanisms);
    g_strfreev(tls->cipher_names);
    g_strfreev(tls->mechanism_names);
}

bool tls_config_set_flag(struct config *config, const struct setting *setting,
                         const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    bool is_on = false;
    bool parsed = settings_parse_bool(value, &is_on, error);
    *(enum flag *)setting_member(config, setting) = is_on ? FLAG_TRUE : FLAG_FALSE;
    return parsed;
}

bool tls_config_set_verify(struct config *config, const struct setting *setting G_GNUC_UNUSED,
                           const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    static const char *const choices[] = {"verify_none", "verify_peer", NULL};
    unsigned index = 0;
    bool parsed = settings_parse_choice(value, choices, &index, error);
    config->tls.options.verify_peer = index == 1;
    return parsed;
}

/* The row's `max` is the one value that holds of a server that never renegotiates. */
bool tls_config_set_renegotiation(struct config *config G_GNUC_UNUSED,
                                  const struct setting *setting, const char *name G_GNUC_UNUSED,
                                  const char *value, struct error *error)
{
    bool is_on;
    return settings_parse_bool(value, &is_on, error) &&
           (is_on == setting->max ||
            error_set(error, "warren never renegotiates, so this can only be %s",
                      setting->max ? "true" : "false"));
}

static bool add_choice(GTree *list, const char *name, const char *value, const char *const *choices,
                       struct error *error)
{
    unsigned index;
    if (!settings_parse_choice(value, choices, &index, error))
        return false;
    g_tree_insert(list, g_strdup(name), g_strdup(choices[index]));
    return true;
}

bool tls_config_add_version(struct config *config, const struct setting *setting G_GNUC_UNUSED,
                            const char *name, const char *value, struct error *error)
{
    static const char *const choices[] = {"tlsv1.2", "tlsv1.3", NULL};
    return add_choice(config->tls.versions, name, value, choices, error) ||
           error_wrap(error, "versions before TLS 1.2 are unsafe and not supported");
}

bool tls_config_add_cipher(struct config *config, const struct setting *setting G_GNUC_UNUSED,
                           const char *name, const char *value, struct error *error G_GNUC_UNUSED)
{
    g_tree_insert(config->tls.ciphers, g_strdup(name), g_strdup(value));
    return true;
}

bool tls_config_add_mechanism(struct config *config, const struct setting *setting G_GNUC_UNUSED,
                              const char *name, const char *value, struct error *error)
{
    static const char *const choices[] = {"PLAIN", "AMQPLAIN", "EXTERNAL", NULL};
    return add_choice(config->tls.mechanisms, name, value, choices, error);
}

bool tls_config_set_login_from(struct config *config, const struct setting *setting G_GNUC_UNUSED,
                               const char *name G_GNUC_UNUSED, const char *value,
                               struct error *error)
{
    static const char *const choices[] = {"distinguished_name", "common_name",
                                          "subject_alternative_name", "subject_alt_name", NULL};
    unsigned index = 0;
    bool parsed = settings_parse_choice(value, choices, &index, error);
    config->tls.subject_part = index == 1 ? CERTIFICATE_COMMON_NAME : CERTIFICATE_SUBJECT;
    config->tls.logs_in_by_san = index > 1;
    return parsed;
}

bool tls_config_set_san_type(struct config *config, const struct setting *setting G_GNUC_UNUSED,
                             const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    /* In the order of enum certificate_name_kind. */
    static const char *const choices[] = {"dns", "ip", "email", "uri", "other_name", NULL};
    unsigned index = 0;
    bool parsed = settings_parse_choice(value, choices, &index, error);
    config->tls.san_type = CERTIFICATE_DNS + index;
    return parsed;
}

/* Returns NULL if there are none. */
static GStrv values_in_order(GTree *list)
{
    g_autoptr(GStrvBuilder) values = g_strv_builder_new();
    for (GTreeNode *node = g_tree_node_first(list); node; node = g_tree_node_next(node))
        g_strv_builder_add(values, g_tree_node_value(node));
    return g_tree_nnodes(list) > 0 ? g_strv_builder_end(values) : NULL;
}

static void fill_options(struct tls_config *tls)
{
    struct tls_options *options = &tls->options;
    options->cacertfile = tls->cacertfile;
    options->certfile = tls->certfile;
    options->keyfile = tls->keyfile;
    options->password = tls->password;
    options->fail_if_no_peer_cert = tls->fail_if_no_peer_cert != FLAG_FALSE;
    options->depth = (int)tls->depth;
    options->honor_order =
        tls->honor_cipher_order == FLAG_TRUE || tls->honor_ecc_order == FLAG_TRUE;
    tls->cipher_names = values_in_order(tls->ciphers);
    options->ciphers = (const char *const *)tls->cipher_names;

    g_auto(GStrv) versions = values_in_order(tls->versions);
    if (versions && !g_strv_contains((const char *const *)versions, "tlsv1.2"))
        options->min_version = TLS1_3_VERSION;
    if (versions && !g_strv_contains((const char *const *)versions, "tlsv1.3"))
        options->max_version = TLS1_2_VERSION;
}

bool tls_config_finish(struct tls_config *tls, struct error *error)
{
    fill_options(tls);
    tls->login_name = tls->logs_in_by_san ? tls->san_type : tls->subject_part;
    tls->mechanism_names = values_in_order(tls->mechanisms);
    if (!tls->mechanism_names)
        tls->mechanism_names = g_strsplit("PLAIN AMQPLAIN", " ", 0);

    if (tls->fail_if_no_peer_cert == FLAG_TRUE && !tls->options.verify_peer)
        return error_set(error,
                         "ssl_options.fail_if_no_peer_cert needs ssl_options.verify = verify_peer");
    if (tls->options.honor_order &&
        (tls->honor_cipher_order == FLAG_FALSE || tls->honor_ecc_order == FLAG_FALSE))
        return error_set(error, "ssl_options.honor_cipher_order and ssl_options.honor_ecc_order "
                                "cannot differ: OpenSSL has one switch for both");
    return true;
}
