#include "broker/node/machine.h"

#include "unit.h"

#include <glib/gstdio.h>

/* Parents come before what they hold. */
static const struct {
    const char *path;
    const char *text; /* NULL for a directory */
} tree[] = {
    {"slice", NULL},       {"slice/memory.max", "2000\n"},
    {"slice/loose", NULL}, {"slice/loose/memory.max", "max\n"},
    {"slice/a:b", NULL},   {"slice/a:b/memory.max", "1000\n"},
    {"memory", NULL},      {"memory/memory.limit_in_bytes", "3000\n"},
};

static int set_up(void **state)
{
    *state = g_dir_make_tmp("warren-cgroup-XXXXXX", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tree); i++) {
        g_autofree char *path = g_build_filename(*state, tree[i].path, NULL);
        assert_true(tree[i].text ? g_file_set_contents(path, tree[i].text, -1, NULL)
                                 : g_mkdir(path, 0700) == 0);
    }
    return 0;
}

static int tear_down(void **state)
{
    g_autofree char *root = *state;
    for (size_t i = G_N_ELEMENTS(tree); i > 0; i--) {
        g_autofree char *path = g_build_filename(root, tree[i - 1].path, NULL);
        assert_int_equal(g_remove(path), 0);
    }
    return g_rmdir(root);
}

static void test_lowest_limit_of_a_cgroup_and_its_parents_applies(void **state)
{
    static const struct {
        const char *memberships;
        uint64_t limit;
    } cases[] = {
        {"0::/slice/a:b\n", 1000},
        {"0::/slice/loose\n", 2000},
        {"0::/\n", UINT64_MAX},
        {"5:cpu,memory:/named/as/on/the/host\n", 3000},
        {"5:memory:/\n0::/slice\n", 2000},
        {"4:cpu:/slice\n", UINT64_MAX},
        {"junk\n\n", UINT64_MAX},
        {"", UINT64_MAX},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_int_equal(machine_cgroup_limit(cases[i].memberships, *state), cases[i].limit);
}

static void test_open_descriptors_are_counted(void **state G_GNUC_UNUSED)
{
    struct machine machine;
    struct error error;
    assert_true(machine_open(&machine, -1, &error));
    uint64_t before = machine_descriptors_open(&machine);
    int extra = dup(STDERR_FILENO);
    assert_int_equal(machine_descriptors_open(&machine), before + 1);
    assert_true(machine_descriptors_max() > before);
    close(extra);
    machine_close(&machine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_open_descriptors_are_counted),
        cmocka_unit_test(test_lowest_limit_of_a_cgroup_and_its_parents_applies),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
