#include "unit.h"

#include "broker/store/envelope.h"
#include "broker/store/record.h"

#define LIVE(first, end) "\0\0\0\0\0\0\0" first "\0\0\0\0\0\0\0" end

/* The records that decoding should visit. */
struct expectation {
    const struct record *records;
    size_t count, seen;
};

static void check_message(const struct message *actual, const struct message *expected)
{
    assert_int_equal(actual->serial, expected->serial);
    assert_int_equal(actual->received_ms, expected->received_ms);
    assert_int_equal(actual->ttl_ms, expected->ttl_ms);
    assert_int_equal(actual->priority, expected->priority);
    assert_int_equal(actual->persistent, expected->persistent);
    assert_slice_equal(message_exchange(actual), message_exchange(expected));
    assert_slice_equal(message_routing_key(actual), message_routing_key(expected));
    assert_slice_equal(message_extra_keys(actual), message_extra_keys(expected));
    assert_slice_equal(message_properties(actual), message_properties(expected));
    assert_slice_equal(message_body(actual), message_body(expected));
}

static void check_record(void *context, const struct record *actual)
{
    struct expectation *expectation = context;
    assert_true(expectation->seen < expectation->count);
    const struct record *expected = &expectation->records[expectation->seen++];
    assert_int_equal(actual->type, expected->type);
    assert_true(spool_key_equal(actual->key, expected->key));
    assert_int_equal(actual->seqs.first, expected->seqs.first);
    assert_int_equal(actual->seqs.end, expected->seqs.end);
    assert_int_equal(actual->returns, expected->returns);
    assert_int_equal(actual->body_bytes, expected->body_bytes);
    assert_int_equal(actual->delivered_end, expected->delivered_end);
    assert_slice_equal(actual->live, expected->live);
    if (expected->message)
        check_message(actual->message, expected->message);
}

static void check_decodes_to(const struct buffer *bytes, const struct record *records, size_t count)
{
    struct expectation expectation = {records, count, 0};
    assert_true(record_decode(buffer_slice(bytes), check_record, &expectation));
    assert_int_equal(expectation.seen, count);
}

static struct message *sample_message(void)
{
    struct message *message = message_new(&(struct message_parts){
        SLICE("exchange"), SLICE("key"), SLICE("\2cc"), SLICE("\0\0"), SLICE("body")});
    message->serial = 1;
    message->received_ms = 2;
    message->ttl_ms = 3;
    message->priority = 4;
    message->persistent = true;
    return message;
}

static void test_every_record_decodes_whole_and_no_part_of_one_does(void **state G_GNUC_UNUSED)
{
    struct message *message = sample_message();
    const struct record records[] = {
        {RECORD_ENQUEUE, {1, 2}, {3, 4}, .message = message},
        {RECORD_SETTLE, {UINT64_MAX, 0}, {5, 9}, .body_bytes = 77},
        {RECORD_RETURNED, {1, 2}, {3, 4}, .returns = UINT32_MAX},
        {RECORD_STATE, {1, 2}, {3, 9}, NULL, 0, 5, 6, SLICE(LIVE("\4", "\6"))},
        {.type = RECORD_STARTED},
        {.type = RECORD_STOPPED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++) {
        struct buffer bytes = {0};
        record_encode(&bytes, &records[i]);
        check_decodes_to(&bytes, &records[i], 1);
        for (size_t len = 0; len < buffer_len(&bytes); len++) {
            struct slice part = unit_prefix(buffer_slice(&bytes), len);
            record_decode(part, check_record, &(struct expectation){0});
            slice_free(&part);
        }
        buffer_free(&bytes);
    }
    assert_false(record_decode(SLICE("\x63"), check_record, &(struct expectation){0}));
    message_unref(message);
}

static void test_impossible_sequence_numbers_are_malformed(void **state G_GNUC_UNUSED)
{
    const struct record records[] = {
        {RECORD_RETURNED, .seqs.first = UINT64_MAX},
        {RECORD_SETTLE, .seqs = {9, 5}},
        {RECORD_SETTLE, .seqs = {5, UINT64_MAX}},
        {RECORD_STATE, .seqs = {0, 5}, .live = SLICE(LIVE("\4", "\6"))},
        {RECORD_STATE, .seqs = {0, 9}, .live = SLICE(LIVE("\4", "\6") LIVE("\1", "\2"))},
        {RECORD_STATE, .seqs = {0, 9}, .live = SLICE(LIVE("\4", ""))},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++) {
        struct buffer bytes = {0};
        record_encode(&bytes, &records[i]);
        assert_false(record_decode(buffer_slice(&bytes), check_record, &(struct expectation){0}));
        buffer_free(&bytes);
    }
}

static void test_enqueues_merge_only_for_the_same_message(void **state G_GNUC_UNUSED)
{
    struct message *message = sample_message();
    struct message *twin = sample_message();
    const struct record records[] = {
        {RECORD_ENQUEUE, {1, 0}, {3, 4}, .message = message},
        {RECORD_ENQUEUE, {2, 7}, {0, 1}, .message = message},
        {RECORD_ENQUEUE, {3, 0}, {0, 1}, .message = twin},
    };
    struct buffer bytes = {0};
    struct record last = records[0];
    record_encode(&bytes, &last);
    assert_true(record_merge(&bytes, &last, &records[1]));
    assert_false(record_merge(&bytes, &last, &records[2]));
    check_decodes_to(&bytes, records, 2);
    buffer_free(&bytes);
    message_unref(message);
    message_unref(twin);
}

static void test_settles_merge_only_for_neighbours_in_one_spool(void **state G_GNUC_UNUSED)
{
    const struct record merged = {RECORD_SETTLE, {1, 0}, {3, 6}, .body_bytes = 10};
    const struct record neighbour = {RECORD_SETTLE, {1, 0}, {4, 6}, .body_bytes = 10};
    const struct record strangers[] = {
        {RECORD_SETTLE, {1, 0}, .seqs = {7, 8}},
        {RECORD_SETTLE, {1, 1}, .seqs = {6, 7}},
        {RECORD_RETURNED, {1, 0}, .seqs = {6, 7}},
    };
    struct buffer bytes = {0};
    struct record last = {RECORD_SETTLE, {1, 0}, {3, 4}, .body_bytes = 30};
    record_encode(&bytes, &last);
    assert_true(record_merge(&bytes, &last, &neighbour));
    for (size_t i = 0; i < G_N_ELEMENTS(strangers); i++)
        assert_false(record_merge(&bytes, &last, &strangers[i]));
    check_decodes_to(&bytes, &merged, 1);
    buffer_free(&bytes);
}

static void test_envelope_refuses_any_flipped_bit_and_another_salt(void **state G_GNUC_UNUSED)
{
    const uint64_t salt = 0x0123456789abcdef;
    struct buffer bytes = {0};
    size_t offset = envelope_begin(&bytes);
    buffer_append(&bytes, SLICE("payload"));
    envelope_seal(&bytes, offset, salt);

    struct slice payload;
    assert_true(envelope_open(buffer_slice(&bytes), salt, &payload));
    assert_slice_equal(payload, SLICE("payload"));
    assert_false(envelope_open(buffer_slice(&bytes), salt + 1, &payload));
    for (size_t bit = 0; bit < 8 * buffer_len(&bytes); bit++) {
        *buffer_at(&bytes, bit / 8) ^= 1 << bit % 8;
        assert_false(envelope_open(buffer_slice(&bytes), salt, &payload));
        *buffer_at(&bytes, bit / 8) ^= 1 << bit % 8;
    }
    buffer_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_record_decodes_whole_and_no_part_of_one_does),
        cmocka_unit_test(test_impossible_sequence_numbers_are_malformed),
        cmocka_unit_test(test_enqueues_merge_only_for_the_same_message),
        cmocka_unit_test(test_settles_merge_only_for_neighbours_in_one_spool),
        cmocka_unit_test(test_envelope_refuses_any_flipped_bit_and_another_salt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
