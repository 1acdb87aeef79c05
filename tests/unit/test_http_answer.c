/* How answers reach their clients: at once, later, streamed, and while the server closes. */
#include "http_rig.h"

#include <unistd.h>

static void test_pipelined_requests_are_answered_in_order(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = http_client_ask(rig, GET GET_NOW);
    struct http_request *request = http_rig_request(rig);
    turn_until_settled(rig->loop);
    http_respond_text(request, 404, "later");
    assert_int_equal(http_client_take_answer(client), 404);
    assert_string_equal(client->body->str, "later\n");
    assert_int_equal(http_client_take_answer(client), 200);
    http_client_send(client, GET_NOW);
    assert_int_equal(http_client_take_answer(client), 200);
    assert_int_equal(rig->abandoned, 0);
}

static void test_client_that_half_closes_gets_an_immediate_answer(void **state)
{
    struct http_rig *rig = *state;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, &rig->address.any, address_size(&rig->address)), 0);
    assert_int_equal(write(fd, GET_NOW, strlen(GET_NOW)), strlen(GET_NOW));
    shutdown(fd, SHUT_WR);
    assert_int_equal(http_client_take_answer(http_client_adopt(rig, fd)), 200);
}

static void test_header_value_cannot_split_the_answer(void **state)
{
    struct http_client *client = http_client_ask(*state, GET);
    struct http_request *request = http_rig_request(*state);
    http_add_header(request, "Location", "a\r\nSet-Cookie: b\xff");
    http_respond(request, 201, NULL, NULL);
    assert_int_equal(http_client_take_answer(client), 201);
    assert_contains(client->head, "\r\nLocation: a%0D%0ASet-Cookie: b\xff\r\n");
}

static void test_head_gets_no_body(void **state)
{
    struct http_client *client =
        http_client_ask(*state, "HEAD /now HTTP/1.1\r\n\r\nHEAD / HTTP/1.1\r\n\r\n");
    assert_int_equal(http_client_take_head(client), 200);
    assert_contains(client->head, "Content-Length: 4\r\n");

    struct http_listing listing = {.slices = 1};
    http_listing_answer(&listing, http_rig_request(*state));
    assert_int_equal(http_client_take_head(client), 200);
    TURN_UNTIL(client->rig->loop, !client->stream);
    assert_int_equal(client->input->len, 0);
    assert_int_equal(listing.produced, 0);
    assert_int_equal(listing.releases, 1);
}

static void test_hang_up_abandons_the_request_once(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = http_client_ask(rig, GET);
    http_rig_request(rig);
    http_client_hang_up(client);
    TURN_UNTIL(rig->loop, rig->abandoned > 0);
    http_rig_close(rig);
    loop_run(rig->loop);
    assert_int_equal(rig->abandoned, 1);
}

static void test_stream_is_produced_a_slice_per_turn_as_the_client_reads(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = http_client_ask(rig, GET);
    struct http_listing listing = {.slices = 500};
    stream_pause(client->stream);
    http_listing_answer(&listing, http_rig_request(rig));
    for (size_t turns = 1; turns <= 2 * listing.slices; turns++) {
        size_t before = listing.produced;
        turn(rig->loop);
        assert_in_range(listing.produced, before, before + 1);
    }
    assert_in_range(listing.produced, 1, listing.slices / 2);

    stream_resume(client->stream);
    assert_int_equal(http_client_take_answer(client), 200);
    assert_int_equal(strspn(client->body->str, "x"), listing.slices * HTTP_SLICE_BYTES);
    assert_int_equal(listing.releases, 1);
    http_client_send(client, GET_NOW);
    assert_int_equal(http_client_take_answer(client), 200);
}

static void test_stream_to_an_old_client_ends_with_the_connection(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = http_client_ask(rig, "GET / HTTP/1.0\r\n\r\n");
    struct http_listing listing = {.slices = 20};
    http_listing_answer(&listing, http_rig_request(rig));
    assert_int_equal(http_client_take_head(client), 200);
    TURN_UNTIL(rig->loop, !client->stream);
    assert_int_equal(client->input->len, listing.slices * HTTP_SLICE_BYTES);
}

static int count_descriptors(void)
{
    g_autoptr(GDir) directory = g_dir_open("/proc/self/fd", 0, NULL);
    int count = 0;
    while (g_dir_read_name(directory))
        count++;
    return count;
}

static void test_failed_stream_lacks_its_last_chunk_and_leaves_nothing_open(void **state)
{
    struct http_rig *rig = *state;
    assert_int_equal(http_client_take_answer(http_client_ask(rig, GET_NOW)), 200);
    int descriptors = count_descriptors();
    struct http_client *client = http_client_ask(rig, GET);
    struct http_listing listing = {.slices = 3, .fails_at_end = true};
    http_listing_answer(&listing, http_rig_request(rig));
    TURN_UNTIL(rig->loop, !client->stream);
    assert_true(g_str_has_suffix(client->input->str, "x\r\n"));
    assert_int_equal(listing.releases, 1);
    TURN_UNTIL(rig->loop, count_descriptors() == descriptors);
}

static void test_hang_up_releases_the_producer(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = http_client_ask(rig, GET);
    struct http_listing listing = {.slices = SIZE_MAX};
    http_listing_answer(&listing, http_rig_request(rig));
    assert_int_equal(http_client_take_head(client), 200);
    http_client_hang_up(client);
    TURN_UNTIL(rig->loop, listing.releases > 0);
    turn_until_settled(rig->loop);
    assert_int_equal(listing.releases, 1);
    assert_int_equal(rig->abandoned, 0);
}

static void test_closing_delivers_given_answers_and_abandons_the_rest(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *idle = http_client_connect(rig);
    struct http_client *unanswered = http_client_ask(rig, GET);
    http_rig_request(rig);
    struct http_listing listing = {.slices = SIZE_MAX};
    http_client_ask(rig, GET);
    http_listing_answer(&listing, http_rig_request(rig));
    struct http_client *answered = http_client_ask(rig, GET GET);
    http_respond(http_rig_request(rig), 200, NULL, g_bytes_new_take(g_malloc0(MIB), MIB));

    http_rig_close(rig);
    assert_int_equal(rig->abandoned, 1);
    assert_int_equal(listing.releases, 1);
    loop_run(rig->loop);
    assert_false(idle->stream || unanswered->stream || answered->stream);
    assert_int_equal(http_client_take_answer(answered), 200);
    assert_int_equal(answered->body->len, MIB);
    assert_int_equal(rig->requests.length, 0);
}

static void answer_and_close(void *rig, struct http_request *request, GBytes *body G_GNUC_UNUSED)
{
    http_respond_text(request, 200, "stopping");
    http_rig_close(rig);
}

static void test_callback_may_answer_and_close(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = http_client_ask(rig, GET);
    http_read_body(http_rig_request(rig), 0, NULL, answer_and_close, rig);
    loop_run(rig->loop);
    assert_int_equal(http_client_take_answer(client), 200);
}

static void test_closing_gives_up_on_a_client_that_does_not_read(void **state)
{
    struct http_rig *rig = *state;
    const size_t len = 64 * MIB;
    struct http_client *client = http_client_ask(rig, GET);
    stream_pause(client->stream);
    http_respond(http_rig_request(rig), 200, NULL, g_bytes_new_take(g_malloc0(len), len));
    http_rig_close(rig);
    loop_run(rig->loop);
    stream_resume(client->stream);
    TURN_UNTIL(rig->loop, !client->stream);
    assert_in_range(client->input->len, 1, len - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HTTP_TEST(test_pipelined_requests_are_answered_in_order),
        HTTP_TEST(test_client_that_half_closes_gets_an_immediate_answer),
        HTTP_TEST(test_header_value_cannot_split_the_answer),
        HTTP_TEST(test_head_gets_no_body),
        HTTP_TEST(test_hang_up_abandons_the_request_once),
        HTTP_TEST(test_stream_is_produced_a_slice_per_turn_as_the_client_reads),
        HTTP_TEST(test_stream_to_an_old_client_ends_with_the_connection),
        HTTP_TEST(test_failed_stream_lacks_its_last_chunk_and_leaves_nothing_open),
        HTTP_TEST(test_hang_up_releases_the_producer),
        HTTP_TEST(test_closing_delivers_given_answers_and_abandons_the_rest),
        HTTP_TEST(test_callback_may_answer_and_close),
        HTTP_TEST(test_closing_gives_up_on_a_client_that_does_not_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
