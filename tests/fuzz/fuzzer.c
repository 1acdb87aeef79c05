/* fuzzer.c: the targets under libFuzzer. scripts/fuzz runs it as `fuzzer --target=NAME CORPUS`,
 * which adds the seeds to that directory first. Without a target, it lists them. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

static const struct fuzz_target *target;

static void write_seeds(const char *corpus)
{
    g_autoptr(GPtrArray) seeds = fuzz_make_seeds(target);
    for (guint i = 0; i < seeds->len && g_file_test(corpus, G_FILE_TEST_IS_DIR); i++) {
        g_autofree char *path = g_strdup_printf("%s/seed-%u", corpus, i);
        g_file_set_contents_full(path, g_bytes_get_data(seeds->pdata[i], NULL) ?: "",
                                 (gssize)g_bytes_get_size(seeds->pdata[i]), 0, 0644, NULL);
    }
}

/* NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter) */
byte_mutator LLVMFuzzerMutate;
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t len, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t len, const uint8_t *donor,
                                 size_t donor_len, uint8_t *out, size_t most, unsigned seed);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    if (*argc > 2 && g_str_has_prefix((*argv)[1], "--target="))
        target = fuzz_find_target(strchr((*argv)[1], '=') + 1);
    if (!target) {
        for (const struct fuzz_target *const *each = fuzz_targets; *each; each++)
            puts((*each)->name);
        exit(*argc > 1);
    }
    fuzz_prepare();
    write_seeds((*argv)[2]);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    fuzz_run(target, slice_of(bytes, len));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t len, size_t most, unsigned seed)
{
    if (!target->has_pieces)
        return LLVMFuzzerMutate(bytes, len, most);
    g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
    return pieces_mutate(rand, bytes, len, most, (struct slice){0}, LLVMFuzzerMutate);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t len, const uint8_t *donor,
                                 size_t donor_len, uint8_t *out, size_t most, unsigned seed)
{
    if (!target->has_pieces || len > most)
        return 0;
    g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
    slice_put(out, slice_of(bytes, len));
    return pieces_mutate(rand, out, len, most, slice_of(donor, donor_len), LLVMFuzzerMutate);
}
/* NOLINTEND(readability-identifier-naming,readability-non-const-parameter) */
