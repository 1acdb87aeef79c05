#include "unit.h"

uint64_t unit_number_from(const char *variable, uint64_t fallback)
{
    const char *text = g_getenv(variable);
    return text ? g_ascii_strtoull(text, NULL, 10) : fallback;
}

GRand *unit_rand_new(void)
{
    guint32 seed = (guint32)unit_number_from("WARREN_TEST_SEED", g_random_int());
    print_message("WARREN_TEST_SEED=%u\n", seed);
    return g_rand_new_with_seed(seed);
}

size_t unit_rand_below(GRand *rand, size_t bound)
{
    return (size_t)g_rand_int_range(rand, 0, (gint32)bound);
}

void unit_rand_fill(GRand *rand, uint8_t *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++)
        bytes[i] = (uint8_t)g_rand_int(rand);
}

struct slice unit_prefix(struct slice bytes, size_t len)
{
    return slice_of(g_memdup2(bytes.data, len), len);
}

void unit_check_slices(struct slice actual, struct slice expected, const char *file, int line)
{
    _assert_int_equal(actual.len, expected.len, file, line);
    if (!slice_equal(actual, expected))
        _assert_memory_equal(actual.data, expected.data, actual.len, file, line);
}

void unit_check_contains(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    print_error("\"%s\" does not contain \"%s\"\n", text, part);
    _fail(file, line);
}
