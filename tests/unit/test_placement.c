#include "unit.h"

#include "broker/replica/placement.h"

/* A letter for each member, counting from 1: in Sync, Behind or Joining. The first leads. */
static struct placement placement_of(const char *states)
{
    struct placement placement = {0};
    for (size_t i = 0; states[i]; i++)
        placement_set(&placement, i + 1,
                      (enum replica_state)strcspn("JBS", (char[]){states[i], 0}));
    placement_pass_lead(&placement, 1, 77);
    return placement;
}

static void test_minimum_is_half_or_a_majority_of_those_that_count(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *states;
        size_t half, majority;
    } cases[] = {{"S", 1, 1},    {"SB", 1, 2},    {"SSB", 2, 2},
                 {"SSBB", 2, 3}, {"SSSSS", 3, 3}, {"SJJ", 1, 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct placement placement = placement_of(cases[i].states);
        assert_int_equal(placement_minimum(&placement, false), cases[i].half);
        assert_int_equal(placement_minimum(&placement, true), cases[i].majority);
    }
}

static void test_demotion_stops_at_the_minimum(void **state G_GNUC_UNUSED)
{
    for (int needs_majority = 0; needs_majority <= 1; needs_majority++) {
        struct placement placement = placement_of("SSSSJ");
        for (uint64_t member = 5; member > 1; member--)
            placement_demote(&placement, member, needs_majority);
        const struct placement expected = placement_of(needs_majority ? "SSSBJ" : "SSBBJ");
        assert_true(placement_equal(&placement, &expected));
        assert_true(placement_has_minimum(&placement, needs_majority));
    }
}

static void test_members_stay_in_order_of_age_and_within_the_limit(void **state G_GNUC_UNUSED)
{
    struct placement placement = placement_of("SBS");
    placement_remove(&placement, 2);
    for (uint64_t member = 2; member < 2 * MOST_REPLICAS; member++)
        placement_set(&placement, member, REPLICA_BEHIND);
    assert_int_equal(placement.count, MOST_REPLICAS);
    assert_memory_equal(placement.members, ((uint64_t[]){1, 3, 2, 4}), 4 * sizeof(uint64_t));
    assert_false(placement_has(&placement, MOST_REPLICAS + 1));
}

static void test_epoch_outranks_version(void **state G_GNUC_UNUSED)
{
    const struct placement earlier = {.epoch = 1, .version = 9};
    assert_true(placement_is_newer(&(struct placement){.epoch = 2}, &earlier));
    assert_true(placement_is_newer(&(struct placement){.epoch = 1, .version = 10}, &earlier));
    assert_false(placement_is_newer(&earlier, &earlier));
}

static void test_only_a_whole_placement_with_a_leader_in_sync_decodes(void **state G_GNUC_UNUSED)
{
    struct placement placement = placement_of("SBJ");
    struct placement decoded;
    struct buffer bytes = {0};
    placement_encode(&bytes, &placement);
    assert_true(placement_decode(buffer_slice(&bytes), &decoded));
    assert_true(placement_equal(&decoded, &placement));
    assert_int_equal(decoded.leader, 1);
    assert_int_equal(decoded.boot, 77);
    for (size_t len = 0; len < buffer_len(&bytes); len++)
        assert_false(placement_decode(slice_of(buffer_at(&bytes, 0), len), &decoded));

    placement_pass_lead(&placement, 2, 78);
    buffer_truncate(&bytes, 0);
    placement_encode(&bytes, &placement);
    assert_false(placement_decode(buffer_slice(&bytes), &decoded));
    buffer_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_minimum_is_half_or_a_majority_of_those_that_count),
        cmocka_unit_test(test_demotion_stops_at_the_minimum),
        cmocka_unit_test(test_members_stay_in_order_of_age_and_within_the_limit),
        cmocka_unit_test(test_epoch_outranks_version),
        cmocka_unit_test(test_only_a_whole_placement_with_a_leader_in_sync_decodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
