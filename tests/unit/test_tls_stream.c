/* Each test joins a TLS client and a TLS server by a socket pair, and turns the loop itself. */
#include "self_signed.h"
#include "turning.h"

#include "lib/net/ration.h"
#include "lib/net/stream.h"
#include "lib/net/tls_context.h"

#include <errno.h>

struct side {
    struct stream *stream; /* NULL once it is gone or given up */
    struct buffer received;
    bool pauses_on_input;
    struct error error;
};

struct fixture {
    struct loop *loop;
    struct side client, server;
};

static SSL_CTX *client_context, *server_context;

static size_t on_input(void *context, struct slice input)
{
    struct side *side = context;
    if (side->pauses_on_input) {
        side->pauses_on_input = false;
        stream_pause(side->stream);
        return 0;
    }
    buffer_append(&side->received, input);
    return input.len;
}

static void on_closed(void *context, const struct error *error)
{
    struct side *side = context;
    side->stream = NULL;
    if (error)
        side->error = *error;
}

static void say(struct side *side, struct slice bytes)
{
    buffer_append(&stream_output(side->stream)->bytes, bytes);
}

static void start_tls(struct fixture *fixture, const char *host)
{
    stream_accept_tls(fixture->server.stream, server_context, 20000);
    stream_connect_tls(fixture->client.stream, client_context, host);
}

static int make_contexts(void **state G_GNUC_UNUSED)
{
    struct self_signed files = self_signed_new();
    struct error error;
    server_context = tls_context_new(&files.server, &error);
    client_context = tls_context_new(&files.client, &error);
    assert_true(server_context && client_context);
    self_signed_free(&files);
    return 0;
}

static int free_contexts(void **state G_GNUC_UNUSED)
{
    SSL_CTX_free(client_context);
    SSL_CTX_free(server_context);
    return 0;
}

static int set_up(void **state)
{
    static const struct stream_handler handler = {.on_input = on_input, .on_closed = on_closed};
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    struct fixture *fixture = g_new(struct fixture, 1);
    *fixture = (struct fixture){.loop = loop_new()};
    union address peer = {.v4.sin_family = AF_INET};
    fixture->client.stream =
        stream_adopt(fixture->loop, ends[0], &peer, &handler, &fixture->client);
    fixture->server.stream =
        stream_adopt(fixture->loop, ends[1], &peer, &handler, &fixture->server);
    *state = fixture;
    return 0;
}

static void drop(struct side *side)
{
    if (side->stream)
        stream_close(side->stream);
    buffer_free(&side->received);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    drop(&fixture->client);
    drop(&fixture->server);
    loop_run(fixture->loop);
    loop_free(fixture->loop);
    g_free(fixture);
    return 0;
}

static void count_release(void *owner)
{
    --*(int *)owner;
}

static void test_copied_and_borrowed_output_arrives_in_order(void **state)
{
    struct fixture *fixture = *state;
    const size_t total = 8 * MIB;
    g_autoptr(GRand) rand = unit_rand_new();
    g_autofree uint8_t *bytes = g_malloc(total);
    unit_rand_fill(rand, bytes, total);
    start_tls(fixture, "localhost");

    struct stream *stream = fixture->client.stream;
    int loans = 0;
    for (size_t at = 0; at < total;) {
        size_t len = 1 + unit_rand_below(rand, (size_t)1 << unit_rand_below(rand, 20));
        struct slice part = slice_of(bytes + at, MIN(len, total - at));
        if (g_rand_boolean(rand)) {
            say(&fixture->client, part);
        } else {
            loans++;
            output_borrow(stream_output(stream), part, count_release, &loans);
        }
        at += part.len;
        if (unit_rand_below(rand, 8) == 0)
            turn(fixture->loop);
        assert_int_equal(stream_bytes_sent(stream) + stream_pending(stream), at);
    }
    stream_finish(g_steal_pointer(&fixture->client.stream));
    TURN_UNTIL(fixture->loop, !fixture->server.stream);
    assert_slice_equal(buffer_slice(&fixture->server.received), slice_of(bytes, total));
    assert_string_equal(fixture->server.error.text, "");
    assert_int_equal(loans, 0);
}

static void test_output_stays_pending_while_the_peer_does_not_read(void **state)
{
    struct fixture *fixture = *state;
    const size_t total = 8 * MIB;
    start_tls(fixture, "localhost");
    fixture->client.pauses_on_input = true;
    memset(buffer_extend(&stream_output(fixture->server.stream)->bytes, total), 0, total);
    turn_until_settled(fixture->loop);
    assert_true(stream_pending(fixture->server.stream) > total / 2);

    stream_resume(fixture->client.stream);
    TURN_UNTIL(fixture->loop, buffer_len(&fixture->client.received) == total);
    assert_int_equal(stream_pending(fixture->server.stream), 0);
}

static void test_paused_stream_gets_its_input_before_the_goodbye(void **state)
{
    struct fixture *fixture = *state;
    start_tls(fixture, "localhost");
    turn_until_settled(fixture->loop);
    fixture->server.pauses_on_input = true;
    say(&fixture->client, SLICE("last words"));
    stream_finish(g_steal_pointer(&fixture->client.stream));
    turn_until_settled(fixture->loop);
    assert_non_null(fixture->server.stream);

    stream_resume(fixture->server.stream);
    TURN_UNTIL(fixture->loop, !fixture->server.stream);
    assert_slice_equal(buffer_slice(&fixture->server.received), SLICE("last words"));
}

static void test_proxy_header_goes_before_the_handshake(void **state)
{
    struct fixture *fixture = *state;
    stream_expect_proxy_header(fixture->server.stream);
    say(&fixture->client, SLICE("PROXY TCP4 203.0.113.7 127.0.0.1 7 5671\r\n"));
    start_tls(fixture, "localhost");
    say(&fixture->client, SLICE("hello"));
    TURN_UNTIL(fixture->loop, buffer_len(&fixture->server.received) > 0);
    assert_slice_equal(buffer_slice(&fixture->server.received), SLICE("hello"));
    assert_int_equal(address_port(stream_peer(fixture->server.stream)), 7);
    assert_non_null(stream_peer_certificate(fixture->client.stream));
    assert_null(stream_peer_certificate(fixture->server.stream));
}

static void test_wrong_host_is_sent_nothing_and_both_sides_learn_why(void **state)
{
    struct fixture *fixture = *state;
    start_tls(fixture, "other.example");
    say(&fixture->client, SLICE("secret"));
    TURN_UNTIL(fixture->loop, !fixture->client.stream && !fixture->server.stream);
    assert_int_equal(buffer_len(&fixture->server.received), 0);
    assert_int_equal(fixture->client.error.os_code, EPROTO);
    assert_contains(fixture->client.error.text, "hostname mismatch");
    assert_contains(fixture->server.error.text, "bad certificate");
}

static void take_long(struct task *task G_GNUC_UNUSED)
{
    g_usleep(5000);
}

static void test_costly_tasks_are_spread_over_turns_in_order(void **state)
{
    struct fixture *fixture = *state;
    struct task first = {.run = take_long};
    struct task second = {.run = take_long};
    ration_defer(fixture->loop, &first);
    ration_defer(fixture->loop, &second);
    TURN_UNTIL(fixture->loop, !first.list);
    assert_non_null(second.list);
    TURN_UNTIL(fixture->loop, !second.list);
}

#define TLS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TLS_TEST(test_copied_and_borrowed_output_arrives_in_order),
        TLS_TEST(test_output_stays_pending_while_the_peer_does_not_read),
        TLS_TEST(test_paused_stream_gets_its_input_before_the_goodbye),
        TLS_TEST(test_proxy_header_goes_before_the_handshake),
        TLS_TEST(test_wrong_host_is_sent_nothing_and_both_sides_learn_why),
        TLS_TEST(test_costly_tasks_are_spread_over_turns_in_order),
    };
    return cmocka_run_group_tests(tests, make_contexts, free_contexts);
}
