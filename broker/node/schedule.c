#include "broker/node/schedule.h"

enum {
    LAST_DAY = 31,
    DAYS_PER_WEEK = 7
};

/* Reads the letter and its number, if the text goes on with them. */
static bool take_part(const char **text, char letter, int min, int max, int *number)
{
    if (**text != letter || !g_ascii_isdigit((*text)[1]))
        return false;
    char *end;
    gint64 value = g_ascii_strtoll(*text + 1, &end, 10);
    if (value < min || value > max)
        return false;
    *number = (int)value;
    *text = end;
    return true;
}

static enum schedule_period take_day(const char **text, int *day)
{
    if (take_part(text, 'W', 0, DAYS_PER_WEEK - 1, day))
        return SCHEDULE_WEEKLY;
    if (g_ascii_strncasecmp(*text, "ML", 2) == 0) {
        *text += 2;
        *day = LAST_DAY;
        return SCHEDULE_MONTHLY;
    }
    return take_part(text, 'M', 1, LAST_DAY, day) ? SCHEDULE_MONTHLY : SCHEDULE_NEVER;
}

bool schedule_parse(const char *text, struct schedule *schedule, struct error *error)
{
    *schedule = (struct schedule){0};
    const char *rest = text + (*text == '$');
    schedule->period = take_day(&rest, &schedule->day);
    if (take_part(&rest, 'D', 0, 23, &schedule->hour))
        schedule->period = MAX(schedule->period, SCHEDULE_DAILY);
    if (take_part(&rest, 'H', 0, 59, &schedule->minute))
        schedule->period = MAX(schedule->period, SCHEDULE_HOURLY);
    return !*text || (!*rest && schedule->period != SCHEDULE_NEVER) ||
           error_set(error, "'%s' is not a schedule such as $D0, $W0D23 or $M1D0", text);
}

static bool is_its_day(const struct schedule *schedule, GDateTime *time)
{
    if (schedule->period == SCHEDULE_WEEKLY)
        return g_date_time_get_day_of_week(time) % DAYS_PER_WEEK == schedule->day;
    int days = g_date_get_days_in_month((GDateMonth)g_date_time_get_month(time),
                                        (GDateYear)g_date_time_get_year(time));
    return schedule->period != SCHEDULE_MONTHLY ||
           g_date_time_get_day_of_month(time) == MIN(schedule->day, days);
}

gint64 schedule_next(const struct schedule *schedule, gint64 after_s)
{
    bool is_hourly = schedule->period == SCHEDULE_HOURLY;
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_local(after_s);
    for (int step = 0; start && schedule->period != SCHEDULE_NEVER; step++) {
        g_autoptr(GDateTime) near =
            is_hourly ? g_date_time_add_hours(start, step) : g_date_time_add_days(start, step);
        g_autoptr(GDateTime) moment = g_date_time_new_local(
            g_date_time_get_year(near), g_date_time_get_month(near),
            g_date_time_get_day_of_month(near),
            is_hourly ? g_date_time_get_hour(near) : schedule->hour, schedule->minute, 0);
        if (is_its_day(schedule, near) && g_date_time_to_unix(moment) > after_s)
            return g_date_time_to_unix(moment);
    }
    return G_MAXINT64;
}
