#include "self_signed.h"
#include "turning.h"

#include "broker/cluster/mesh_internal.h"
#include "broker/cluster/mesh_tls.h"
#include "broker/cluster/requests.h"
#include "lib/base/log.h"
#include "lib/net/listener.h"
#include "lib/net/stream.h"

#include <unistd.h>

enum {
    CLUSTER = 77,
    SILENCE_MS = 200,
    TYPE = 200,
    PARTS = 5
};

struct node {
    struct loop *loop;
    struct worker *worker;
    struct mesh *mesh;
    struct requests *requests;
    struct mesh_observer observer;
    uint64_t id, boot;
    union address address;
    unsigned ups, downs, frames, questions, cancels;
    bool is_frozen;
    struct buffer received;
};

static struct node nodes[2];
static struct mesh_versions versions[2];
static struct node *const low = &nodes[0];
static struct node *const high = &nodes[1];

static void turn_all(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++) {
        struct loop *loop = nodes[i].loop;
        if (!loop || nodes[i].is_frozen)
            continue;
        turn(loop);
        /* A thread's TLS handshakes can wait on only one loop. */
        while (!TAILQ_EMPTY(&loop->deferred) || !TAILQ_EMPTY(&loop->output))
            loop_finish_turn(loop);
    }
}

#define AWAIT(condition)                                                                           \
    for (gint64 until_us = g_get_monotonic_time() + 10 * G_TIME_SPAN_SECOND; !(condition);         \
         turn_all())                                                                               \
    assert_true(g_get_monotonic_time() < until_us)

static void turn_for(unsigned ms)
{
    gint64 end_us = g_get_monotonic_time() + ms * G_TIME_SPAN_MILLISECOND;
    AWAIT(g_get_monotonic_time() > end_us);
}

static void on_link(struct mesh_observer *observer, uint64_t member G_GNUC_UNUSED, bool is_up)
{
    struct node *node = CONTAINER_OF(observer, struct node, observer);
    assert_int_equal(node->ups - node->downs, !is_up);
    (*(is_up ? &node->ups : &node->downs))++;
}

static bool on_frame(void *context, uint64_t member G_GNUC_UNUSED, uint8_t type G_GNUC_UNUSED,
                     struct slice payload)
{
    struct node *node = context;
    node->frames++;
    buffer_append(&node->received, payload);
    return true;
}

static union address free_address(void)
{
    union address address = address_loopback();
    socklen_t size = address_size(&address);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, &address.any, size), 0);
    getsockname(fd, &address.any, &size);
    close(fd);
    return address;
}

static void open_node(struct node *node, const char *cookie)
{
    struct error error;
    *node = (struct node){.loop = loop_new(),
                          .id = (uint64_t)(node - nodes) + 1,
                          .boot = g_random_int(),
                          .address = free_address(),
                          .observer.on_link = on_link};
    node->worker = worker_pool_new(node->loop, 1);
    node->mesh = mesh_open(&(struct mesh_options){.loop = node->loop,
                                                  .worker = node->worker,
                                                  .cookie = cookie,
                                                  .address = node->address,
                                                  .member = node->id,
                                                  .boot = node->boot,
                                                  .silence_ms = SILENCE_MS,
                                                  .versions = versions[node - nodes]},
                           &error);
    assert_non_null(node->mesh);
    node->requests = requests_new(node->loop, node->mesh, node->id);
    mesh_observe(node->mesh, &node->observer);
    mesh_handle(node->mesh, TYPE, TYPE, on_frame, node);
}

static void close_node(struct node *node)
{
    if (!node->loop)
        return;
    requests_free(node->requests);
    mesh_close(node->mesh);
    for (int i = 0; i < 20; i++)
        turn_all();
    loop_run(node->loop);
    worker_pool_free(node->worker);
    g_clear_pointer(&node->loop, loop_free);
    buffer_free(&node->received);
}

static void tell_of(struct node *node, const struct node *other, uint64_t boot)
{
    mesh_add_peer(node->mesh, &(struct mesh_peer){other->id, boot, "other", "127.0.0.1",
                                                  address_port(&other->address)});
}

static void introduce(const char *second_cookie, uint64_t second_cluster)
{
    open_node(low, "secret");
    open_node(high, second_cookie);
    tell_of(low, high, high->boot);
    tell_of(high, low, low->boot);
    mesh_start(low->mesh, CLUSTER);
    mesh_start(high->mesh, second_cluster);
}

static bool is_linked(void)
{
    return mesh_link_status(low->mesh, high->id).is_linked &&
           mesh_link_status(high->mesh, low->id).is_linked;
}

static void link_both(void)
{
    introduce("secret", CLUSTER);
    AWAIT(is_linked());
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    high->is_frozen = false;
    memset(versions, 0, sizeof(versions));
    close_node(high);
    close_node(low);
    return 0;
}

static void await_both_faults(const char *part)
{
    AWAIT(strstr(mesh_link_status(low->mesh, high->id).fault, part) &&
          strstr(mesh_link_status(high->mesh, low->id).fault, part));
    assert_int_equal(low->ups + high->ups, 0);
}

static void test_a_frame_is_parsed_only_when_whole(void **state G_GNUC_UNUSED)
{
    const struct slice whole = SLICE("\0\0\0\4\x09"
                                     "abc");
    struct mesh_frame frame;
    for (size_t len = 0; len < whole.len; len++) {
        struct slice prefix = unit_prefix(whole, len);
        struct slice rest = prefix;
        assert_int_equal(mesh_frame_parse(&rest, 4, &frame), MESH_INCOMPLETE);
        slice_free(&prefix);
    }
    struct slice rest = whole;
    assert_int_equal(mesh_frame_parse(&rest, 3, &frame), MESH_MALFORMED);
    assert_int_equal(mesh_frame_parse(&rest, 4, &frame), MESH_PARSED);
    assert_int_equal(frame.type, 9);
    assert_slice_equal(frame.payload, SLICE("abc"));
    assert_int_equal(rest.len, 0);
    assert_int_equal(mesh_frame_parse(&SLICE("\0\0\0\0"), 4, &frame), MESH_MALFORMED);
}

static void test_releases_link_by_the_newest_version_that_both_speak(void **state)
{
    static const struct {
        struct mesh_versions ranges[2];
        uint16_t agreed;
    } cases[] = {{{{1, 1}, {1, 2}}, 1}, {{{2, 4}, {1, 3}}, 3}, {{{1, 1}, {2, 3}}, 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        memcpy(versions, cases[i].ranges, sizeof(versions));
        introduce("secret", CLUSTER);
        if (cases[i].agreed)
            AWAIT(is_linked());
        else
            await_both_faults("too far apart");
        assert_int_equal(mesh_link_status(low->mesh, high->id).version, cases[i].agreed);
        assert_int_equal(mesh_link_status(high->mesh, low->id).version, cases[i].agreed);
        tear_down(state);
    }
}

static void test_a_later_release_may_add_to_its_hello(void **state G_GNUC_UNUSED)
{
    struct buffer bytes = {0};
    mesh_hello_append(&bytes, &(struct mesh_hello){.versions = {1, 2}, .attempt = 7});
    buffer_append(&bytes, SLICE("more"));
    mesh_frame_end(&bytes, 0);
    struct slice input = buffer_slice(&bytes);
    struct mesh_frame frame = {0};
    struct mesh_hello hello;
    assert_int_equal(mesh_frame_parse(&input, MESH_MAX_GREETING_BYTES, &frame), MESH_PARSED);
    assert_true(mesh_hello_parse(frame.payload, &hello) && hello.attempt == 7);
    buffer_free(&bytes);
}

static void test_two_that_dial_at_once_get_one_lasting_link(void **state G_GNUC_UNUSED)
{
    link_both();
    turn_for(3 * SILENCE_MS);
    assert_true(is_linked());
    assert_int_equal(low->ups + high->ups, 2);
}

static void test_frames_of_any_size_arrive_in_order(void **state G_GNUC_UNUSED)
{
    static const size_t sizes[] = {0, 1, 16 * KIB, 3, 20 * MIB, 5, 300 * KIB};
    g_autoptr(GRand) rand = unit_rand_new();
    struct buffer sent = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        uint8_t *bytes = buffer_extend(&sent, sizes[i]);
        memset(bytes, (int)i, sizes[i]);
        unit_rand_fill(rand, bytes, MIN(sizes[i], 64 * KIB));
    }
    link_both();
    struct reader rest = reader_of(buffer_slice(&sent));
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        mesh_frame_append(mesh_output(high->mesh, low->id), TYPE, read_bytes(&rest, sizes[i]));
    AWAIT(low->frames == G_N_ELEMENTS(sizes));
    assert_true(slice_equal(buffer_slice(&low->received), buffer_slice(&sent)));
    buffer_free(&sent);
}

static void test_a_wrong_cookie_gets_no_link(void **state G_GNUC_UNUSED)
{
    introduce("Secret", CLUSTER);
    await_both_faults("cookie differs");
}

static size_t expect_no_input(void *context G_GNUC_UNUSED, struct slice input)
{
    assert_int_equal(input.len, 0);
    return 0;
}

static void count_closing(void *context G_GNUC_UNUSED, const struct error *error G_GNUC_UNUSED)
{
    low->cancels++;
}

static void accept_with_certificate(void *context, int fd, const union address *peer)
{
    static const struct stream_handler handler = {expect_no_input, .on_closed = count_closing};
    stream_accept_tls(stream_adopt(low->loop, fd, peer, &handler, NULL), context, 1000);
}

static void test_a_certificate_does_not_stand_in_for_the_cookie(void **state G_GNUC_UNUSED)
{
    struct error error;
    struct self_signed files = self_signed_new();
    SSL_CTX *context = tls_context_new(&files.server, &error);
    const struct node other = {.id = 2, .address = free_address()};
    open_node(low, "secret");
    struct listener *listener =
        listener_open(low->loop, &other.address, accept_with_certificate, context, &error);
    tell_of(low, &other, 1);
    mesh_start(low->mesh, CLUSTER);
    AWAIT(low->cancels > 0 && *mesh_link_status(low->mesh, other.id).fault);
    assert_contains(mesh_link_status(low->mesh, other.id).fault, "certificate is refused");
    listener_close(listener);
    SSL_CTX_free(context);
    self_signed_free(&files);
}

static void test_another_cluster_gets_no_link(void **state G_GNUC_UNUSED)
{
    introduce("secret", CLUSTER + 1);
    await_both_faults("another cluster");
}

static void test_a_link_waits_until_both_know_the_same_boot(void **state G_GNUC_UNUSED)
{
    introduce("secret", CLUSTER);
    tell_of(low, high, high->boot + 1);
    await_both_faults("read in etcd");
    tell_of(low, high, high->boot);
    AWAIT(is_linked());
}

static void test_a_closed_link_is_reported_and_then_refused(void **state G_GNUC_UNUSED)
{
    link_both();
    close_node(high);
    assert_int_equal(low->downs, 1);
    assert_null(mesh_output(low->mesh, high->id));
    AWAIT(mesh_link_status(low->mesh, high->id).is_refused);
}

static void test_silence_ends_a_link_until_the_peer_wakes(void **state G_GNUC_UNUSED)
{
    link_both();
    high->is_frozen = true;
    AWAIT(low->downs == 1);
    assert_contains(mesh_link_status(low->mesh, high->id).fault, "silent");
    high->is_frozen = false;
    AWAIT(is_linked() && high->downs > 0);
}

static void test_a_peer_that_keeps_coming_back_gets_longer(void **state G_GNUC_UNUSED)
{
    enum {
        FALSE_ALARMS = 3
    };
    link_both();
    for (int alarm = 1; alarm <= FALSE_ALARMS; alarm++) {
        high->is_frozen = true;
        AWAIT((int)low->downs == alarm);
        high->is_frozen = false;
        AWAIT(is_linked() && (int)high->downs >= alarm);
    }
    high->is_frozen = true;
    turn_for(2 * SILENCE_MS);
    assert_int_equal(low->downs, FALSE_ALARMS);
    AWAIT(low->downs > FALSE_ALARMS);
}

static void test_a_stall_of_its_own_is_not_taken_for_silence(void **state G_GNUC_UNUSED)
{
    link_both();
    turn_for(SILENCE_MS / 2);
    g_usleep(2 * SILENCE_MS * G_TIME_SPAN_MILLISECOND);
    turn_for(SILENCE_MS);
    assert_int_equal(low->downs + high->downs, 0);
}

static void test_a_malformed_frame_ends_the_link_and_a_new_one_follows(void **state G_GNUC_UNUSED)
{
    link_both();
    mesh_frame_append(mesh_output(low->mesh, high->id), TYPE + 1, SLICE(""));
    mesh_frame_append(mesh_output(low->mesh, high->id), TYPE, SLICE("after it"));
    AWAIT(low->ups == 2 && high->ups == 2);
    assert_int_equal(high->frames, 0);
}

/* It has the cookie, and says no hello. */
struct stranger {
    struct stream *stream; /* NULL once it has been hung up on */
    bool is_answered;
};

static size_t note_answer(void *stranger, struct slice input)
{
    ((struct stranger *)stranger)->is_answered |= input.len > 0;
    return input.len;
}

static void note_hang_up(void *stranger, const struct error *error G_GNUC_UNUSED)
{
    ((struct stranger *)stranger)->stream = NULL;
}

static struct buffer *call_as_stranger(struct stranger *stranger)
{
    static const struct stream_handler handler = {note_answer, .on_closed = note_hang_up};
    *stranger =
        (struct stranger){stream_connect(low->loop, &low->address, &handler, stranger), false};
    stream_connect_tls(stranger->stream, low->mesh->tls, MESH_TLS_HOST);
    return &stream_output(stranger->stream)->bytes;
}

static void test_a_first_frame_is_at_most_16_kib(void **state G_GNUC_UNUSED)
{
    open_node(low, "secret");
    for (size_t len = 16 * KIB; len <= 16 * KIB + 1; len++) {
        struct stranger stranger;
        struct buffer *out = call_as_stranger(&stranger);
        mesh_hello_append(out, &(struct mesh_hello){.versions = MESH_VERSIONS});
        size_t padding = sizeof(uint32_t) + len - buffer_len(out);
        memset(buffer_extend(out, padding), 0, padding);
        mesh_frame_end(out, 0);
        AWAIT(!stranger.stream);
        assert_int_equal(stranger.is_answered, len == 16 * KIB);
    }
}

static void test_a_stranger_that_says_no_hello_is_dropped(void **state G_GNUC_UNUSED)
{
    struct stranger stranger;
    open_node(low, "secret");
    call_as_stranger(&stranger);
    AWAIT(!stranger.stream);
    assert_false(stranger.is_answered);
}

/* Only its length is sent, in the same record as the frame before it. */
static void test_a_later_frame_is_at_most_1_gib(void **state)
{
    for (size_t len = GIB; len <= GIB + 1; len++) {
        link_both();
        struct buffer *out = mesh_output(low->mesh, high->id);
        mesh_frame_append(out, TYPE, SLICE("before it"));
        buffer_append_u32(out, (uint32_t)len);
        AWAIT(high->frames == 1);
        bool is_refused = strstr(mesh_link_status(high->mesh, low->id).fault, "impossible length");
        assert_int_equal(is_refused, len > GIB);
        assert_int_equal(high->downs, len > GIB);
        tear_down(state);
    }
}

static void test_idle_strangers_make_way(void **state G_GNUC_UNUSED)
{
    int fds[100];
    introduce("secret", CLUSTER);
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++) {
        fds[i] = socket(AF_INET, SOCK_STREAM, 0);
        assert_int_equal(connect(fds[i], &high->address.any, address_size(&high->address)), 0);
    }
    AWAIT(is_linked());
    char byte;
    assert_int_equal(recv(fds[0], &byte, 1, MSG_DONTWAIT), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        close(fds[i]);
}

static void send_part(void *kept, struct request *request)
{
    struct node *node = kept;
    node->frames++;
    request_send(request, SLICE("part"), node->frames == PARTS);
}

static void on_request(void *context, struct request *request, uint64_t asker G_GNUC_UNUSED,
                       struct slice question)
{
    struct node *node = context;
    node->questions++;
    request_keep(request, node);
    if (slice_equal(question, SLICE("list")))
        send_part(node, request);
}

static void on_cancel(void *kept)
{
    ((struct node *)kept)->cancels++;
}

static struct outcome {
    unsigned parts, last_parts;
    bool is_done;
} outcome;

static void on_part(void *context G_GNUC_UNUSED, uint64_t member G_GNUC_UNUSED, struct slice part,
                    bool is_last)
{
    assert_slice_equal(part, SLICE("part"));
    outcome.parts++;
    outcome.last_parts += is_last;
}

static void on_done(void *context G_GNUC_UNUSED)
{
    outcome.is_done = true;
}

static struct survey *ask(uint64_t member, struct slice question, unsigned timeout_ms)
{
    static const struct request_service service = {on_request, send_part, on_cancel};
    static const struct survey_handler handler = {on_part, on_done};
    link_both();
    outcome = (struct outcome){0};
    requests_serve(low->requests, REQUEST_MANAGE, &service, low);
    requests_serve(high->requests, REQUEST_MANAGE, &service, high);
    return requests_ask(low->requests, member, REQUEST_MANAGE, question, timeout_ms, &handler,
                        NULL);
}

static void test_everyone_answers_in_parts_at_the_askers_pace(void **state G_GNUC_UNUSED)
{
    ask(REQUEST_EVERYONE, SLICE("list"), 10000);
    AWAIT(outcome.parts > 0);
    assert_true(low->frames + high->frames <= outcome.parts + 2);
    AWAIT(outcome.is_done);
    assert_int_equal(outcome.parts, 2 * PARTS);
    assert_int_equal(outcome.last_parts, 2);
}

static void test_a_slow_answer_fails_and_is_cancelled(void **state G_GNUC_UNUSED)
{
    ask(2, SLICE("wait"), 30);
    AWAIT(outcome.is_done && high->cancels == 1);
    assert_int_equal(outcome.parts, 0);
}

static void test_a_lost_link_fails_its_requests(void **state G_GNUC_UNUSED)
{
    ask(2, SLICE("wait"), 60000);
    AWAIT(high->questions == 1);
    mesh_remove_peer(high->mesh, low->id);
    AWAIT(outcome.is_done && high->cancels == 1);
    assert_int_equal(outcome.parts, 0);
}

static void test_a_cancelled_survey_hears_nothing_more(void **state G_GNUC_UNUSED)
{
    survey_cancel(ask(REQUEST_EVERYONE, SLICE("list"), 60000));
    AWAIT(low->cancels == 1 && high->cancels == 1);
    turn_for(20);
    assert_false(outcome.parts || outcome.is_done);
}

int main(void)
{
    log_set_level(LOG_LEVEL_NONE);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_a_frame_is_parsed_only_when_whole, tear_down),
        cmocka_unit_test_teardown(test_releases_link_by_the_newest_version_that_both_speak,
                                  tear_down),
        cmocka_unit_test(test_a_later_release_may_add_to_its_hello),
        cmocka_unit_test_teardown(test_two_that_dial_at_once_get_one_lasting_link, tear_down),
        cmocka_unit_test_teardown(test_frames_of_any_size_arrive_in_order, tear_down),
        cmocka_unit_test_teardown(test_a_wrong_cookie_gets_no_link, tear_down),
        cmocka_unit_test_teardown(test_a_certificate_does_not_stand_in_for_the_cookie, tear_down),
        cmocka_unit_test_teardown(test_another_cluster_gets_no_link, tear_down),
        cmocka_unit_test_teardown(test_a_link_waits_until_both_know_the_same_boot, tear_down),
        cmocka_unit_test_teardown(test_a_closed_link_is_reported_and_then_refused, tear_down),
        cmocka_unit_test_teardown(test_silence_ends_a_link_until_the_peer_wakes, tear_down),
        cmocka_unit_test_teardown(test_a_peer_that_keeps_coming_back_gets_longer, tear_down),
        cmocka_unit_test_teardown(test_a_stall_of_its_own_is_not_taken_for_silence, tear_down),
        cmocka_unit_test_teardown(test_a_malformed_frame_ends_the_link_and_a_new_one_follows,
                                  tear_down),
        cmocka_unit_test_teardown(test_a_first_frame_is_at_most_16_kib, tear_down),
        cmocka_unit_test_teardown(test_a_stranger_that_says_no_hello_is_dropped, tear_down),
        cmocka_unit_test_teardown(test_a_later_frame_is_at_most_1_gib, tear_down),
        cmocka_unit_test_teardown(test_idle_strangers_make_way, tear_down),
        cmocka_unit_test_teardown(test_everyone_answers_in_parts_at_the_askers_pace, tear_down),
        cmocka_unit_test_teardown(test_a_slow_answer_fails_and_is_cancelled, tear_down),
        cmocka_unit_test_teardown(test_a_lost_link_fails_its_requests, tear_down),
        cmocka_unit_test_teardown(test_a_cancelled_survey_hears_nothing_more, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
