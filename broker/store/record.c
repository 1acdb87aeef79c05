#include "broker/store/record.h"

static void encode_position(struct buffer *out, const struct record *record)
{
    uint8_t *at = buffer_extend(out, 3 * sizeof(uint64_t));
    store_u64(store_u64(store_u64(at, record->key.owner), record->key.lane), record->seqs.first);
}

static void decode_position(struct reader *reader, struct record *record)
{
    record->key.owner = read_u64(reader);
    record->key.lane = read_u64(reader);
    record->seqs = range_of_one(read_u64(reader));
    reader->failed |= record->seqs.first >= SEQ_LIMIT;
}

/* The live ranges must rise, and end by the next sequence number. */
static bool ranges_are_sound(const struct record *record)
{
    struct reader reader = reader_of(record->live);
    uint64_t previous = 0;
    while (reader.rest.len > 0) {
        struct range run = read_range(&reader);
        if (run.first < previous || run.end <= run.first)
            return false;
        previous = run.end;
    }
    return MAX(previous, record->seqs.first) <= record->seqs.end && record->seqs.end < SEQ_LIMIT;
}

static void encode_remainder(struct buffer *out, const struct record *record)
{
    buffer_append_u64(out, record->seqs.end);
    buffer_append_u64(out, record->body_bytes);
}

void record_encode(struct buffer *out, const struct record *record)
{
    buffer_append_u8(out, record->type);
    switch (record->type) {
    case RECORD_ENQUEUE:
        message_encode(out, record->message);
        encode_position(out, record);
        break;
    case RECORD_SETTLE:
        encode_position(out, record);
        encode_remainder(out, record);
        break;
    case RECORD_RETURNED:
        encode_position(out, record);
        buffer_append_u32(out, record->returns);
        break;
    case RECORD_STATE:
        encode_position(out, record);
        encode_remainder(out, record);
        buffer_append_u64(out, record->delivered_end);
        buffer_append_long_string(out, record->live);
        break;
    default:
        break;
    }
}

bool record_merge(struct buffer *out, struct record *last, const struct record *next)
{
    if (last->type != next->type)
        return false;
    if (next->type == RECORD_ENQUEUE && last->message == next->message) {
        encode_position(out, next);
        return true;
    }
    if (next->type == RECORD_SETTLE && spool_key_equal(last->key, next->key) &&
        last->seqs.end == next->seqs.first) {
        last->seqs.end = next->seqs.end;
        buffer_truncate(out, buffer_len(out) - 2 * sizeof(uint64_t));
        encode_remainder(out, next);
        return true;
    }
    return false;
}

static bool decode_enqueues(struct reader *reader, record_visitor *visit, void *context)
{
    struct record record = {.type = RECORD_ENQUEUE, .message = message_decode(reader)};
    if (!record.message)
        return false;
    while (reader->rest.len > 0) {
        decode_position(reader, &record);
        if (!reader->failed)
            visit(context, &record);
    }
    message_unref(record.message);
    return !reader->failed;
}

bool record_decode(struct slice payload, record_visitor *visit, void *context)
{
    struct reader reader = reader_of(payload);
    struct record record = {.type = read_u8(&reader)};
    switch (record.type) {
    case RECORD_ENQUEUE:
        return decode_enqueues(&reader, visit, context);
    case RECORD_SETTLE:
    case RECORD_STATE:
        decode_position(&reader, &record);
        record.seqs.end = read_u64(&reader);
        record.body_bytes = read_u64(&reader);
        if (record.type == RECORD_STATE) {
            record.delivered_end = read_u64(&reader);
            record.live = read_long_string(&reader);
        }
        reader.failed |= !ranges_are_sound(&record);
        break;
    case RECORD_RETURNED:
        decode_position(&reader, &record);
        record.returns = read_u32(&reader);
        break;
    case RECORD_STARTED:
    case RECORD_STOPPED:
        break;
    case RECORD_BATCH:
    case RECORD_PADDING:
        return true;
    default:
        return false;
    }
    if (reader_finished(&reader))
        visit(context, &record);
    return reader_finished(&reader);
}
