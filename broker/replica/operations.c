#include "broker/replica/operations.h"

enum operation {
    OPERATION_RECORD = 1,
    OPERATION_LANE_END = 2
};

struct application {
    struct spool_group *group;
    uint64_t seq_end;
    struct task *on_room;
    bool is_valid;
};

void operations_add_record(struct operations *operations, uint64_t lane,
                           const struct record *record)
{
    struct buffer *out = &operations->bytes;
    struct record sent = *record;
    sent.key = (struct spool_key){.lane = lane};
    if (sent.type == RECORD_SETTLE && record_merge(out, &operations->last, &sent))
        return;
    if (!out->memory)
        buffer_reserve(out, operations->expected_len);
    buffer_append_u8(out, OPERATION_RECORD);
    size_t start = buffer_begin_long_string(out);
    record_encode(out, &sent);
    buffer_end_long_string(out, start);
    operations->last = sent;
}

void operations_add_lane_end(struct operations *operations, uint64_t lane)
{
    buffer_append_u8(&operations->bytes, OPERATION_LANE_END);
    buffer_append_u64(&operations->bytes, lane);
    operations->last.type = 0;
}

void operations_clear(struct operations *operations)
{
    operations->expected_len = MIN(buffer_len(&operations->bytes), MIB);
    buffer_free(&operations->bytes);
    operations->last.type = 0;
}

static void apply_record(void *context, const struct record *record)
{
    struct application *application = context;
    application->is_valid =
        application->is_valid && record->type <= RECORD_RETURNED &&
        record->seqs.first < application->seq_end &&
        group_apply(application->group, record->key.lane, record, application->on_room);
}

bool operations_apply(struct slice bytes, struct spool_group *group, uint64_t seq_end,
                      struct task *on_room)
{
    struct application application = {group, seq_end, on_room, true};
    struct reader reader = reader_of(bytes);
    while (application.is_valid && reader.rest.len > 0 && !reader.failed) {
        uint8_t operation = read_u8(&reader);
        if (operation == OPERATION_LANE_END) {
            struct spool *spool = group_find(group, read_u64(&reader));
            if (spool && !reader.failed)
                spool_delete(spool);
        } else if (operation != OPERATION_RECORD ||
                   !record_decode(read_long_string(&reader), apply_record, &application)) {
            return false;
        }
    }
    return application.is_valid && reader_finished(&reader);
}
