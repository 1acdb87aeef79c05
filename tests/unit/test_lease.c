#include "unit.h"

#include "broker/cluster/lease.h"

enum {
    START_MS = 100000,
    LAPSE_MS = LEASE_MS + LEASE_MARGIN_MS
};

/* The first member is this node. */
static struct roster roster;
static struct lease lease;

static void begin(size_t count)
{
    lease_free(&lease);
    lease = (struct lease){0};
    roster.count = 0;
    for (size_t i = 0; i < count; i++)
        roster_add(&roster, i + 1)->is_self = i == 0;
}

static void hear(size_t index, struct lease_beat beat)
{
    lease_note_beat(&lease, &roster.items[index], &beat);
}

static uint64_t settled_at(uint64_t now_ms)
{
    lease_settle(&lease, &roster, now_ms);
    return lease.settled;
}

static void test_etcd_alone_gives_a_lease(void **state G_GNUC_UNUSED)
{
    begin(3);
    assert_int_equal(lease_end_ms(&roster, 0), 0);
    assert_int_equal(lease_end_ms(&roster, START_MS), START_MS + LEASE_MS);
}

static void test_a_majority_gives_a_lease_from_its_oldest_grant(void **state G_GNUC_UNUSED)
{
    begin(5);
    hear(1, (struct lease_beat){.echo_ms = START_MS + 300});
    assert_int_equal(lease_end_ms(&roster, 0), 0);
    hear(2, (struct lease_beat){.echo_ms = START_MS + 200});
    hear(3, (struct lease_beat){.echo_ms = START_MS});
    assert_int_equal(lease_end_ms(&roster, 0), START_MS + 200 + LEASE_MS);
}

static void test_half_is_no_majority(void **state G_GNUC_UNUSED)
{
    begin(4);
    hear(1, (struct lease_beat){.echo_ms = START_MS});
    assert_int_equal(lease_end_ms(&roster, 0), 0);
}

static void test_the_only_member_needs_nobody(void **state G_GNUC_UNUSED)
{
    begin(1);
    assert_true(lease_end_ms(&roster, 0) > START_MS);
    lease_note_applied(&lease, 7, 7, START_MS);
    assert_int_equal(settled_at(START_MS), 7);
}

static void test_a_node_that_is_behind_gets_no_grant_from_anyone(void **state G_GNUC_UNUSED)
{
    begin(3);
    lease_note_applied(&lease, 5, 5, START_MS);
    hear(1, (struct lease_beat){.known = 6, .echo_ms = START_MS});
    hear(2, (struct lease_beat){.known = 5, .echo_ms = START_MS});
    assert_int_equal(lease_end_ms(&roster, 0), 0);
    lease_note_applied(&lease, 6, 6, START_MS);
    hear(2, (struct lease_beat){.known = 5, .echo_ms = START_MS});
    assert_int_equal(lease_end_ms(&roster, 0), START_MS + LEASE_MS);
}

static void test_a_change_is_settled_once_all_have_applied_it(void **state G_GNUC_UNUSED)
{
    begin(3);
    lease_note_applied(&lease, 5, 5, START_MS);
    lease_note_applied(&lease, 8, 8, START_MS);
    hear(1, (struct lease_beat){.applied = 8, .known = 8});
    assert_int_equal(settled_at(START_MS), 0);
    hear(2, (struct lease_beat){.applied = 6, .known = 8});
    assert_int_equal(settled_at(START_MS), 5);
}

static void test_a_lease_is_waited_out_from_when_a_majority_knows(void **state G_GNUC_UNUSED)
{
    begin(3);
    lease_note_applied(&lease, 5, 5, START_MS);
    assert_int_equal(settled_at(START_MS), 0);
    hear(1, (struct lease_beat){.applied = 5, .known = 5});
    assert_int_equal(settled_at(START_MS + 1000), 0);
    assert_int_equal(settled_at(START_MS + 1000 + LAPSE_MS - 1), 0);
    assert_int_equal(settled_at(START_MS + 1000 + LAPSE_MS), 5);
}

static void test_without_a_majority_a_change_waits_longest(void **state G_GNUC_UNUSED)
{
    begin(3);
    lease_note_applied(&lease, 5, 5, START_MS);
    assert_int_equal(settled_at(START_MS), 0);
    assert_int_equal(settled_at(START_MS + LEASE_LONGEST_WAIT_MS - 1), 0);
    assert_int_equal(settled_at(START_MS + LEASE_LONGEST_WAIT_MS), 5);
}

static void test_a_member_that_is_gone_is_waited_out_only_once(void **state G_GNUC_UNUSED)
{
    begin(2);
    roster.items[1].record.state = MEMBER_GONE;
    roster.items[1].revision = 5;
    lease_note_applied(&lease, 5, 5, START_MS);
    assert_int_equal(settled_at(START_MS), 0);
    lease_note_applied(&lease, 6, 6, START_MS + LAPSE_MS - 1);
    assert_int_equal(settled_at(START_MS + LAPSE_MS - 1), 0);
    assert_int_equal(settled_at(START_MS + LAPSE_MS), 6);
}

static void test_a_member_that_has_stopped_is_not_waited_for(void **state G_GNUC_UNUSED)
{
    begin(2);
    roster.items[1].record.state = MEMBER_STOPPED;
    lease_note_applied(&lease, 5, 5, START_MS);
    assert_int_equal(settled_at(START_MS), 5);
}

static void test_a_member_vouches_for_one_that_this_node_cannot_hear(void **state G_GNUC_UNUSED)
{
    begin(3);
    lease_note_applied(&lease, 5, 5, START_MS);
    hear(1, (struct lease_beat){.applied = 9, .known = 9, .settled = 9});
    assert_int_equal(settled_at(START_MS), 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_etcd_alone_gives_a_lease),
        cmocka_unit_test(test_a_majority_gives_a_lease_from_its_oldest_grant),
        cmocka_unit_test(test_half_is_no_majority),
        cmocka_unit_test(test_the_only_member_needs_nobody),
        cmocka_unit_test(test_a_node_that_is_behind_gets_no_grant_from_anyone),
        cmocka_unit_test(test_a_change_is_settled_once_all_have_applied_it),
        cmocka_unit_test(test_a_lease_is_waited_out_from_when_a_majority_knows),
        cmocka_unit_test(test_without_a_majority_a_change_waits_longest),
        cmocka_unit_test(test_a_member_that_is_gone_is_waited_out_only_once),
        cmocka_unit_test(test_a_member_that_has_stopped_is_not_waited_for),
        cmocka_unit_test(test_a_member_vouches_for_one_that_this_node_cannot_hear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
