/* transaction.c: writes the gateway's JSON directly. Every string in it is base64 or our own. */
#include "lib/etcd/internal.h"

#include <inttypes.h>

static void append(struct buffer *text, const char *part)
{
    buffer_append(text, slice_of_string(part));
}

static void put_bytes(struct buffer *text, const char *name, struct slice bytes)
{
    append(text, "\"");
    append(text, name);
    append(text, "\":\"");
    uint8_t *room = buffer_reserve(text, bytes.len / 3 * 4 + 8);
    int state = 0;
    int saved = 0;
    room += g_base64_encode_step(bytes.data ? bytes.data : (const uint8_t *)"", bytes.len, FALSE,
                                 (char *)room, &state, &saved);
    buffer_commit(text, room + g_base64_encode_close(FALSE, (char *)room, &state, &saved));
    append(text, "\"");
}

void request_put_range(struct buffer *text, struct slice first, struct slice prefix)
{
    struct slice end = slice_copy(prefix);
    WR_ASSERT(end.len > 0 && end.data[end.len - 1] < UINT8_MAX);
    ((uint8_t *)end.data)[end.len - 1]++;
    put_bytes(text, "key", first);
    append(text, ",");
    put_bytes(text, "range_end", end);
    slice_free(&end);
}

void request_printf(struct buffer *text, const char *format, ...)
{
    char part[128];
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(part, sizeof(part), format, arguments);
    va_end(arguments);
    append(text, part);
}

static struct buffer *begin(struct etcd_operations *operations, const char *opening)
{
    if (operations->count++ > 0)
        append(&operations->text, ",");
    append(&operations->text, opening);
    return &operations->text;
}

/* Without the target, etcd would compare something else, and say nothing. */
static void end_condition(struct buffer *text, const char *relation, uint64_t revision)
{
    request_printf(text, ",\"target\":\"MOD\",\"result\":\"%s\",\"mod_revision\":\"%" PRIu64 "\"}",
                   relation, revision);
}

void etcd_require_revision(struct etcd_transaction *transaction, struct slice key,
                           uint64_t revision)
{
    put_bytes(begin(&transaction->conditions, "{"), "key", key);
    end_condition(&transaction->conditions.text, "EQUAL", revision);
}

void etcd_require_at_least(struct etcd_transaction *transaction, struct slice key,
                           uint64_t revision)
{
    if (revision == 0)
        return;
    put_bytes(begin(&transaction->conditions, "{"), "key", key);
    end_condition(&transaction->conditions.text, "GREATER", revision - 1);
}

void etcd_require_none_after(struct etcd_transaction *transaction, struct slice prefix,
                             uint64_t revision)
{
    request_put_range(begin(&transaction->conditions, "{"), prefix, prefix);
    end_condition(&transaction->conditions.text, "LESS", revision + 1);
}

void etcd_get(struct etcd_operations *operations, struct slice key)
{
    put_bytes(begin(operations, "{\"request_range\":{"), "key", key);
    append(&operations->text, "}}");
}

void etcd_put(struct etcd_operations *operations, struct slice key, struct slice value)
{
    struct buffer *text =
        begin(operations, value.len > 0 ? "{\"request_put\":{" : "{\"request_delete_range\":{");
    put_bytes(text, "key", key);
    if (value.len > 0) {
        append(text, ",");
        put_bytes(text, "value", value);
    }
    append(text, "}}");
}

void etcd_delete_prefix(struct etcd_operations *operations, struct slice prefix)
{
    request_put_range(begin(operations, "{\"request_delete_range\":{"), prefix, prefix);
    append(&operations->text, "}}");
}

static void free_transaction(struct etcd_transaction *transaction)
{
    buffer_free(&transaction->conditions.text);
    buffer_free(&transaction->then.text);
    buffer_free(&transaction->otherwise.text);
    *transaction = (struct etcd_transaction){0};
}

void request_put_transaction(struct buffer *text, struct etcd_transaction *transaction)
{
    append(text, "{\"compare\":[");
    buffer_append(text, buffer_slice(&transaction->conditions.text));
    append(text, "],\"success\":[");
    buffer_append(text, buffer_slice(&transaction->then.text));
    append(text, "],\"failure\":[");
    buffer_append(text, buffer_slice(&transaction->otherwise.text));
    append(text, "]}");
    free_transaction(transaction);
}

void etcd_nest(struct etcd_operations *operations, struct etcd_transaction *nested)
{
    request_put_transaction(begin(operations, "{\"request_txn\":"), nested);
    append(&operations->text, "}");
}

bool etcd_transaction_has_room(const struct etcd_transaction *transaction)
{
    return transaction->then.count < ETCD_MOST_OPERATIONS &&
           buffer_len(&transaction->then.text) < ETCD_MOST_BYTES / 2;
}
