#include "unit.h"

#include "broker/manage/sorter.h"
#include "lib/base/order.h"

/* An object is its place in an array of keys, so ties can be checked too. */
static int order_by_key_then_place(const void *a, const void *b)
{
    const uint16_t *first = *(const uint16_t *const *)a;
    const uint16_t *second = *(const uint16_t *const *)b;
    int order = order_u64(*first, *second);
    return order ? order : order_u64((uintptr_t)first, (uintptr_t)second);
}

static void test_any_window_holds_what_a_full_sort_would(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    for (int round = 0; round < 200; round++) {
        size_t count = unit_rand_below(rand, 5000);
        size_t variety = 1 + unit_rand_below(rand, round % 2 ? 3 : UINT16_MAX);
        uint16_t *keys = g_new(uint16_t, count + 1);
        uint16_t **expected = g_new(uint16_t *, count + 1);
        struct sorter sorter = {0};
        for (size_t i = 0; i < count; i++) {
            keys[i] = (uint16_t)unit_rand_below(rand, variety);
            expected[i] = &keys[i];
            buffer_append_u16(&sorter.keys, keys[i]);
            sorter_add(&sorter, &keys[i]);
        }
        qsort(expected, count, sizeof(*expected), order_by_key_then_place);

        size_t first = unit_rand_below(rand, count + 1);
        size_t end = first + unit_rand_below(rand, count - first + 1);
        bool is_reversed = g_rand_boolean(rand);
        sorter_start(&sorter, first, end, is_reversed);
        while (!sorter_step(&sorter))
            continue;
        for (size_t i = first; i < end; i++)
            assert_ptr_equal(sorter_object(&sorter, i), expected[is_reversed ? count - 1 - i : i]);
        sorter_free(&sorter);
        g_free(expected);
        g_free(keys);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_window_holds_what_a_full_sort_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
