#include "unit.h"

#include "lib/base/loop.h"
#include "lib/base/macros.h"

/* The trace holds each task's letter as it runs, and '|' for each poll. */
struct fixture {
    struct loop *loop;
    GString *trace;
    ev_check polled;
};

struct step {
    struct task task;
    struct fixture *fixture;
    char letter;
    void (*schedule)(struct loop *loop, struct task *task); /* how it schedules `next` */
    struct step *next;
    bool breaks;
};

static void run_step(struct task *task)
{
    struct step *step = CONTAINER_OF(task, struct step, task);
    g_string_append_c(step->fixture->trace, step->letter);
    if (step->next)
        step->schedule(step->fixture->loop, &step->next->task);
    if (step->breaks)
        ev_break(step->fixture->loop->ev, EVBREAK_ALL);
}

static struct step step_of(struct fixture *fixture, char letter)
{
    return (struct step){.task.run = run_step, .fixture = fixture, .letter = letter};
}

static struct step step_before(struct step *next, char letter,
                               void (*schedule)(struct loop *loop, struct task *task))
{
    struct step step = step_of(next->fixture, letter);
    step.schedule = schedule;
    step.next = next;
    return step;
}

static void on_polled(struct ev_loop *ev G_GNUC_UNUSED, ev_check *watcher, int events G_GNUC_UNUSED)
{
    g_string_append_c(CONTAINER_OF(watcher, struct fixture, polled)->trace, '|');
}

static int set_up(void **state)
{
    struct fixture *fixture = g_new0(struct fixture, 1);
    fixture->loop = loop_new();
    fixture->trace = g_string_new(NULL);
    ev_check_init(&fixture->polled, on_polled);
    ev_check_start(fixture->loop->ev, &fixture->polled);
    ev_unref(fixture->loop->ev);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    loop_free(fixture->loop);
    g_string_free(fixture->trace, TRUE);
    g_free(fixture);
    return 0;
}

static void assert_runs_as(struct fixture *fixture, const char *trace)
{
    loop_run(fixture->loop);
    assert_string_equal(fixture->trace->str, trace);
}

static void test_turn_runs_deferred_tasks_then_output_then_polls(void **state)
{
    struct fixture *fixture = *state;
    struct step steps[] = {step_of(fixture, 'y'), step_of(fixture, 'o'), step_of(fixture, 'a'),
                           step_of(fixture, 'b')};
    loop_yield(fixture->loop, &steps[0].task);
    loop_defer_output(fixture->loop, &steps[1].task);
    loop_defer(fixture->loop, &steps[2].task);
    loop_defer(fixture->loop, &steps[3].task);
    assert_runs_as(fixture, "abo|y|");
}

static void test_task_deferred_by_a_task_runs_before_output(void **state)
{
    struct fixture *fixture = *state;
    struct step output = step_of(fixture, 'o');
    struct step second = step_of(fixture, 'b');
    struct step first = step_before(&second, 'a', loop_defer);
    loop_defer_output(fixture->loop, &output.task);
    loop_defer(fixture->loop, &first.task);
    assert_runs_as(fixture, "abo|");
}

static void test_task_deferred_by_output_runs_in_the_next_turn(void **state)
{
    struct fixture *fixture = *state;
    struct step later = step_of(fixture, 'a');
    struct step output = step_before(&later, 'o', loop_defer);
    loop_defer_output(fixture->loop, &output.task);
    assert_runs_as(fixture, "o|a|");
}

static void test_waiting_task_keeps_its_place_and_runs_once(void **state)
{
    struct fixture *fixture = *state;
    struct step first = step_of(fixture, 'a');
    struct step second = step_of(fixture, 'b');
    loop_defer(fixture->loop, &first.task);
    loop_defer(fixture->loop, &second.task);
    loop_defer(fixture->loop, &first.task);
    loop_yield(fixture->loop, &first.task);
    assert_runs_as(fixture, "ab|");
}

static void test_cancelled_task_does_not_run(void **state)
{
    struct fixture *fixture = *state;
    struct step step = step_of(fixture, 'a');
    loop_defer(fixture->loop, &step.task);
    task_cancel(&step.task);
    task_cancel(&step.task);
    assert_runs_as(fixture, "|");
}

static void test_break_returns_although_tasks_wait(void **state)
{
    struct fixture *fixture = *state;
    struct step later = step_of(fixture, 'b');
    struct step breaker = step_before(&later, 'a', loop_yield);
    breaker.breaks = true;
    loop_defer(fixture->loop, &breaker.task);
    assert_runs_as(fixture, "a");
    assert_runs_as(fixture, "ab|");
}

static void test_freeing_a_loop_runs_its_remaining_tasks(void **state)
{
    struct fixture *fixture = *state;
    struct step step = step_of(fixture, 'a');
    struct loop *other = loop_new();
    loop_yield(other, &step.task);
    loop_free(other);
    assert_string_equal(fixture->trace->str, "a");
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(test_turn_runs_deferred_tasks_then_output_then_polls),
        WITH_FIXTURE(test_task_deferred_by_a_task_runs_before_output),
        WITH_FIXTURE(test_task_deferred_by_output_runs_in_the_next_turn),
        WITH_FIXTURE(test_waiting_task_keeps_its_place_and_runs_once),
        WITH_FIXTURE(test_cancelled_task_does_not_run),
        WITH_FIXTURE(test_break_returns_although_tasks_wait),
        WITH_FIXTURE(test_freeing_a_loop_runs_its_remaining_tasks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
