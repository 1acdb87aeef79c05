#include "broker/manage/history.h"

#include "unit.h"

#define START_MS UINT64_C(1800000000000)

enum {
    ROUND_MS = 5000,
    ROOMY = 1 << 20
};

static const struct retention retention[] = {{60, 0}, {600, 60}, {0}};

static uint64_t time_of(uint64_t round)
{
    return START_MS + round * ROUND_MS;
}

static void record_within(struct history *history, uint64_t round, uint64_t value, size_t bytes)
{
    history_record(history, (struct history_reading){time_of(round), &value}, time_of(round - 1),
                   retention, bytes);
}

static void record(struct history *history, uint64_t round, uint64_t value)
{
    record_within(history, round, value, ROOMY);
}

static uint64_t value_at(const struct history *history, uint64_t round)
{
    return history_value(history, 0, time_of(round),
                         (struct history_reading){time_of(1000), &(uint64_t){0}});
}

static void test_rate_is_that_of_the_last_round(void **state G_GNUC_UNUSED)
{
    struct history history = {.width = 1};
    record(&history, 1, 50);
    assert_true(history_rate(&history, 0) == 10);
    record(&history, 2, 50);
    assert_true(history_rate(&history, 0) == 0);
    record(&history, 3, 45);
    assert_true(history_rate(&history, 0) == -1);
    history_free(&history);
}

static void test_what_was_there_at_the_start_has_no_rate_and_no_past(void **state G_GNUC_UNUSED)
{
    struct history history = {.width = 1};
    history_record(&history, (struct history_reading){time_of(1), &(uint64_t){50}}, 0, retention,
                   ROOMY);
    assert_true(history_rate(&history, 0) == 0);
    assert_int_equal(history_start_ms(&history), time_of(1));
    history_free(&history);
}

static void test_old_readings_are_thinned_and_still_tell_the_values(void **state G_GNUC_UNUSED)
{
    struct history history = {.width = 1};
    for (uint64_t round = 1; round <= 500; round++)
        record(&history, round, round * 7);
    assert_in_range(history.count, 20, 25);
    assert_in_range(history_start_ms(&history), time_of(500 - 132), time_of(500 - 120));
    for (uint64_t round = 500 - 120; round <= 500; round++)
        assert_int_equal(value_at(&history, round), round * 7);
    history_free(&history);
}

static void test_idle_numbers_shrink_to_one_reading(void **state G_GNUC_UNUSED)
{
    struct history history = {.width = 1};
    for (uint64_t round = 1; round <= 200; round++)
        record(&history, round, MIN(round, 20));
    assert_int_equal(history.count, 1);
    record(&history, 201, 30);
    assert_true(history_rate(&history, 0) == 2);
    assert_int_equal(value_at(&history, 100), 20);
    history_free(&history);
}

static void test_without_room_only_the_rate_is_kept(void **state G_GNUC_UNUSED)
{
    struct history history = {.width = 1};
    for (uint64_t round = 1; round <= 10; round++)
        record_within(&history, round, round * 5, 0);
    assert_int_equal(history.count, 2);
    assert_true(history_rate(&history, 0) == 1);
    assert_int_equal(history_start_ms(&history), time_of(9));
    history_free(&history);
}

static void test_time_since_the_last_reading_leads_to_the_present(void **state G_GNUC_UNUSED)
{
    struct history history = {.width = 1};
    record(&history, 1, 10);
    const struct history_reading present = {time_of(3), &(uint64_t){30}};
    assert_int_equal(history_value(&history, 0, time_of(0), present), 0);
    assert_int_equal(history_value(&history, 0, time_of(2), present), 20);
    history_free(&history);
}

static void test_clock_that_is_set_back_starts_afresh(void **state G_GNUC_UNUSED)
{
    struct history history = {.width = 1};
    record(&history, 10, 10);
    record(&history, 5, 20);
    assert_true(history_rate(&history, 0) == 0);
    record(&history, 6, 25);
    assert_true(history_rate(&history, 0) == 1);
    history_free(&history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rate_is_that_of_the_last_round),
        cmocka_unit_test(test_what_was_there_at_the_start_has_no_rate_and_no_past),
        cmocka_unit_test(test_old_readings_are_thinned_and_still_tell_the_values),
        cmocka_unit_test(test_idle_numbers_shrink_to_one_reading),
        cmocka_unit_test(test_without_room_only_the_rate_is_kept),
        cmocka_unit_test(test_time_since_the_last_reading_leads_to_the_present),
        cmocka_unit_test(test_clock_that_is_set_back_starts_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
