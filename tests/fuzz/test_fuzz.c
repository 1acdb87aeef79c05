/* Gives each fuzz target its seeds, the inputs in findings/<target>/ that once broke it, and some
 * seeded mutations of the seeds. Arguments name the targets to run; the default is all. */
#include "fuzz.h"

#include <signal.h>
#include <unistd.h>

#define MOST_BYTES (128 * KIB)

static GRand *chance;
static char last_words[200];

static void on_failure(int signal_number G_GNUC_UNUSED)
{
    ssize_t written G_GNUC_UNUSED = write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(1);
}

static void run(const struct fuzz_target *target, struct slice input, const char *kind,
                const char *name)
{
    g_snprintf(last_words, sizeof(last_words), "Fuzz target %s failed on %s %s\n", target->name,
               kind, name);
    fuzz_run(target, input);
}

static size_t mutate_bytes(uint8_t *bytes, size_t len, size_t most)
{
    static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff};
    size_t at = unit_rand_below(chance, len + 1);
    size_t span = 1 << unit_rand_below(chance, 4);
    size_t held = MIN(span, len - at);
    switch (unit_rand_below(chance, 8)) {
    case 0:
        return at;
    case 1:
        memmove(bytes + at, bytes + at + held, len - at - held);
        return len - held;
    case 2:
        held = MIN(held, most - len);
        memmove(bytes + at + held, bytes + at, len - at);
        return len + held;
    case 3:
    case 4:
        memset(bytes + at, edges[unit_rand_below(chance, sizeof(edges))], held);
        return len;
    case 5:
        unit_rand_fill(chance, bytes + at, held);
        return len;
    default:
        if (at < len)
            bytes[at] ^= 1 << unit_rand_below(chance, 8);
        return len;
    }
}

static struct slice seed_at(const GPtrArray *seeds, size_t index)
{
    return slice_of(g_bytes_get_data(seeds->pdata[index], NULL),
                    g_bytes_get_size(seeds->pdata[index]));
}

static struct slice any_seed(const GPtrArray *seeds)
{
    return seed_at(seeds, unit_rand_below(chance, seeds->len));
}

static struct slice mutate_seed(const struct fuzz_target *target, const GPtrArray *seeds)
{
    static uint8_t bytes[MOST_BYTES];
    size_t len = (size_t)(slice_put(bytes, any_seed(seeds)) - bytes);
    for (size_t left = 1 + unit_rand_below(chance, 4); left > 0; left--) {
        struct slice donor = unit_rand_below(chance, 4) ? (struct slice){0} : any_seed(seeds);
        len = target->has_pieces
                  ? pieces_mutate(chance, bytes, len, MOST_BYTES, donor, mutate_bytes)
                  : mutate_bytes(bytes, len, MOST_BYTES);
    }
    return slice_of(bytes, len);
}

static void replay_findings(const struct fuzz_target *target)
{
    g_autofree char *folder = g_build_filename(FINDINGS_DIR, target->name, NULL);
    g_autoptr(GDir) findings = g_dir_open(folder, 0, NULL);
    for (const char *name; findings && (name = g_dir_read_name(findings));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_autofree char *bytes = NULL;
        gsize len = 0;
        assert_true(g_file_get_contents(path, &bytes, &len, NULL));
        run(target, slice_of(bytes, len), "the finding", name);
    }
}

static void test_target(const struct fuzz_target *target)
{
    print_message("%s: ", target->name);
    chance = unit_rand_new();
    g_autoptr(GPtrArray) seeds = fuzz_make_seeds(target);
    for (guint i = 0; i < seeds->len + target->quick_runs; i++) {
        g_autofree char *number = g_strdup_printf("%u", i);
        if (i < seeds->len)
            run(target, seed_at(seeds, i), "seed", number);
        else
            run(target, mutate_seed(target, seeds), "mutation", number);
    }
    replay_findings(target);
    g_rand_free(chance);
}

int main(int argc, char **argv)
{
    fuzz_prepare();
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_failure}, NULL);
#ifndef __SANITIZE_ADDRESS__ /* which would say more */
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_failure}, NULL);
#endif
    for (int i = 1; i < argc; i++) {
        assert_non_null(fuzz_find_target(argv[i]));
        test_target(fuzz_find_target(argv[i]));
    }
    for (const struct fuzz_target *const *target = fuzz_targets; argc == 1 && *target; target++)
        test_target(*target);
    return 0;
}
