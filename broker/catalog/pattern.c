#include "broker/catalog/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    MOST_STEPS = 100000,
    PROBE_REPEATS = 32,
    LONGEST_PROBE_WORD = 6
};

struct pattern {
    pcre2_code *code;
};

struct pattern *pattern_new(struct slice text, struct error *error)
{
    if (text.len > PATTERN_MAX_BYTES) {
        error_set(error, "it is longer than %d bytes", PATTERN_MAX_BYTES);
        return NULL;
    }
    int fault;
    PCRE2_SIZE offset;
    pcre2_code *code =
        pcre2_compile(text.len ? text.data : (PCRE2_SPTR) "", text.len, 0, &fault, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(fault, reason, sizeof(reason));
        error_set(error, "%s at offset %zu", (const char *)reason, offset);
        return NULL;
    }
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* where it cannot, PCRE2 interprets */
    struct pattern *pattern = g_new(struct pattern, 1);
    pattern->code = code;
    return pattern;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern)
        pcre2_code_free(pattern->code);
    g_free(pattern);
}

enum pattern_result pattern_match(const struct pattern *pattern, struct slice name)
{
    static pcre2_match_data *scratch;
    static pcre2_match_context *limits;
    if (!scratch) {
        scratch = pcre2_match_data_create(1, NULL);
        limits = pcre2_match_context_create(NULL);
        pcre2_set_match_limit(limits, MOST_STEPS);
    }
    int result = pcre2_match(pattern->code, name.len ? name.data : (PCRE2_SPTR) "", name.len, 0, 0,
                             scratch, limits);
    if (result >= 0)
        return PATTERN_MATCHES;
    bool is_limit = result == PCRE2_ERROR_MATCHLIMIT || result == PCRE2_ERROR_JIT_STACKLIMIT ||
                    result == PCRE2_ERROR_DEPTHLIMIT || result == PCRE2_ERROR_HEAPLIMIT;
    return is_limit ? PATTERN_TOO_COSTLY : PATTERN_DIFFERS;
}

/* The name repeats a word and then breaks off. It ends with the pattern's last letter, since PCRE2
 * would give up at once on a name that lacked it. */
static bool probe(const struct pattern *pattern, struct slice word, char last_letter,
                  struct error *error)
{
    g_autoptr(GString) name = g_string_new(NULL);
    for (int i = 0; i < PROBE_REPEATS; i++)
        g_string_append_len(name, (const char *)word.data, (gssize)word.len);
    g_string_append_printf(name, "\x01%c\x01", last_letter);
    return pattern_match(pattern, slice_of(name->str, name->len)) != PATTERN_TOO_COSTLY ||
           error_set(error, "it backtracks too much on a name that repeats '%.*s'",
                     SLICE_ARG(word));
}

bool pattern_check_cost(const struct pattern *pattern, struct slice text, struct error *error)
{
    bool is_tried[128] = {['a'] = true, ['0'] = true, [' '] = true};
    char first_word[LONGEST_PROBE_WORD];
    size_t word_len = 0;
    char last_letter = 'a';
    for (size_t i = 0; i < text.len; i++) {
        if (!g_ascii_isalnum(text.data[i]))
            continue;
        last_letter = (char)text.data[i];
        is_tried[text.data[i]] = true;
        bool continues_word = word_len == 0 || g_ascii_isalnum(text.data[i - 1]);
        if (continues_word && word_len < sizeof(first_word))
            first_word[word_len++] = last_letter;
    }
    for (size_t code = 0; code < G_N_ELEMENTS(is_tried); code++) {
        uint8_t letter = (uint8_t)code;
        if (is_tried[letter] && !probe(pattern, slice_of(&letter, 1), last_letter, error))
            return false;
    }
    return probe(pattern, slice_of(first_word, word_len), last_letter, error);
}

struct pattern *pattern_new_checked(struct slice text, struct error *error)
{
    struct pattern *pattern = pattern_new(text, error);
    if (pattern && !pattern_check_cost(pattern, text, error))
        g_clear_pointer(&pattern, pattern_free);
    return pattern;
}
