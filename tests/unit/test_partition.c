#include "unit.h"

#include "broker/cluster/partition.h"

/* Members are named a, b, c and so on. */
static struct roster roster;

static struct member *node(char name)
{
    return &roster.items[name - 'a'];
}

static void begin(size_t count, char self)
{
    roster.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct member *member = roster_add(&roster, i + 1);
        member->record = (struct member_record){.boot = 100 + i, .name = {(char)('a' + i)}};
        member->is_linked = true;
    }
    node(self)->is_self = true;
}

static void lose(char who, char whom)
{
    struct member_record *record = &node(who)->record;
    record->lost[record->lost_count++] = node(whom)->record.boot;
    if (node(who)->is_self) {
        node(whom)->is_linked = false;
        node(whom)->unlinked_ms = PARTITION_GRACE_MS;
    }
}

static void part(const char *side, const char *other_side)
{
    for (const char *a = side; *a; a++) {
        for (const char *b = other_side; *b; b++) {
            lose(*a, *b);
            lose(*b, *a);
        }
    }
}

static void assert_losers(const char *expected)
{
    char names[MOST_MEMBERS + 1] = "";
    partition_choose_losers(&roster);
    ROSTER_EACH (member, &roster) {
        if (member->is_loser)
            g_strlcat(names, member->record.name, sizeof(names));
    }
    assert_string_equal(names, expected);
}

static bool pauses(char self, struct cluster_config config, bool reaches_etcd)
{
    partition_choose_losers(&roster);
    return partition_reason_to_pause(&roster, node(self), &config,
                                     partition_has_lost(&roster, node(self)), reaches_etcd);
}

static const struct cluster_config minority = {.partition_mode = PARTITION_PAUSE_MINORITY};

static void test_a_record_is_read_back_and_no_part_of_one_is(void **state G_GNUC_UNUSED)
{
    const struct member_record record = {9,     MEMBER_GONE, true, false, true,   "warren@a", "::1",
                                         25672, 15672,       4,    2,     {7, 8}, 6,          9};
    struct member_record parsed;
    struct buffer forms[2] = {{0}};
    member_record_append(&forms[0], &record);
    assert_true(member_record_parse(buffer_slice(&forms[0]), &parsed));
    assert_string_equal(parsed.host, "::1");
    member_record_append(&forms[1], &parsed);
    assert_slice_equal(buffer_slice(&forms[1]), buffer_slice(&forms[0]));
    for (size_t len = 0; len < buffer_len(&forms[0]); len++) {
        struct slice prefix = unit_prefix(buffer_slice(&forms[0]), len);
        bool lacks_only_run =
            len + sizeof(record.run) == buffer_len(&forms[0]); /* as in ledger 1 */
        assert_int_equal(member_record_parse(prefix, &parsed), lacks_only_run);
        slice_free(&prefix);
    }
    buffer_free(&forms[0]);
    buffer_free(&forms[1]);
}

static void test_of_two_that_lose_only_each_other_one_loses(void **state G_GNUC_UNUSED)
{
    begin(3, 'b');
    lose('a', 'b');
    assert_losers("");
    lose('b', 'a');
    assert_losers("b");
    assert_true(partition_has_lost(&roster, node('b')));
    assert_false(pauses('b', minority, true));
    node('a')->is_linked = true;
    assert_false(partition_has_lost(&roster, node('b')));
}

static void test_the_one_with_fewer_clients_loses_unless_one_drains(void **state G_GNUC_UNUSED)
{
    begin(3, 'a');
    part("a", "b");
    node('b')->record.clients = 1;
    assert_losers("a");
    node('b')->record.is_draining = true;
    assert_losers("b");
}

static void test_the_smaller_side_loses_whatever_its_clients(void **state G_GNUC_UNUSED)
{
    begin(5, 'a');
    part("ab", "cde");
    node('a')->record.clients = node('b')->record.clients = 1000;
    assert_losers("ab");
    assert_true(pauses('a', minority, true));
}

static void test_of_equal_sides_that_reach_etcd_one_pauses(void **state G_GNUC_UNUSED)
{
    for (const char *self = "abcd"; *self; self++) {
        begin(4, *self);
        part("ac", "bd");
        assert_int_equal(pauses(*self, minority, true), *self == 'b' || *self == 'd');
    }
}

static void test_a_restart_ends_a_partition(void **state G_GNUC_UNUSED)
{
    begin(2, 'a');
    part("a", "b");
    node('b')->record.boot++;
    assert_losers("");
}

static void test_a_lone_node_pauses_only_without_etcd(void **state G_GNUC_UNUSED)
{
    begin(3, 'a');
    lose('a', 'b');
    assert_false(pauses('a', minority, false));
    lose('a', 'c');
    assert_false(pauses('a', minority, true));
    assert_true(pauses('a', minority, false));
    assert_false(pauses('a', (struct cluster_config){.partition_mode = PARTITION_IGNORE}, false));
}

static void test_members_that_ended_are_no_partition(void **state G_GNUC_UNUSED)
{
    begin(3, 'a');
    lose('a', 'b');
    lose('a', 'c');
    node('b')->is_refused = true;
    node('c')->record.state = MEMBER_STOPPED;
    assert_false(pauses('a', minority, false));
}

static void test_a_node_pauses_if_all_the_named_are_down(void **state G_GNUC_UNUSED)
{
    struct cluster_config config = {.partition_mode = PARTITION_PAUSE_IF_ALL_DOWN,
                                    .needed_nodes = (char *[]){"b", "c", NULL}};
    begin(4, 'a');
    lose('a', 'b');
    assert_false(pauses('a', config, true));
    lose('a', 'c');
    assert_true(pauses('a', config, true));
    config.needed_nodes = (char *[]){"a", "b", NULL};
    assert_false(pauses('a', config, true));
    config.needed_nodes = (char *[]){"not yet a member", NULL};
    assert_false(pauses('a', config, true));
}

static void test_a_member_is_given_up_only_when_nobody_hears_it(void **state G_GNUC_UNUSED)
{
    begin(3, 'a');
    lose('a', 'c');
    node('c')->unanswered_ms = PARTITION_GONE_MS;
    assert_false(partition_should_give_up(&roster, node('a'), node('c')));
    lose('b', 'c');
    assert_true(partition_should_give_up(&roster, node('a'), node('c')));

    node('c')->unanswered_ms = PARTITION_GONE_IF_REFUSED_MS;
    assert_false(partition_should_give_up(&roster, node('a'), node('c')));
    node('c')->is_refused = true;
    assert_true(partition_should_give_up(&roster, node('a'), node('c')));
    lose('c', 'a'); /* so it is a firewall that refuses */
    assert_false(partition_should_give_up(&roster, node('a'), node('c')));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_record_is_read_back_and_no_part_of_one_is),
        cmocka_unit_test(test_of_two_that_lose_only_each_other_one_loses),
        cmocka_unit_test(test_the_one_with_fewer_clients_loses_unless_one_drains),
        cmocka_unit_test(test_the_smaller_side_loses_whatever_its_clients),
        cmocka_unit_test(test_of_equal_sides_that_reach_etcd_one_pauses),
        cmocka_unit_test(test_a_restart_ends_a_partition),
        cmocka_unit_test(test_a_lone_node_pauses_only_without_etcd),
        cmocka_unit_test(test_members_that_ended_are_no_partition),
        cmocka_unit_test(test_a_node_pauses_if_all_the_named_are_down),
        cmocka_unit_test(test_a_member_is_given_up_only_when_nobody_hears_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
