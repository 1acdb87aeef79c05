#include "broker/store/envelope.h"

#include "lib/base/hash.h"

static uint32_t length_check(uint32_t len, uint64_t salt)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return (uint32_t)(((len ^ salt) * golden_ratio) >> 32);
}

void envelope_seal(struct buffer *out, size_t offset, uint64_t salt)
{
    struct slice payload = slice_from(buffer_slice(out), offset + ENVELOPE_HEADER_BYTES);
    WR_ASSERT(payload.len > 0 && payload.len <= UINT32_MAX);
    uint8_t *at = store_u32(buffer_at(out, offset), (uint32_t)payload.len);
    at = store_u32(at, length_check((uint32_t)payload.len, salt));
    store_u64(at, hash_checksum(payload) ^ salt);
}

size_t envelope_size(struct slice input, uint64_t salt)
{
    if (input.len < ENVELOPE_HEADER_BYTES)
        return 0;
    uint32_t len = load_u32(input.data);
    bool plausible = len > 0 && load_u32(input.data + 4) == length_check(len, salt);
    return plausible ? ENVELOPE_HEADER_BYTES + (size_t)len : 0;
}

bool envelope_open(struct slice input, uint64_t salt, struct slice *payload)
{
    size_t size = envelope_size(input, salt);
    if (size == 0 || size > input.len)
        return false;
    *payload = slice_of(input.data + ENVELOPE_HEADER_BYTES, size - ENVELOPE_HEADER_BYTES);
    return load_u64(input.data + 8) == (hash_checksum(*payload) ^ salt);
}
