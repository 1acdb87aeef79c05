#include "lib/net/stream.h"

#include "lib/net/proxy.h"
#include "lib/net/ration.h"
#include "lib/net/tls.h"
#include "lib/net/vigil.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define READ_BYTES MIB
#define SMALL_READ_BYTES (4 * TLS_RECORD_BYTES)
#define MAX_SPARE_OUTPUT_BYTES (3 * MIB)
enum {
    MAX_WRITE_PARTS = 256,
    SPARE_OUTPUTS = 32
};
static const ev_tstamp LINGER_SECONDS = 2;

enum stream_state {
    STREAM_OPEN,
    STREAM_FINISHING,
    STREAM_CLOSED
};

struct stream {
    struct loop *loop;
    const struct stream_handler *handler;
    void *context;
    enum stream_state state;
    int fd;
    int connect_errno;
    uint32_t read_bytes;
    struct tls *tls;     /* NULL on a plain stream */
    struct vigil *vigil; /* usually NULL */
    bool paused, awaits_proxy_header, loopback;
    ev_io readable, writable;
    ev_timer deadline; /* of the TLS handshake, and later of finishing */
    struct task flush, reoffer, release;
    struct buffer unused_input;
    struct output output;
    uint64_t bytes_received, bytes_sent, reads, writes;
    union address peer, local, balancer;
};

/* Made on first use, since most threads have no streams. */
static uint8_t *shared_input(void)
{
    static GPrivate of_thread = G_PRIVATE_INIT(g_free);
    uint8_t *memory = g_private_get(&of_thread);
    if (G_UNLIKELY(!memory)) {
        memory = g_malloc(READ_BYTES);
        g_private_set(&of_thread, memory);
    }
    return memory;
}

/* Emptied output buffers, for the next stream that writes: warm, and already grown. */
static _Thread_local struct buffer spare_outputs[SPARE_OUTPUTS];
static _Thread_local size_t spare_output_count;

static void give_up_output_buffer(struct stream *stream)
{
    struct buffer *bytes = &stream->output.bytes;
    if (bytes->memory && bytes->capacity <= MAX_SPARE_OUTPUT_BYTES &&
        spare_output_count < SPARE_OUTPUTS) {
        spare_outputs[spare_output_count++] = *bytes;
        *bytes = (struct buffer){0};
    }
    output_free(&stream->output);
}

static void release(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, release);
    buffer_free(&stream->unused_input);
    output_free(&stream->output);
    tls_free(stream->tls);
    g_free(stream);
}

void stream_close(struct stream *stream)
{
    if (stream->state == STREAM_CLOSED)
        return;
    stream->state = STREAM_CLOSED;
    ev_io_stop(stream->loop->ev, &stream->readable);
    ev_io_stop(stream->loop->ev, &stream->writable);
    ev_timer_stop(stream->loop->ev, &stream->deadline);
    g_clear_pointer(&stream->vigil, vigil_free);
    task_cancel(&stream->flush);
    task_cancel(&stream->reoffer);
    if (stream->tls)
        tls_say_goodbye(stream->tls);
    if (stream->fd >= 0)
        close(stream->fd);
    loop_defer(stream->loop, &stream->release);
}

static void end(struct stream *stream, const struct error *error)
{
    bool has_owner = stream->state == STREAM_OPEN;
    stream_close(stream);
    if (has_owner)
        stream->handler->on_closed(stream->context, error);
}

static void end_with_errno(struct stream *stream, int os_code)
{
    struct error error;
    error_set(&error, "%s", g_strerror(os_code));
    error.os_code = os_code;
    end(stream, &error);
}

/* Finishes instead of closing, or a reset could destroy the alert that tells the peer why. */
static void end_with_tls_failure(struct stream *stream)
{
    struct tls *tls = g_steal_pointer(&stream->tls);
    bool has_owner = stream->state == STREAM_OPEN;
    output_free(&stream->output);
    stream_finish(stream);
    if (has_owner)
        stream->handler->on_closed(stream->context, tls_failure(tls));
    output_free(&stream->output); /* whatever the owner has added must not leave unencrypted */
    tls_free(tls);
}

static bool is_handshaking(const struct stream *stream)
{
    return stream->tls && !stream->awaits_proxy_header && tls_is_handshaking(stream->tls);
}

/* A step of the handshake is costly, so it waits its turn; reoffer() then reads. */
static void queue_handshake_step(struct stream *stream)
{
    ev_io_stop(stream->loop->ev, &stream->readable);
    ration_defer(stream->loop, &stream->reoffer);
}

static size_t take_proxy_header(struct stream *stream, struct slice input)
{
    struct proxy_header header;
    enum proxy_result result = proxy_header_parse(input, &header);
    if (result == PROXY_MALFORMED) {
        struct error error;
        error_set(&error, "a balancer's address must send a valid PROXY protocol header first");
        error.os_code = EPROTO;
        end(stream, &error);
    }
    if (result != PROXY_OK)
        return 0;

    stream->awaits_proxy_header = false;
    stream->loopback &= header.names_client && address_is_loopback(&header.client);
    if (header.names_client) {
        stream->balancer = stream->peer;
        stream->peer = header.client;
        stream->local = header.server;
    }
    if (!stream->tls)
        return header.len;
    tls_unread(stream->tls, slice_from(input, header.len));
    queue_handshake_step(stream);
    return input.len;
}

static size_t offer(struct stream *stream, struct slice input)
{
    if (stream->state != STREAM_OPEN)
        return input.len;
    size_t used = stream->awaits_proxy_header ? take_proxy_header(stream, input) : 0;
    if (!stream->awaits_proxy_header && used < input.len)
        used += stream->handler->on_input(stream->context, slice_from(input, used));
    return used;
}

static void offer_unused_input(struct stream *stream)
{
    struct buffer *unused = &stream->unused_input;
    buffer_consume(unused, offer(stream, buffer_slice(unused)));
    if (buffer_len(unused) == 0)
        buffer_free(unused);
}

static ssize_t receive_plain(struct stream *stream, uint8_t *into, size_t capacity)
{
    ssize_t count = recv(stream->fd, into, capacity, 0);
    stream->bytes_received += (size_t)MAX(count, 0);
    return count;
}

static ssize_t receive_tls(struct stream *stream, uint8_t *into, size_t capacity)
{
    if (stream->awaits_proxy_header)
        return receive_plain(stream, into, TLS_RECORD_BYTES);
    ssize_t count = tls_receive(stream->tls, into, capacity, &stream->bytes_received);
    if (stream->state == STREAM_OPEN && !tls_is_handshaking(stream->tls))
        ev_timer_stop(stream->loop->ev, &stream->deadline);
    if (tls_wants_to_send(stream->tls, &stream->output))
        loop_defer_output(stream->loop, &stream->flush);
    return count;
}

/* Returns the count read, or 0 if there is nothing to handle. */
static size_t receive(struct stream *stream, uint8_t *into, size_t capacity)
{
    ssize_t count =
        stream->tls ? receive_tls(stream, into, capacity) : receive_plain(stream, into, capacity);
    stream->reads += count > 0;
    if (count > 0)
        return (size_t)count;
    if (stream->tls && tls_failure(stream->tls))
        end_with_tls_failure(stream);
    else if (count == 0 && stream->state == STREAM_FINISHING && stream_pending(stream) > 0)
        ev_io_stop(stream->loop->ev, &stream->readable); /* the peer may still be reading */
    else if (count == 0)
        end(stream, NULL);
    else if (errno != EAGAIN && errno != EINTR)
        end_with_errno(stream, errno);
    return 0;
}

static void read_input(struct stream *stream)
{
    struct buffer *unused = &stream->unused_input;
    size_t held = buffer_len(unused);

    if (held > READ_BYTES / 4) {
        /* Too much to copy back and forth: let it grow where it is. */
        uint8_t *room = buffer_reserve(unused, stream->read_bytes);
        buffer_commit(unused, room + receive(stream, room, stream->read_bytes));
        offer_unused_input(stream);
        return;
    }

    uint8_t *shared = shared_input();
    size_t count = receive(stream, shared + held, MIN(stream->read_bytes, READ_BYTES - held));
    if (count == 0)
        return;
    slice_put(shared, buffer_slice(unused));
    buffer_free(unused);
    struct slice input = slice_of(shared, held + count);
    size_t used = offer(stream, input);
    if (used < input.len)
        buffer_append(unused, slice_from(input, used));
}

static void on_readable(struct ev_loop *ev G_GNUC_UNUSED, ev_io *watcher, int events G_GNUC_UNUSED)
{
    struct stream *stream = CONTAINER_OF(watcher, struct stream, readable);
    if (is_handshaking(stream))
        queue_handshake_step(stream);
    else
        read_input(stream);
}

static void reoffer(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, reoffer);
    if (stream->connect_errno)
        return; /* there may be no socket; flush() is about to report it */
    ev_io_start(stream->loop->ev, &stream->readable);
    if (is_handshaking(stream))
        read_input(stream);
    else
        offer_unused_input(stream);
}

static ssize_t send_plain(struct stream *stream)
{
    struct iovec parts[MAX_WRITE_PARTS];
    struct msghdr message = {.msg_iov = parts};
    message.msg_iovlen = output_gather(&stream->output, parts, MAX_WRITE_PARTS);
    return message.msg_iovlen ? sendmsg(stream->fd, &message, MSG_NOSIGNAL) : 0;
}

static void write_output(struct stream *stream)
{
    struct tls *tls = stream->tls;
    if (stream->vigil)
        vigil_note_output(stream->vigil);
    ssize_t count = tls ? tls_send(tls, &stream->output) : send_plain(stream);
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
        end_with_errno(stream, errno);
        return;
    }
    if (count > 0) {
        stream->bytes_sent += (size_t)count;
        stream->writes++;
        output_consume(&stream->output, (size_t)count);
    }

    if (tls ? tls_wants_to_send(tls, &stream->output) : stream_pending(stream) > 0)
        ev_io_start(stream->loop->ev, &stream->writable);
    else
        ev_io_stop(stream->loop->ev, &stream->writable);
    if (stream_pending(stream) == 0) {
        give_up_output_buffer(stream);
        if (stream->state == STREAM_FINISHING) {
            if (tls)
                tls_say_goodbye(tls);
            shutdown(stream->fd, SHUT_WR);
            ev_io_start(stream->loop->ev, &stream->readable);
        }
    }
    if (count > 0 && stream->state == STREAM_OPEN && stream->handler->on_sent)
        stream->handler->on_sent(stream->context);
}

static void flush(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, flush);
    if (stream->connect_errno)
        end_with_errno(stream, stream->connect_errno);
    else if (!ev_is_active(&stream->writable))
        write_output(stream);

    /* What on_sent() added waits a turn, or a fast reader would let one stream hold the loop. */
    if (task->list)
        loop_postpone(stream->loop, task);
}

static void on_writable(struct ev_loop *ev G_GNUC_UNUSED, ev_io *watcher, int events G_GNUC_UNUSED)
{
    write_output(CONTAINER_OF(watcher, struct stream, writable));
}

/* A finishing stream has no owner, so only a handshake's deadline is reported. */
static void on_deadline(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct error error;
    error_set(&error, "the TLS handshake failed: it took longer than %g s", timer->repeat);
    error.os_code = EPROTO;
    end(CONTAINER_OF(timer, struct stream, deadline), &error);
}

static void set_deadline(struct stream *stream, ev_tstamp seconds)
{
    stream->deadline.repeat = seconds;
    ev_timer_again(stream->loop->ev, &stream->deadline);
}

struct stream *stream_adopt(struct loop *loop, int fd, const union address *peer,
                            const struct stream_handler *handler, void *context)
{
    struct stream *stream = g_new(struct stream, 1);
    *stream = (struct stream){.loop = loop,
                              .handler = handler,
                              .context = context,
                              .fd = fd,
                              .read_bytes = READ_BYTES,
                              .loopback = address_is_loopback(peer),
                              .flush.run = flush,
                              .reoffer.run = reoffer,
                              .release.run = release,
                              .peer = *peer};
    ev_io_init(&stream->readable, on_readable, fd, EV_READ);
    ev_io_init(&stream->writable, on_writable, fd, EV_WRITE);
    ev_init(&stream->deadline, on_deadline);
    if (fd >= 0) {
        socklen_t size = sizeof(stream->local);
        getsockname(fd, &stream->local.any, &size);
        if (stream->local.any.sa_family == AF_UNIX)
            stream->local = *peer;
        ev_io_start(loop->ev, &stream->readable);
    }
    return stream;
}

static bool bind_host(int fd, const union address *local, const union address *peer)
{
    if (!local || local->any.sa_family != peer->any.sa_family)
        return true;
    union address host = *local;
    address_set_port(&host, 0);
    return bind(fd, &host.any, address_size(&host)) == 0;
}

struct stream *stream_connect(struct loop *loop, const union address *peer,
                              const struct stream_handler *handler, void *context)
{
    return stream_connect_from(loop, NULL, peer, handler, context);
}

struct stream *stream_connect_from(struct loop *loop, const union address *local,
                                   const union address *peer, const struct stream_handler *handler,
                                   void *context)
{
    const int on = 1;
    int fd = socket(peer->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool started = fd >= 0 && setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
                   bind_host(fd, local, peer) &&
                   (connect(fd, &peer->any, address_size(peer)) == 0 || errno == EINPROGRESS);
    int connect_errno = started ? 0 : errno;

    struct stream *stream = stream_adopt(loop, fd, peer, handler, context);
    stream->connect_errno = connect_errno;
    loop_defer_output(loop, &stream->flush);
    return stream;
}

void stream_read_sparingly(struct stream *stream)
{
    stream->read_bytes = SMALL_READ_BYTES;
}

void stream_expect_proxy_header(struct stream *stream)
{
    stream->awaits_proxy_header = true;
}

static void on_vanished(void *stream)
{
    end_with_errno(stream, ETIMEDOUT);
}

void stream_keep_vigil(struct stream *stream)
{
    stream->vigil = vigil_new(stream->loop, stream->fd, on_vanished, stream);
}

void stream_accept_tls(struct stream *stream, SSL_CTX *context, unsigned handshake_timeout_ms)
{
    stream->tls = tls_new(context, NULL, stream->fd, &stream->output);
    set_deadline(stream, (ev_tstamp)handshake_timeout_ms / 1000);
}

void stream_connect_tls(struct stream *stream, SSL_CTX *context, const char *host)
{
    stream->tls = tls_new(context, host, stream->fd, &stream->output);
    loop_defer_output(stream->loop, &stream->flush);
}

const X509 *stream_peer_certificate(const struct stream *stream)
{
    return stream->tls ? tls_peer_certificate(stream->tls) : NULL;
}

const SSL *stream_tls_session(const struct stream *stream)
{
    return stream->tls ? tls_session(stream->tls) : NULL;
}

void stream_finish(struct stream *stream)
{
    if (stream->state != STREAM_OPEN)
        return;
    stream_resume(stream);
    stream->state = STREAM_FINISHING;
    set_deadline(stream, LINGER_SECONDS);
    loop_defer_output(stream->loop, &stream->flush);
}

struct output *stream_output(struct stream *stream)
{
    if (G_UNLIKELY(!stream->flush.list) && stream->state != STREAM_CLOSED) {
        loop_defer_output(stream->loop, &stream->flush);
        if (!stream->output.bytes.memory && spare_output_count > 0) {
            stream->output.bytes = spare_outputs[--spare_output_count];
            spare_outputs[spare_output_count] = (struct buffer){0};
        }
    }
    return &stream->output;
}

size_t stream_pending(const struct stream *stream)
{
    return output_len(&stream->output);
}

void stream_pause(struct stream *stream)
{
    stream->paused = true;
    ev_io_stop(stream->loop->ev, &stream->readable);
    task_cancel(&stream->reoffer);
}

void stream_resume(struct stream *stream)
{
    if (stream->paused && stream->state == STREAM_OPEN)
        loop_defer(stream->loop, &stream->reoffer);
    stream->paused = false;
}

void stream_hurry(struct stream *stream)
{
    struct ev_loop *ev = stream->loop->ev;
    bool is_reading = ev_is_active(&stream->readable);
    loop_hurry(stream->loop);
    if (ev_priority(&stream->readable) == LOOP_URGENT_PRIORITY)
        return;
    ev_io_stop(ev, &stream->readable);
    ev_set_priority(&stream->readable, LOOP_URGENT_PRIORITY);
    if (is_reading)
        ev_io_start(ev, &stream->readable);
}

uint64_t stream_bytes_received(const struct stream *stream)
{
    return stream->bytes_received;
}

uint64_t stream_bytes_sent(const struct stream *stream)
{
    return stream->bytes_sent;
}

uint64_t stream_read_count(const struct stream *stream)
{
    return stream->reads;
}

uint64_t stream_write_count(const struct stream *stream)
{
    return stream->writes;
}

const union address *stream_peer(const struct stream *stream)
{
    return &stream->peer;
}

const union address *stream_local(const struct stream *stream)
{
    return &stream->local;
}

const union address *stream_balancer(const struct stream *stream)
{
    return stream->balancer.any.sa_family ? &stream->balancer : NULL;
}

bool stream_is_loopback(const struct stream *stream)
{
    return stream->loopback && !stream->awaits_proxy_header;
}

void stream_free_spares(void)
{
    while (spare_output_count > 0)
        buffer_free(&spare_outputs[--spare_output_count]);
    tls_free_spare();
}
