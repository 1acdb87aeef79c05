#include "unit.h"

#include "lib/base/buffer.h"
#include "lib/net/proxy.h"

#define V2(rest) SLICE("\r\n\r\n\0\r\nQUIT\n" rest)
#define V2_TCP4_BODY "\xc0\0\2\1\xc0\0\2\2\x30\x39\x16\x28"
#define V2_TCP6_BODY                                                                               \
    "\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\2\x30\x39\x16\x28"

/* Checks that the header is incomplete until its last byte, and that it takes none of the next. */
static struct proxy_header parse_at_every_split(struct slice wire)
{
    struct buffer input = {0};
    buffer_append(&input, wire);
    buffer_append(&input, SLICE("AMQP\r\n"));
    struct proxy_header header = {0};
    for (size_t len = 0; len <= buffer_len(&input); len++) {
        struct slice arrived = unit_prefix(buffer_slice(&input), len);
        assert_int_equal(proxy_header_parse(arrived, &header),
                         len < wire.len ? PROXY_INCOMPLETE : PROXY_OK);
        assert_true(len < wire.len || header.len == wire.len);
        slice_free(&arrived);
    }
    buffer_free(&input);
    return header;
}

static void assert_names(struct slice wire, const char *client, const char *server)
{
    struct proxy_header header = parse_at_every_split(wire);
    assert_true(header.names_client);
    struct address_text actual[] = {address_format(&header.client), address_format(&header.server)};
    assert_string_equal(actual[0].text, client);
    assert_string_equal(actual[1].text, server);
}

static void test_version_1_names_both_ends(void **state G_GNUC_UNUSED)
{
    assert_names(SLICE("PROXY TCP4 192.0.2.1 192.0.2.2 12345 5672\r\n"), "192.0.2.1:12345",
                 "192.0.2.2:5672");
    assert_names(SLICE("PROXY TCP6 2001:db8::1 2001:db8::2 0 65535\r\n"), "[2001:db8::1]:0",
                 "[2001:db8::2]:65535");
}

static void test_version_2_names_both_ends(void **state G_GNUC_UNUSED)
{
    assert_names(V2("\x21\x11\0\x0c" V2_TCP4_BODY), "192.0.2.1:12345", "192.0.2.2:5672");
    assert_names(V2("\x21\x21\0\x24" V2_TCP6_BODY), "[2001:db8::1]:12345", "[2001:db8::2]:5672");
}

static void test_version_2_extensions_are_skipped(void **state G_GNUC_UNUSED)
{
    assert_names(V2("\x21\x11\0\x11" V2_TCP4_BODY "\4\0\2xy"), "192.0.2.1:12345", "192.0.2.2:5672");
}

static void test_balancer_may_speak_for_itself(void **state G_GNUC_UNUSED)
{
    const struct slice cases[] = {
        SLICE("PROXY UNKNOWN\r\n"), SLICE("PROXY UNKNOWN ::1 ::1 1 2\r\n"),
        V2("\x20\0\0\0"),           V2("\x20\x11\0\x0c" V2_TCP4_BODY),
        V2("\x21\0\0\0"),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_false(parse_at_every_split(cases[i]).names_client);
}

static void test_malformed_header_is_refused(void **state G_GNUC_UNUSED)
{
    const struct slice cases[] = {
        SLICE("A"),
        SLICE("PROXY\r\n"),
        SLICE("PROXY \r\n"),
        SLICE("PROXY TCP4\r\n"),
        SLICE("PROXY UDP4 192.0.2.1 192.0.2.2 1 2\r\n"),
        SLICE("PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n"),
        SLICE("PROXY TCP4 192.0.2.1 192.0.2.2 1 2 3\r\n"),
        SLICE("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\0 3\r\n"),
        SLICE("PROXY TCP4 192.0.2.1  192.0.2.2 1 2\r\n"),
        SLICE("PROXY TCP4 192.0.2.1 192.0.2.2 1 65536\r\n"),
        SLICE("PROXY TCP4 ::1 ::1 1 2\r\n"),
        SLICE("PROXY TCP6 192.0.2.1 192.0.2.2 1 2\r\n"),
        SLICE("\r\n\r\n\0\r\nQUIZ"),
        V2("\x11"),
        V2("\x22"),
        V2("\x21\x11\0\x0b" V2_TCP4_BODY),
        V2("\x21\x21\0\x0c" V2_TCP4_BODY),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct proxy_header header;
        if (proxy_header_parse(cases[i], &header) != PROXY_MALFORMED)
            fail_msg("case %zu was not refused", i);
    }
}

static void test_version_1_line_is_at_most_107_bytes(void **state G_GNUC_UNUSED)
{
    g_autofree char *longest = g_strdup_printf("%-105s\r\n", "PROXY UNKNOWN");
    g_autofree char *too_long = g_strdup_printf("%-106s\r\n", "PROXY UNKNOWN");
    struct proxy_header header = parse_at_every_split(slice_of_string(longest));
    assert_int_equal(proxy_header_parse(slice_of_string(too_long), &header), PROXY_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_version_1_names_both_ends),
        cmocka_unit_test(test_version_2_names_both_ends),
        cmocka_unit_test(test_version_2_extensions_are_skipped),
        cmocka_unit_test(test_balancer_may_speak_for_itself),
        cmocka_unit_test(test_malformed_header_is_refused),
        cmocka_unit_test(test_version_1_line_is_at_most_107_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
