/* The server's listeners, and its limits on time and on connections. */
#include "http_rig.h"
#include "self_signed.h"

#include "lib/net/control_socket.h"

#include <errno.h>
#include <glib/gstdio.h>

#define PROXY_HEADER "PROXY TCP4 192.0.2.7 192.0.2.1 4000 15672\r\n"
#define LONG_UPLOAD "PUT / HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n"
enum {
    TIMEOUT_MS = 500,
    STEP_MS = 20,
    STEPS = 60, /* which take more than two timeouts */
};

static unsigned ask_now(struct http_rig *rig)
{
    return http_client_take_answer(http_client_ask(rig, GET_NOW));
}

static void test_balancer_names_the_client(void **state)
{
    struct http_rig *rig = *state;
    http_client_ask(rig, GET);
    const struct http_request *request = http_rig_request(rig);
    assert_true(request->is_loopback && !request->is_tls && !request->is_control);

    rig->trusts_proxy = true;
    http_client_ask(rig, PROXY_HEADER GET);
    request = http_rig_request(rig);
    assert_string_equal(address_format(&request->peer).text, "192.0.2.7:4000");
    assert_false(request->is_loopback);

    struct http_client *bare = http_client_ask(rig, GET_NOW);
    TURN_UNTIL(rig->loop, !bare->stream);
    assert_int_equal(bare->input->len, 0);
}

static void test_tls_carries_large_bodies_both_ways(void **state)
{
    struct http_rig *rig = *state;
    struct self_signed files = self_signed_new();
    struct error error;
    struct worker *worker = worker_pool_new(rig->loop, 1);
    struct tls_reloader *tls = tls_reloader_open(rig->loop, worker, &files.server, &error);
    http_rig_listen(rig, tls);
    rig->trusts_proxy = true;
    struct http_client *client = http_client_ask(rig, PROXY_HEADER);
    SSL_CTX *context = tls_context_new(&files.client, &error);
    stream_connect_tls(client->stream, context, "localhost");
    SSL_CTX_free(context);

    http_client_send(client, LONG_UPLOAD);
    http_client_send_filler(client, 1000000);
    http_client_send(client, GET);
    struct http_request *request = http_rig_request(rig);
    assert_true(request->is_tls && !request->is_loopback);
    http_rig_read_body(rig, request, MIB);
    assert_int_equal(http_client_take_answer(client), 204);
    assert_int_equal(g_bytes_get_size(rig->body), 1000000);

    struct http_listing listing = {.slices = 100};
    http_listing_answer(&listing, http_rig_request(rig));
    assert_int_equal(http_client_take_answer(client), 200);
    assert_int_equal(strspn(client->body->str, "x"), listing.slices * HTTP_SLICE_BYTES);

    http_rig_close(rig);
    tls_reloader_close(tls);
    loop_run(rig->loop);
    worker_pool_free(worker);
    self_signed_free(&files);
}

static void test_control_socket_outlives_a_server_and_ignores_its_limits(void **state)
{
    struct http_rig *rig = *state;
    g_autofree char *directory = g_dir_make_tmp("warren-http-XXXXXX", NULL);
    struct error error;
    int fd = control_socket_open(directory, &error);
    http_server_listen_control(rig->server, fd);
    http_rig_close(rig);
    struct http_client *client = http_client_adopt(rig, control_socket_connect(directory, &error));

    http_rig_open(rig, (struct http_options){.max_busy = 1});
    http_server_listen_control(rig->server, fd);
    http_client_ask(rig, GET);
    http_rig_request(rig);
    http_client_send(client, GET);
    struct http_request *request = http_rig_request(rig);
    assert_true(request->is_control && request->is_loopback);
    http_respond_text(request, 200, "fine");
    assert_int_equal(http_client_take_answer(client), 200);

    http_rig_close(rig);
    control_socket_close(fd, directory);
    assert_int_equal(g_rmdir(directory), 0);
}

static void test_control_socket_is_private_and_replaces_only_a_stale_one(void **state G_GNUC_UNUSED)
{
    g_autofree char *parent = g_dir_make_tmp("warren-http-XXXXXX", NULL);
    g_autofree char *name = g_strnfill(200, 'd');
    g_autofree char *directory = g_build_filename(parent, name, NULL);
    g_autofree char *path = g_build_filename(directory, CONTROL_SOCKET_NAME, NULL);
    struct error error;
    assert_int_equal(control_socket_open(directory, &error), -1);
    assert_int_equal(error.os_code, ENOENT);
    assert_int_equal(g_mkdir(directory, 0700), 0);

    mode_t mask = umask(0);
    int fd = control_socket_open(directory, &error);
    umask(mask);
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    assert_int_equal(file.st_mode, S_IFSOCK | 0600);
    assert_int_equal(control_socket_open(directory, &error), -1);
    assert_int_equal(error.os_code, EADDRINUSE);

    close(fd);
    assert_int_equal(control_socket_connect(directory, &error), -1);
    assert_int_equal(error.os_code, ECONNREFUSED);
    fd = control_socket_open(directory, &error);
    assert_int_equal(close(control_socket_connect(directory, &error)), 0);
    control_socket_close(fd, directory);
    assert_false(g_rmdir(directory) || g_rmdir(parent));
}

static void check_server_hangs_up_on(struct http_rig *rig, uid_t user)
{
    g_autofree char *directory = g_dir_make_tmp("warren-http-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(directory, CONTROL_SOCKET_NAME, NULL);
    struct error error;
    int fd = control_socket_open(directory, &error);
    http_server_listen_control(rig->server, fd);
    assert_false(g_chmod(directory, 0755) || g_chmod(path, 0666) || seteuid(user));
    int theirs = control_socket_connect(directory, &error);
    assert_int_equal(seteuid(0), 0);
    struct http_client *client = http_client_adopt(rig, theirs);
    http_client_send(client, GET_NOW);
    TURN_UNTIL(rig->loop, !client->stream || client->input->len > 0);
    assert_string_equal(client->input->str, "");
    http_rig_close(rig);
    control_socket_close(fd, directory);
    assert_int_equal(g_rmdir(directory), 0);
}

static void test_control_socket_admits_only_root_and_its_own_user(void **state)
{
    const uid_t nobody = 65534;
    int ends[2];
    if (geteuid() != 0 || seteuid(nobody) != 0)
        skip();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    bool admitted_by_nobody = control_socket_admits(ends[0]);
    assert_int_equal(seteuid(0), 0);
    assert_true(admitted_by_nobody);
    assert_false(control_socket_admits(ends[0]));
    assert_false(close(ends[0]) || close(ends[1]));
    check_server_hangs_up_on(*state, nobody);
}

static void test_silent_and_trickling_clients_are_dropped(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *silent = http_client_connect(rig);
    struct http_client *kept_alive = http_client_ask(rig, GET_NOW);
    struct http_client *tricklers[] = {http_client_ask(rig, "GET /"),
                                       http_client_ask(rig, LONG_UPLOAD)};
    http_rig_read_body(rig, http_rig_request(rig), MIB);
    struct http_listing listing = {.slices = SIZE_MAX};
    stream_pause(http_client_ask(rig, GET)->stream);
    http_listing_answer(&listing, http_rig_request(rig));

    for (int step = 0; step < STEPS; step++) {
        for (size_t i = 0; i < G_N_ELEMENTS(tricklers); i++) {
            if (tricklers[i]->stream)
                http_client_send_filler(tricklers[i], 1);
        }
        http_rig_pass_time(rig, STEP_MS);
    }
    assert_false(silent->stream || kept_alive->stream);
    assert_false(tricklers[0]->stream || tricklers[1]->stream);
    assert_int_equal(rig->abandoned, 1);
    TURN_UNTIL(rig->loop, listing.releases > 0);
}

static void test_steady_transfers_and_slow_answers_outlast_the_timeout(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *waiter = http_client_ask(rig, GET);
    struct http_request *slow = http_rig_request(rig);
    struct http_client *sender = http_client_ask(rig, LONG_UPLOAD);
    http_rig_read_body(rig, http_rig_request(rig), MIB);
    struct http_client *reader = http_client_ask(rig, GET);
    struct http_listing listing = {.slices = 300};
    stream_read_sparingly(reader->stream);
    stream_pause(reader->stream);
    http_listing_answer(&listing, http_rig_request(rig));

    for (int step = 0; step < STEPS; step++) {
        http_client_send_filler(sender, KIB);
        stream_resume(reader->stream);
        turn(rig->loop);
        stream_pause(reader->stream);
        http_rig_pass_time(rig, STEP_MS);
    }
    assert_int_equal(listing.releases, 0);
    http_client_send_filler(sender, 1000000 - STEPS * KIB);
    stream_resume(reader->stream);
    http_respond_text(slow, 200, "at last");
    assert_int_equal(http_client_take_answer(waiter), 200);
    assert_int_equal(http_client_take_answer(sender), 204);
    assert_int_equal(http_client_take_answer(reader), 200);
}

static void test_idle_crowd_displaces_only_its_own(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *waiter = http_client_ask(rig, GET);
    struct http_request *request = http_rig_request(rig);
    struct http_client *oldest = http_client_connect(rig);
    for (int i = 0; i < 20; i++)
        http_client_ask(rig, i % 2 ? "GET /" : "");
    assert_int_equal(ask_now(rig), 200);
    TURN_UNTIL(rig->loop, !oldest->stream);
    http_respond_text(request, 200, "still here");
    assert_int_equal(http_client_take_answer(waiter), 200);
}

static void test_full_server_drops_its_slowest_client_but_no_awaited_answer(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *waiter = http_client_ask(rig, GET);
    http_rig_request(rig);
    struct http_client *faster = http_client_ask(rig, LONG_UPLOAD "some bytes");
    http_rig_read_body(rig, http_rig_request(rig), MIB);
    struct http_client *stalled = http_client_ask(rig, LONG_UPLOAD);
    http_rig_read_body(rig, http_rig_request(rig), MIB);

    http_rig_pass_time(rig, 1100);
    assert_int_equal(ask_now(rig), 200);
    TURN_UNTIL(rig->loop, !stalled->stream);
    assert_true(waiter->stream && faster->stream);

    for (int i = 0; i < 2; i++) {
        http_client_ask(rig, GET);
        http_rig_request(rig);
    }
    assert_int_equal(ask_now(rig), 503);
    assert_true(waiter->stream && !faster->stream);
}

static void take_a_millisecond(void *count, struct http_request *request)
{
    ++*(int *)count;
    g_usleep(G_TIME_SPAN_MILLISECOND);
    http_respond(request, 204, NULL, NULL);
}

static void test_burst_of_requests_is_spread_over_turns(void **state)
{
    struct http_rig *rig = *state;
    int count = 0;
    struct error error;
    http_rig_close(rig);
    rig->server = http_server_open(
        rig->loop, &(struct http_options){.handle = take_a_millisecond, .context = &count}, &error);
    http_rig_listen(rig, NULL);
    for (int i = 0; i < 50; i++)
        http_client_ask(rig, GET);
    for (int turns = 0; turns < 200; turns++) {
        count = 0;
        turn(rig->loop);
        assert_in_range(count, 0, 3);
    }
    for (unsigned i = 0; i < rig->clients->len; i++)
        assert_int_equal(http_client_take_answer(rig->clients->pdata[i]), 204);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HTTP_TEST(test_balancer_names_the_client),
        HTTP_TEST(test_tls_carries_large_bodies_both_ways),
        HTTP_TEST(test_control_socket_outlives_a_server_and_ignores_its_limits),
        cmocka_unit_test(test_control_socket_is_private_and_replaces_only_a_stale_one),
        HTTP_TEST(test_control_socket_admits_only_root_and_its_own_user),
        HTTP_TEST(test_silent_and_trickling_clients_are_dropped, .timeout_ms = TIMEOUT_MS),
        HTTP_TEST(test_steady_transfers_and_slow_answers_outlast_the_timeout,
                  .timeout_ms = TIMEOUT_MS),
        HTTP_TEST(test_idle_crowd_displaces_only_its_own, .max_idle = 4),
        HTTP_TEST(test_full_server_drops_its_slowest_client_but_no_awaited_answer, .max_busy = 3),
        HTTP_TEST(test_burst_of_requests_is_spread_over_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
