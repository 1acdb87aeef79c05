#include "cli/ctl/rows.h"

#define MAX_ROW_BYTES (64 * MIB)

static bool hand_on(struct rows *rows, struct error *error)
{
    struct slice text = buffer_slice(&rows->row);
    json_error_t failure;
    json_auto_t *row = json_loadb((const char *)text.data, text.len, JSON_ALLOW_NUL, &failure);
    buffer_truncate(&rows->row, 0);
    if (!row)
        return error_set(error, "a row of its answer is not JSON: %s", failure.text);
    rows->visit(rows->context, row);
    return true;
}

/* Follows strings and nesting only; jansson judges the rest. */
static void follow(struct rows *rows, uint8_t byte)
{
    if (rows->is_escaped)
        rows->is_escaped = false;
    else if (byte == '"')
        rows->is_in_string = !rows->is_in_string;
    else if (rows->is_in_string)
        rows->is_escaped = byte == '\\';
    else if (byte == '{' || byte == '[')
        rows->depth++;
    else if (byte == '}' || byte == ']')
        rows->is_complete = --rows->depth == 0;
}

bool rows_feed(void *context, struct slice bytes, struct error *error)
{
    struct rows *rows = context;
    for (size_t i = 0; i < bytes.len && !rows->is_complete; i++) {
        uint8_t byte = bytes.data[i];
        if (rows->depth == 0 && byte != '[' && !g_ascii_isspace(byte))
            return error_set(error, "its answer is not a JSON array");
        bool was_in_row = rows->depth > 1;
        follow(rows, byte);
        if (was_in_row || rows->depth > 1)
            buffer_append_u8(&rows->row, byte);
        if (was_in_row && rows->depth == 1 && !hand_on(rows, error))
            return false;
    }
    return buffer_len(&rows->row) <= MAX_ROW_BYTES ||
           error_set(error, "a row of its answer is longer than 64 MiB");
}

bool rows_finish(struct rows *rows)
{
    buffer_free(&rows->row);
    return rows->is_complete;
}
