#include "unit.h"

#include "broker/store/range_set.h"

enum {
    UNIVERSE = 200
};

static struct range random_range(GRand *rand)
{
    uint64_t first = unit_rand_below(rand, UNIVERSE);
    uint64_t len = unit_rand_below(rand, g_rand_boolean(rand) ? 3 : 40);
    return (struct range){first, MIN(first + len, UNIVERSE)};
}

static uint64_t count_members(const bool *members, struct range range)
{
    uint64_t count = 0;
    for (uint64_t i = range.first; i < range.end; i++)
        count += members[i];
    return count;
}

static void check_runs(const struct range_set *set, const bool *members)
{
    uint64_t seen = 0;
    for (struct range rest = RANGE_ALL, run; range_set_next(set, &rest, &run);) {
        if (seen == 0)
            assert_int_equal(range_set_min(set), run.first);
        assert_int_equal(count_members(members, run), run.end - run.first);
        assert_false(members[run.end]);
        seen += run.end - run.first;
    }
    assert_int_equal(seen, count_members(members, (struct range){0, UNIVERSE}));
    assert_int_equal(set->count, seen);
}

static void test_set_behaves_like_an_array_of_flags(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    struct range_set set = {0};
    bool members[UNIVERSE + 1] = {0};
    for (int step = 0; step < 50000; step++) {
        /* Phases of filling and of draining, so that the set is often empty and often whole. */
        bool adds = unit_rand_below(rand, 20) < (step / 500 % 3 == 0 ? 1U : 12U);
        struct range range = random_range(rand);
        uint64_t present = count_members(members, range);
        assert_int_equal(range_set_count(&set, range), present);
        assert_int_equal(range_set_overlaps(&set, range), present > 0);
        if (adds)
            assert_int_equal(range_set_add(&set, range), range.end - range.first - present);
        else
            assert_int_equal(range_set_remove(&set, range), present);
        memset(members + range.first, adds, range.end - range.first);
        check_runs(&set, members);
    }
    range_set_free(&set);
}

static void test_runs_that_another_set_lacks_are_found(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    for (int round = 0; round < 2000; round++) {
        struct range_set sets[2] = {0};
        for (size_t left = unit_rand_below(rand, 24); left > 0; left--)
            range_set_add(&sets[g_rand_boolean(rand)], random_range(rand));
        const struct range within = g_rand_boolean(rand) ? RANGE_ALL : random_range(rand);

        bool found[UNIVERSE] = {0};
        for (struct range rest = within, run;
             range_set_next_not_in(&sets[0], &sets[1], &rest, &run);) {
            assert_in_range(run.end, run.first + 1, UNIVERSE);
            assert_int_equal(count_members(found, run), 0);
            memset(found + run.first, true, run.end - run.first);
        }
        for (uint64_t i = 0; i < UNIVERSE; i++)
            assert_int_equal(found[i], i >= within.first && i < within.end &&
                                           range_set_overlaps(&sets[0], range_of_one(i)) &&
                                           !range_set_overlaps(&sets[1], range_of_one(i)));
        range_set_free(&sets[0]);
        range_set_free(&sets[1]);
    }
}

static void test_huge_range_costs_no_more_than_a_small_one(void **state G_GNUC_UNUSED)
{
    struct range_set set = {0};
    assert_int_equal(range_set_add(&set, RANGE_ALL), UINT64_MAX);
    assert_int_equal(range_set_remove(&set, (struct range){1, UINT64_MAX - 1}), UINT64_MAX - 2);
    assert_int_equal(range_set_count(&set, RANGE_ALL), 2);
    range_set_free(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_set_behaves_like_an_array_of_flags),
        cmocka_unit_test(test_runs_that_another_set_lacks_are_found),
        cmocka_unit_test(test_huge_range_costs_no_more_than_a_small_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
