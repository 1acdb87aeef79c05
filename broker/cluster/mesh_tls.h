/* mesh_tls.h: TLS 1.3 between nodes, with a key derived from the cookie instead of certificates. */
#pragma once

#include "lib/base/error.h"

#include <openssl/ssl.h>

#define MESH_TLS_HOST "warren" /* for stream_connect_tls() */

/* Serves both ends of a connection. Takes some milliseconds. Release it with SSL_CTX_free(). */
SSL_CTX *mesh_tls_new(const char *cookie, struct error *error);

/* A number that shows whether two nodes have the same cookie, and differs with the salt. */
uint64_t mesh_tls_seal(const SSL_CTX *context, uint64_t salt);

/* A key of 32 bytes for another purpose, which is a text of more than 8. */
void mesh_tls_derive_key(const SSL_CTX *context, const char *purpose, uint8_t *key);

/* Why a stream ended, given what on_closed() got. */
const char *mesh_tls_explain(const struct error *error);
