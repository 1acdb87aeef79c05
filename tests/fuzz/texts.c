/* texts.c: what reaches a node as text: PROXY headers, HTTP, URLs, JSON and settings. */
#include "fuzz.h"

#include "broker/node/config_keys.h"
#include "lib/amqp/content.h"
#include "lib/client/url.h"
#include "lib/http/internal.h"
#include "lib/json/properties.h"
#include "lib/json/splitter.h"
#include "lib/net/proxy.h"

#include <glib/gstdio.h>
#include <unistd.h>

static void make_proxy_headers(GPtrArray *seeds)
{
#define V2 "\r\n\r\n\0\r\nQUIT\n"
    seed_add(seeds, SLICE("PROXY TCP4 192.0.2.1 192.0.2.2 40000 5672\r\nAMQP"));
    seed_add(seeds, SLICE("PROXY TCP6 2001:db8::1 ::ffff:192.0.2.2 1 65535\r\n"));
    seed_add(seeds, SLICE("PROXY UNKNOWN\r\n"));
    seed_add(seeds, SLICE(V2 "\x20\0\0\0"));
    seed_add(seeds, SLICE(V2 "\x21\x11\0\x10"
                             "abcdefghijkl"
                             "\4\0\1x"));
    seed_add(seeds, SLICE(V2 "\x21\x21\0\x24"
                             "0123456789abcdef0123456789abcdefijkl"));
}

/* A header means the same however it is split into reads. */
static void run_proxy(struct slice input)
{
    struct proxy_header header;
    struct proxy_header again;
    if (proxy_header_parse(input, &header) != PROXY_OK)
        return;
    assert_in_range(header.len, 1, input.len);
    assert_int_equal(proxy_header_parse(slice_of(input.data, header.len), &again), PROXY_OK);
    assert_true(header.names_client == again.names_client && header.len == again.len);
    assert_string_equal(address_format(&header.client).text, address_format(&again.client).text);
    for (size_t len = 0; len < MIN(header.len, 120); len++)
        assert_int_equal(proxy_header_parse(slice_of(input.data, len), &again), PROXY_INCOMPLETE);
}

const struct fuzz_target proxy_target = {"proxy", make_proxy_headers, run_proxy, 5000, false};

static void make_requests(GPtrArray *seeds)
{
    static const char *const requests[][2] = {
        {"GET /api/queues/%2F/a%20b/?columns=a,b&x=%41+&y HTTP/1.1\r\n",
         "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n\r\nHEAD / HTTP/1.0\r\n\r\n"},
        {"PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n", "body"},
        {"POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n", "0\r\n\r\n"},
        {"POST /a HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=bb\r\n"
         "Content-Length: 65\r\n\r\n",
         "--bb\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n{}\r\n--bb--\r\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        struct buffer input = {0};
        piece_add(&input, 0, slice_of_string(requests[i][0]));
        piece_add(&input, 0, slice_of_string(requests[i][1]));
        seed_take(seeds, &input);
    }
}

static void echo_body(void *context G_GNUC_UNUSED, struct http_request *request, GBytes *body)
{
    http_respond(request, MHD_HTTP_OK, "text/plain", g_bytes_ref(body));
}

static void echo_argument(void *request, const char *name G_GNUC_UNUSED, const char *value)
{
    http_add_header(request, "Argument", value);
}

static void handle_request(void *context G_GNUC_UNUSED, struct http_request *request)
{
    struct slice user;
    struct slice password;
    for (size_t i = 0; i < request->segment_count; i++)
        assert_int_equal(request->segments[i].data[request->segments[i].len], '\0');
    if (http_basic_credentials(request, &user, &password))
        assert_int_equal(user.data[user.len] | password.data[password.len], '\0');
    fuzz_touch(http_query(request, "columns"));
    http_query_each(request, echo_argument, request);
    http_read_body(request, KIB, "file", echo_body, NULL);
}

/* Each piece is one read. */
static void run_http(struct slice input)
{
    struct loop *loop = loop_new();
    struct http_server *server = http_server_open(
        loop, &(struct http_options){.handle = handle_request}, &(struct error){0});
    const union address here = address_loopback();
    int theirs;
    int fd = wire_open(&theirs);
    http_connection_open(server, theirs, &here, false);
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        wire_send(fd, piece.bytes);
        fuzz_turn(loop, 6);
    }
    close(fd);
    fuzz_turn(loop, 4);
    http_server_close(server);
    loop_run(loop);
    loop_free(loop);
}

const struct fuzz_target http_target = {"http", make_requests, run_http, 300, true};

static void make_urls(GPtrArray *seeds)
{
    seed_add(seeds, SLICE("amqp://"));
    seed_add(seeds, SLICE("amqp://us%65r:secret@host.example:5673/v%2fhost?heartbeat=5"));
    seed_add(seeds, SLICE("amqps://[2001:db8::1]/?cacertfile=a&certfile=b&keyfile=c&password=d&"
                          "verify=verify_none&server_name_indication=e&auth_mechanism=external"));
}

/* What is shown of a URL names the same place, and has no password. */
static void run_url(struct slice input)
{
    g_autofree char *text = fuzz_text(input);
    struct client_url url;
    struct client_url again;
    struct error error;
    if (!client_url_parse(text, &url, &error))
        return;
    assert_true(g_str_has_prefix(client_url_format(&url).text, "amqp"));
    g_autofree char *shown = client_url_redact(text);
    assert_true(client_url_parse(shown, &again, &error));
    assert_string_equal(again.host, url.host);
    assert_string_equal(again.vhost, url.vhost);
    assert_string_equal(again.password, "guest");
    assert_string_equal(again.tls.password, "");
}

const struct fuzz_target url_target = {"url", make_urls, run_url, 5000, false};

static void make_documents(GPtrArray *seeds)
{
    struct buffer table = {0};
    struct buffer wire = {0};
    struct buffer text = {0};
    sample_table(&table);
    sample_properties(&wire, buffer_slice(&table));
    json_auto_t *properties = properties_to_json(buffer_slice(&wire));
    json_put(&text, properties);
    seed_take(seeds, &text);
    seed_add(seeds,
             SLICE("\xef\xbb\xbf{\"a\": \"Not UTF-8, base64 is: /w==\", \"\\u0000\": -1e9}"));
    seed_add(seeds, SLICE("{\"result\":{\"events\":[{\"kv\":{\"key\":\"\\\"}\"}},{}]}}\n{}"));
    buffer_free(&table);
    buffer_free(&wire);
}

static void split_as_from_etcd(struct slice input)
{
    struct splitter splitter = {0};
    for (size_t at = 0; at < input.len; at += 7) {
        buffer_append(&splitter.input, slice_of(input.data + at, MIN(7, input.len - at)));
        for (struct slice text; splitter_next(&splitter, &text) != PIECE_NONE;)
            fuzz_touch(text);
    }
    splitter_free(&splitter);
}

/* Whatever the API turns into a table or properties, an AMQP client must be able to read. */
static void run_json(struct slice input)
{
    struct error error;
    split_as_from_etcd(input);
    json_auto_t *json = json_parse(input, 1000, &error);
    if (!json_is_object(json))
        return;
    struct buffer wire = {0};
    if (json_to_table(json, &wire, &error))
        assert_true(amqp_table_is_valid(buffer_slice(&wire)));
    buffer_free(&wire);
    g_autoptr(GStringChunk) storage = g_string_chunk_new(64);
    if (properties_from_json(&(struct input){json, storage, &error}, &wire))
        assert_true(amqp_properties_decode(buffer_slice(&wire), &(struct amqp_properties){0}));
    buffer_free(&wire);
}

const struct fuzz_target json_target = {"json", make_documents, run_json, 3000, false};

/* Each piece is a line. */
static void make_settings(GPtrArray *seeds)
{
    static const char *const values[] = {"1",     "true", "0.5",   "64MiB",       "127.0.0.1:5672",
                                         "'a'",   "none", "$W0D3", "$(PATH) # b", "[::1]:1",
                                         "::1/64"};
    g_autoptr(GPtrArray) keys = config_keys_list();
    struct buffer input = {0};
    for (guint i = 0; i < keys->len + 2; i++) {
        const char *key = i < keys->len ? keys->pdata[i] : "mnesia_table_loading_retry_limit";
        g_autofree char *named = g_strdelimit(g_strdup(key), "*", '1');
        for (size_t value = i % 3; value < G_N_ELEMENTS(values); value += 3) {
            g_autofree char *line = g_strdup_printf("%s = %s", named, values[value]);
            piece_add(&input, 0, slice_of_string(line));
        }
        if (i % 4 == 0)
            seed_take(seeds, &input);
    }
    piece_add(&input, 0, SLICE("include *.conf"));
    seed_take(seeds, &input);
}

static void run_config(struct slice input)
{
    g_autofree char *scratch = g_dir_make_tmp("warren-XXXXXX", NULL);
    g_autofree char *folder = g_build_filename(scratch, "etc", NULL);
    g_autofree char *path = g_build_filename(folder, "warren.conf", NULL);
    g_autoptr(GString) text = g_string_new("");
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        g_autofree char *line = fuzz_text(piece.bytes);
        if (!strstr(line, "include") || !strchr(line, '/')) /* it would leave the directory */
            g_string_append_printf(text, "%s\n", line);
    }
    g_mkdir(folder, 0700);
    assert_true(g_file_set_contents_full(path, text->str, (gssize)text->len, 0, 0600, NULL));

    struct config config;
    struct error error = {0};
    assert_true(config_load_file(&config, path, &error) || *error.text);
    config_log_notices(&config);
    config_free(&config);
    assert_false(g_unlink(path) || g_rmdir(folder) || g_rmdir(scratch));
}

const struct fuzz_target config_target = {"config", make_settings, run_config, 150, true};
