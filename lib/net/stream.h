/* stream.h: a TCP connection on the loop, plain or with TLS.
 *
 * Input is read into a buffer that the thread's streams share, and output is written once per loop
 * turn, so an idle stream holds no buffer. Callbacks come only from the loop, never from inside a
 * stream_*() call, and may call anything here. */
#pragma once

#include "lib/base/loop.h"
#include "lib/net/address.h"
#include "lib/net/output.h"

#include <openssl/types.h>

struct stream;

struct stream_handler {
    /* Returns how many bytes it used; the rest are offered again when more have arrived. The
     * handler bounds what it leaves unused. */
    size_t (*on_input)(void *context, struct slice input);
    /* Some output has been written; stream_pending() tells how much is left. May be NULL. */
    void (*on_sent)(void *context);
    /* The peer hung up (error is NULL) or the connection failed. The stream is gone afterwards. */
    void (*on_closed)(void *context, const struct error *error);
};

/* Takes fd, a connected non-blocking socket. A unix socket has no address that fits, so `peer`
 * stands for both of its ends. */
struct stream *stream_adopt(struct loop *loop, int fd, const union address *peer,
                            const struct stream_handler *handler, void *context);

/* Output may be added at once. A failure to connect is reported through on_closed(). */
struct stream *stream_connect(struct loop *loop, const union address *peer,
                              const struct stream_handler *handler, void *context);

/* Likewise, from the host of `local` if that is one address that suits the peer's. */
struct stream *stream_connect_from(struct loop *loop, const union address *local,
                                   const union address *peer, const struct stream_handler *handler,
                                   void *context);

/* Reads 64 KiB at a time instead of a megabyte, which bounds the input that a pause can strand. */
void stream_read_sparingly(struct stream *stream);

/* Requires a PROXY protocol header before any input, and takes the addresses from it. */
void stream_expect_proxy_header(struct stream *stream);

/* Ends the stream with ETIMEDOUT within 10 s if the peer's host vanishes; see vigil.h. */
void stream_keep_vigil(struct stream *stream);

/* Both start TLS on a new stream, after any PROXY header: the one expected, or whatever output has
 * been added so far. Later output waits for the handshake, whose failure reaches on_closed() with
 * the os_code EPROTO. A client checks the peer's certificate against host, a name or an address. */
void stream_accept_tls(struct stream *stream, SSL_CTX *context, unsigned handshake_timeout_ms);
void stream_connect_tls(struct stream *stream, SSL_CTX *context, const char *host);

/* NULL unless the peer has shown a certificate that was verified. Borrowed from the stream. */
const X509 *stream_peer_certificate(const struct stream *stream);

/* What was negotiated; NULL on a plain stream. Borrowed likewise. */
const SSL *stream_tls_session(const struct stream *stream);

/* Both end the callbacks and give up the stream. close() drops unsent output. finish() sends it and
 * waits briefly for the peer to hang up, since closing on unread input would reset the connection
 * and could destroy that output. */
void stream_close(struct stream *stream);
void stream_finish(struct stream *stream);

/* Append to the result now; it is sent at the end of this loop turn. */
struct output *stream_output(struct stream *stream);
size_t stream_pending(const struct stream *stream);

/* Stops and restarts on_input(). Restarting offers unused input again. */
void stream_pause(struct stream *stream);
void stream_resume(struct stream *stream);

/* Sends the output that this input causes before reading from other streams, and from now on reads
 * this stream ahead of them. For a peer that is idle until it has that output. */
void stream_hurry(struct stream *stream);

/* Totals so far; heartbeats watch them change. With TLS, the first counts ciphertext, so that part
 * of a record is a sign of life, and the second counts output, as stream_pending() does. */
uint64_t stream_bytes_received(const struct stream *stream);
uint64_t stream_bytes_sent(const struct stream *stream);

/* How many reads and writes those bytes took. */
uint64_t stream_read_count(const struct stream *stream);
uint64_t stream_write_count(const struct stream *stream);

/* Behind a balancer, the addresses that it named. */
const union address *stream_peer(const struct stream *stream);
const union address *stream_local(const struct stream *stream);

/* That balancer's own address; NULL if there is none. */
const union address *stream_balancer(const struct stream *stream);

/* True only if the client is on this machine, and so is any balancer in between. */
bool stream_is_loopback(const struct stream *stream);

/* Frees the buffers that this thread keeps for its next stream. Call it before the thread ends, and
 * now and then, or each of them in turn grows to the largest burst and stays so. */
void stream_free_spares(void);
