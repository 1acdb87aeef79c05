/* tls_facts.h: what the API tells about TLS sessions and certificates, in RabbitMQ's spelling. */
#pragma once

#include "lib/net/stream.h"

#include <jansson.h>

enum tls_fact {
    TLS_FACT_PROTOCOL,
    TLS_FACT_KEY_EXCHANGE,
    TLS_FACT_CIPHER,
    TLS_FACT_HASH,
    /* Of the client's certificate. */
    TLS_FACT_SUBJECT,
    TLS_FACT_ISSUER,
    TLS_FACT_VALIDITY,
};

/* NULL if the stream has no such thing. Release it with g_free(). */
char *tls_fact(const struct stream *stream, enum tls_fact fact);

/* Each returns a reference to an array with the end of every certificate in use that expires before
 * that time: among the context's own with its chain, and among the authorities that it trusts. */
json_t *tls_own_expiring(SSL_CTX *context, time_t before);
json_t *tls_authorities_expiring(SSL_CTX *context, time_t before);
