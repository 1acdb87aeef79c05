#include "unit.h"

#include "lib/base/macros.h"
#include "lib/base/worker.h"

struct probe {
    struct job job;
    struct worker *worker;
    GThread *ran_on, *finished_on;
    int runs, finishes, repeats;
};

static void run(struct job *job)
{
    struct probe *probe = CONTAINER_OF(job, struct probe, job);
    probe->ran_on = g_thread_self();
    probe->runs++;
}

static void finish(struct job *job)
{
    struct probe *probe = CONTAINER_OF(job, struct probe, job);
    probe->finished_on = g_thread_self();
    assert_int_equal(++probe->finishes, probe->runs);
    if (probe->repeats-- > 0)
        worker_submit(probe->worker, job);
}

static void test_jobs_run_on_other_threads_and_finish_on_the_loop(void **state G_GNUC_UNUSED)
{
    struct loop *loop = loop_new();
    struct worker *worker = worker_pool_new(loop, 3);
    struct probe probes[500];
    for (size_t i = 0; i < G_N_ELEMENTS(probes); i++) {
        probes[i] = (struct probe){.job = {run, finish}};
        worker_submit(worker, &probes[i].job);
        assert_int_equal(probes[i].finishes, 0);
    }
    loop_run(loop);
    for (size_t i = 0; i < G_N_ELEMENTS(probes); i++) {
        assert_int_equal(probes[i].finishes, 1);
        assert_ptr_not_equal(probes[i].ran_on, g_thread_self());
        assert_ptr_equal(probes[i].finished_on, g_thread_self());
    }
    worker_pool_free(worker);
    loop_free(loop);
}

static void test_chain_of_jobs_keeps_the_loop_running_and_polling(void **state G_GNUC_UNUSED)
{
    struct loop *loop = loop_new();
    struct worker *worker = worker_pool_new(loop, 1);
    struct probe probe = {.job = {run, finish}, .worker = worker, .repeats = 99};
    worker_submit(worker, &probe.job);
    loop_run(loop);
    assert_int_equal(probe.finishes, 100);
    assert_true(ev_iteration(loop->ev) >= 100);
    worker_pool_free(worker);
    loop_free(loop);
}

static void test_idle_pool_lets_the_loop_end(void **state G_GNUC_UNUSED)
{
    struct loop *loop = loop_new();
    struct worker *worker = worker_pool_new(loop, 1);
    assert_false(ev_run(loop->ev, EVRUN_NOWAIT));
    worker_pool_free(worker);
    assert_false(ev_run(loop->ev, EVRUN_NOWAIT));
    loop_free(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_jobs_run_on_other_threads_and_finish_on_the_loop),
        cmocka_unit_test(test_chain_of_jobs_keeps_the_loop_running_and_polling),
        cmocka_unit_test(test_idle_pool_lets_the_loop_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
