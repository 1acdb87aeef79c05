/* Runs a cluster through seeded schedules of faults; see world.h.
 *
 * WARREN_TEST_SCHEDULES says how many; a slow build runs a tenth of them. Each has its own seed,
 * which a failure prints. To replay one, set WARREN_TEST_SEED to that, and WARREN_TEST_TRACE to see
 * all that happens in it. */
#include "world.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

enum {
    DEFAULT_SCHEDULES = 4000
};
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define SLOWNESS 1
#else
#define SLOWNESS 10
#endif

static char last_words[100];

static void on_failure(int signal_number G_GNUC_UNUSED)
{
    ssize_t written G_GNUC_UNUSED = write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(1);
}

/* The sanitizers end with abort() too, so that they also tell the seed. */
/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming) */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "abort_on_error=1";
}

const char *__ubsan_default_options(void);
const char *__ubsan_default_options(void)
{
    return "abort_on_error=1";
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

static guint32 begin_schedule(guint32 first_seed, guint32 index)
{
    g_snprintf(last_words, sizeof(last_words), "Schedule %u failed: WARREN_TEST_SEED=%u\n",
               index + 1, first_seed + index);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_failure}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_failure}, NULL);
    return first_seed + index;
}

static struct tally run(guint32 first_seed, guint32 index)
{
    return schedule_run(begin_schedule(first_seed, index));
}

static guint32 schedule_count(void)
{
    guint32 count = (guint32)unit_number_from("WARREN_TEST_SCHEDULES", DEFAULT_SCHEDULES);
    return (count + SLOWNESS - 1) / SLOWNESS;
}

static void test_the_guarantees_hold_in_every_schedule(void **state)
{
    const guint32 *seed = *state;
    guint32 count = schedule_count();
    struct tally total = {0};
    for (guint32 i = 0; i < count; i++) {
        const struct tally tally = run(*seed, i);
        assert_true(tally.confirms > 0);
        total.confirms += tally.confirms;
        total.deliveries += tally.deliveries;
        total.faults += tally.faults;
        total.epochs += tally.epochs;
    }
    print_message("%u schedules from WARREN_TEST_SEED=%u: %" PRIu64 " faults, %" PRIu64
                  " changes of leader, %" PRIu64 " confirms, %" PRIu64 " deliveries\n",
                  count, *seed, total.faults, total.epochs, total.confirms, total.deliveries);
}

static void test_a_queue_that_is_deleted_if_empty_has_confirmed_nothing(void **state)
{
    const guint32 *seed = *state;
    guint32 count = (schedule_count() + 3) / 4;
    guint32 deleted = 0;
    for (guint32 i = 0; i < count; i++)
        deleted += schedule_run_deletion(begin_schedule(*seed, i));
    print_message("%u of %u deletions came before the first message\n", deleted, count);
    assert_true(count < 100 || (deleted > 0 && deleted < count));
}

static void test_rare_schedules_that_have_shown_faults(void **state G_GNUC_UNUSED)
{
    static const guint32 seeds[] = {
        20275092,  /* a leader stalls while paging out, with no sync to be late with */
        20354976,  /* a leader loses its first message, with credit for the next */
        611141839, /* after a blackout and a lost tail, two replicas each seem ahead */
    };
    if (g_getenv("WARREN_TEST_TRACE"))
        skip();
    for (size_t i = 0; i < G_N_ELEMENTS(seeds); i++)
        assert_true(run(seeds[i], 0).epochs > 0);
}

static void test_a_seed_replays_exactly(void **state)
{
    enum {
        COUNT = 20
    };
    const guint32 *seed = *state;
    if (g_getenv("WARREN_TEST_TRACE"))
        skip();
    uint64_t fingerprints[COUNT];
    for (guint32 i = 0; i < COUNT; i++)
        fingerprints[i] = run(*seed, i).fingerprint;
    for (guint32 i = COUNT; i-- > 0;)
        assert_int_equal(run(*seed, i).fingerprint, fingerprints[i]);
}

int main(void)
{
    guint32 seed = (guint32)unit_number_from("WARREN_TEST_SEED", g_random_int());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_the_guarantees_hold_in_every_schedule, &seed),
        cmocka_unit_test_prestate(test_a_queue_that_is_deleted_if_empty_has_confirmed_nothing,
                                  &seed),
        cmocka_unit_test_prestate(test_rare_schedules_that_have_shown_faults, &seed),
        cmocka_unit_test_prestate(test_a_seed_replays_exactly, &seed),
    };
    definitions_prepare();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    definitions_release();
    return failures;
}
