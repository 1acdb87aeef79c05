#include "broker/node/alarms.h"

#include "lib/base/macros.h"
#include "unit.h"

/* The watermark is 400 MiB, and the disk limit 50 MiB. */
static struct alarms make_alarms(void)
{
    const struct config config = {.memory_watermark = {.is_relative = true, .share = 0.5},
                                  .disk_free_limit.bytes = 50 * MIB,
                                  .queue_memory_bytes = 256 * MIB};
    struct alarms alarms;
    alarms_init(&alarms, &config, 800 * MIB);
    return alarms;
}

static bool update(struct alarms *alarms, uint64_t now_ms, uint64_t used_mib, uint64_t queues_mib,
                   uint64_t disk_mib)
{
    return alarms_update(
        alarms, &(struct alarm_readings){now_ms, used_mib * MIB, queues_mib * MIB, disk_mib * MIB});
}

static void test_thresholds_change_while_running(void **state G_GNUC_UNUSED)
{
    struct alarms alarms = make_alarms();
    assert_false(update(&alarms, 0, 200, 0, 100));
    alarms_set_memory_watermark(&alarms, (struct memory_amount){.bytes = 100 * MIB});
    alarms_set_disk_free_limit(&alarms, (struct memory_amount){.is_relative = true, .share = 0.25});
    assert_true(update(&alarms, 50, 200, 0, 100));
    assert_true(alarms.memory && alarms.disk);

    alarms_set_memory_watermark(&alarms, (struct memory_amount){.is_relative = true, .share = 1});
    assert_true(update(&alarms, 100, 200, 0, 200));
    assert_null(alarms_reason(&alarms));
    assert_int_equal(alarms.queue_memory_limit, 200 * MIB);
}

static void test_queues_are_squeezed_while_memory_is_tight(void **state G_GNUC_UNUSED)
{
    struct alarms alarms = make_alarms();
    assert_int_equal(alarms.queue_memory_limit, 100 * MIB);
    assert_false(update(&alarms, 0, 301, 100, 50));
    assert_true(alarms.queue_memory_limit < 10 * MIB);
    assert_false(update(&alarms, 100, 200, 5, 50));
    assert_int_equal(alarms.queue_memory_limit, 100 * MIB);
}

static void test_paging_out_has_a_second_before_the_alarm(void **state G_GNUC_UNUSED)
{
    struct alarms alarms = make_alarms();
    assert_false(update(&alarms, 5000, 400, 100, 50));
    assert_false(update(&alarms, 6000, 450, 100, 50));
    assert_true(update(&alarms, 6001, 450, 100, 50));
    assert_string_equal(alarms_reason(&alarms), "low on memory");
    assert_false(update(&alarms, 6100, 401, 50, 50));
    assert_true(update(&alarms, 6200, 400, 50, 50));
    assert_null(alarms_reason(&alarms));
}

static void test_alarm_is_immediate_when_paging_out_cannot_help(void **state G_GNUC_UNUSED)
{
    struct alarms alarms = make_alarms();
    assert_false(update(&alarms, 5000, 100, 0, 50));
    assert_true(update(&alarms, 5100, 450, 49, 50));
}

static void test_each_alarm_clears_by_itself(void **state G_GNUC_UNUSED)
{
    struct alarms alarms = make_alarms();
    assert_true(update(&alarms, 0, 500, 0, 49));
    assert_string_equal(alarms_reason(&alarms), "low on disk & memory");
    assert_true(update(&alarms, 100, 100, 0, 49));
    assert_string_equal(alarms_reason(&alarms), "low on disk");
    assert_true(update(&alarms, 200, 100, 0, 50));
    assert_null(alarms_reason(&alarms));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_thresholds_change_while_running),
        cmocka_unit_test(test_queues_are_squeezed_while_memory_is_tight),
        cmocka_unit_test(test_paging_out_has_a_second_before_the_alarm),
        cmocka_unit_test(test_alarm_is_immediate_when_paging_out_cannot_help),
        cmocka_unit_test(test_each_alarm_clears_by_itself),
    };
    log_set_level(LOG_LEVEL_ERROR);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
