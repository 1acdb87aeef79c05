/* tls_config.h: the certificate and policy of a TLS listener: ssl_options.*, management.ssl.*. */
#pragma once

#include "broker/node/setting.h"
#include "lib/net/tls_context.h"

struct tls_config {
    struct tls_options options; /* complete after tls_config_finish() */

    /* As written. */
    char *cacertfile, *certfile, *keyfile, *password;
    unsigned verify_peer;
    enum flag fail_if_no_peer_cert, honor_cipher_order, honor_ecc_order;
    uint64_t depth;
    GTree *versions, *ciphers;
    GStrv cipher_names;
};

extern const struct setting tls_settings[];

/* Borrows origin, the start of its keys. */
void tls_config_init(struct tls_config *tls, const char *origin);
void tls_config_free(struct tls_config *tls);

/* Once every setting has been applied: refuses those that contradict each other. Reads no file. */
bool tls_config_finish(struct tls_config *tls, struct error *error);
