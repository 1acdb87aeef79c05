#include "unit.h"

#include "broker/store/message_map.h"

enum {
    UNIVERSE = 400
};

static void check_walk(struct message_map *map, struct message *const *model, struct range within)
{
    struct range rest = within;
    uint64_t seq;
    for (uint64_t expected = within.first; expected < within.end; expected++) {
        if (!model[expected])
            continue;
        assert_ptr_equal(message_map_next(map, &rest, &seq), model[expected]);
        assert_int_equal(seq, expected);
    }
    assert_null(message_map_next(map, &rest, &seq));
}

static void test_map_behaves_like_an_array(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    struct message_map map = {0};
    struct message *model[UNIVERSE] = {0};
    for (int step = 0; step < 50000; step++) {
        size_t seq = unit_rand_below(rand, UNIVERSE);
        assert_ptr_equal(message_map_get(&map, seq), model[seq]);
        /* Phases of filling and of draining, so that pages come and go. */
        if (!model[seq] && unit_rand_below(rand, 100) < (step / 5000 % 2 ? 1U : 80U)) {
            model[seq] = message_new(&(struct message_parts){0});
            message_map_put(&map, seq, model[seq]);
        } else {
            assert_ptr_equal(message_map_remove(&map, seq), model[seq]);
            g_clear_pointer(&model[seq], message_unref);
        }
        check_walk(&map, model, (struct range){unit_rand_below(rand, UNIVERSE), seq});
    }
    for (size_t seq = 0; seq < UNIVERSE; seq++) {
        message_map_remove(&map, seq);
        g_clear_pointer(&model[seq], message_unref);
    }
    message_map_free(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_map_behaves_like_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
