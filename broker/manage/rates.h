/* rates.h: measures as the API shows them: each beside its `_details`, which hold its rate and,
 * if the query asks for a range, samples of its past. */
#pragma once

#include "broker/manage/shape.h"

/* One thing's measures, now and before. It is valid for this turn. */
struct series {
    struct measures present;
    const struct history *history;
    enum measure first; /* in the history */
};

void series_read(struct series *series, const struct manage *manage, enum subject subject,
                 void *object);

/* This node's series and then the other members', if the call has gathered their shares. Returns
 * how many. */
size_t series_read_all(struct series parts[MOST_MEMBERS], const struct call *call,
                       enum subject subject, void *object);

/* Reads the query's lengths_age, lengths_incr and so on into the call, or fails it. */
bool rates_read_ranges(struct call *call);

/* Adds the measures from `first` to `last`, each summed over the parts, and returns `object`. */
json_t *rates_add(json_t *object, const struct call *call, const struct series *parts, size_t count,
                  enum measure first, enum measure last);

/* Fields of a shape whose objects are of that subject. */
#define MEASURE_VARIANT(subject, measure) ((measure)*SUBJECTS + (subject))
#define COUNT_FIELD(name, subject, measure, field_flags)                                           \
    {                                                                                              \
        name, .count = rates_get_count, .flags = FIELD_STAT | (field_flags),                       \
              .variant = MEASURE_VARIANT(subject, measure)                                         \
    }
#define RATE_FIELDS(name, subject, measure, field_flags)                                           \
    COUNT_FIELD(name, subject, measure, field_flags),                                              \
    {                                                                                              \
        name "_details", .json = rates_get_details, .flags = FIELD_STAT,                           \
                         .variant = MEASURE_VARIANT(subject, measure)                              \
    }
/* Left out until a message has passed, as in RabbitMQ. `first` is the first measure in it. */
#define MESSAGE_STATS_FIELD(subject, first)                                                        \
    {                                                                                              \
        "message_stats", .json = rates_get_message_stats, .flags = FIELD_STAT,                     \
                         .variant = MEASURE_VARIANT(subject, first)                                \
    }
/* Traffic is not counted for each pair of things, as with RabbitMQ's rates_mode = basic. */
#define NO_PAIRS_FIELD(name)                                                                       \
    {                                                                                              \
        name, .json = rates_get_no_pairs, .flags = FIELD_STAT | FIELD_DETAIL                       \
    }

int64_t rates_get_count(const struct row *row);
json_t *rates_get_details(const struct row *row);
json_t *rates_get_message_stats(const struct row *row);
json_t *rates_get_no_pairs(const struct row *row);
