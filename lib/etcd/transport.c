/* transport.c: libcurl on the loop, and the choice of an endpoint. */
#include "lib/etcd/internal.h"

enum {
    CONNECT_TIMEOUT_MS = 1000,
    MOST_IDLE_CONNECTIONS = 16,
};

struct socket_watcher {
    ev_io io;
    struct etcd *etcd;
};

void transport_close(struct etcd_call *call)
{
    if (!call->curl)
        return;
    curl_multi_remove_handle(call->etcd->multi, call->curl);
    g_clear_pointer(&call->curl, curl_easy_cleanup);
}

void transport_give_up(struct etcd *etcd, unsigned endpoint)
{
    if (endpoint != etcd->current || etcd->endpoint_count == 1)
        return;
    etcd->current = (endpoint + 1) % etcd->endpoint_count;

    /* A watch on a frozen member would stay silent for ever. */
    struct etcd_call *call;
    LIST_FOREACH (call, &etcd->calls, link) {
        if (call->curl && call->endpoint == endpoint && !call->kind->complete) {
            transport_close(call);
            g_strlcpy(call->failure, "another call to it has failed", sizeof(call->failure));
            loop_defer(etcd->loop, &call->read);
        }
    }
}

static void end_transfer(struct etcd_call *call, CURLcode code)
{
    struct etcd *etcd = call->etcd;
    long bytes_sent = 0;
    curl_easy_getinfo(call->curl, CURLINFO_REQUEST_SIZE, &bytes_sent);
    curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &call->status);
    transport_close(call);
    if (code == CURLE_OK)
        call->failure[0] = '\0';
    else if (!call->failure[0])
        g_strlcpy(call->failure, curl_easy_strerror(code), sizeof(call->failure));

    if (code != CURLE_OK || call->status >= 500 || call->status == 404)
        transport_give_up(etcd, call->endpoint);
    if (code != CURLE_OK && bytes_sent == 0 && ++call->attempts < etcd->endpoint_count)
        transport_send(call);
    else
        loop_defer(etcd->loop, &call->read);
}

static void drive(struct etcd *etcd, curl_socket_t fd, int events)
{
    int count;
    curl_multi_socket_action(etcd->multi, fd, events, &count);
    const CURLMsg *message;
    while ((message = curl_multi_info_read(etcd->multi, &count))) {
        struct etcd_call *call;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&call);
        end_transfer(call, message->data.result);
    }
}

static void on_ready(struct ev_loop *ev G_GNUC_UNUSED, ev_io *io, int events)
{
    drive(CONTAINER_OF(io, struct socket_watcher, io)->etcd, io->fd,
          (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    drive(CONTAINER_OF(timer, struct etcd, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *curl G_GNUC_UNUSED, curl_socket_t fd, int wish, void *context,
                        void *assigned)
{
    struct etcd *etcd = context;
    struct socket_watcher *watcher = assigned ? assigned : g_new0(struct socket_watcher, 1);
    if (assigned)
        ev_io_stop(etcd->loop->ev, &watcher->io);
    if (wish == CURL_POLL_REMOVE) {
        g_free(watcher);
        return 0;
    }
    watcher->etcd = etcd;
    curl_multi_assign(etcd->multi, fd, watcher);
    ev_io_init(&watcher->io, on_ready, fd,
               (wish & CURL_POLL_IN ? EV_READ : 0) | (wish & CURL_POLL_OUT ? EV_WRITE : 0));
    ev_io_start(etcd->loop->ev, &watcher->io);
    return 0;
}

static int set_timer(CURLM *multi G_GNUC_UNUSED, long timeout_ms, void *context)
{
    struct etcd *etcd = context;
    ev_timer_stop(etcd->loop->ev, &etcd->timer);
    if (timeout_ms >= 0) {
        ev_timer_set(&etcd->timer, (double)timeout_ms / 1000, 0);
        ev_timer_start(etcd->loop->ev, &etcd->timer);
    }
    return 0;
}

static size_t on_bytes(const char *bytes, size_t size G_GNUC_UNUSED, size_t len, void *context)
{
    struct etcd_call *call = context;
    curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &call->status);
    buffer_append(&call->splitter.input, slice_of(bytes, len));
    loop_defer(call->etcd->loop, &call->read);
    return len;
}

static void set_tls(const struct etcd *etcd, CURL *curl)
{
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, etcd->certificate_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, etcd->key_file);
    if (etcd->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, etcd->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL); /* or the system's would count as well */
    }
}

void transport_send(struct etcd_call *call)
{
    struct etcd *etcd = call->etcd;
    call->endpoint = etcd->current;
    call->status = 0;
    call->has_message = false;
    g_autofree char *url = g_strdup_printf("%s://%s/v3/%s", etcd->uses_tls ? "https" : "http",
                                           etcd->endpoints[call->endpoint], call->kind->route);
    CURL *curl = call->curl = curl_easy_init();
    WR_ASSERT(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* never wait for a name lookup to end */
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, etcd->headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buffer_at(&call->request, 0));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)buffer_len(&call->request));
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)call->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, call);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, call->failure);
    if (etcd->uses_tls)
        set_tls(etcd, curl);
    curl_multi_add_handle(etcd->multi, curl);
}

struct etcd *etcd_new(const struct etcd_options *options)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct etcd *etcd = g_new(struct etcd, 1);
    *etcd = (struct etcd){.loop = options->loop,
                          .endpoints = g_strdupv((char **)options->endpoints),
                          .endpoint_count = g_strv_length((char **)options->endpoints),
                          .uses_tls = options->uses_tls,
                          .ca_file = g_strdup(options->ca_file),
                          .certificate_file = g_strdup(options->certificate_file),
                          .key_file = g_strdup(options->key_file),
                          .multi = curl_multi_init()};
    WR_ASSERT(etcd->multi && etcd->endpoint_count > 0);
    /* Without the first, a member that is cut off hangs, or serves what is stale. */
    static const char *const headers[] = {"Grpc-Metadata-Hasleader: true",
                                          "Content-Type: application/json", "Expect:"};
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
        etcd->headers = curl_slist_append(etcd->headers, headers[i]);
    ev_init(&etcd->timer, on_timer);
    curl_multi_setopt(etcd->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(etcd->multi, CURLMOPT_SOCKETDATA, etcd);
    curl_multi_setopt(etcd->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(etcd->multi, CURLMOPT_TIMERDATA, etcd);
    curl_multi_setopt(etcd->multi, CURLMOPT_MAXCONNECTS, (long)MOST_IDLE_CONNECTIONS);
    return etcd;
}

void etcd_free(struct etcd *etcd)
{
    struct etcd_call *next;
    for (struct etcd_call *call = LIST_FIRST(&etcd->calls); call; call = next) {
        next = LIST_NEXT(call, link);
        etcd_cancel(call);
    }
    curl_multi_cleanup(etcd->multi);
    ev_timer_stop(etcd->loop->ev, &etcd->timer);
    curl_slist_free_all(etcd->headers);
    g_strfreev(etcd->endpoints);
    g_free(etcd->ca_file);
    g_free(etcd->certificate_file);
    g_free(etcd->key_file);
    g_free(etcd);
    curl_global_cleanup();
}
