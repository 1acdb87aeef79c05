#include "lib/etcd/etcd.h"

#include "etcd_rig.h"
#include "lib/json/splitter.h"

#include <unistd.h>

struct fixture {
    struct loop *loop;
    struct etcd_server server;
    struct etcd *etcd;
};

struct heard {
    bool has_ended, succeeded;
    enum etcd_outcome outcome;
    uint64_t revision;
    size_t count;
    GString *text; /* of results and pairs, with a "|" after each callback; or the reason */
};

static struct heard heard;

static struct heard *listen_afresh(void)
{
    heard = (struct heard){.text = g_string_truncate(heard.text, 0)};
    return &heard;
}

static void describe(struct heard *into, const struct etcd_pair *pair)
{
    g_string_append_printf(into->text, "%s%.*s=%.*s ", pair->is_deleted ? "-" : "",
                           SLICE_ARG(pair->key), SLICE_ARG(pair->value));
}

static void on_pairs(void *context, const struct etcd_pair *pairs, size_t count)
{
    struct heard *into = context;
    for (size_t i = 0; i < count; i++)
        describe(into, &pairs[i]);
    g_string_append(into->text, "|");
    into->count += count;
}

static void on_done(void *context, const struct etcd_reply *reply)
{
    struct heard *into = context;
    into->has_ended = true;
    into->outcome = reply->outcome;
    into->succeeded = reply->succeeded;
    into->revision = reply->revision;
    for (size_t i = 0; i < reply->result_count; i++) {
        g_string_append(into->text, reply->results[i].succeeded ? "+" : "");
        describe(into, &reply->results[i].found);
    }
    g_string_append(into->text, reply->reason ? reply->reason : "");
}

static void transact(struct fixture *fixture, struct etcd_transaction *transaction)
{
    etcd_transact(fixture->etcd, transaction, 500, on_done, listen_afresh());
    TURN_UNTIL(fixture->loop, heard.has_ended);
}

static uint64_t put(struct fixture *fixture, const char *key, const char *value)
{
    struct etcd_transaction transaction = {0};
    etcd_put(&transaction.then, slice_of_string(key), slice_of_string(value));
    transact(fixture, &transaction);
    return heard.revision;
}

static void reconnect(struct fixture *fixture, struct etcd_options options)
{
    g_clear_pointer(&fixture->etcd, etcd_free);
    options.loop = fixture->loop;
    const char *const only[] = {fixture->server.endpoint, NULL};
    if (!options.endpoints)
        options.endpoints = only;
    fixture->etcd = etcd_new(&options);
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    fixture->loop = loop_new();
    etcd_server_open(&fixture->server, NULL);
    reconnect(fixture, (struct etcd_options){0});
    heard.text = g_string_new(NULL);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    etcd_free(fixture->etcd);
    etcd_server_close(&fixture->server);
    loop_free(fixture->loop);
    g_string_free(heard.text, TRUE);
    g_free(fixture);
    return 0;
}

static void
test_splitter_gives_the_same_pieces_however_the_input_arrives(void **state G_GNUC_UNUSED)
{
    const struct slice input = SLICE("{\"r\":{\"e\":[{\"a\":[{},1]},{\"b\":\"}\\\"]\"}],\"n\":1}}\n"
                                     "{\"error\":\"[{\\\\\"}");
    for (size_t step = 1; step <= input.len; step++) {
        struct splitter splitter = {0};
        g_autoptr(GString) pieces = g_string_new(NULL);
        for (size_t at = 0; at < input.len; at += step) {
            buffer_append(&splitter.input, slice_of(input.data + at, MIN(step, input.len - at)));
            struct slice text;
            for (enum piece piece; (piece = splitter_next(&splitter, &text)) != PIECE_NONE;)
                g_string_append_printf(pieces, "%c%.*s", piece == PIECE_ELEMENT ? 'E' : 'M',
                                       SLICE_ARG(text));
        }
        assert_string_equal(pieces->str, "E{\"a\":[{},1]}E{\"b\":\"}\\\"]\"}"
                                         "M{\"r\":{\"e\":[],\"n\":1}}M\n{\"error\":\"[{\\\\\"}");
        splitter_free(&splitter);
    }
}

static void nest_swap(struct etcd_transaction *transaction, const char *key, uint64_t revision)
{
    struct etcd_transaction nested = {0};
    etcd_require_revision(&nested, slice_of_string(key), revision);
    etcd_put(&nested.then, slice_of_string(key), SLICE("new"));
    etcd_get(&nested.otherwise, slice_of_string(key));
    etcd_nest(&transaction->then, &nested);
}

static void test_each_nested_swap_has_its_own_outcome(void **state)
{
    uint64_t revision = put(*state, "a", "old");
    put(*state, "b", "old");
    struct etcd_transaction transaction = {0};
    nest_swap(&transaction, "a", revision);
    nest_swap(&transaction, "b", revision);
    nest_swap(&transaction, "c", revision);
    nest_swap(&transaction, "d", 0);
    transact(*state, &transaction);
    assert_true(heard.succeeded);
    assert_string_equal(heard.text->str, "+= b=old = += ");
}

static void test_conditions_on_a_range_and_on_a_least_revision(void **state)
{
    uint64_t revision = put(*state, "p/1", "x");
    for (uint64_t bound = revision - 1; bound <= revision + 1; bound++) {
        struct etcd_transaction transaction = {0};
        etcd_require_none_after(&transaction, SLICE("p/"), bound);
        etcd_require_none_after(&transaction, SLICE("empty/"), bound);
        transact(*state, &transaction);
        assert_int_equal(heard.succeeded, bound >= revision);
        etcd_require_at_least(&transaction, SLICE("p/1"), bound);
        transact(*state, &transaction);
        assert_int_equal(heard.succeeded, bound <= revision);
    }
}

static void test_list_of_many_pages_is_of_one_revision(void **state)
{
    struct fixture *fixture = *state;
    struct etcd_transaction transaction = {0};
    for (int i = 1; i <= 4500; i++) {
        g_autofree char *key = g_strdup_printf("p/%04d", i);
        etcd_put(&transaction.then, slice_of_string(key), SLICE("x"));
        if (i % 100 == 0)
            transact(fixture, &transaction);
    }
    uint64_t revision = put(fixture, "p0", "outside");
    put(fixture, "p/4500", "later");
    etcd_list(fixture->etcd, SLICE("p/"), revision, on_pairs, on_done, listen_afresh());
    TURN_UNTIL(fixture->loop, heard.has_ended);
    assert_int_equal(heard.count, 4500);
    assert_true(g_str_has_suffix(heard.text->str, "p/4499=x p/4500=x |"));
}

static void test_watch_gives_whole_revisions_after_the_one_named(void **state)
{
    struct fixture *fixture = *state;
    uint64_t revision = put(fixture, "p/a", "1");
    struct etcd_transaction transaction = {0};
    etcd_put(&transaction.then, SLICE("p/b"), SLICE("2"));
    etcd_put(&transaction.then, SLICE("p/a"), SLICE(""));
    transact(fixture, &transaction);
    put(fixture, "other", "3");
    put(fixture, "p/c", "4");
    etcd_watch(fixture->etcd, SLICE("p/"), revision, on_pairs, on_done, listen_afresh());
    TURN_UNTIL(fixture->loop, heard.count == 3);
    assert_string_equal(heard.text->str, "p/b=2 -p/a= |p/c=4 |");
}

static void test_deletion_at_the_revision_of_a_compaction_is_not_lost_quietly(void **state)
{
    struct fixture *fixture = *state;
    uint64_t revision = put(fixture, "p/a", "1");
    uint64_t deletion = put(fixture, "p/a", "");
    etcd_compact(fixture->etcd, deletion, on_done, listen_afresh());
    TURN_UNTIL(fixture->loop, heard.has_ended);

    etcd_watch(fixture->etcd, SLICE("p/"), revision, on_pairs, on_done, listen_afresh());
    TURN_UNTIL(fixture->loop, heard.has_ended);
    assert_int_equal(heard.outcome, ETCD_COMPACTED);
    etcd_list(fixture->etcd, SLICE("p/"), revision, on_pairs, on_done, listen_afresh());
    TURN_UNTIL(fixture->loop, heard.has_ended);
    assert_int_equal(heard.outcome, ETCD_COMPACTED);
}

static void test_closed_endpoint_is_passed_over_and_a_silent_one_is_left(void **state)
{
    struct fixture *fixture = *state;
    uint16_t closed_port;
    uint16_t silent_port;
    int silent = listen_anywhere(&silent_port);
    close(listen_anywhere(&closed_port));
    g_autofree char *closed = g_strdup_printf("127.0.0.1:%u", closed_port);
    g_autofree char *frozen = g_strdup_printf("127.0.0.1:%u", silent_port);
    reconnect(fixture, (struct etcd_options){.endpoints = (const char *const[]){
                                                 frozen, closed, fixture->server.endpoint, NULL}});
    struct heard watch = {.text = g_string_new(NULL)};
    etcd_watch(fixture->etcd, SLICE("p/"), 1, on_pairs, on_done, &watch);

    put(fixture, "a", "1");
    assert_int_equal(heard.outcome, ETCD_FAILED);
    assert_contains(heard.text->str, frozen);
    assert_true(watch.has_ended);
    put(fixture, "a", "1");
    assert_int_equal(heard.outcome, ETCD_ANSWERED);
    g_string_free(watch.text, TRUE);
    close(silent);
}

static void test_refusal_gives_etcds_reason(void **state)
{
    struct etcd_transaction transaction = {0};
    etcd_put(&transaction.then, SLICE("a"), SLICE("1"));
    etcd_put(&transaction.then, SLICE("a"), SLICE("2"));
    transact(*state, &transaction);
    assert_int_equal(heard.outcome, ETCD_FAILED);
    assert_contains(heard.text->str, "duplicate key");
}

static void test_mutual_tls_needs_both_certificates(void **state)
{
    struct fixture *fixture = *state;
    struct self_signed ours = self_signed_new();
    struct self_signed other = self_signed_new();
    etcd_server_close(&fixture->server);
    etcd_server_open(&fixture->server, &ours);
    const struct etcd_options attempts[] = {
        {NULL, NULL, true, ours.certificate, ours.certificate, ours.key},
        {NULL, NULL, true, ours.certificate, other.certificate, other.key},
        {NULL, NULL, true, other.certificate, ours.certificate, ours.key},
        {NULL, NULL, true, ours.certificate, NULL, NULL},
        {.uses_tls = false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(attempts); i++) {
        reconnect(fixture, attempts[i]);
        put(fixture, "a", "1");
        assert_int_equal(heard.outcome, i == 0 ? ETCD_ANSWERED : ETCD_FAILED);
    }
    self_signed_free(&ours);
    self_signed_free(&other);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_splitter_gives_the_same_pieces_however_the_input_arrives),
        TEST(test_each_nested_swap_has_its_own_outcome),
        TEST(test_conditions_on_a_range_and_on_a_least_revision),
        TEST(test_list_of_many_pages_is_of_one_revision),
        TEST(test_watch_gives_whole_revisions_after_the_one_named),
        TEST(test_deletion_at_the_revision_of_a_compaction_is_not_lost_quietly),
        TEST(test_closed_endpoint_is_passed_over_and_a_silent_one_is_left),
        TEST(test_refusal_gives_etcds_reason),
        TEST(test_mutual_tls_needs_both_certificates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
