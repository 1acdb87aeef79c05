#include "unit.h"

#include "cli/perf/confirms.h"
#include "cli/perf/histogram.h"

static void test_confirms_are_counted_in_any_order_but_only_once(void **state G_GNUC_UNUSED)
{
    struct confirms confirms = {0};
    struct error error;
    confirms_expect(&confirms, 5);
    assert_true(confirms_settle(&confirms, 3, false, &error));
    assert_false(confirms_settle(&confirms, 3, false, &error));
    assert_int_equal(confirms.outstanding, 4);

    assert_true(confirms_settle(&confirms, 4, true, &error));
    assert_false(confirms_settle(&confirms, 1, false, &error));
    assert_false(confirms_settle(&confirms, 6, true, &error));
    assert_int_equal(confirms.outstanding, 1);
    confirms_free(&confirms);
}

static void test_percentiles_are_at_most_one_percent_high(void **state G_GNUC_UNUSED)
{
    for (uint64_t step = 1; step < UINT64_MAX / 10000; step *= 7) {
        g_autofree struct histogram *histogram = g_new0(struct histogram, 1);
        assert_int_equal(histogram_percentile(histogram, 50), 0);
        for (uint64_t i = 1; i <= 1000; i++)
            histogram_add(histogram, i * step);
        assert_in_range(histogram_percentile(histogram, 50), 500 * step, 505 * step);
        assert_in_range(histogram_percentile(histogram, 99), 990 * step, 1000 * step);
        assert_int_equal(histogram_percentile(histogram, 100), 1000 * step);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_confirms_are_counted_in_any_order_but_only_once),
        cmocka_unit_test(test_percentiles_are_at_most_one_percent_high),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
