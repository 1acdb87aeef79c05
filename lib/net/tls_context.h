/* tls_context.h: turns certificate files and a policy into an OpenSSL context, on any thread.
 * Every context speaks TLS 1.2 or 1.3 only, and neither renegotiates nor resumes sessions. */
#pragma once

#include "lib/base/error.h"

#include <openssl/ssl.h>

#define TLS_DEFAULT_DEPTH 10

/* Named after RabbitMQ's options. Any pointer may be NULL. */
struct tls_options {
    const char *origin; /* goes before an option's name in errors, as "ssl_options." does */
    bool is_server;
    const char *cacertfile; /* without it, a client trusts the system's authorities */
    const char *certfile;   /* the certificate, then its chain */
    const char *keyfile;    /* without it, the key is in certfile */
    const char *password;
    bool verify_peer, fail_if_no_peer_cert;
    int depth;                    /* how many intermediate certificates the peer may rely on */
    int min_version, max_version; /* TLS1_2_VERSION or TLS1_3_VERSION; 0 for no preference */
    const char *const *ciphers;   /* OpenSSL's names, for either version, ended by NULL */
    bool honor_order;             /* the server's order of ciphers and of curves decides */
};

/* Blocks while it reads the files. Release the result with SSL_CTX_free(), which streams outlive.
 * An error names the option and its file, and never the password. */
SSL_CTX *tls_context_new(const struct tls_options *options, struct error *error);

/* Sets the error to the first cause that OpenSSL has noted on this thread, and clears them all. */
bool tls_take_error(struct error *error);
