#include "lib/json/splitter.h"

static bool is_in_element(const struct splitter *splitter)
{
    return splitter->array_depth > 0 && splitter->depth > splitter->array_depth;
}

static void take(struct splitter *splitter, size_t len, bool is_of_element)
{
    buffer_append(is_of_element ? &splitter->element : &splitter->message,
                  slice_of(buffer_at(&splitter->input, 0), len));
    buffer_consume(&splitter->input, len);
}

static size_t scan_string(struct splitter *splitter, struct slice input)
{
    size_t len = 0;
    while (len < input.len && splitter->in_string) {
        uint8_t byte = input.data[len++];
        splitter->in_string = byte != '"' || splitter->is_escaped;
        splitter->is_escaped = byte == '\\' && !splitter->is_escaped;
    }
    return len;
}

static enum piece close_one(struct splitter *splitter)
{
    bool is_of_element = is_in_element(splitter);
    if (splitter->depth == splitter->array_depth)
        splitter->array_depth = 0;
    splitter->depth -= splitter->depth > 0;
    take(splitter, 1, is_of_element);
    if (splitter->depth == 0)
        return PIECE_MESSAGE;
    return is_of_element && !is_in_element(splitter) ? PIECE_ELEMENT : PIECE_NONE;
}

static enum piece step(struct splitter *splitter, struct slice input)
{
    uint8_t byte = input.data[0];
    if (splitter->in_string) {
        take(splitter, scan_string(splitter, input), is_in_element(splitter));
    } else if (byte == '}' || byte == ']') {
        return close_one(splitter);
    } else if (byte == ',' && splitter->depth == splitter->array_depth) {
        buffer_consume(&splitter->input, 1);
    } else {
        splitter->in_string = byte == '"';
        splitter->depth += byte == '{' || byte == '[';
        if (byte == '[' && splitter->array_depth == 0)
            splitter->array_depth = splitter->depth;
        take(splitter, 1, is_in_element(splitter));
    }
    return PIECE_NONE;
}

enum piece splitter_next(struct splitter *splitter, struct slice *text)
{
    enum piece piece = PIECE_NONE;
    while (piece == PIECE_NONE && buffer_len(&splitter->input) > 0)
        piece =
            step(splitter, slice_of(buffer_at(&splitter->input, 0), buffer_len(&splitter->input)));
    if (piece != PIECE_NONE) {
        struct buffer *whole = piece == PIECE_ELEMENT ? &splitter->element : &splitter->message;
        *text = buffer_slice(whole);
        buffer_consume(whole, text->len);
    }
    return piece;
}

void splitter_free(struct splitter *splitter)
{
    buffer_free(&splitter->input);
    buffer_free(&splitter->element);
    buffer_free(&splitter->message);
    *splitter = (struct splitter){0};
}
