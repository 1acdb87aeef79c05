/* tls.h: the TLS of one stream: recv() and sendmsg() for plaintext, on a non-blocking socket.
 *
 * OpenSSL works on memory here, so one system call moves many records. Whatever is read is
 * decrypted at once: no plaintext ever waits inside, and the socket alone tells when to read. */
#pragma once

#include "lib/base/error.h"
#include "lib/net/output.h"

#include <openssl/types.h>

#define TLS_RECORD_BYTES (16 * KIB)

struct tls;

/* A client checks the peer's certificate against host, a name or an address; a server passes NULL.
 * Borrows fd. What `output` holds already is sent first, unencrypted. */
struct tls *tls_new(SSL_CTX *context, const char *host, int fd, const struct output *output);
void tls_free(struct tls *tls);

/* Hands over at most TLS_RECORD_BYTES that were read from the socket on its behalf. */
void tls_unread(struct tls *tls, struct slice ciphertext);

/* Like recv(), with a capacity of several records; adds what it took from the socket to
 * *bytes_received. After -1, tls_failure() comes before errno. */
ssize_t tls_receive(struct tls *tls, uint8_t *into, size_t capacity, uint64_t *bytes_received);

/* Like sendmsg(): returns how much of the output has left, which the caller must then consume. It
 * encrypts one bounded batch ahead of the socket. */
ssize_t tls_send(struct tls *tls, const struct output *output);

/* Whether tls_send() has work. During the handshake, output is not yet its work. */
bool tls_wants_to_send(const struct tls *tls, const struct output *output);

/* Tells the peer that nothing more follows, if the socket has room. */
void tls_say_goodbye(struct tls *tls);

bool tls_is_handshaking(const struct tls *tls);

/* NULL unless TLS itself has failed. Its os_code is EPROTO. */
const struct error *tls_failure(const struct tls *tls);

const SSL *tls_session(const struct tls *tls);

/* NULL unless the peer has shown a certificate that was verified. */
const X509 *tls_peer_certificate(const struct tls *tls);

void tls_free_spare(void);
