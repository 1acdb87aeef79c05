#include "unit.h"

#include "broker/replica/marks.h"

static void put(struct buffer *marks, struct mark mark)
{
    *marks_open(marks, mark.origin, mark.boot) = mark;
}

/* Passes `from` through its form on the wire, and frees it. */
static void pass(struct buffer *from, struct buffer *to,
                 void (*take)(struct buffer *, struct slice))
{
    struct buffer frame = {0};
    marks_encode(&frame, from);
    struct reader reader = reader_of(buffer_slice(&frame));
    take(to, read_long_string(&reader));
    assert_true(reader_finished(&reader));
    buffer_free(&frame);
    buffer_free(from);
}

static void test_a_new_boot_starts_its_origin_again(void **state G_GNUC_UNUSED)
{
    struct buffer marks = {0};
    put(&marks, (struct mark){1, 10, 5, 4});
    put(&marks, (struct mark){2, 20, 7, 0});
    assert_int_equal(marks_open(&marks, 1, 10)->seen, 5);
    assert_memory_equal(marks_open(&marks, 1, 11), (&(struct mark){1, 11, 0, 0}),
                        sizeof(struct mark));
    assert_int_equal(marks_open(&marks, 2, 20)->seen, 7);
    assert_int_equal(BUFFER_COUNT(&marks, struct mark), 2);
    buffer_free(&marks);
}

static void test_a_mirror_keeps_only_its_leaders_marks(void **state G_GNUC_UNUSED)
{
    struct buffer leader = {0};
    struct buffer mirror = {0};
    const struct mark sent = {1, 10, 5, 4};
    put(&leader, sent);
    put(&mirror, (struct mark){2, 20, 7, 0});
    pass(&leader, &mirror, marks_replace);
    assert_slice_equal(buffer_slice(&mirror), slice_of(&sent, sizeof(sent)));
    buffer_free(&mirror);
}

static void test_intersection_vouches_only_for_what_both_have_seen(void **state G_GNUC_UNUSED)
{
    struct buffer own = {0};
    struct buffer other = {0};
    for (uint64_t origin = 1; origin <= 4; origin++)
        put(&own, (struct mark){origin, 10, 5, 4});
    put(&other, (struct mark){1, 10, 3, 2});
    put(&other, (struct mark){2, 10, 9, 8});
    put(&other, (struct mark){3, 11, 9, 8});
    put(&other, (struct mark){5, 10, 9, 8});
    pass(&other, &own, marks_intersect);

    static const struct mark expected[] = {
        {1, 10, 3, 2}, {2, 10, 5, 4}, {3, 10, 0, 0}, {4, 10, 0, 0}};
    assert_slice_equal(buffer_slice(&own), slice_of(expected, sizeof(expected)));
    buffer_free(&own);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_new_boot_starts_its_origin_again),
        cmocka_unit_test(test_a_mirror_keeps_only_its_leaders_marks),
        cmocka_unit_test(test_intersection_vouches_only_for_what_both_have_seen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
