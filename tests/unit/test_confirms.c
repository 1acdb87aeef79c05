/* One publisher's confirms: in order, and in runs. */
#include "broker/dispatch/confirms.h"

#include "store_rig.h"

static void publish(struct confirms *confirms, enum publish_outcome first,
                    enum publish_outcome second)
{
    confirms_begin(confirms);
    confirms_count(confirms, first);
    confirms_count(confirms, second);
}

static void check_run(struct confirms *confirms, struct confirm_run expected)
{
    struct confirm_run run;
    assert_true(confirms_take(confirms, &run));
    assert_int_equal(run.last_tag, expected.last_tag);
    assert_int_equal(run.count, expected.count);
    assert_int_equal(run.accepted, expected.accepted);
}

static void test_results_wait_for_every_queue_and_come_in_runs(void **state G_GNUC_UNUSED)
{
    struct loop *loop = loop_new();
    struct flag result = flag_make();
    struct confirms *confirms = confirms_new(loop, &result.task);
    struct confirmer *confirmer = confirms_confirmer(confirms);
    publish(confirms, PUBLISH_PENDING, PUBLISH_PENDING);
    publish(confirms, PUBLISH_ACCEPTED, PUBLISH_ACCEPTED);
    publish(confirms, PUBLISH_REFUSED, PUBLISH_PENDING);
    publish(confirms, PUBLISH_ACCEPTED, PUBLISH_PENDING);
    publish(confirms, PUBLISH_ACCEPTED, PUBLISH_ACCEPTED);
    confirmer->resolve(confirmer, 4, false);
    confirmer->resolve(confirmer, 3, true);
    confirmer->resolve(confirmer, 1, true);
    loop_finish_turn(loop);
    assert_false(confirms_take(confirms, &(struct confirm_run){0}));

    result.raised = false;
    confirmer->resolve(confirmer, 1, true);
    loop_finish_turn(loop);
    assert_true(result.raised);
    check_run(confirms, (struct confirm_run){2, 2, true});
    check_run(confirms, (struct confirm_run){4, 2, false});
    check_run(confirms, (struct confirm_run){5, 1, true});
    assert_false(confirms_take(confirms, &(struct confirm_run){0}));
    confirms_release(confirms);
    loop_free(loop);
}

static void test_queue_may_answer_after_the_publisher_has_gone(void **state G_GNUC_UNUSED)
{
    struct loop *loop = loop_new();
    struct flag result = flag_make();
    struct confirms *confirms = confirms_new(loop, &result.task);
    struct confirmer *confirmer = confirms_confirmer(confirms);
    publish(confirms, PUBLISH_PENDING, PUBLISH_ACCEPTED);
    confirms_release(confirms);
    confirmer->resolve(confirmer, 1, true);
    loop_free(loop);
    assert_false(result.raised);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_results_wait_for_every_queue_and_come_in_runs),
        cmocka_unit_test(test_queue_may_answer_after_the_publisher_has_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
