#include "lib/net/output.h"

struct loan {
    uint64_t position; /* how many copied bytes, ever, go before it */
    struct slice bytes;
    output_release *release;
    void *owner;
};

void output_borrow(struct output *output, struct slice bytes, output_release *release, void *owner)
{
    WR_ASSERT(bytes.len > 0);
    *BUFFER_PUSH(&output->loans, struct loan) =
        (struct loan){output->bytes_sent + buffer_len(&output->bytes), bytes, release, owner};
    output->loaned_len += bytes.len;
}

size_t output_gather(const struct output *output, struct iovec *parts, size_t capacity)
{
    size_t loan_count = BUFFER_COUNT(&output->loans, struct loan);
    size_t count = 0;
    size_t offset = 0;
    for (size_t i = 0; i <= loan_count && count < capacity; i++) {
        const struct loan *loan =
            i < loan_count ? BUFFER_ITEM(&output->loans, struct loan, i) : NULL;
        size_t end = loan ? loan->position - output->bytes_sent : buffer_len(&output->bytes);
        if (end > offset)
            parts[count++] = (struct iovec){buffer_at(&output->bytes, offset), end - offset};
        if (loan && count < capacity)
            parts[count++] = (struct iovec){(void *)loan->bytes.data, loan->bytes.len};
        offset = end;
    }
    return count;
}

static size_t consume_copied(struct output *output, size_t len)
{
    buffer_consume(&output->bytes, len);
    output->bytes_sent += len;
    return len;
}

void output_consume(struct output *output, size_t len)
{
    while (len > 0 && buffer_len(&output->loans) > 0) {
        struct loan *loan = BUFFER_ITEM(&output->loans, struct loan, 0);
        len -= consume_copied(output, MIN(len, loan->position - output->bytes_sent));

        size_t sent = MIN(len, loan->bytes.len);
        loan->bytes = slice_from(loan->bytes, sent);
        output->loaned_len -= sent;
        len -= sent;
        if (loan->bytes.len == 0) {
            loan->release(loan->owner);
            BUFFER_SHIFT(&output->loans, struct loan);
        }
    }
    consume_copied(output, len);
}

void output_free(struct output *output)
{
    output_consume(output, output_len(output));
    buffer_free(&output->bytes);
    buffer_free(&output->loans);
}
