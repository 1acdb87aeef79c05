#include "broker/cluster/mesh_wire.h"

void mesh_frame_append(struct buffer *out, uint8_t type, struct slice payload)
{
    size_t start = mesh_frame_begin(out, type);
    buffer_append(out, payload);
    mesh_frame_end(out, start);
}

void mesh_hello_append(struct buffer *out, const struct mesh_hello *hello)
{
    size_t start = mesh_frame_begin(out, MESH_HELLO);
    buffer_append_u16(out, hello->versions.oldest);
    buffer_append_u16(out, hello->versions.newest);
    buffer_append_u8(out, hello->purpose);
    buffer_append_u64(out, hello->cluster);
    buffer_append_u64(out, hello->from);
    buffer_append_u64(out, hello->from_boot);
    buffer_append_u64(out, hello->to);
    buffer_append_u64(out, hello->to_boot);
    buffer_append_u64(out, hello->attempt);
    mesh_frame_end(out, start);
}

bool mesh_hello_parse(struct slice payload, struct mesh_hello *hello)
{
    struct reader reader = reader_of(payload);
    hello->versions.oldest = read_u16(&reader);
    hello->versions.newest = read_u16(&reader);
    hello->purpose = read_u8(&reader);
    hello->cluster = read_u64(&reader);
    hello->from = read_u64(&reader);
    hello->from_boot = read_u64(&reader);
    hello->to = read_u64(&reader);
    hello->to_boot = read_u64(&reader);
    hello->attempt = read_u64(&reader);
    return !reader.failed && hello->purpose <= MESH_FOR_JOINING;
}

uint16_t mesh_hello_agree(const struct mesh_hello *hello, struct mesh_versions own,
                          struct error *error)
{
    int version = MIN(hello->versions.newest, own.newest);
    if (version >= MAX(hello->versions.oldest, own.oldest))
        return (uint16_t)version;
    error_set(error,
              "the releases are too far apart: one speaks protocol versions %u to %u, and the "
              "other %u to %u",
              hello->versions.oldest, hello->versions.newest, own.oldest, own.newest);
    return 0;
}
