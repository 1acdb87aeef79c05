/* Whose turn it is among a queue's consumers. */
#include "broker/queue/consumers.h"

#include "lib/base/macros.h"
#include "unit.h"

struct named {
    struct queue_consumer consumer;
    char name;
    unsigned credit;
};

static bool has_credit(struct queue_consumer *consumer)
{
    return CONTAINER_OF(consumer, struct named, consumer)->credit > 0;
}

static struct named named(char name, int64_t priority, unsigned credit)
{
    return (struct named){{.has_credit = has_credit, .priority = priority}, name, credit};
}

static void add_all(struct consumers *consumers, struct named *all, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_true(consumers_add(consumers, &all[i].consumer));
}

/* One name for each message; a dash where nobody takes it. */
static void check_turns(struct consumers *consumers, const char *expected)
{
    g_autofree char *turns = g_strnfill(strlen(expected), '-');
    struct queue_consumer *next;
    for (char *turn = turns; *turn && (next = consumers_next(consumers)); turn++) {
        struct named *taker = CONTAINER_OF(next, struct named, consumer);
        consumers_end_turn(consumers, next);
        taker->credit--;
        *turn = taker->name;
    }
    assert_string_equal(turns, expected);
}

static void test_equals_take_turns_and_lower_priorities_get_the_rest(void **state G_GNUC_UNUSED)
{
    struct consumers consumers;
    struct named all[] = {named('l', -1, 3), named('a', 5, 3), named('b', 5, 1), named('c', 5, 2)};
    consumers_init(&consumers, false, false);
    add_all(&consumers, all, G_N_ELEMENTS(all));
    check_turns(&consumers, "abcacal");
    all[2].credit = 1;
    consumers_resume(&consumers, &all[2].consumer);
    check_turns(&consumers, "bll-");
}

static void test_exclusive_consumer_is_alone(void **state G_GNUC_UNUSED)
{
    struct consumers consumers;
    struct named plain = named('p', 0, 1);
    struct named exclusive = named('e', 0, 1);
    exclusive.consumer.exclusive = true;
    consumers_init(&consumers, false, false);
    assert_true(consumers_add(&consumers, &plain.consumer));
    assert_false(consumers_add(&consumers, &exclusive.consumer));
    consumers_remove(&consumers, &plain.consumer);
    assert_true(consumers_add(&consumers, &exclusive.consumer));
    assert_false(consumers_add(&consumers, &plain.consumer));
}

static void test_oldest_is_the_single_active_consumer(void **state G_GNUC_UNUSED)
{
    struct consumers consumers;
    struct named all[] = {named('a', 0, 2), named('b', 0, 2), named('c', 9, 2)};
    consumers_init(&consumers, true, false);
    add_all(&consumers, all, G_N_ELEMENTS(all));
    consumers_resume(&consumers, &all[2].consumer);
    check_turns(&consumers, "aa-");
    consumers_remove(&consumers, &all[0].consumer);
    check_turns(&consumers, "bb-");
}

static void test_higher_priority_takes_over_only_at_the_hand_over(void **state G_GNUC_UNUSED)
{
    struct consumers consumers;
    struct named all[] = {named('a', 0, 9), named('b', 1, 9)};
    consumers_init(&consumers, true, true);
    add_all(&consumers, all, G_N_ELEMENTS(all));
    check_turns(&consumers, "-");
    consumers_remove(&consumers, &all[1].consumer);
    check_turns(&consumers, "a");
    add_all(&consumers, &all[1], 1);
    consumers_hand_over(&consumers);
    check_turns(&consumers, "bb");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_equals_take_turns_and_lower_priorities_get_the_rest),
        cmocka_unit_test(test_exclusive_consumer_is_alone),
        cmocka_unit_test(test_oldest_is_the_single_active_consumer),
        cmocka_unit_test(test_higher_priority_takes_over_only_at_the_hand_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
