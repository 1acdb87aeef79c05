#include "broker/route/trail.h"

bool trail_has(struct slice trail, struct slice cluster, struct slice vhost)
{
    struct amqp_value entry;
    for (struct reader reader = reader_of(trail); amqp_array_next(&reader, &entry);) {
        if (entry.type == AMQP_TABLE &&
            slice_equal(amqp_table_get_string(entry.bytes, "cluster-name"), cluster) &&
            slice_equal(amqp_table_get_string(entry.bytes, "vhost"), vhost))
            return true;
    }
    return false;
}

bool trail_allows(struct slice headers, uint64_t max_hops, struct slice cluster, struct slice vhost)
{
    struct slice trail = amqp_table_get(headers, SLICE(RECEIVED_FROM_HEADER), AMQP_ARRAY);
    uint64_t hops = 0;
    struct amqp_value entry;
    for (struct reader reader = reader_of(trail); amqp_array_next(&reader, &entry);)
        hops++;
    return hops < max_hops && !trail_has(trail, cluster, vhost);
}

void trail_extend(struct buffer *out, struct slice table, const char *name, struct slice entry)
{
    struct slice earlier = amqp_table_get(table, slice_of_string(name), AMQP_ARRAY);
    amqp_table_copy_except(out, table, (const char *const[]){name, NULL});
    buffer_append_short_string(out, slice_of_string(name));
    buffer_append_u8(out, AMQP_ARRAY);
    buffer_append_u32(out, (uint32_t)(1 + sizeof(uint32_t) + entry.len + earlier.len));
    amqp_array_put(out, (struct amqp_value){AMQP_TABLE, entry});
    buffer_append(out, earlier);
}
