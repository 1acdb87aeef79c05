/* mesh_wire.h: what travels on a connection between nodes: frames, and the hello that opens it. */
#pragma once

#include "broker/cluster/mesh.h"

#define MESH_MAX_GREETING_BYTES (16 * KIB)

/* Of the protocol between nodes. A link uses the newest that both ends speak. */
#define MESH_VERSIONS ((struct mesh_versions){.oldest = 1, .newest = 1})

struct mesh_frame {
    uint8_t type;
    struct slice payload;
};

enum mesh_parse_result {
    MESH_PARSED,
    MESH_INCOMPLETE,
    MESH_MALFORMED
};

/* Takes one frame from the front of the input, if it is whole. */
static inline enum mesh_parse_result mesh_frame_parse(struct slice *input, size_t most_bytes,
                                                      struct mesh_frame *frame)
{
    if (input->len < sizeof(uint32_t))
        return MESH_INCOMPLETE;
    size_t len = load_u32(input->data);
    struct slice rest = slice_from(*input, sizeof(uint32_t));
    if (len == 0 || len > most_bytes)
        return MESH_MALFORMED;
    if (len > rest.len)
        return MESH_INCOMPLETE;
    *frame = (struct mesh_frame){rest.data[0], slice_of(rest.data + 1, len - 1)};
    *input = slice_from(rest, len);
    return MESH_PARSED;
}

void mesh_frame_append(struct buffer *out, uint8_t type, struct slice payload);

enum mesh_purpose {
    MESH_FOR_DATA,
    MESH_FOR_BEATS,
    MESH_FOR_KNOCKING, /* asks the other end, whose id is lower, to dial */
    MESH_FOR_JOINING,
};

/* Every version starts its hello like this, and may add to it. */
struct mesh_hello {
    struct mesh_versions versions;
    uint8_t purpose;
    uint64_t cluster, from, from_boot, to, to_boot;
    uint64_t attempt; /* the same on both connections of a link, and higher for a later one */
};

void mesh_hello_append(struct buffer *out, const struct mesh_hello *hello);
bool mesh_hello_parse(struct slice payload, struct mesh_hello *hello);

/* The version to use with the sender, or 0. */
uint16_t mesh_hello_agree(const struct mesh_hello *hello, struct mesh_versions own,
                          struct error *error);
