#include "unit.h"

#include "broker/node/schedule.h"

static gint64 seconds_of(const char *text)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, zone);
    return g_date_time_to_unix(time);
}

static void test_next_moment_follows_the_local_calendar(void **state G_GNUC_UNUSED)
{
    /* 2024-02-10 was a Saturday, and clocks went forward on 2024-03-31. */
    static const char *const cases[][3] = {
        {"$H30", "2024-02-10T23:29:59", "2024-02-10T23:30:00"},
        {"$H30", "2024-02-10T23:30:00", "2024-02-11T00:30:00"},
        {"$D0", "2024-02-10T00:00:00", "2024-02-11T00:00:00"},
        {"$D12H15", "2024-03-30T13:00:00", "2024-03-31T12:15:00"},
        {"$D2H30", "2024-03-30T13:00:00", "2024-03-31T03:00:00"},
        {"$W0D23", "2024-02-10T12:00:00", "2024-02-11T23:00:00"},
        {"$W6", "2024-02-10T12:00:00", "2024-02-17T00:00:00"},
        {"$M1D0", "2024-12-10T12:00:00", "2025-01-01T00:00:00"},
        {"$MLD6", "2024-02-10T12:00:00", "2024-02-29T06:00:00"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct schedule schedule;
        struct error error;
        assert_true(schedule_parse(cases[i][0], &schedule, &error));
        assert_int_equal(schedule_next(&schedule, seconds_of(cases[i][1])),
                         seconds_of(cases[i][2]));
    }
}

static void test_empty_schedule_never_comes(void **state G_GNUC_UNUSED)
{
    struct schedule schedule;
    struct error error;
    assert_true(schedule_parse("", &schedule, &error));
    assert_int_equal(schedule_next(&schedule, 0), G_MAXINT64);
}

static void test_malformed_schedule_is_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[] = {"$", "daily", "$D24", "$H60", "$W7", "$M0", "$D0W1", "$D"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct schedule schedule;
        struct error error;
        assert_false(schedule_parse(cases[i], &schedule, &error));
        assert_contains(error.text, cases[i]);
    }
}

int main(void)
{
    g_setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_next_moment_follows_the_local_calendar),
        cmocka_unit_test(test_empty_schedule_never_comes),
        cmocka_unit_test(test_malformed_schedule_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
