/* Each test holds the far end of a stream as a plain socket, and turns the loop itself. */
#include "turning.h"

#include "lib/net/listener.h"
#include "lib/net/stream.h"

#include <errno.h>
#include <unistd.h>

#define LARGE_BYTES (3 * MIB)

struct fixture {
    struct loop *loop;
    struct stream *stream; /* NULL once it is gone or given up */
    int far;
    bool far_saw_end;
    struct buffer received, far_received;
    size_t record_len; /* input is used in multiples of this */
    int offers, refills, closings, os_code;
    bool closes_on_input;
};

static void close_stream(struct fixture *fixture)
{
    stream_close(g_steal_pointer(&fixture->stream));
}

static size_t on_input(void *context, struct slice input)
{
    struct fixture *fixture = context;
    size_t used = input.len - input.len % fixture->record_len;
    fixture->offers++;
    if (fixture->closes_on_input)
        close_stream(fixture);
    buffer_append(&fixture->received, slice_of(input.data, used));
    return used;
}

static void say(struct fixture *fixture, struct slice bytes)
{
    buffer_append(&stream_output(fixture->stream)->bytes, bytes);
}

static void on_sent(void *context)
{
    struct fixture *fixture = context;
    if (fixture->refills > 0) {
        fixture->refills--;
        say(fixture, SLICE("x"));
    }
}

static void on_closed(void *context, const struct error *error)
{
    struct fixture *fixture = context;
    fixture->stream = NULL;
    fixture->closings++;
    fixture->os_code = error ? error->os_code : 0;
}

static const struct stream_handler handler = {on_input, on_sent, on_closed};

static int set_up(void **state)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    struct fixture *fixture = g_new(struct fixture, 1);
    *fixture = (struct fixture){.loop = loop_new(), .far = ends[1], .record_len = 1};
    union address peer = address_loopback();
    fixture->stream = stream_adopt(fixture->loop, ends[0], &peer, &handler, fixture);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    if (fixture->stream)
        close_stream(fixture);
    if (fixture->far >= 0)
        close(fixture->far);
    loop_run(fixture->loop);
    loop_free(fixture->loop);
    buffer_free(&fixture->received);
    buffer_free(&fixture->far_received);
    g_free(fixture);
    return 0;
}

static void far_send(struct fixture *fixture, struct slice bytes)
{
    while (bytes.len > 0) {
        ssize_t count = send(fixture->far, bytes.data, bytes.len, MSG_NOSIGNAL);
        assert_true(count > 0 || errno == EAGAIN);
        bytes = slice_from(bytes, count > 0 ? (size_t)count : 0);
        turn(fixture->loop);
    }
}

/* Returns how much the far end has received in all. */
static size_t far_receive(struct fixture *fixture)
{
    uint8_t *room = buffer_reserve(&fixture->far_received, MIB);
    ssize_t count = recv(fixture->far, room, MIB, 0);
    if (count > 0)
        buffer_commit(&fixture->far_received, room + count);
    fixture->far_saw_end = count == 0;
    return buffer_len(&fixture->far_received);
}

static void far_receive_to_end(struct fixture *fixture)
{
    TURN_UNTIL(fixture->loop, (far_receive(fixture), fixture->far_saw_end));
}

static void far_close(struct fixture *fixture)
{
    close(fixture->far);
    fixture->far = -1;
}

/* More than a socket holds, in a pattern that shows any misplaced piece. */
static struct slice large(void)
{
    static uint32_t words[LARGE_BYTES / sizeof(uint32_t)];
    if (words[1] == 0) {
        for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
            words[i] = (uint32_t)i;
    }
    return slice_of(words, sizeof(words));
}

static void count_release(void *owner)
{
    ++*(int *)owner;
}

static void test_unused_input_is_offered_again_with_what_follows(void **state)
{
    struct fixture *fixture = *state;
    fixture->record_len = 4;
    far_send(fixture, SLICE("abcdef"));
    assert_slice_equal(buffer_slice(&fixture->received), SLICE("abcd"));
    far_send(fixture, SLICE("g"));
    far_send(fixture, SLICE("hi"));
    assert_slice_equal(buffer_slice(&fixture->received), SLICE("abcdefgh"));
    assert_int_equal(stream_bytes_received(fixture->stream), 9);
}

static void test_unused_input_may_outgrow_the_read_buffer(void **state)
{
    struct fixture *fixture = *state;
    fixture->record_len = LARGE_BYTES / 3;
    far_send(fixture, large());
    TURN_UNTIL(fixture->loop, buffer_len(&fixture->received) == LARGE_BYTES);
    assert_slice_equal(buffer_slice(&fixture->received), large());
}

static void test_paused_stream_offers_nothing_until_resumed(void **state)
{
    struct fixture *fixture = *state;
    stream_pause(fixture->stream);
    stream_resume(fixture->stream);
    stream_pause(fixture->stream);
    far_send(fixture, SLICE("held"));
    turn(fixture->loop);
    assert_int_equal(fixture->offers, 0);
    stream_resume(fixture->stream);
    TURN_UNTIL(fixture->loop, fixture->offers > 0);
    assert_slice_equal(buffer_slice(&fixture->received), SLICE("held"));
}

static void test_resuming_offers_unused_input_from_the_loop(void **state)
{
    struct fixture *fixture = *state;
    fixture->record_len = 100;
    far_send(fixture, SLICE("held"));
    stream_pause(fixture->stream);
    fixture->record_len = 1;
    stream_resume(fixture->stream);
    assert_int_equal(buffer_len(&fixture->received), 0);
    turn(fixture->loop);
    assert_slice_equal(buffer_slice(&fixture->received), SLICE("held"));
}

static void test_output_waits_for_the_end_of_the_turn(void **state)
{
    struct fixture *fixture = *state;
    say(fixture, SLICE("one "));
    say(fixture, SLICE("write"));
    assert_int_equal(far_receive(fixture), 0);
    assert_int_equal(stream_pending(fixture->stream), 9);
    loop_finish_turn(fixture->loop);
    assert_int_equal(far_receive(fixture), 9);
    assert_int_equal(stream_pending(fixture->stream), 0);
}

static void test_slow_reader_gets_every_loan_in_order(void **state)
{
    struct fixture *fixture = *state;
    int releases = 0;
    for (size_t at = 0; at < LARGE_BYTES; at += KIB) {
        say(fixture, slice_of(large().data + at, 8));
        output_borrow(stream_output(fixture->stream), slice_of(large().data + at + 8, KIB - 8),
                      count_release, &releases);
    }
    TURN_UNTIL(fixture->loop, far_receive(fixture) == LARGE_BYTES);
    assert_slice_equal(buffer_slice(&fixture->far_received), large());
    assert_int_equal(releases, LARGE_BYTES / KIB);
    assert_int_equal(stream_bytes_sent(fixture->stream), LARGE_BYTES);
}

static void test_sender_that_always_refills_cannot_hold_the_loop(void **state)
{
    struct fixture *fixture = *state;
    fixture->refills = 20;
    say(fixture, SLICE("x"));
    turn(fixture->loop);
    assert_int_equal(far_receive(fixture), 1);
    turn(fixture->loop);
    assert_int_equal(far_receive(fixture), 2);
    TURN_UNTIL(fixture->loop, far_receive(fixture) == 21);
}

static void test_hang_up_is_reported_once_after_the_last_input(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(write(fixture->far, "bye", 3), 3);
    far_close(fixture);
    loop_run(fixture->loop);
    assert_slice_equal(buffer_slice(&fixture->received), SLICE("bye"));
    assert_int_equal(fixture->closings, 1);
    assert_int_equal(fixture->os_code, 0);
}

static void test_failed_write_is_reported_without_a_signal(void **state)
{
    struct fixture *fixture = *state;
    far_close(fixture);
    say(fixture, SLICE("anyone?"));
    loop_run(fixture->loop);
    assert_int_equal(fixture->closings, 1);
    assert_int_equal(fixture->os_code, EPIPE);
}

static void test_closing_from_a_callback_drops_output_and_returns_loans(void **state)
{
    struct fixture *fixture = *state;
    int releases = 0;
    output_borrow(stream_output(fixture->stream), large(), count_release, &releases);
    fixture->closes_on_input = true;
    far_send(fixture, SLICE("stop"));
    far_receive_to_end(fixture);
    assert_true(buffer_len(&fixture->far_received) < LARGE_BYTES);
    assert_int_equal(releases, 1);
    assert_int_equal(fixture->closings, 0);
}

static void test_finishing_sends_everything_and_ignores_input(void **state)
{
    struct fixture *fixture = *state;
    say(fixture, large());
    stream_pause(fixture->stream);
    stream_finish(g_steal_pointer(&fixture->stream));
    far_send(fixture, large());
    far_receive_to_end(fixture);
    assert_slice_equal(buffer_slice(&fixture->far_received), large());
    far_close(fixture);
    loop_run(fixture->loop);
    assert_int_equal(fixture->offers + fixture->closings, 0);
}

static void test_finishing_sends_everything_to_a_peer_that_stopped_sending(void **state)
{
    struct fixture *fixture = *state;
    say(fixture, large());
    stream_finish(g_steal_pointer(&fixture->stream));
    shutdown(fixture->far, SHUT_WR);
    far_receive_to_end(fixture);
    assert_slice_equal(buffer_slice(&fixture->far_received), large());
    turn(fixture->loop);
    assert_false(ev_run(fixture->loop->ev, EVRUN_NOWAIT));
}

static void test_finishing_gives_up_on_a_peer_that_does_not_read(void **state)
{
    struct fixture *fixture = *state;
    int releases = 0;
    output_borrow(stream_output(fixture->stream), large(), count_release, &releases);
    stream_finish(g_steal_pointer(&fixture->stream));
    loop_run(fixture->loop);
    assert_int_equal(releases, 1);
}

static void test_unix_socket_has_the_given_address_at_both_ends(void **state)
{
    const struct fixture *fixture = *state;
    assert_true(stream_is_loopback(fixture->stream));
    assert_string_equal(address_format(stream_peer(fixture->stream)).text, "127.0.0.1:0");
    assert_string_equal(address_format(stream_local(fixture->stream)).text, "127.0.0.1:0");
}

static void test_proxy_header_replaces_the_addresses_and_is_not_input(void **state)
{
    struct fixture *fixture = *state;
    stream_expect_proxy_header(fixture->stream);
    far_send(fixture, SLICE("PROXY TCP4 192.0.2.1 192."));
    assert_false(stream_is_loopback(fixture->stream));
    far_send(fixture, SLICE("0.2.2 1 2\r\nAMQP"));
    assert_slice_equal(buffer_slice(&fixture->received), SLICE("AMQP"));
    assert_false(stream_is_loopback(fixture->stream));
    assert_int_equal(address_port(stream_peer(fixture->stream)), 1);
    assert_int_equal(address_port(stream_local(fixture->stream)), 2);
}

static void test_local_client_of_a_local_balancer_is_loopback(void **state)
{
    struct fixture *fixture = *state;
    stream_expect_proxy_header(fixture->stream);
    far_send(fixture, SLICE("PROXY TCP4 127.0.0.1 127.0.0.1 1 2\r\n"));
    assert_true(stream_is_loopback(fixture->stream));
}

static void test_balancer_that_names_no_client_is_not_loopback(void **state)
{
    struct fixture *fixture = *state;
    stream_expect_proxy_header(fixture->stream);
    far_send(fixture, SLICE("PROXY UNKNOWN\r\nAMQP"));
    assert_int_equal(fixture->offers, 1);
    assert_false(stream_is_loopback(fixture->stream));
}

static void test_missing_proxy_header_closes_the_stream(void **state)
{
    struct fixture *fixture = *state;
    stream_expect_proxy_header(fixture->stream);
    far_send(fixture, SLICE("AMQP"));
    assert_int_equal(fixture->offers, 0);
    assert_int_equal(fixture->os_code, EPROTO);
}

/* Replaces both ends with a socket that holds a loopback port but does not listen on it. */
static union address hold_port(struct fixture *fixture)
{
    close_stream(fixture);
    far_close(fixture);
    union address address = address_loopback();
    socklen_t size = address_size(&address);
    const int on = 1;
    fixture->far = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fixture->far, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    assert_int_equal(bind(fixture->far, &address.any, size), 0);
    assert_int_equal(getsockname(fixture->far, &address.any, &size), 0);
    return address;
}

static void on_accept(void *context, int fd, const union address *peer)
{
    struct fixture *fixture = context;
    assert_true(address_is_loopback(peer));
    far_close(fixture);
    fixture->far = fd;
}

static void test_output_added_while_connecting_reaches_the_listener(void **state)
{
    struct fixture *fixture = *state;
    union address address = hold_port(fixture);
    struct error error;
    struct listener *listener = listener_open(fixture->loop, &address, on_accept, fixture, &error);
    assert_non_null(listener);
    fixture->stream = stream_connect(fixture->loop, &address, &handler, fixture);
    say(fixture, SLICE("early"));
    TURN_UNTIL(fixture->loop, far_receive(fixture) == 5);
    listener_close(listener);
}

static void test_refused_connection_is_reported_from_the_loop(void **state)
{
    struct fixture *fixture = *state;
    union address address = hold_port(fixture);
    fixture->stream = stream_connect(fixture->loop, &address, &handler, fixture);
    assert_int_equal(fixture->closings, 0);
    loop_run(fixture->loop);
    assert_int_equal(fixture->closings, 1);
    assert_int_equal(fixture->os_code, ECONNREFUSED);
}

static void test_failure_to_make_a_socket_is_reported_from_the_loop(void **state)
{
    struct fixture *fixture = *state;
    close_stream(fixture);
    const union address no_family = {0};
    fixture->stream = stream_connect(fixture->loop, &no_family, &handler, fixture);
    stream_pause(fixture->stream);
    stream_resume(fixture->stream);
    assert_int_equal(fixture->closings, 0);
    loop_run(fixture->loop);
    assert_int_equal(fixture->os_code, EAFNOSUPPORT);
}

static void test_busy_port_is_named_in_the_error(void **state)
{
    struct fixture *fixture = *state;
    union address address = hold_port(fixture);
    assert_int_equal(listen(fixture->far, 1), 0);
    struct error error;
    assert_null(listener_open(fixture->loop, &address, on_accept, fixture, &error));
    assert_int_equal(error.os_code, EADDRINUSE);
    struct address_text name = address_format(&address);
    assert_contains(error.text, name.text);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(test_unused_input_is_offered_again_with_what_follows),
        WITH_FIXTURE(test_unused_input_may_outgrow_the_read_buffer),
        WITH_FIXTURE(test_paused_stream_offers_nothing_until_resumed),
        WITH_FIXTURE(test_resuming_offers_unused_input_from_the_loop),
        WITH_FIXTURE(test_output_waits_for_the_end_of_the_turn),
        WITH_FIXTURE(test_slow_reader_gets_every_loan_in_order),
        WITH_FIXTURE(test_sender_that_always_refills_cannot_hold_the_loop),
        WITH_FIXTURE(test_hang_up_is_reported_once_after_the_last_input),
        WITH_FIXTURE(test_failed_write_is_reported_without_a_signal),
        WITH_FIXTURE(test_closing_from_a_callback_drops_output_and_returns_loans),
        WITH_FIXTURE(test_finishing_sends_everything_and_ignores_input),
        WITH_FIXTURE(test_finishing_sends_everything_to_a_peer_that_stopped_sending),
        WITH_FIXTURE(test_finishing_gives_up_on_a_peer_that_does_not_read),
        WITH_FIXTURE(test_unix_socket_has_the_given_address_at_both_ends),
        WITH_FIXTURE(test_proxy_header_replaces_the_addresses_and_is_not_input),
        WITH_FIXTURE(test_local_client_of_a_local_balancer_is_loopback),
        WITH_FIXTURE(test_balancer_that_names_no_client_is_not_loopback),
        WITH_FIXTURE(test_missing_proxy_header_closes_the_stream),
        WITH_FIXTURE(test_output_added_while_connecting_reaches_the_listener),
        WITH_FIXTURE(test_refused_connection_is_reported_from_the_loop),
        WITH_FIXTURE(test_failure_to_make_a_socket_is_reported_from_the_loop),
        WITH_FIXTURE(test_busy_port_is_named_in_the_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
