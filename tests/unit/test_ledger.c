#include "ledger_rig.h"

#include "lib/base/clock.h"

struct tally {
    size_t outcomes[3], total;
};

static void count_outcome(void *context, struct slice name G_GNUC_UNUSED, enum swap_outcome outcome)
{
    struct tally *tally = context;
    tally->outcomes[outcome]++;
    tally->total++;
}

static void swap_member(struct ledger_node *node, const char *name, uint64_t family_revision,
                        struct tally *tally)
{
    ledger_swap(node->ledger, &(struct ledger_swap){.family = LEDGER_MEMBERS,
                                                    .name = slice_of_string(name),
                                                    .value = slice_of_string(node->directory),
                                                    .family_revision = family_revision,
                                                    .ended = count_outcome,
                                                    .context = tally});
}

static struct catalog *open_alone(struct ledger_node *node)
{
    g_autofree char *directory = g_build_filename(node->directory, "catalog", NULL);
    struct error error;
    return catalog_open(directory, &node->options.catalog, &error);
}

static uint64_t change_alone(struct ledger_node *node, struct change change)
{
    struct catalog *catalog = open_alone(node);
    struct verdict verdict;
    verdict_ask(&verdict, catalog, change);
    assert_int_equal(verdict_await(&verdict, node->rig->loop), 0);
    catalog_free(catalog);
    return verdict.id;
}

static void declare_many_alone(struct ledger_node *node, int count)
{
    struct catalog *catalog = open_alone(node);
    struct verdict last;
    for (int i = 0; i < count; i++) {
        if (i > 0)
            catalog_abandon(&last.waiter);
        verdict_ask(&last, catalog, queue_declaration(""));
    }
    verdict_await(&last, node->rig->loop);
    catalog_free(catalog);
}

static void note_reseeded(void *done, const char *failure)
{
    assert_null(failure);
    *(bool *)done = true;
}

static void reseed(struct ledger_node *node, bool forces)
{
    struct error error = {0};
    bool done = false;
    ledger_reseed(node->ledger, forces, note_reseeded, &done, &error);
    assert_string_equal(error.text, "");
    TURN_UNTIL(node->rig->loop, done);
}

static void assert_will_not_reseed(struct ledger_node *node, const char *reason)
{
    struct error error;
    assert_false(ledger_reseed(node->ledger, false, note_reseeded, NULL, &error));
    assert_contains(error.text, reason);
}

static void await_contradiction(struct ledger_node *node, const char *reason)
{
    TURN_UNTIL(node->rig->loop, strstr(ledger_reason(node->ledger), reason));
    assert_int_equal(ledger_state(node->ledger), LEDGER_CONTRADICTED);
}

static void test_one_of_several_new_nodes_founds_the_cluster(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    const struct user *founded = catalog_find_user(rig->a->catalog, SLICE("guest"));
    for (size_t i = 0; i < RIG_NODES; i++) {
        const struct ledger_node *node = &rig->nodes[i];
        assert_int_equal(ledger_cluster_id(node->ledger), ledger_cluster_id(rig->a->ledger));
        assert_int_equal(ledger_definitions_revision(node->ledger),
                         ledger_definitions_revision(rig->a->ledger));
        assert_int_equal(catalog_authenticate(node->catalog, SLICE("guest"), SLICE("guest"))
                             ->entry.definition.id,
                         founded->entry.definition.id);
    }
}

static void test_standalone_node_brings_its_definitions_and_its_proofs(void **state)
{
    struct ledger_rig *rig = *state;
    uint64_t kept = change_alone(rig->b, queue_declaration("kept"));
    uint64_t deleted = change_alone(rig->b, queue_declaration("deleted"));
    change_alone(rig->b, queue_deletion("deleted"));
    ledger_node_start(rig->b);
    ledger_node_start(rig->a);

    const struct queue_definition *queue = ledger_node_queue(rig->a, "kept");
    assert_int_equal(queue->base.definition.id, kept);
    assert_slice_equal(queue->base.home, SLICE("alone on 2"));
    assert_true(catalog_proves_deleted(rig->a->catalog, deleted));
    assert_false(catalog_proves_deleted(rig->a->catalog, kept));
    assert_false(catalog_proves_deleted(rig->a->catalog, deleted + 1));
}

static void test_founding_that_breaks_off_keeps_others_waiting_and_is_redone(void **state)
{
    struct ledger_rig *rig = *state;
    declare_many_alone(rig->relayed, 1000);
    ledger_node_open(rig->relayed);
    TURN_UNTIL(rig->loop, rig->relay.writes == 2);
    ledger_node_stop(rig->relayed);

    ledger_node_open(rig->a);
    TURN_UNTIL(rig->loop, strstr(ledger_reason(rig->a->ledger), "another node to finish"));
    ledger_node_start(rig->relayed);
    ledger_node_await(rig->a, LEDGER_UP);
    assert_int_equal(g_hash_table_size(catalog_find_vhost(rig->a->catalog, SLICE("/"))->queues),
                     1000);
}

static void test_node_with_definitions_of_its_own_is_refused_and_keeps_them(void **state)
{
    struct ledger_rig *rig = *state;
    ledger_node_start(rig->a);
    uint64_t id = change_alone(rig->b, queue_declaration("mine"));
    change_alone(rig->relayed, (struct change){.kind = CHANGE_PUT_ENTRY,
                                               .entry_kind = DEFINITION_USER,
                                               .name = SLICE("guest"),
                                               .document = SLICE("{\"password\":\"new\"}"),
                                               .merges = true});
    for (struct ledger_node *node = rig->b; node <= rig->relayed; node++) {
        ledger_node_open(node);
        ledger_node_await(node, LEDGER_REFUSED);
        assert_contains(ledger_reason(node->ledger), "reset");
        ledger_node_stop(node);
    }
    assert_int_equal(change_alone(rig->b, queue_declaration("mine")), id);
}

static void test_one_rival_swap_wins_and_the_losers_learn_its_value(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    struct tally tally = {0};
    for (size_t i = 0; i < 2 * RIG_NODES; i++)
        swap_member(&rig->nodes[i % RIG_NODES], "key", 0, &tally);
    TURN_UNTIL(rig->loop, tally.total == 2 * RIG_NODES);
    assert_int_equal(tally.outcomes[SWAP_WON], 1);
    assert_int_equal(tally.outcomes[SWAP_UNKNOWN], 0);
    const struct ledger_record won = ledger_read(rig->a->ledger, LEDGER_MEMBERS, SLICE("key"));
    for (size_t i = 0; i < RIG_NODES; i++) {
        const struct ledger_record seen =
            ledger_read(rig->nodes[i].ledger, LEDGER_MEMBERS, SLICE("key"));
        assert_slice_equal(seen.value, won.value);
        assert_int_equal(seen.revision, won.revision);
    }
}

static void test_swap_can_lose_to_any_write_in_its_family(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    struct tally tally = {0};
    swap_member(rig->a, "one", ledger_applied(rig->a->ledger), &tally);
    swap_member(rig->a, "two", ledger_applied(rig->a->ledger), &tally);
    swap_member(rig->b, "three", ledger_applied(rig->b->ledger), &tally);
    TURN_UNTIL(rig->loop, tally.total == 3);
    assert_int_equal(tally.outcomes[SWAP_WON], 1);
}

static void test_thousands_of_swaps_at_once_all_win(void **state)
{
    struct ledger_rig *rig = *state;
    ledger_node_start(rig->a);
    struct tally tally = {0};
    uint64_t start_ns = clock_monotonic_ns();
    for (uint64_t i = 0; i < 10000; i++)
        swap_member(rig->a, ledger_name_of_id(i).text, 0, &tally);
    TURN_UNTIL(rig->loop, tally.total == 10000);
    print_message("10,000 swaps took %.2f s\n", (double)(clock_monotonic_ns() - start_ns) / 1e9);
    assert_int_equal(tally.outcomes[SWAP_WON], 10000);
    ledger_node_start(rig->b);
    assert_int_equal(ledger_node_count(rig->b, LEDGER_MEMBERS), 10000);
}

static void test_swap_without_a_reply_is_unknown_until_the_watch_tells(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    uint64_t queue = ledger_node_change(rig->a, queue_declaration("q"));
    rig->relay.mode = RELAY_LOSES_REPLIES;
    assert_int_equal(ledger_node_place(rig->relayed, queue, "landed"), SWAP_UNKNOWN);
    ledger_node_await(rig->relayed, LEDGER_DOWN);
    assert_int_equal(ledger_node_place(rig->relayed, queue, "never sent"), SWAP_UNKNOWN);

    rig->relay.mode = RELAY_PASSES;
    relay_disconnect(&rig->relay);
    ledger_node_catch_up(rig->relayed);
    assert_slice_equal(ledger_node_placement(rig->relayed, queue).value, SLICE("landed"));
}

static void test_placement_goes_with_its_queue_even_if_it_is_written_late(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    uint64_t kept = ledger_node_change(rig->a, queue_declaration("kept"));
    uint64_t placed = ledger_node_change(rig->a, queue_declaration("placed"));
    uint64_t late = ledger_node_change(rig->a, queue_declaration("late"));
    ledger_node_place(rig->a, kept, "x");
    ledger_node_place(rig->a, placed, "x");
    ledger_node_change(rig->b, queue_deletion("placed"));
    ledger_node_change(rig->b, queue_deletion("late"));
    assert_int_equal(ledger_node_place(rig->a, late, "x"), SWAP_WON);
    TURN_UNTIL(rig->loop, ledger_node_count(rig->a, LEDGER_PLACEMENTS) == 1);
    assert_slice_equal(ledger_node_placement(rig->a, kept).value, SLICE("x"));
}

static void note_reply(void *outcome, const struct etcd_reply *reply)
{
    *(int *)outcome = (int)reply->outcome;
}

static void ignore_pairs(void *context G_GNUC_UNUSED, const struct etcd_pair *pairs G_GNUC_UNUSED,
                         size_t count G_GNUC_UNUSED)
{
}

static struct etcd *connect_directly(struct ledger_rig *rig)
{
    return etcd_new(&(struct etcd_options){
        .loop = rig->loop, .endpoints = (const char *const[]){rig->server.endpoint, NULL}});
}

static bool is_compacted(struct ledger_rig *rig, uint64_t revision)
{
    struct etcd *etcd = connect_directly(rig);
    int outcome = -1;
    etcd_list(etcd, SLICE("none"), revision, ignore_pairs, note_reply, &outcome);
    TURN_UNTIL(rig->loop, outcome >= 0);
    etcd_free(etcd);
    return outcome == ETCD_COMPACTED;
}

static void write_directly(struct ledger_rig *rig, struct etcd_transaction *transaction)
{
    struct etcd *etcd = connect_directly(rig);
    int outcome = -1;
    etcd_transact(etcd, transaction, 5000, note_reply, &outcome);
    TURN_UNTIL(rig->loop, outcome == ETCD_ANSWERED);
    etcd_free(etcd);
}

static void test_node_that_missed_compacted_history_catches_up(void **state)
{
    ((struct ledger_rig *)*state)->a->options.history_ms = 50;
    struct ledger_rig *rig = ledger_rig_start_all(state);
    uint64_t deleted = ledger_node_change(rig->a, queue_declaration("deleted"));
    ledger_node_change(rig->a, queue_declaration("replaced"));
    ledger_node_change(rig->a, queue_declaration("kept"));
    ledger_node_catch_up(rig->relayed);
    const struct queue_definition *kept = ledger_node_queue(rig->relayed, "kept");

    rig->relay.mode = RELAY_LOSES_REPLIES;
    relay_disconnect(&rig->relay);
    ledger_node_change(rig->a, queue_deletion("deleted"));
    ledger_node_change(rig->a, queue_deletion("replaced"));
    uint64_t replacement = ledger_node_change(rig->a, queue_declaration("replaced"));
    TURN_UNTIL(rig->loop, is_compacted(rig, ledger_applied(rig->a->ledger) - 1));

    rig->relay.mode = RELAY_PASSES;
    relay_disconnect(&rig->relay);
    ledger_node_catch_up(rig->relayed);
    assert_true(catalog_proves_deleted(rig->relayed->catalog, deleted));
    assert_int_equal(ledger_node_queue(rig->relayed, "replaced")->base.definition.id, replacement);
    assert_ptr_equal(ledger_node_queue(rig->relayed, "kept"), kept);
    assert_int_equal(ledger_applied(rig->relayed->ledger), ledger_applied(rig->a->ledger));
}

static void test_wiped_etcd_counts_as_down_until_a_disc_node_reseeds_it(void **state)
{
    ((struct ledger_rig *)*state)->b->options.keeps_copy = false;
    struct ledger_rig *rig = ledger_rig_start_all(state);
    uint64_t placed = ledger_node_change(rig->a, queue_declaration("placed"));
    uint64_t at_home = ledger_node_change(rig->a, queue_declaration("at home"));
    ledger_node_place(rig->a, placed, "moved");
    uint64_t old_revision = ledger_node_placement(rig->a, placed).revision;
    assert_will_not_reseed(rig->a, "needs no reseeding");

    etcd_server_wipe(&rig->server);
    assert_int_equal(ledger_node_place(rig->a, at_home, "unrecorded"), SWAP_UNKNOWN);
    ledger_node_stop(rig->b);
    ledger_node_open(rig->b);
    for (size_t i = 0; i < RIG_NODES; i++)
        await_contradiction(&rig->nodes[i], "lost the cluster's keys");
    const struct queue_definition *kept = ledger_node_queue(rig->relayed, "placed");
    assert_will_not_reseed(rig->b, "disc node");

    reseed(rig->a, false);
    for (struct ledger_node *node = rig->nodes; node < rig->nodes + RIG_NODES; node++) {
        ledger_node_await(node, LEDGER_UP);
        assert_slice_equal(ledger_node_placement(node, placed).value, SLICE("after moved"));
        assert_slice_equal(ledger_node_placement(node, at_home).value, SLICE("after home"));
        assert_true(ledger_node_placement(node, placed).revision > old_revision);
    }
    assert_ptr_equal(ledger_node_queue(rig->relayed, "placed"), kept);
    assert_int_equal(ledger_node_place(rig->b, placed, "again"), SWAP_WON);
    ledger_node_change(rig->a, queue_declaration("new"));
    assert_non_null(ledger_node_queue(rig->b, "new"));
}

static void test_keys_deleted_under_a_running_node_delete_no_definition(void **state)
{
    struct ledger_rig *rig = *state;
    ledger_node_start(rig->a);
    ledger_node_change(rig->a, queue_declaration("q"));
    struct etcd_transaction transaction = {0};
    etcd_delete_prefix(&transaction.then, SLICE("/warren/test/keys/"));
    write_directly(rig, &transaction);
    ledger_node_await(rig->a, LEDGER_CONTRADICTED);
    assert_non_null(ledger_node_queue(rig->a, "q"));
}

static void test_restored_etcd_is_noticed_even_after_it_has_been_written_to(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    ledger_node_stop(rig->b);
    etcd_server_back_up(&rig->server);
    uint64_t id = ledger_node_change(rig->a, queue_declaration("after the backup"));
    ledger_node_stop(rig->a);
    ledger_node_stop(rig->relayed);
    etcd_server_restore(&rig->server);

    /* This node saw nothing that was lost, so it cannot know. */
    ledger_node_start(rig->b);
    for (int i = 0; i < 5; i++)
        ledger_node_change(rig->b, queue_declaration(""));
    assert_false(catalog_proves_deleted(rig->b->catalog, id));
    for (struct ledger_node *node = rig->a; node <= rig->relayed; node += 2) {
        ledger_node_open(node);
        await_contradiction(node, "back in time");
        assert_true(ledger_remembered(node->ledger) < ledger_applied(rig->b->ledger));
    }

    reseed(rig->relayed, false);
    for (size_t i = 0; i < RIG_NODES; i++)
        TURN_UNTIL(rig->loop, ledger_node_queue(&rig->nodes[i], "after the backup"));
}

static void test_another_cluster_is_replaced_only_by_force(void **state)
{
    struct ledger_rig *rig = *state;
    ledger_node_start(rig->a);
    ledger_node_change(rig->a, queue_declaration("q"));
    etcd_server_wipe(&rig->server);
    ledger_node_start(rig->b);
    await_contradiction(rig->a, "another cluster");
    assert_will_not_reseed(rig->a, "forced");
    reseed(rig->a, true);
    ledger_node_await(rig->a, LEDGER_UP);
    await_contradiction(rig->b, "another cluster");
}

static void test_copy_follows_the_type_of_the_node(void **state)
{
    struct ledger_rig *rig = *state;
    ledger_node_start(rig->a);
    ledger_node_change(rig->a, queue_declaration("deleted"));
    ledger_node_stop(rig->a);
    rig->a->options.keeps_copy = false;
    ledger_node_start(rig->a);
    ledger_node_change(rig->a, queue_deletion("deleted"));
    ledger_node_change(rig->a, queue_declaration("kept"));
    ledger_node_stop(rig->a);
    rig->a->options.keeps_copy = true;
    ledger_node_start(rig->a);
    ledger_node_stop(rig->a);

    etcd_server_wipe(&rig->server);
    ledger_node_open(rig->a);
    ledger_node_await(rig->a, LEDGER_CONTRADICTED);
    reseed(rig->a, false);
    ledger_node_await(rig->a, LEDGER_UP);
    assert_non_null(ledger_node_queue(rig->a, "kept"));
    assert_null(ledger_node_queue(rig->a, "deleted"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(test_one_of_several_new_nodes_founds_the_cluster),
        LEDGER_TEST(test_standalone_node_brings_its_definitions_and_its_proofs),
        LEDGER_TEST(test_founding_that_breaks_off_keeps_others_waiting_and_is_redone),
        LEDGER_TEST(test_node_with_definitions_of_its_own_is_refused_and_keeps_them),
        LEDGER_TEST(test_one_rival_swap_wins_and_the_losers_learn_its_value),
        LEDGER_TEST(test_swap_can_lose_to_any_write_in_its_family),
        LEDGER_TEST(test_thousands_of_swaps_at_once_all_win),
        LEDGER_TEST(test_swap_without_a_reply_is_unknown_until_the_watch_tells),
        LEDGER_TEST(test_placement_goes_with_its_queue_even_if_it_is_written_late),
        LEDGER_TEST(test_node_that_missed_compacted_history_catches_up),
        LEDGER_TEST(test_wiped_etcd_counts_as_down_until_a_disc_node_reseeds_it),
        LEDGER_TEST(test_keys_deleted_under_a_running_node_delete_no_definition),
        LEDGER_TEST(test_restored_etcd_is_noticed_even_after_it_has_been_written_to),
        LEDGER_TEST(test_another_cluster_is_replaced_only_by_force),
        LEDGER_TEST(test_copy_follows_the_type_of_the_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
