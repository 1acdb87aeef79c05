/* What a handler learns from a request: its head, and its body. */
#include "http_rig.h"

#define CHUNKED "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
#define FORM_TYPE "multipart/form-data; boundary=cut"
#define PART(name, value)                                                                          \
    "--cut\r\nContent-Disposition: form-data; name=\"" name "\"\r\n\r\n" value "\r\n"
#define FORM_END "--cut--\r\n"

static struct slice body_of(const struct http_rig *rig)
{
    assert_non_null(rig->body);
    return slice_of(g_bytes_get_data(rig->body, NULL), g_bytes_get_size(rig->body));
}

static struct http_client *announce(struct http_rig *rig, size_t len, const char *headers)
{
    g_autofree char *head =
        g_strdup_printf("POST / HTTP/1.1\r\nContent-Length: %zu\r\n%s\r\n", len, headers);
    return http_client_ask(rig, head);
}

static void test_path_is_split_before_it_is_decoded(void **state)
{
    http_client_ask(*state, "GET /a+b/%2F//x%00%ff%2525/?q=/ HTTP/1.1\r\n\r\n");
    const struct http_request *request = http_rig_request(*state);
    assert_string_equal(request->method, "GET");
    assert_string_equal(request->path, "/a+b/%2F//x%00%ff%2525/");
    assert_int_equal(request->segment_count, 4);
    assert_slice_equal(request->segments[0], SLICE("a+b"));
    assert_slice_equal(request->segments[1], SLICE("/"));
    assert_slice_equal(request->segments[2], SLICE(""));
    assert_slice_equal(request->segments[3], SLICE("x\0\xff%25"));

    http_client_ask(*state, "GET / HTTP/1.1\r\n\r\n");
    assert_int_equal(http_rig_request(*state)->segment_count, 0);
}

static void test_query_and_headers_are_found_by_name(void **state)
{
    http_client_ask(*state, "GET /?Name=no&n%61me=a+%2B%00&name=late&flag HTTP/1.1\r\n"
                            "X-Reason: because\r\n\r\n");
    const struct http_request *request = http_rig_request(*state);
    assert_slice_equal(http_query(request, "name"), SLICE("a +\0"));
    assert_string_equal(http_query(request, "flag").data, "");
    assert_null(http_query(request, "absent").data);
    assert_string_equal(http_header(request, "x-reason"), "because");
    assert_null(http_header(request, "absent"));
}

static void test_basic_credentials_are_read_whole_or_not_at_all(void **state)
{
    const struct {
        const char *header;
        struct slice user, password;
    } cases[] = {
        {"Basic Z3Vlc3Q6Z3Vlc3Q=", SLICE("guest"), SLICE("guest")},
        {"basic  YTpiOgBj", SLICE("a"), SLICE("b:\0c")},
        {"Basic Og==", SLICE(""), SLICE("")},
        {.header = "Basic Z3Vlc3Q="},
        {.header = "Basic Z3Vl*3Q6Z3Vlc3Q="},
        {.header = "Basic ===="},
        {.header = "Basic "},
        {.header = "Bearer Z3Vlc3Q6Z3Vlc3Q="},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *head =
            g_strdup_printf("GET / HTTP/1.1\r\nAuthorization: %s\r\n\r\n", cases[i].header);
        http_client_ask(*state, head);
        struct slice user = {0};
        struct slice password = {0};
        assert_int_equal(http_basic_credentials(http_rig_request(*state), &user, &password),
                         cases[i].user.data != NULL);
        assert_slice_equal(user, cases[i].user);
        assert_slice_equal(password, cases[i].password);
    }
}

static void test_malformed_head_never_reaches_the_handler(void **state)
{
    struct http_rig *rig = *state;
    static const char *const cases[][2] = {
        {"GET /%2 HTTP/1.1\r\n\r\n", "hexadecimal"},
        {"GET /%zz HTTP/1.1\r\n\r\n", "hexadecimal"},
        {"PUT / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "Content-Length"},
        {"PUT / HTTP/1.1\r\nContent-Length: 0\r\nContent-Length: 5\r\n\r\n", "Content-Length"},
        {"PUT / HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n", "either"},
        {"PUT / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", "chunked"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct http_client *client = http_client_ask(rig, cases[i][0]);
        assert_int_equal(http_client_take_answer(client), 400);
        assert_contains(client->body->str, cases[i][1]);
        TURN_UNTIL(rig->loop, !client->stream);
    }
    struct http_client *client = http_client_ask(rig, "GET / HTTP/1.1\r\nCookie: ");
    http_client_send_filler(client, MIB);
    assert_int_equal(http_client_take_answer(client), 431);
    assert_int_equal(rig->requests.length, 0);
}

static void test_body_arrives_however_it_is_split(void **state)
{
    struct http_rig *rig = *state;
    static const char *const requests[] = {
        "PUT / HTTP/1.1\r\nContent-Length: 5\r\n\r\nhello",
        CHUNKED "2\r\nhe\r\n3;note\r\nllo\r\n0\r\nTrailer: x\r\n\r\n",
    };
    struct http_client *client = http_client_connect(rig);
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        for (size_t cut = 1; cut < strlen(requests[i]); cut++) {
            g_autofree char *start = g_strndup(requests[i], cut);
            http_client_send(client, start);
            turn_until_settled(rig->loop);
            http_client_send(client, requests[i] + cut);
            http_rig_read_body(rig, http_rig_request(rig), 5);
            assert_int_equal(http_client_take_answer(client), 204);
            assert_slice_equal(body_of(rig), SLICE("hello"));
        }
    }
}

static void test_absent_body_is_empty(void **state)
{
    struct http_client *client = http_client_ask(*state, "PUT / HTTP/1.1\r\n\r\n");
    http_rig_read_body(*state, http_rig_request(*state), 0);
    assert_int_equal(http_client_take_answer(client), 204);
    assert_slice_equal(body_of(*state), SLICE(""));
}

static void test_large_body_waits_at_the_client_until_it_is_asked_for(void **state)
{
    struct http_rig *rig = *state;
    const size_t len = 32 * MIB;
    struct http_client *client = announce(rig, len, "");
    http_client_send_filler(client, len);
    struct http_request *request = http_rig_request(rig);
    turn_until_settled(rig->loop);
    assert_true(stream_pending(client->stream) > len / 2);

    http_rig_read_body(rig, request, len);
    assert_int_equal(http_client_take_answer(client), 204);
    assert_int_equal(body_of(rig).len, len);
}

static void test_continue_is_sent_only_for_a_body_that_is_wanted(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = announce(rig, 5, "Expect: 100-continue\r\n");
    struct http_request *request = http_rig_request(rig);
    turn_until_settled(rig->loop);
    assert_int_equal(client->input->len, 0);
    http_rig_read_body(rig, request, 5);
    assert_int_equal(http_client_take_head(client), 100);
    http_client_send(client, "hello");
    assert_int_equal(http_client_take_answer(client), 204);

    client = announce(rig, 6, "Expect: 100-continue\r\n");
    http_rig_read_body(rig, http_rig_request(rig), 5);
    assert_int_equal(http_client_take_answer(client), 413);
    assert_contains(client->body->str, "limit of 5 bytes");
    assert_int_equal(rig->abandoned, 1);
}

static void test_client_that_reads_only_after_sending_gets_its_refusal(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = announce(rig, 16 * MIB, "");
    http_client_send_filler(client, 16 * MIB);
    stream_pause(client->stream);
    http_respond_text(http_rig_request(rig), 401, "no");
    TURN_UNTIL(rig->loop, !client->stream || stream_pending(client->stream) == 0);
    assert_non_null(client->stream);
    stream_resume(client->stream);
    assert_int_equal(http_client_take_answer(client), 401);
}

static void test_chunked_body_is_refused_as_it_passes_the_limit(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = http_client_ask(rig, CHUNKED "fffffff\r\n");
    http_client_send_filler(client, MIB + 1);
    http_rig_read_body(rig, http_rig_request(rig), MIB);
    assert_int_equal(http_client_take_answer(client), 413);
    assert_string_equal(client->body->str,
                        "{\"error\":\"payload_too_large\",\"reason\":"
                        "\"the request body is larger than the limit of 1048576 bytes\"}");
    assert_int_equal(rig->abandoned, 1);
    TURN_UNTIL(rig->loop, !client->stream);
}

static void test_malformed_chunk_abandons_the_request(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *client = http_client_ask(rig, CHUNKED "2\r\nhe\r\nnonsense\r\n");
    http_rig_read_body(rig, http_rig_request(rig), MIB);
    assert_int_equal(http_client_take_answer(client), 400);
    TURN_UNTIL(rig->loop, rig->abandoned == 1);
    assert_null(rig->body);
}

static unsigned upload(struct http_rig *rig, size_t len)
{
    struct http_client *client = announce(rig, len, "");
    http_client_send_filler(client, len);
    http_rig_read_body(rig, http_rig_request(rig), len);
    return http_client_take_answer(client);
}

static void test_bodies_share_a_bound_that_spares_small_ones(void **state)
{
    struct http_rig *rig = *state;
    struct http_client *hog = announce(rig, 2 * MIB, "");
    http_client_send_filler(hog, 2 * MIB - 1);
    http_rig_read_body(rig, http_rig_request(rig), 2 * MIB);
    turn_until_settled(rig->loop);
    assert_int_equal(upload(rig, 128 * KIB), 503);
    assert_int_equal(upload(rig, 64 * KIB), 204);

    http_client_hang_up(hog);
    turn_until_settled(rig->loop);
    assert_int_equal(upload(rig, 2 * MIB), 204);
}

static unsigned post_form(struct http_rig *rig, const char *type, const char *form)
{
    g_autofree char *header = g_strdup_printf("Content-Type: %s\r\n", type);
    struct http_client *client = announce(rig, strlen(form), header);
    http_client_send(client, form);
    http_rig_read_body(rig, http_rig_request(rig), 2 * MIB);
    return http_client_take_answer(client);
}

static void test_form_gives_its_named_part(void **state)
{
    g_autofree char *file = g_strnfill(MIB, '-');
    g_autofree char *form =
        g_strdup_printf(PART("before", "1") PART("file", "%s") PART("after", "2") FORM_END, file);
    assert_int_equal(post_form(*state, FORM_TYPE, form), 204);
    assert_slice_equal(body_of(*state), slice_of_string(file));

    assert_int_equal(post_form(*state, FORM_TYPE, PART("file", "") FORM_END), 204);
    assert_slice_equal(body_of(*state), SLICE(""));

    /* What curl calls any body, unless it is told otherwise. */
    assert_int_equal(post_form(*state, "application/x-www-form-urlencoded", "file=1"), 204);
    assert_slice_equal(body_of(*state), SLICE("file=1"));
}

static void test_bad_form_is_refused(void **state)
{
    struct http_rig *rig = *state;
    static const char *const cases[][2] = {
        {FORM_TYPE, PART("other", "1") FORM_END},
        {FORM_TYPE, PART("file", "1") PART("file", "2") FORM_END},
        {FORM_TYPE, PART("file", "cut short")},
        {FORM_TYPE, "--cut\r\n\r\nnameless\r\n" FORM_END},
        {FORM_TYPE, "{}"},
        {"multipart/form-data", PART("file", "1") FORM_END},
        {"multipart/form-data; boundary=\"", PART("file", "1") FORM_END},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_int_equal(post_form(rig, cases[i][0], cases[i][1]), 400);
    assert_int_equal(rig->abandoned, G_N_ELEMENTS(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HTTP_TEST(test_path_is_split_before_it_is_decoded),
        HTTP_TEST(test_query_and_headers_are_found_by_name),
        HTTP_TEST(test_basic_credentials_are_read_whole_or_not_at_all),
        HTTP_TEST(test_malformed_head_never_reaches_the_handler),
        HTTP_TEST(test_body_arrives_however_it_is_split),
        HTTP_TEST(test_absent_body_is_empty),
        HTTP_TEST(test_large_body_waits_at_the_client_until_it_is_asked_for),
        HTTP_TEST(test_continue_is_sent_only_for_a_body_that_is_wanted),
        HTTP_TEST(test_client_that_reads_only_after_sending_gets_its_refusal),
        HTTP_TEST(test_chunked_body_is_refused_as_it_passes_the_limit),
        HTTP_TEST(test_malformed_chunk_abandons_the_request),
        HTTP_TEST(test_bodies_share_a_bound_that_spares_small_ones, .max_buffered_bytes = MIB),
        HTTP_TEST(test_form_gives_its_named_part),
        HTTP_TEST(test_bad_form_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
