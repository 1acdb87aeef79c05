#include "broker/manage/history.h"

#include <glib.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

enum {
    MIN_SPANS = 2,
    MS_PER_S = 1000
};

/* A time during which every reading was the same. */
struct span {
    uint64_t from_ms, until_ms;
    uint64_t values[];
};

static size_t span_bytes(const struct history *history)
{
    return sizeof(struct span) + history->width * sizeof(uint64_t);
}

static struct span *span_at(const struct history *history, size_t index)
{
    return (struct span *)(history->spans + index * span_bytes(history) / sizeof(uint64_t));
}

static void resize(struct history *history, size_t count)
{
    history->count = (uint16_t)count;
    history->spans = g_realloc_n(history->spans, count, span_bytes(history));
}

void history_free(struct history *history)
{
    resize(history, 0);
}

size_t history_bytes(const struct history *history)
{
    return sizeof(*history) + history->count * span_bytes(history);
}

static struct span *append(struct history *history, uint64_t from_ms, uint64_t until_ms)
{
    resize(history, history->count + 1U);
    struct span *span = memset(span_at(history, history->count - 1U), 0, span_bytes(history));
    span->from_ms = from_ms;
    span->until_ms = until_ms;
    return span;
}

/* Of the spans that begin within one step, only the last is kept. */
static bool is_worth_keeping(const struct span *span, const struct span *next, uint64_t now_ms,
                             const struct retention *retention)
{
    while (retention->age_s && now_ms - next->from_ms > (uint64_t)retention->age_s * MS_PER_S)
        retention++;
    if (!retention->age_s)
        return false;
    uint64_t step_ms = (uint64_t)retention->step_s * MS_PER_S;
    return !step_ms || span->from_ms / step_ms != next->from_ms / step_ms;
}

static void thin_out(struct history *history, uint64_t now_ms, const struct retention *retention,
                     size_t max_bytes)
{
    size_t room = CLAMP(max_bytes / span_bytes(history), MIN_SPANS, UINT16_MAX - 1);
    size_t kept = 0;
    for (size_t i = history->count > room ? history->count - room : 0; i < history->count; i++) {
        const struct span *span = span_at(history, i);
        if (i + 1 == history->count || span_at(history, i + 1)->from_ms == now_ms ||
            is_worth_keeping(span, span_at(history, i + 1), now_ms, retention)) {
            if (kept != i)
                memcpy(span_at(history, kept), span, span_bytes(history));
            kept++;
        }
    }
    if (kept != history->count)
        resize(history, kept);
}

void history_record(struct history *history, struct history_reading reading, uint64_t previous_ms,
                    const struct retention *retention, size_t max_bytes)
{
    if (history->count && reading.at_ms <= span_at(history, history->count - 1U)->until_ms)
        history_free(history); /* the clock was set back */
    else if (!history->count && previous_ms && previous_ms < reading.at_ms)
        append(history, 0, previous_ms);

    size_t value_bytes = history->width * sizeof(uint64_t);
    struct span *last = history->count ? span_at(history, history->count - 1U) : NULL;
    if (last && memcmp(last->values, reading.values, value_bytes) == 0)
        last->until_ms = reading.at_ms;
    else
        memcpy(append(history, reading.at_ms, reading.at_ms)->values, reading.values, value_bytes);
    thin_out(history, reading.at_ms, retention, max_bytes);
}

static bool is_changing(const struct history *history)
{
    const struct span *last = history->count ? span_at(history, history->count - 1U) : NULL;
    return history->count >= MIN_SPANS && last->until_ms == last->from_ms;
}

double history_rate(const struct history *history, size_t index)
{
    if (!is_changing(history))
        return 0;
    const struct span *last = span_at(history, history->count - 1U);
    const struct span *before = span_at(history, history->count - 2U);
    return (double)(int64_t)(last->values[index] - before->values[index]) * MS_PER_S /
           (double)(last->from_ms - before->until_ms);
}

uint64_t history_start_ms(const struct history *history)
{
    return history->count ? span_at(history, 0)->from_ms : 0;
}

/* How many spans had begun by then. */
static size_t count_begun(const struct history *history, uint64_t at_ms)
{
    size_t low = 0;
    size_t high = history->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (span_at(history, middle)->from_ms <= at_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t history_value(const struct history *history, size_t index, uint64_t at_ms,
                       struct history_reading present)
{
    size_t begun = count_begun(history, at_ms);
    if (begun == 0)
        return 0;
    const struct span *span = span_at(history, begun - 1);
    if (at_ms <= span->until_ms)
        return span->values[index];

    struct history_reading later = present;
    if (begun < history->count)
        later = (struct history_reading){span_at(history, begun)->from_ms,
                                         span_at(history, begun)->values};
    double share = (double)(at_ms - span->until_ms) / (double)(later.at_ms - span->until_ms);
    double change = (double)(int64_t)(later.values[index] - span->values[index]);
    return span->values[index] + (uint64_t)llround(share * change);
}

void history_append(struct buffer *out, const struct history *history, bool is_whole)
{
    size_t count = is_changing(history) ? MIN_SPANS : 0;
    if (is_whole)
        count = history->count;
    size_t words = span_bytes(history) / sizeof(uint64_t);
    buffer_append_u16(out, history->width);
    buffer_append_u16(out, (uint16_t)count);
    for (size_t i = (history->count - count) * words; i < history->count * words; i++)
        buffer_append_u64(out, history->spans[i]);
}

struct history history_read(struct reader *reader)
{
    struct history history = {.width = read_u16(reader)};
    size_t count = read_u16(reader);
    struct reader words = reader_of(read_bytes(reader, count * span_bytes(&history)));
    resize(&history, reader->failed ? 0 : count);
    for (size_t at = 0; at < history.count * span_bytes(&history); at += sizeof(uint64_t))
        history.spans[at / sizeof(uint64_t)] = read_u64(&words);
    return history;
}
