#include "lib/net/listener.h"

#include "lib/base/log.h"
#include "lib/base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    ACCEPTS_PER_TURN = 64,
    RESERVED_DESCRIPTORS = 32, /* left for the program's own files */
};
static const ev_tstamp RETRY_SECONDS = 0.1;

struct listener {
    struct loop *loop;
    ev_io readable;
    ev_timer retry;
    listener_callback *on_accept;
    void *context;
    rlim_t descriptor_limit;
    bool refusing, owns_socket;
};

static void note_refusal(struct listener *listener, const char *cause)
{
    if (!listener->refusing)
        log_warning("refusing new connections: %s", cause);
    listener->refusing = true;
}

static bool accept_one(struct listener *listener)
{
    union address peer = {0};
    socklen_t size = sizeof(peer);
    int fd = accept4(listener->readable.fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            note_refusal(listener, g_strerror(errno));
            ev_io_stop(listener->loop->ev, &listener->readable);
            ev_timer_again(listener->loop->ev, &listener->retry);
        }
        return false;
    }
    /* The kernel hands out the lowest free number, so this one shows how few are left. */
    if ((rlim_t)fd + RESERVED_DESCRIPTORS >= listener->descriptor_limit) {
        note_refusal(listener, "out of file descriptors; raise the limit on open files");
        close(fd);
        return true;
    }
    listener->refusing = false;
    if (peer.any.sa_family == AF_UNIX)
        peer = address_loopback();
    listener->on_accept(listener->context, fd, &peer);
    return true;
}

static void on_readable(struct ev_loop *ev G_GNUC_UNUSED, ev_io *watcher, int events G_GNUC_UNUSED)
{
    struct listener *listener = CONTAINER_OF(watcher, struct listener, readable);
    for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(listener); i++)
        continue;
}

static void on_retry(struct ev_loop *ev, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct listener *listener = CONTAINER_OF(timer, struct listener, retry);
    ev_timer_stop(ev, timer);
    ev_io_start(ev, &listener->readable);
}

static int open_socket(union address address)
{
    const int on = 1;
    const int off = 0;
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)); /* accepted sockets inherit it */
    if (address.any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
    if (bind(fd, &address.any, address_size(&address)) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

struct listener *listener_borrow(struct loop *loop, int fd, listener_callback *on_accept,
                                 void *context)
{
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    struct listener *listener = g_new(struct listener, 1);
    *listener = (struct listener){.loop = loop,
                                  .on_accept = on_accept,
                                  .context = context,
                                  .descriptor_limit = descriptors.rlim_cur};
    ev_timer_init(&listener->retry, on_retry, 0, RETRY_SECONDS);
    ev_io_init(&listener->readable, on_readable, fd, EV_READ);
    ev_io_start(loop->ev, &listener->readable);
    return listener;
}

struct listener *listener_open(struct loop *loop, const union address *address,
                               listener_callback *on_accept, void *context, struct error *error)
{
    int fd = open_socket(*address);
    if (fd < 0 && errno == EAFNOSUPPORT && IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)) {
        /* On a kernel without IPv6, "every interface" is the IPv4 wildcard. */
        fd = open_socket(
            (union address){.v4 = {.sin_family = AF_INET, .sin_port = address->v6.sin6_port}});
    }
    if (fd < 0) {
        error_from_errno(error, "cannot listen on %s", address_format(address).text);
        return NULL;
    }
    struct listener *listener = listener_borrow(loop, fd, on_accept, context);
    listener->owns_socket = true;
    return listener;
}

void listener_close(struct listener *listener)
{
    ev_io_stop(listener->loop->ev, &listener->readable);
    ev_timer_stop(listener->loop->ev, &listener->retry);
    if (listener->owns_socket)
        close(listener->readable.fd);
    g_free(listener);
}
