#include "lbagent/weight.h"

#include "unit.h"

enum {
    INTERVAL_MS = 500
};

static const struct weight_options options = {.capacity_percent = 100, .slow_start_ms = 30000};

struct node {
    struct vitals vitals;
    struct weight weight;
};

static struct node idle_node(uint64_t uptime_ms)
{
    return (struct node){.vitals = {.uptime_ms = uptime_ms,
                                    .connection_limit = 1000,
                                    .mem_limit = 1000,
                                    .disk_free = 1000}};
}

static unsigned pass_interval(struct node *node, double busy_share)
{
    node->vitals.uptime_ms += INTERVAL_MS;
    node->vitals.busy_ms += (uint64_t)(busy_share * INTERVAL_MS);
    weight_update(&node->weight, &options, &node->vitals, false);
    return node->weight.percent;
}

static void test_new_agent_does_not_slow_an_old_node(void **state G_GNUC_UNUSED)
{
    struct node node = idle_node(options.slow_start_ms);
    assert_int_equal(pass_interval(&node, 0), 100);
}

static void test_restarted_node_starts_slowly(void **state G_GNUC_UNUSED)
{
    struct node node = idle_node(options.slow_start_ms);
    pass_interval(&node, 0.1);
    node.vitals = idle_node(0).vitals;
    assert_int_equal(pass_interval(&node, 0), MIN_WEIGHT_PERCENT);
    for (int i = 0; i < 29; i++)
        pass_interval(&node, 0);
    assert_in_range(pass_interval(&node, 0), 45, 50);
    for (int i = 0; i < 29; i++)
        pass_interval(&node, 0);
    assert_int_equal(pass_interval(&node, 0), 100);
}

static void test_one_busy_interval_changes_nothing(void **state G_GNUC_UNUSED)
{
    struct node node = idle_node(options.slow_start_ms);
    pass_interval(&node, 0);
    assert_int_equal(pass_interval(&node, 1), 100);
}

static void test_saturated_node_keeps_the_least_weight(void **state G_GNUC_UNUSED)
{
    struct node node = idle_node(options.slow_start_ms);
    for (int i = 0; i < 40; i++)
        pass_interval(&node, 1);
    assert_int_equal(node.weight.percent, MIN_WEIGHT_PERCENT);
}

/* The worst case: load follows the weight at once, and the full weight would be twice too much. */
static void test_weight_settles_when_load_follows_it(void **state G_GNUC_UNUSED)
{
    struct node node = idle_node(options.slow_start_ms);
    for (int i = 0; i < 100; i++)
        pass_interval(&node, node.weight.percent / 50.0);
    unsigned settled = node.weight.percent;
    assert_in_range(settled, 25, 45);
    for (int i = 0; i < 100; i++)
        assert_int_equal(pass_interval(&node, settled / 50.0 + (i % 2 ? 0.05 : -0.05)), settled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_new_agent_does_not_slow_an_old_node),
        cmocka_unit_test(test_restarted_node_starts_slowly),
        cmocka_unit_test(test_one_busy_interval_changes_nothing),
        cmocka_unit_test(test_saturated_node_keeps_the_least_weight),
        cmocka_unit_test(test_weight_settles_when_load_follows_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
