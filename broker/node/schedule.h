/* schedule.h: when a log file rotates, in RabbitMQ's notation. */
#pragma once

#include "lib/base/error.h"

enum schedule_period {
    SCHEDULE_NEVER,
    SCHEDULE_HOURLY,
    SCHEDULE_DAILY,
    SCHEDULE_WEEKLY,
    SCHEDULE_MONTHLY
};

struct schedule {
    enum schedule_period period;
    int day; /* of the week, from Sunday's 0; or of the month, where a short one takes its last */
    int hour, minute;
};

/* Reads $H30 (hourly), $D23 (daily), $W0D23 (weekly), $M1D0 or $MLD0 (monthly), or "" (never). */
bool schedule_parse(const char *text, struct schedule *schedule, struct error *error);

/* The first of its moments after this one, in seconds since 1970. It goes by local time. */
gint64 schedule_next(const struct schedule *schedule, gint64 after_s);
