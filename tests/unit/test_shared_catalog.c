#include "ledger_rig.h"

#include "broker/catalog/import.h"

enum {
    SEEDED_RECORDS = 3
};

static struct change put_entry(enum definition_kind kind, const char *vhost, const char *name,
                               const char *document)
{
    return (struct change){.kind = CHANGE_PUT_ENTRY,
                           .entry_kind = kind,
                           .vhost = slice_of_string(vhost),
                           .name = slice_of_string(name),
                           .document = slice_of_string(document)};
}

static struct change vhost_deletion(const char *name)
{
    return (struct change){
        .kind = CHANGE_DELETE_ENTRY, .entry_kind = DEFINITION_VHOST, .name = slice_of_string(name)};
}

static struct change exchange_declaration(const char *name)
{
    return (struct change){.kind = CHANGE_DECLARE_EXCHANGE,
                           .name = slice_of_string(name),
                           .exchange_type = SLICE("direct")};
}

static struct change binding(const char *source, const char *queue)
{
    return (struct change){
        .kind = CHANGE_BIND, .source = slice_of_string(source), .name = slice_of_string(queue)};
}

static struct change in_vhost(const char *vhost, struct change change)
{
    change.vhost = slice_of_string(vhost);
    return change;
}

static const struct exchange *exchange_on(const struct ledger_node *node, const char *name)
{
    return vhost_find_exchange(catalog_find_vhost(node->catalog, SLICE("/")),
                               slice_of_string(name));
}

/* Plans the stale change on the relayed node, and lets it reach etcd only after the other. */
static enum amqp_reply_code lose_race(struct ledger_rig *rig, struct change stale,
                                      struct change first)
{
    struct verdict loser;
    struct verdict winner;
    rig->relay.mode = RELAY_HOLDS_REQUESTS;
    verdict_ask(&loser, rig->relayed->catalog, stale);
    TURN_UNTIL(rig->loop, relay_holds_write(&rig->relay));
    rig->relay.mode = RELAY_PASSES;
    verdict_ask(&winner, rig->a->catalog, first);
    assert_int_equal(verdict_await(&winner, rig->loop), 0);
    assert_int_equal(relay_deliver_held(&rig->relay), 1);
    relay_disconnect(&rig->relay);
    return verdict_await(&loser, rig->loop);
}

static void test_definition_is_the_same_on_every_node_when_it_is_answered(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    struct change change = queue_declaration("q");
    change.exclusive = change.auto_delete = true;
    change.connection = 0xfedcba9876543210;
    uint64_t id = ledger_node_change(rig->a, change);
    ledger_node_change(rig->a, put_entry(DEFINITION_VHOST, "", "/", "{\"tracing\":true}"));
    ledger_node_change(rig->a, put_entry(DEFINITION_POLICY, "/", "short",
                                         "{\"pattern\":\"q\",\"definition\":{\"max-length\":7}}"));
    ledger_node_stop(rig->b);
    ledger_node_start(rig->b);
    for (size_t i = 0; i < RIG_NODES; i++) {
        const struct queue_definition *queue = ledger_node_queue(&rig->nodes[i], "q");
        assert_int_equal(queue->base.definition.id, id);
        assert_int_equal(queue->owner, change.connection);
        assert_true(queue->base.auto_delete && !queue->base.durable);
        assert_slice_equal(queue->base.home, SLICE("home"));
        assert_int_equal(queue->settings.max_length, 7);
        assert_true(queue->base.vhost->entry.value->tracing);
    }
}

static void test_answers_wait_until_the_revision_is_settled(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    ledger_node_change(rig->a, queue_declaration("old"));
    rig->withholds_settling = true;
    struct verdict first;
    struct verdict again;
    struct verdict old;
    verdict_ask(&first, rig->a->catalog, queue_declaration("q"));
    TURN_UNTIL(rig->loop, ledger_node_queue(rig->a, "q") && ledger_node_queue(rig->b, "q"));
    verdict_ask(&again, rig->b->catalog, queue_declaration("q"));
    verdict_ask(&old, rig->b->catalog, queue_declaration("old"));
    turn_until_settled(rig->loop);
    assert_true(old.has_come && !first.has_come && !again.has_come);

    rig->withholds_settling = false;
    ledger_rig_settle(rig);
    assert_int_equal(verdict_await(&first, rig->loop), 0);
    assert_int_equal(verdict_await(&again, rig->loop), 0);
}

static void test_rival_declarations_make_one_queue(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    struct change transient = queue_declaration("differs");
    transient.durable = false;
    assert_int_equal(lose_race(rig, transient, queue_declaration("differs")),
                     AMQP_PRECONDITION_FAILED);

    struct verdict verdicts[RIG_NODES];
    for (size_t i = 0; i < RIG_NODES; i++)
        verdict_ask(&verdicts[i], rig->nodes[i].catalog, queue_declaration("same"));
    int creators = 0;
    for (size_t i = 0; i < RIG_NODES; i++) {
        assert_int_equal(verdict_await(&verdicts[i], rig->loop), 0);
        assert_int_equal(verdicts[i].id, verdicts[0].id);
        creators += !verdicts[i].waiter.existed;
    }
    assert_int_equal(creators, 1);
}

static void test_change_loses_to_the_deletion_of_what_it_needs(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    ledger_node_change(rig->a, queue_declaration("q"));
    assert_int_equal(lose_race(rig, binding("amq.direct", "q"), queue_deletion("q")),
                     AMQP_NOT_FOUND);
    ledger_node_change(rig->a, put_entry(DEFINITION_VHOST, "", "v", "{}"));
    assert_int_equal(lose_race(rig, in_vhost("v", queue_declaration("q")), vhost_deletion("v")),
                     AMQP_NOT_FOUND);
    ledger_node_change(rig->a, put_entry(DEFINITION_VHOST, "", "v", "{}"));
    assert_int_equal(lose_race(rig, vhost_deletion("v"), vhost_deletion("v")), AMQP_NOT_FOUND);
    assert_int_equal(ledger_node_count(rig->a, LEDGER_DEFINITIONS), SEEDED_RECORDS);
}

static void test_deletion_if_unused_loses_to_a_binding(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    ledger_node_change(rig->a, queue_declaration("q"));
    ledger_node_change(rig->a, exchange_declaration("x"));
    const struct change deletion = {
        .kind = CHANGE_DELETE_EXCHANGE, .name = SLICE("x"), .if_unused = true};
    assert_int_equal(lose_race(rig, deletion, binding("x", "q")), AMQP_PRECONDITION_FAILED);
}

static void test_rival_merges_all_count_and_no_node_starves(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    struct verdict verdicts[RIG_NODES];
    int counts[RIG_NODES] = {0};
    for (size_t i = 0; i < RIG_NODES; i++)
        verdicts[i] = (struct verdict){.has_come = true};
    while (MIN(counts[0], MIN(counts[1], counts[2])) < 10) {
        for (size_t i = 0; i < RIG_NODES; i++) {
            if (!verdicts[i].has_come)
                continue;
            assert_int_equal(verdicts[i].refusal.code, 0);
            g_autofree char *patch =
                g_strdup_printf("{\"value\":{\"%zu-%d\":true}}", i, counts[i]++);
            struct change change = put_entry(DEFINITION_GLOBAL_PARAMETER, "", "shared", patch);
            change.merges = true;
            verdict_ask(&verdicts[i], rig->nodes[i].catalog, change);
        }
        turn(rig->loop);
    }
    for (size_t i = 0; i < RIG_NODES; i++)
        assert_int_equal(verdict_await(&verdicts[i], rig->loop), 0);
    const struct entry *entry = catalog_find_entry(
        rig->a->catalog, &(struct entry_key){DEFINITION_GLOBAL_PARAMETER, .name = SLICE("shared")});
    assert_int_equal(json_object_size(json_object_get(entry->value->document, "value")),
                     counts[0] + counts[1] + counts[2]);
    assert_in_range(MAX(counts[0], MAX(counts[1], counts[2])), 10, 200);
}

static void test_changes_of_one_node_keep_their_order(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    const struct change changes[] = {
        put_entry(DEFINITION_VHOST, "", "v", "{}"),
        put_entry(DEFINITION_POLICY, "v", "p", "{\"pattern\":\"\",\"definition\":{\"expires\":9}}"),
        in_vhost("v", queue_declaration("q")),
        in_vhost("v", queue_deletion("q")),
        in_vhost("v", queue_declaration("q")),
        in_vhost("v", exchange_declaration("x")),
        in_vhost("v", binding("x", "q")),
    };
    struct verdict verdicts[G_N_ELEMENTS(changes)];
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++)
        verdict_ask(&verdicts[i], rig->a->catalog, changes[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++)
        assert_int_equal(verdict_await(&verdicts[i], rig->loop), 0);
    const struct queue_definition *queue =
        vhost_find_queue(catalog_find_vhost(rig->b->catalog, SLICE("v")), SLICE("q"));
    assert_non_null(TAILQ_FIRST(&queue->base.inbound));
    assert_slice_equal(queue->base.home, SLICE("p"));
}

static void test_new_queue_does_not_inherit_the_bindings_of_its_namesake(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    ledger_node_stop(rig->b);
    ledger_node_change(rig->a, queue_declaration("q"));
    ledger_node_change(rig->a, binding("amq.direct", "q"));
    ledger_node_change(rig->a, binding("amq.fanout", "q"));
    ledger_node_change(rig->a, queue_deletion("q"));
    ledger_node_change(rig->a, queue_declaration("q"));
    ledger_node_change(rig->a, binding("amq.fanout", "q"));
    ledger_node_stop(rig->a);
    ledger_node_stop(rig->relayed);

    ledger_node_start(rig->b);
    assert_null(TAILQ_FIRST(&exchange_on(rig->b, "amq.direct")->outbound));
    TURN_UNTIL(rig->loop, ledger_node_count(rig->b, LEDGER_DEFINITIONS) == SEEDED_RECORDS + 2);
    assert_non_null(TAILQ_FIRST(&exchange_on(rig->b, "amq.fanout")->outbound));
}

static void test_auto_delete_exchange_goes_with_its_last_binding(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    struct change exchange = exchange_declaration("x");
    exchange.auto_delete = true;
    ledger_node_change(rig->a, exchange);
    ledger_node_change(rig->a, queue_declaration("q"));
    ledger_node_change(rig->b, binding("x", "q"));
    ledger_node_change(rig->relayed, queue_deletion("q"));
    TURN_UNTIL(rig->loop, !exchange_on(rig->a, "x"));
}

struct witness {
    struct catalog_observer observer;
    struct catalog *catalog;
    GString *users;
};

static void note_user(struct catalog_observer *observer,
                      struct definition *definition G_GNUC_UNUSED)
{
    struct witness *witness = CONTAINER_OF(observer, struct witness, observer);
    g_string_append_printf(witness->users, "[%.*s]",
                           SLICE_ARG(catalog_acting_user(witness->catalog)));
}

static void test_other_nodes_hear_who_made_a_change(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    g_autoptr(GString) users = g_string_new(NULL);
    struct witness witness = {{.added = note_user, .removed = note_user}, rig->b->catalog, users};
    catalog_observe(rig->b->catalog, &witness.observer);
    struct change changes[] = {queue_declaration("q"), binding("amq.direct", "q"),
                               queue_deletion("q")};
    changes[0].user = changes[2].user = SLICE("guest");
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++)
        ledger_node_change(rig->a, changes[i]);
    assert_string_equal(users->str, "[guest][][guest][guest]");
    catalog_stop_observing(rig->b->catalog, &witness.observer);
}

static void test_change_whose_reply_is_lost_is_made_once(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    rig->relay.mode = RELAY_LOSES_REPLIES;
    struct verdict verdict;
    verdict_ask(&verdict, rig->relayed->catalog, queue_declaration(""));
    TURN_UNTIL(rig->loop, ledger_node_count(rig->a, LEDGER_DEFINITIONS) > SEEDED_RECORDS);
    rig->relay.mode = RELAY_PASSES;
    relay_disconnect(&rig->relay);
    assert_int_equal(verdict_await(&verdict, rig->loop), 0);
    assert_false(verdict.waiter.existed);
    assert_int_equal(ledger_node_count(rig->a, LEDGER_DEFINITIONS), SEEDED_RECORDS + 1);
}

static void test_write_that_was_given_up_cannot_bring_a_deleted_queue_back(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    rig->relay.mode = RELAY_HOLDS_REQUESTS;
    struct verdict verdict;
    verdict_ask(&verdict, rig->relayed->catalog, queue_declaration("q"));
    TURN_UNTIL(rig->loop, relay_holds_write(&rig->relay));
    rig->relay.mode = RELAY_PASSES;
    relay_disconnect(&rig->relay);
    assert_int_equal(verdict_await(&verdict, rig->loop), 0);
    ledger_node_change(rig->a, queue_deletion("q"));

    assert_int_equal(relay_deliver_held(&rig->relay), 1);
    ledger_node_catch_up(rig->a);
    assert_null(ledger_node_queue(rig->a, "q"));
}

static void test_exclusive_queue_that_lands_after_its_refusal_is_deleted(void **state)
{
    ((struct ledger_rig *)*state)->relayed->options.change_timeout_ms = 200;
    struct ledger_rig *rig = ledger_rig_start_all(state);
    rig->relay.mode = RELAY_LOSES_REPLIES;
    struct change change = queue_declaration("q");
    change.exclusive = true;
    change.connection = 7;
    struct verdict verdict;
    verdict_ask(&verdict, rig->relayed->catalog, change);
    verdict_await(&verdict, rig->loop);
    assert_contains(verdict.refusal.text, "may yet be made");
    TURN_UNTIL(rig->loop, ledger_node_queue(rig->a, "q"));
    rig->relay.mode = RELAY_PASSES;
    relay_disconnect(&rig->relay);
    TURN_UNTIL(rig->loop, !ledger_node_queue(rig->a, "q"));
}

static void test_without_etcd_only_changes_wait_and_then_fail(void **state)
{
    struct ledger_rig *rig = *state;
    rig->a->options.change_timeout_ms = 500;
    ledger_node_start(rig->a);
    ledger_node_change(rig->a, queue_declaration("old"));
    ledger_node_change(rig->a, queue_declaration("doomed"));
    ledger_node_change(rig->a, binding("amq.direct", "old"));
    etcd_server_kill(&rig->server);
    ledger_node_await(rig->a, LEDGER_DOWN);

    struct verdict fresh;
    struct verdict again;
    verdict_ask(&fresh, rig->a->catalog, queue_declaration("new"));
    catalog_submit_deletion(rig->a->catalog, &ledger_node_queue(rig->a, "doomed")->base);
    const struct change repeated[] = {queue_declaration("old"), binding("amq.direct", "old")};
    for (size_t i = 0; i < G_N_ELEMENTS(repeated); i++) {
        verdict_ask(&again, rig->a->catalog, repeated[i]);
        assert_true(again.has_come && again.refusal.code == 0);
    }
    assert_false(amqp_reply_closes_connection(verdict_await(&fresh, rig->loop)));
    assert_true(fresh.refusal.is_transient);
    assert_contains(fresh.refusal.text, rig->server.endpoint);

    etcd_server_start(&rig->server);
    TURN_UNTIL(rig->loop, !ledger_node_queue(rig->a, "doomed"));
    assert_null(ledger_node_queue(rig->a, "new"));
}

static void test_queue_limit_holds_within_a_batch_and_between_nodes(void **state)
{
    struct ledger_rig *rig = ledger_rig_start_all(state);
    struct change limit =
        put_entry(DEFINITION_PARAMETER, "/", VHOST_LIMITS_NAME, "{\"value\":{\"max-queues\":3}}");
    limit.scope = SLICE(VHOST_LIMITS_COMPONENT);
    ledger_node_change(rig->b, limit);
    struct verdict verdicts[5];
    for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++)
        verdict_ask(&verdicts[i], rig->a->catalog, queue_declaration(""));
    for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++)
        assert_int_equal(verdict_await(&verdicts[i], rig->loop),
                         i < 3 ? 0 : AMQP_PRECONDITION_FAILED);

    limit.document = SLICE("{\"value\":{\"max-queues\":4}}");
    ledger_node_change(rig->b, limit);
    assert_int_equal(lose_race(rig, queue_declaration("fifth"), queue_declaration("fourth")),
                     AMQP_PRECONDITION_FAILED);
}

static void note_imported(void *done, const struct amqp_refusal *refusal,
                          size_t index G_GNUC_UNUSED)
{
    assert_null(refusal);
    *(bool *)done = true;
}

static void test_import_and_deletion_exceed_what_one_transaction_holds(void **state)
{
    struct ledger_rig *rig = *state;
    ledger_node_start(rig->a);
    ledger_node_start(rig->b);
    g_autofree char *filler = g_strnfill(200 * KIB, 'x');
    g_autofree char *large = g_strdup_printf("{\"value\":\"%s\"}", filler);
    struct import *import = import_new(rig->a->catalog);
    import_add(import, (struct change[]){put_entry(DEFINITION_VHOST, "", "v", "{}")});
    for (int i = 0; i < 1500; i++) {
        g_autofree char *name = g_strdup_printf("%d", i);
        import_add(import, (struct change[]){in_vhost("v", queue_declaration(name))});
        import_add(import, (struct change[]){in_vhost("v", binding("amq.direct", name))});
        if (i < 12)
            import_add(import,
                       (struct change[]){put_entry(DEFINITION_GLOBAL_PARAMETER, "", name, large)});
    }
    bool done = false;
    import_start(import, note_imported, &done);
    TURN_UNTIL(rig->loop, done);
    assert_int_equal(ledger_node_count(rig->b, LEDGER_DEFINITIONS), SEEDED_RECORDS + 3013);

    ledger_node_change(rig->b, vhost_deletion("v"));
    TURN_UNTIL(rig->loop, catalog_get_counts(rig->a->catalog)->queues_deleted == 1500);
    TURN_UNTIL(rig->loop, ledger_node_count(rig->b, LEDGER_DEFINITIONS) == SEEDED_RECORDS + 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(test_definition_is_the_same_on_every_node_when_it_is_answered),
        LEDGER_TEST(test_answers_wait_until_the_revision_is_settled),
        LEDGER_TEST(test_rival_declarations_make_one_queue),
        LEDGER_TEST(test_change_loses_to_the_deletion_of_what_it_needs),
        LEDGER_TEST(test_deletion_if_unused_loses_to_a_binding),
        LEDGER_TEST(test_rival_merges_all_count_and_no_node_starves),
        LEDGER_TEST(test_changes_of_one_node_keep_their_order),
        LEDGER_TEST(test_new_queue_does_not_inherit_the_bindings_of_its_namesake),
        LEDGER_TEST(test_auto_delete_exchange_goes_with_its_last_binding),
        LEDGER_TEST(test_other_nodes_hear_who_made_a_change),
        LEDGER_TEST(test_change_whose_reply_is_lost_is_made_once),
        LEDGER_TEST(test_write_that_was_given_up_cannot_bring_a_deleted_queue_back),
        LEDGER_TEST(test_exclusive_queue_that_lands_after_its_refusal_is_deleted),
        LEDGER_TEST(test_without_etcd_only_changes_wait_and_then_fail),
        LEDGER_TEST(test_queue_limit_holds_within_a_batch_and_between_nodes),
        LEDGER_TEST(test_import_and_deletion_exceed_what_one_transaction_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
