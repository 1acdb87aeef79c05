#include "unit.h"

#include "broker/node/cookie.h"

#include <sys/mman.h>
#include <unistd.h>

static char *read_from_file(const char *text, struct error *error)
{
    int fd = memfd_create("cookie", 0);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_unsetenv("WARREN_COOKIE");
    g_setenv("WARREN_COOKIE_FILE", path, TRUE);
    char *cookie = cookie_read(error);
    close(fd);
    return cookie;
}

static void test_the_largest_file_is_read_and_the_next_refused(void **state G_GNUC_UNUSED)
{
    struct error error;
    g_autofree char *too_long = g_strnfill(4097, 'c');
    g_autofree char *cookie = read_from_file(too_long + 1, &error);
    assert_non_null(cookie);
    assert_string_equal(cookie, too_long + 1);
    assert_null(read_from_file(too_long, &error));
    assert_contains(error.text, "at most 4096 bytes");
}

static void test_white_space_is_no_part_of_it(void **state G_GNUC_UNUSED)
{
    struct error error;
    g_autofree char *cookie = read_from_file(" secret\n", &error);
    assert_non_null(cookie);
    assert_string_equal(cookie, "secret");
    assert_null(read_from_file("\n", &error));
    assert_contains(error.text, "it is empty");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_largest_file_is_read_and_the_next_refused),
        cmocka_unit_test(test_white_space_is_no_part_of_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
