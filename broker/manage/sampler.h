/* sampler.h: reads the measures of everything at each interval, in slices, and keeps their history.
 *
 * What has never been used has no history, and what is idle soon has only its last reading. The
 * active things of one subject share a fixed amount of memory, beyond two readings each. */
#pragma once

#include "broker/manage/history.h"
#include "broker/manage/measures.h"

struct sampler;

/* A history holds the measures from `first` to `last`. */
struct sampling {
    enum measure first, last;
    const struct retention *retention;
};
extern const struct sampling samplings[SUBJECTS];

struct sampler *sampler_new(struct manage *manage);
void sampler_free(struct sampler *sampler);

/* Borrowed for this turn. It is empty if there is none. */
const struct history *sampler_history(const struct sampler *sampler, const void *object);

/* Must be called before a subject is freed. */
void sampler_forget(struct sampler *sampler, const void *object);

/* Begins every history anew. */
void sampler_reset(struct sampler *sampler);

size_t sampler_bytes(const struct sampler *sampler);
