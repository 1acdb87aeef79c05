/* parse.c: reads JSON text that anybody may have written, within limits. */
#include "lib/json/json.h"

/* Of the string that begins the text, with its quotes. */
static size_t string_len(struct slice text)
{
    size_t len = 1;
    while (len < text.len && text.data[len] != '"')
        len += 1 + (text.data[len] == '\\');
    return MIN(len + 1, text.len);
}

/* Looks before the parser builds anything, since "{}," costs it a hundred times its size. */
static bool check_extent(struct slice text, size_t max_values, struct error *error)
{
    size_t values = 0;
    long depth = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        if (c == '"')
            i += string_len(slice_from(text, i)) - 1;
        bool opens = c == '{' || c == '[';
        depth += opens - (c == '}' || c == ']');
        values += opens || c == ',';
        if (depth > JSON_MAX_DEPTH)
            return error_set(error, "the JSON is nested more than %d deep", JSON_MAX_DEPTH);
        if (values > max_values)
            return error_set(error, "the JSON has more than %zu values", max_values);
    }
    return true;
}

static bool is_huge_integer(struct slice number)
{
    g_autofree char *text = g_strndup((const char *)number.data, number.len);
    return !strpbrk(text, ".eE") &&
           !g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, NULL, NULL);
}

/* Appends the text, with a fraction after each integer that 64 signed bits cannot hold. */
static void widen_integers(struct slice text, struct buffer *out)
{
    while (text.len > 0) {
        size_t len = 0;
        while (len < text.len && text.data[len] && strchr("+-.0123456789eE", text.data[len]))
            len++;
        bool is_huge = len > 1 && is_huge_integer(slice_of(text.data, len));
        len = text.data[0] == '"' ? string_len(text) : MAX(len, 1);
        buffer_append(out, slice_of(text.data, len));
        if (is_huge)
            buffer_append(out, SLICE(".0"));
        text = slice_from(text, len);
    }
}

static json_t *load(struct slice text, json_error_t *failure)
{
    return json_loadb(text.len ? (const char *)text.data : "", text.len,
                      JSON_DECODE_ANY | JSON_ALLOW_NUL, failure);
}

json_t *json_parse(struct slice text, size_t max_values, struct error *error)
{
    if (slice_starts_with(text, SLICE("\xEF\xBB\xBF")))
        text = slice_from(text, 3);
    if (!check_extent(text, max_values, error))
        return NULL;
    json_error_t failure;
    json_t *json = load(text, &failure);
    if (!json && json_error_code(&failure) == json_error_numeric_overflow) {
        struct buffer widened = {0};
        widen_integers(text, &widened);
        json = load(buffer_slice(&widened), &failure);
        buffer_free(&widened);
    }
    if (json)
        return json;
    char *quotation = strstr(failure.text, " near '"); /* it could be a password */
    if (quotation)
        *quotation = '\0';
    error_set(error, "not_json: %s at line %d, column %d", failure.text, failure.line,
              failure.column);
    return NULL;
}
