#include "etcd_rig.h"

#include "lib/etcd/etcd.h"
#include "lib/net/address.h"

#include <netinet/tcp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void run_command(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *command = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    int status;
    assert_true(g_spawn_command_line_sync(command, NULL, NULL, &status, NULL));
    assert_int_equal(status, 0);
}

int listen_anywhere(uint16_t *port)
{
    union address address = address_loopback();
    socklen_t size = address_size(&address);
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_false(bind(fd, &address.any, size) || listen(fd, 64) ||
                 getsockname(fd, &address.any, &size));
    *port = address_port(&address);
    return fd;
}

static void die_with_parent(gpointer unused G_GNUC_UNUSED)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void note_outcome(void *context, const struct etcd_reply *reply)
{
    *(int *)context = (int)reply->outcome;
}

static void wait_until_serving(const struct etcd_server *server)
{
    struct loop *loop = loop_new();
    const struct self_signed *tls = server->tls;
    struct etcd *etcd = etcd_new(&(struct etcd_options){
        loop, (const char *const[]){server->endpoint, NULL}, tls, tls ? tls->certificate : NULL,
        tls ? tls->certificate : NULL, tls ? tls->key : NULL});
    int outcome = -1;
    for (int attempt = 0; outcome != ETCD_ANSWERED; attempt++) {
        assert_in_range(attempt, 0, 2000);
        g_usleep(10 * G_TIME_SPAN_MILLISECOND);
        outcome = -1;
        etcd_transact(etcd, &(struct etcd_transaction){0}, 1000, note_outcome, &outcome);
        TURN_UNTIL(loop, outcome >= 0);
    }
    etcd_free(etcd);
    loop_free(loop);
}

void etcd_server_start(struct etcd_server *server)
{
    g_autofree char *installed = g_find_program_in_path("etcd");
    const char *scheme = server->tls ? "https" : "http";
    g_autoptr(GString) command = g_string_new(NULL);
    g_string_printf(command,
                    "'%s' '--data-dir=%s/data' --unsafe-no-fsync --heartbeat-interval=10"
                    " --election-timeout=50 --listen-client-urls=%s://127.0.0.1:%u"
                    " --advertise-client-urls=%s://127.0.0.1:%u"
                    " --listen-peer-urls=http://127.0.0.1:%u",
                    installed ? installed : WARREN_TOOLS_DIR "/etcd", server->directory, scheme,
                    server->port, scheme, server->port, server->peer_port);
    if (server->tls)
        g_string_append_printf(
            command, " --client-cert-auth '--cert-file=%s' '--key-file=%s' '--trusted-ca-file=%s'",
            server->tls->certificate, server->tls->key, server->tls->certificate);
    g_auto(GStrv) words = NULL;
    assert_true(g_shell_parse_argv(command->str, NULL, &words, NULL));
    assert_true(g_spawn_async(NULL, words, NULL,
                              G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL |
                                  G_SPAWN_STDERR_TO_DEV_NULL,
                              die_with_parent, NULL, &server->pid, NULL));
    wait_until_serving(server);
}

void etcd_server_kill(struct etcd_server *server)
{
    if (!server->pid)
        return;
    kill(server->pid, SIGKILL);
    waitpid(server->pid, NULL, 0);
    server->pid = 0;
}

void etcd_server_open(struct etcd_server *server, const struct self_signed *tls)
{
    *server =
        (struct etcd_server){.directory = g_dir_make_tmp("warren-etcd-XXXXXX", NULL), .tls = tls};
    int first = listen_anywhere(&server->port);
    close(listen_anywhere(&server->peer_port));
    close(first);
    g_snprintf(server->endpoint, sizeof(server->endpoint), "%s:%u", tls ? "localhost" : "127.0.0.1",
               server->port);
    etcd_server_start(server);
}

void etcd_server_close(struct etcd_server *server)
{
    etcd_server_kill(server);
    run_command("rm -r '%s'", server->directory);
    g_free(server->directory);
}

void etcd_server_wipe(struct etcd_server *server)
{
    etcd_server_kill(server);
    run_command("rm -r '%s/data'", server->directory);
    etcd_server_start(server);
}

void etcd_server_back_up(struct etcd_server *server)
{
    etcd_server_kill(server);
    run_command("cp -a '%s/data' '%s/backup'", server->directory, server->directory);
    etcd_server_start(server);
}

void etcd_server_restore(struct etcd_server *server)
{
    etcd_server_kill(server);
    run_command("rm -r '%s/data'", server->directory);
    run_command("mv '%s/backup' '%s/data'", server->directory, server->directory);
    etcd_server_start(server);
}

struct pipe {
    struct relay *relay;
    ev_io client, server;
    struct buffer held;
};

static void stop_watching(struct pipe *pipe)
{
    ev_io_stop(pipe->relay->loop->ev, &pipe->client);
    ev_io_stop(pipe->relay->loop->ev, &pipe->server);
    shutdown(pipe->client.fd, SHUT_RDWR);
}

static bool is_write(struct slice request)
{
    const struct slice mark = SLICE("\"success\":[{\"request_put\"");
    return request.len > 0 && memmem(request.data, request.len, mark.data, mark.len);
}

static void pass_on(struct ev_loop *ev G_GNUC_UNUSED, ev_io *io, int events G_GNUC_UNUSED)
{
    struct pipe *pipe = io->data;
    bool is_request = io == &pipe->client;
    uint8_t bytes[65536];
    ssize_t len = read(io->fd, bytes, sizeof(bytes));
    pipe->relay->writes += is_request && len > 0 && is_write(slice_of(bytes, (size_t)len));
    if (len <= 0)
        stop_watching(pipe);
    else if (is_request && pipe->relay->mode == RELAY_HOLDS_REQUESTS)
        buffer_append(&pipe->held, slice_of(bytes, (size_t)len));
    else if (is_request || pipe->relay->mode != RELAY_LOSES_REPLIES)
        send(is_request ? pipe->server.fd : pipe->client.fd, bytes, (size_t)len, MSG_NOSIGNAL);
}

static void watch_end(struct pipe *pipe, ev_io *io, int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    ev_io_init(io, pass_on, fd, EV_READ);
    io->data = pipe;
    ev_io_start(pipe->relay->loop->ev, io);
}

static void on_client(struct ev_loop *ev G_GNUC_UNUSED, ev_io *io, int events G_GNUC_UNUSED)
{
    struct relay *relay = CONTAINER_OF(io, struct relay, listener);
    union address target = address_loopback();
    address_set_port(&target, relay->target);
    struct pipe *pipe = g_new0(struct pipe, 1);
    pipe->relay = relay;
    g_ptr_array_add(relay->pipes, pipe);
    watch_end(pipe, &pipe->client, accept4(io->fd, NULL, NULL, SOCK_CLOEXEC));
    watch_end(pipe, &pipe->server, socket(target.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(pipe->server.fd, &target.any, address_size(&target)) != 0)
        stop_watching(pipe);
}

static void free_pipe(gpointer pointer)
{
    struct pipe *pipe = pointer;
    stop_watching(pipe);
    close(pipe->client.fd);
    close(pipe->server.fd);
    buffer_free(&pipe->held);
    g_free(pipe);
}

void relay_open(struct relay *relay, struct loop *loop, const struct etcd_server *server)
{
    *relay = (struct relay){
        .loop = loop, .target = server->port, .pipes = g_ptr_array_new_with_free_func(free_pipe)};
    uint16_t port;
    int fd = listen_anywhere(&port);
    ev_io_init(&relay->listener, on_client, fd, EV_READ);
    ev_io_start(loop->ev, &relay->listener);
    g_snprintf(relay->endpoint, sizeof(relay->endpoint), "127.0.0.1:%u", port);
}

void relay_close(struct relay *relay)
{
    ev_io_stop(relay->loop->ev, &relay->listener);
    close(relay->listener.fd);
    g_ptr_array_unref(relay->pipes);
}

void relay_disconnect(struct relay *relay)
{
    for (guint i = 0; i < relay->pipes->len; i++)
        stop_watching(relay->pipes->pdata[i]);
}

static bool holds_write(const struct pipe *pipe)
{
    return is_write(buffer_slice(&pipe->held));
}

bool relay_holds_write(const struct relay *relay)
{
    for (guint i = 0; i < relay->pipes->len; i++) {
        if (holds_write(relay->pipes->pdata[i]))
            return true;
    }
    return false;
}

size_t relay_deliver_held(struct relay *relay)
{
    size_t count = 0;
    for (guint i = 0; i < relay->pipes->len; i++) {
        struct pipe *pipe = relay->pipes->pdata[i];
        if (!holds_write(pipe))
            continue;
        struct slice held = buffer_slice(&pipe->held);
        char status[sizeof("HTTP/1.1 200")] = {0};
        assert_int_equal(send(pipe->server.fd, held.data, held.len, MSG_NOSIGNAL), held.len);
        assert_true(recv(pipe->server.fd, status, sizeof(status) - 1, MSG_WAITALL) > 0);
        assert_string_equal(status, "HTTP/1.1 200");
        buffer_free(&pipe->held);
        count++;
    }
    return count;
}
