#include "lib/net/tls.h"

#include "lib/net/tls_context.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#define BATCH_BYTES (256 * KIB)
/* Beyond a batch there are only OpenSSL's own replies, which a peer can provoke without reading. */
#define MAX_UNSENT_BYTES (2 * BATCH_BYTES)
enum {
    MAX_BATCH_PARTS = 256
};

struct tls {
    SSL *ssl;
    int fd;
    bool established, heard_peer, peer_said_goodbye;
    struct error *failure;
    struct slice incoming; /* what OpenSSL may read, during tls_receive() */
    struct buffer unread, unsent;
    size_t encrypted_len; /* this much of the output's front is in `unsent` */
};

static _Thread_local uint8_t shared_ciphertext[BATCH_BYTES];
static _Thread_local struct buffer spare_unsent;

static int bio_read(BIO *bio, char *into, size_t capacity, size_t *count)
{
    struct tls *tls = BIO_get_data(bio);
    *count = MIN(capacity, tls->incoming.len);
    slice_put((uint8_t *)into, slice_of(tls->incoming.data, *count));
    tls->incoming = slice_from(tls->incoming, *count);
    BIO_clear_retry_flags(bio);
    if (*count == 0)
        BIO_set_retry_read(bio);
    return *count > 0;
}

static int bio_write(BIO *bio, const char *bytes, size_t len, size_t *count)
{
    struct tls *tls = BIO_get_data(bio);
    buffer_append(&tls->unsent, slice_of(bytes, len));
    *count = len;
    return 1;
}

static long bio_control(BIO *bio G_GNUC_UNUSED, int command, long number G_GNUC_UNUSED,
                        void *pointer G_GNUC_UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

static void *make_bio_method(void *unused G_GNUC_UNUSED)
{
    BIO_METHOD *method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
    WR_ASSERT(method);
    BIO_meth_set_read_ex(method, bio_read);
    BIO_meth_set_write_ex(method, bio_write);
    BIO_meth_set_ctrl(method, bio_control);
    return method;
}

static void fail(struct tls *tls, const char *cause)
{
    if (tls->failure)
        return;
    tls->failure = g_new(struct error, 1);
    error_set(tls->failure, "%s failed: %s", tls->established ? "TLS" : "the TLS handshake", cause);
    tls->failure->os_code = EPROTO;
}

static void fail_in_openssl(struct tls *tls)
{
    int reason = ERR_GET_REASON(ERR_peek_error());
    struct error cause;
    tls_take_error(&cause);
    if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED)
        error_set(&cause, "the peer's certificate is refused: %s",
                  X509_verify_cert_error_string(SSL_get_verify_result(tls->ssl)));
    else if (reason == SSL_R_WRONG_VERSION_NUMBER && !tls->established)
        error_set(&cause, "the peer sent something other than TLS");
    else if (reason == SSL_R_UNSUPPORTED_PROTOCOL)
        error_set(&cause, "the peer speaks none of the allowed TLS versions");
    fail(tls, cause.text);
}

static bool expect_host(SSL *ssl, const char *host)
{
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host))
        return true;
    return host[0] && SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host);
}

struct tls *tls_new(SSL_CTX *context, const char *host, int fd, const struct output *output)
{
    static GOnce method = G_ONCE_INIT;
    struct tls *tls = g_new(struct tls, 1);
    *tls = (struct tls){.ssl = SSL_new(context), .fd = fd, .encrypted_len = output_len(output)};
    BIO *bio = BIO_new(g_once(&method, make_bio_method, NULL));
    WR_ASSERT(tls->ssl && bio && output->loaned_len == 0);
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    if (tls->encrypted_len)
        buffer_append(&tls->unsent, buffer_slice(&output->bytes));

    ERR_clear_error();
    if (!host)
        SSL_set_accept_state(tls->ssl);
    else if (!expect_host(tls->ssl, host))
        fail(tls, "the host name is not valid");
    else if (SSL_get_error(tls->ssl, SSL_connect(tls->ssl)) != SSL_ERROR_WANT_READ)
        fail_in_openssl(tls);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    buffer_free(&tls->unread);
    buffer_free(&tls->unsent);
    g_free(tls->failure);
    g_free(tls);
}

/* False if the socket has failed. */
static bool send_unsent(struct tls *tls)
{
    struct buffer *unsent = &tls->unsent;
    if (buffer_len(unsent) == 0)
        return true;
    ssize_t count = send(tls->fd, buffer_at(unsent, 0), buffer_len(unsent), MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR;

    buffer_consume(unsent, (size_t)count);
    if (buffer_len(unsent) > 0)
        return true;
    if (unsent->capacity > spare_unsent.capacity) {
        struct buffer smaller = spare_unsent;
        spare_unsent = *unsent;
        *unsent = smaller;
    }
    buffer_free(unsent);
    return true;
}

void tls_unread(struct tls *tls, struct slice ciphertext)
{
    WR_ASSERT(ciphertext.len <= TLS_RECORD_BYTES);
    buffer_append(&tls->unread, ciphertext);
}

/* Also drives the handshake. Returns the length of the plaintext. */
static size_t decrypt_records(struct tls *tls, struct slice ciphertext, uint8_t *into,
                              size_t capacity)
{
    size_t len = 0;
    size_t count = 0;
    tls->heard_peer = true;
    tls->incoming = ciphertext;
    ERR_clear_error();
    while (SSL_read_ex(tls->ssl, into + len, capacity - len, &count))
        len += count;
    tls->established |= len > 0 || SSL_is_init_finished(tls->ssl);
    tls->incoming = (struct slice){0};

    int outcome = SSL_get_error(tls->ssl, 0);
    if (outcome == SSL_ERROR_ZERO_RETURN)
        tls->peer_said_goodbye = true;
    else if (outcome != SSL_ERROR_WANT_READ)
        fail_in_openssl(tls);
    else if (buffer_len(&tls->unsent) > MAX_UNSENT_BYTES)
        fail(tls, "the peer does not read the replies that it asks for");
    return len;
}

/* Takes what was handed back, or else reads the socket. */
static ssize_t fetch_ciphertext(struct tls *tls, size_t limit, uint64_t *bytes_received)
{
    ssize_t count = (ssize_t)buffer_len(&tls->unread);
    slice_put(shared_ciphertext, buffer_slice(&tls->unread));
    buffer_free(&tls->unread);
    if (count > 0)
        return count;
    count = recv(tls->fd, shared_ciphertext, limit, 0);
    *bytes_received += (size_t)MAX(count, 0);
    return count;
}

static ssize_t report_end(struct tls *tls)
{
    if (tls->heard_peer && !tls->established)
        fail(tls, "the peer hung up");
    if (!tls->failure)
        return 0;
    send_unsent(tls); /* the alert that tells the peer why */
    errno = EPROTO;
    return -1;
}

ssize_t tls_receive(struct tls *tls, uint8_t *into, size_t capacity, uint64_t *bytes_received)
{
    if (tls->failure || tls->peer_said_goodbye)
        return report_end(tls);

    /* The margin is for a record of which OpenSSL already holds the start. */
    WR_ASSERT(capacity >= 3 * TLS_RECORD_BYTES);
    size_t limit = MIN(capacity - 2 * TLS_RECORD_BYTES, BATCH_BYTES);
    ssize_t count = fetch_ciphertext(tls, limit, bytes_received);
    if (count <= 0)
        return count == 0 ? report_end(tls) : -1;

    size_t len = decrypt_records(tls, slice_of(shared_ciphertext, (size_t)count), into, capacity);
    if (tls->failure || tls->peer_said_goodbye) {
        if (len == 0)
            return report_end(tls);
        /* The plaintext goes first. This keeps the socket readable, so that the end follows. */
        shutdown(tls->fd, SHUT_RD);
    }
    errno = EAGAIN;
    return len > 0 ? (ssize_t)len : -1;
}

static void encrypt_records(struct tls *tls, struct slice plaintext)
{
    size_t count = 0;
    if (plaintext.len == 0 || tls->failure)
        return;
    if (!SSL_write_ex(tls->ssl, plaintext.data, plaintext.len, &count))
        fail_in_openssl(tls);
    tls->encrypted_len += count;
}

/* Every record costs a fixed amount, so short parts are joined into full ones. */
static void encrypt_batch(struct tls *tls, const struct output *output)
{
    struct iovec parts[MAX_BATCH_PARTS];
    size_t part_count = output_gather(output, parts, MAX_BATCH_PARTS);
    uint8_t joined[TLS_RECORD_BYTES];
    size_t joined_len = 0;
    size_t room = BATCH_BYTES;
    for (size_t i = 0; i < part_count && room > 0; i++) {
        struct reader part = reader_of(slice_of(parts[i].iov_base, MIN(parts[i].iov_len, room)));
        room -= part.rest.len;
        if (joined_len > 0) {
            struct slice head = read_bytes(&part, MIN(part.rest.len, sizeof(joined) - joined_len));
            slice_put(joined + joined_len, head);
            joined_len += head.len;
            if (joined_len < sizeof(joined))
                continue;
            encrypt_records(tls, slice_of(joined, joined_len));
        }
        joined_len = i + 1 < part_count ? part.rest.len % sizeof(joined) : 0;
        encrypt_records(tls, read_bytes(&part, part.rest.len - joined_len));
        slice_put(joined, part.rest);
    }
    encrypt_records(tls, slice_of(joined, joined_len));
}

static bool can_encrypt(const struct tls *tls, const struct output *output)
{
    return tls->established && !tls->failure && output_len(output) > 0;
}

ssize_t tls_send(struct tls *tls, const struct output *output)
{
    if (tls->encrypted_len == 0 && can_encrypt(tls, output)) {
        if (!tls->unsent.memory) {
            tls->unsent = spare_unsent;
            spare_unsent = (struct buffer){0};
        }
        encrypt_batch(tls, output);
    }
    if (!send_unsent(tls))
        return -1;
    if (tls->failure)
        shutdown(tls->fd, SHUT_RD); /* so that tls_receive() gets to report it */

    /* Ciphertext is the longer, so some output stays pending until the last record has left. */
    size_t sent = tls->encrypted_len - MIN(tls->encrypted_len, buffer_len(&tls->unsent));
    tls->encrypted_len -= sent;
    return (ssize_t)sent;
}

bool tls_wants_to_send(const struct tls *tls, const struct output *output)
{
    return buffer_len(&tls->unsent) > 0 || can_encrypt(tls, output);
}

void tls_say_goodbye(struct tls *tls)
{
    if (!tls->established || tls->failure || (SSL_get_shutdown(tls->ssl) & SSL_SENT_SHUTDOWN) ||
        buffer_len(&tls->unsent) > 0)
        return;
    SSL_shutdown(tls->ssl);
    send_unsent(tls);
}

bool tls_is_handshaking(const struct tls *tls)
{
    return !tls->established && !tls->failure;
}

const struct error *tls_failure(const struct tls *tls)
{
    return tls->failure;
}

const SSL *tls_session(const struct tls *tls)
{
    return tls->ssl;
}

const X509 *tls_peer_certificate(const struct tls *tls)
{
    bool verified = tls->established && (SSL_get_verify_mode(tls->ssl) & SSL_VERIFY_PEER) &&
                    SSL_get_verify_result(tls->ssl) == X509_V_OK;
    return verified ? SSL_get0_peer_certificate(tls->ssl) : NULL;
}

void tls_free_spare(void)
{
    buffer_free(&spare_unsent);
}
