#include "lib/base/timetable.h"

#include "lib/base/macros.h"
#include "unit.h"

struct alarm {
    struct timer timer;
    bool rang;
    uint64_t expected_ms; /* 0 if it is not set */
};

static void ring(struct task *task)
{
    CONTAINER_OF(task, struct alarm, timer.task)->rang = true;
}

static void test_each_timer_runs_once_at_its_earliest_deadline(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    struct loop *loop = loop_new();
    struct timetable *timetable = timetable_new(loop);
    uint64_t now_ms = 1;
    timetable->fake_now_ms = &now_ms;
    struct alarm alarms[20] = {0};
    for (; now_ms < 5000; now_ms++) {
        struct alarm *chosen = &alarms[unit_rand_below(rand, G_N_ELEMENTS(alarms))];
        uint64_t due_ms = now_ms + unit_rand_below(rand, 50);
        chosen->timer.task.run = ring;
        timer_set_by(timetable, &chosen->timer, due_ms);
        chosen->expected_ms = chosen->expected_ms ? MIN(chosen->expected_ms, due_ms) : due_ms;
        timetable_fire(timetable);

        /* Also one that is due, but has not run yet. */
        chosen = &alarms[unit_rand_below(rand, G_N_ELEMENTS(alarms))];
        timer_cancel(&chosen->timer);
        chosen->expected_ms = 0;
        loop_finish_turn(loop);
        for (struct alarm *alarm = alarms; alarm < alarms + G_N_ELEMENTS(alarms); alarm++) {
            assert_int_equal(alarm->rang, alarm->expected_ms == now_ms);
            if (alarm->rang)
                *alarm = (struct alarm){0};
        }
    }
    timetable_free(timetable);
    loop_free(loop);
}

static void test_real_timer_wakes_the_loop_but_does_not_keep_it(void **state G_GNUC_UNUSED)
{
    struct loop *loop = loop_new();
    struct timetable *timetable = timetable_new(loop);
    struct alarm alarm = {.timer.task.run = ring};
    timer_set_by(timetable, &alarm.timer, UINT64_MAX);
    loop_run(loop);
    assert_false(alarm.rang);

    uint64_t due_ms = timetable_now_ms(timetable) + 5;
    timer_set_by(timetable, &alarm.timer, due_ms);
    ev_ref(loop->ev);
    while (!alarm.rang) {
        ev_run(loop->ev, EVRUN_ONCE);
        loop_finish_turn(loop);
    }
    ev_unref(loop->ev);
    assert_true(timetable_now_ms(timetable) >= due_ms);
    timetable_free(timetable);
    loop_free(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_timer_runs_once_at_its_earliest_deadline),
        cmocka_unit_test(test_real_timer_wakes_the_loop_but_does_not_keep_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
