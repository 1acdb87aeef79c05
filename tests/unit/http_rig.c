#include "http_rig.h"

#include <unistd.h>

static void count_abandon(void *context)
{
    struct http_rig *rig = context;
    rig->abandoned++;
}

static void handle(void *context, struct http_request *request)
{
    struct http_rig *rig = context;
    http_on_abandon(request, count_abandon, rig);
    if (strcmp(request->path, "/now") == 0)
        http_respond_text(request, MHD_HTTP_OK, "now");
    else
        g_queue_push_tail(&rig->requests, request);
}

static bool trusts_proxy(void *context, const union address *peer G_GNUC_UNUSED)
{
    const struct http_rig *rig = context;
    return rig->trusts_proxy;
}

/* While the probe is bound, the kernel gives its port to nobody else. */
void http_rig_listen(struct http_rig *rig, struct tls_reloader *tls)
{
    const int on = 1;
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    rig->address = address_loopback();
    socklen_t size = address_size(&rig->address);
    assert_false(bind(probe, &rig->address.any, size) ||
                 getsockname(probe, &rig->address.any, &size) ||
                 setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
    struct error error;
    assert_true(
        http_server_listen(rig->server, &(struct http_endpoint){rig->address, tls}, &error));
    close(probe);
}

void http_rig_open(struct http_rig *rig, struct http_options options)
{
    options.handle = handle;
    options.trusts_proxy = trusts_proxy;
    options.context = rig;
    struct error error;
    rig->server = http_server_open(rig->loop, &options, &error);
    assert_non_null(rig->server);
    http_rig_listen(rig, NULL);
}

void http_rig_close(struct http_rig *rig)
{
    g_clear_pointer(&rig->server, http_server_close);
}

static void free_client(void *item)
{
    struct http_client *client = item;
    http_client_hang_up(client);
    g_string_free(client->input, TRUE);
    g_string_free(client->body, TRUE);
    g_free(client->head);
    g_free(client);
}

int http_rig_set_up(void **state)
{
    struct http_rig *rig = g_new(struct http_rig, 1);
    *rig = (struct http_rig){.loop = loop_new(),
                             .clients = g_ptr_array_new_with_free_func(free_client)};
    http_rig_open(rig, *(struct http_options *)*state);
    *state = rig;
    return 0;
}

int http_rig_tear_down(void **state)
{
    struct http_rig *rig = *state;
    http_rig_close(rig);
    g_ptr_array_unref(rig->clients);
    loop_run(rig->loop);
    loop_free(rig->loop);
    g_queue_clear(&rig->requests);
    g_bytes_unref(rig->body);
    g_free(rig);
    return 0;
}

struct http_request *http_rig_request(struct http_rig *rig)
{
    TURN_UNTIL(rig->loop, rig->requests.length > 0);
    return g_queue_pop_head(&rig->requests);
}

static void keep_body(void *context, struct http_request *request, GBytes *body)
{
    struct http_rig *rig = context;
    g_bytes_unref(rig->body);
    rig->body = g_bytes_ref(body);
    http_respond(request, MHD_HTTP_NO_CONTENT, NULL, NULL);
}

void http_rig_read_body(struct http_rig *rig, struct http_request *request, size_t max_bytes)
{
    http_read_body(request, max_bytes, "file", keep_body, rig);
}

void http_rig_pass_time(struct http_rig *rig, unsigned ms)
{
    gint64 end_us = g_get_monotonic_time() + ms * G_TIME_SPAN_MILLISECOND;
    for (; g_get_monotonic_time() < end_us; g_usleep(G_TIME_SPAN_MILLISECOND))
        turn(rig->loop);
}

static size_t on_input(void *context, struct slice input)
{
    struct http_client *client = context;
    g_string_append_len(client->input, (const char *)input.data, (gssize)input.len);
    return input.len;
}

static void on_closed(void *context, const struct error *error G_GNUC_UNUSED)
{
    struct http_client *client = context;
    client->stream = NULL;
}

static const struct stream_handler client_handler = {.on_input = on_input, .on_closed = on_closed};

static struct http_client *client_new(struct http_rig *rig)
{
    struct http_client *client = g_new(struct http_client, 1);
    *client = (struct http_client){.rig = rig, .input = g_string_new(""), .body = g_string_new("")};
    g_ptr_array_add(rig->clients, client);
    return client;
}

struct http_client *http_client_connect(struct http_rig *rig)
{
    struct http_client *client = client_new(rig);
    client->stream = stream_connect(rig->loop, &rig->address, &client_handler, client);
    return client;
}

struct http_client *http_client_adopt(struct http_rig *rig, int fd)
{
    assert_true(fd >= 0);
    struct http_client *client = client_new(rig);
    client->stream = stream_adopt(rig->loop, fd, &rig->address, &client_handler, client);
    return client;
}

struct http_client *http_client_ask(struct http_rig *rig, const char *text)
{
    struct http_client *client = http_client_connect(rig);
    http_client_send(client, text);
    return client;
}

void http_client_send(struct http_client *client, const char *text)
{
    assert_non_null(client->stream);
    buffer_append(&stream_output(client->stream)->bytes, slice_of_string(text));
}

void http_client_send_filler(struct http_client *client, size_t len)
{
    assert_non_null(client->stream);
    memset(buffer_extend(&stream_output(client->stream)->bytes, len), 'x', len);
}

void http_client_hang_up(struct http_client *client)
{
    g_clear_pointer(&client->stream, stream_close);
}

/* Waits for `end` to come at or after the offset, and returns the offset behind it. */
static size_t offset_after(struct http_client *client, size_t offset, const char *end)
{
    const GString *input = client->input;
    const char *found;
    TURN_UNTIL(client->rig->loop,
               (found = memmem(input->str + offset, input->len - offset, end, strlen(end))));
    return (size_t)(found - input->str) + strlen(end);
}

unsigned http_client_take_head(struct http_client *client)
{
    size_t len = offset_after(client, 0, "\r\n\r\n");
    g_free(client->head);
    client->head = g_strndup(client->input->str, len);
    g_string_erase(client->input, 0, (gssize)len);
    assert_true(g_str_has_prefix(client->head, "HTTP/1.1 "));
    return (unsigned)strtoul(client->head + strlen("HTTP/1.1 "), NULL, 10);
}

static size_t take_body_bytes(struct http_client *client, size_t offset, size_t len)
{
    TURN_UNTIL(client->rig->loop, client->input->len >= offset + len);
    g_string_append_len(client->body, client->input->str + offset, (gssize)len);
    return offset + len;
}

static size_t take_chunks(struct http_client *client)
{
    size_t offset = 0;
    size_t len;
    do {
        size_t start = offset_after(client, offset, "\r\n");
        len = strtoul(client->input->str + offset, NULL, 16);
        offset = offset_after(client, take_body_bytes(client, start, len), "\r\n");
    } while (len > 0);
    return offset;
}

unsigned http_client_take_answer(struct http_client *client)
{
    unsigned status = http_client_take_head(client);
    const char *length = strstr(client->head, "Content-Length: ");
    size_t used = 0;
    g_string_truncate(client->body, 0);
    if (length)
        used = take_body_bytes(client, 0, strtoul(strchr(length, ' '), NULL, 10));
    else if (strstr(client->head, "Transfer-Encoding: chunked"))
        used = take_chunks(client);
    g_string_erase(client->input, 0, (gssize)used);
    return status;
}

static enum http_progress produce(void *context, struct buffer *out)
{
    struct http_listing *listing = context;
    assert_int_equal(buffer_len(out) + (size_t)listing->releases, 0);
    memset(buffer_extend(out, HTTP_SLICE_BYTES), 'x', HTTP_SLICE_BYTES);
    if (++listing->produced < listing->slices)
        return HTTP_MORE;
    return listing->fails_at_end ? HTTP_FAILED : HTTP_DONE;
}

static void release(void *context)
{
    struct http_listing *listing = context;
    listing->releases++;
}

void http_listing_answer(struct http_listing *listing, struct http_request *request)
{
    static const struct http_producer producer = {produce, release};
    http_respond_stream(request, MHD_HTTP_OK, "text/plain", &producer, listing);
}
