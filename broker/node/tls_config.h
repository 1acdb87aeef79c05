/* tls_config.h: the settings of TLS listeners, and of the ways to log in. */
#pragma once

#include "broker/node/setting.h"
#include "lib/net/certificate.h"
#include "lib/net/tls_context.h"

enum flag {
    FLAG_UNSET,
    FLAG_FALSE,
    FLAG_TRUE
};

struct tls_config {
    /* As written. Each tree leads from the N of a key such as ciphers.N to its value. */
    GHashTable *listeners; /* from a name to its union address */
    char *cacertfile, *certfile, *keyfile, *password;
    enum flag fail_if_no_peer_cert, honor_cipher_order, honor_ecc_order;
    uint64_t depth, handshake_timeout_ms, san_index;
    GTree *versions, *ciphers, *mechanisms;
    bool logs_in_by_san;
    enum certificate_name_kind subject_part, san_type;

    /* What tls_config_finish() makes of that. */
    struct tls_options options;
    GStrv cipher_names, mechanism_names;
    enum certificate_name_kind login_name;
};

void tls_config_init(struct tls_config *tls);
void tls_config_free(struct tls_config *tls);

/* Once every setting has been applied: refuses those that contradict each other. Reads no file. */
bool tls_config_finish(struct tls_config *tls, struct error *error);

setter tls_config_set_flag, tls_config_set_verify, tls_config_set_renegotiation;
setter tls_config_add_version, tls_config_add_cipher, tls_config_add_mechanism;
setter tls_config_set_login_from, tls_config_set_san_type;
