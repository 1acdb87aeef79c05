/* These addresses are only parsed and compared; nothing is sent to them. */
#include "unit.h"

#include "lib/net/address.h"

static union address address_of(const char *host)
{
    union address address;
    struct error error;
    assert_true(address_resolve(host, 1, &address, &error));
    return address;
}

static void test_every_form_of_address_is_read(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"127.0.0.1:5672", "127.0.0.1:5672"},
        {"[::1]:1", "[::1]:1"},
        {"::1:5672", "[::1]:5672"},
        {":::5672", "[::]:5672"},
        {"65535", "[::]:65535"},
        {"[::ffff:192.0.2.1]:80", "192.0.2.1:80"},
        {"[2001:db8:1111:2222:3333:4444:5555:6666]:65535",
         "[2001:db8:1111:2222:3333:4444:5555:6666]:65535"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        union address address;
        struct error error;
        assert_true(address_parse(cases[i][0], &address, &error));
        struct address_text formatted = address_format(&address);
        assert_string_equal(formatted.text, cases[i][1]);
    }
}

static void test_address_needs_a_valid_port(void **state G_GNUC_UNUSED)
{
    static const char *const cases[] = {"", "0", "65536", "127.0.0.1", "127.0.0.1:", "[::1]", "-1"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        union address address;
        struct error error;
        assert_false(address_parse(cases[i], &address, &error));
        assert_contains(error.text, "is not a port from 1 to 65535");
    }
}

static void test_wildcards_reach_loopback(void **state G_GNUC_UNUSED)
{
    static const char *const hosts[] = {"0.0.0.0", "::", "::ffff:0.0.0.0", "::1", "192.0.2.1"};
    for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++) {
        union address address = address_of(hosts[i]);
        assert_int_equal(address_reaches_loopback(&address), i + 1 < G_N_ELEMENTS(hosts));
    }
}

static bool is_loopback(const char *host)
{
    union address address = address_of(host);
    return address_is_loopback(&address);
}

static void test_loopback_is_known_in_both_families(void **state G_GNUC_UNUSED)
{
    assert_true(is_loopback("127.255.0.9"));
    assert_true(is_loopback("::1"));
    assert_true(is_loopback("::ffff:127.0.0.1"));
    assert_false(is_loopback("192.0.2.127"));
    assert_false(is_loopback("::"));
    assert_false(is_loopback("2001:db8::ffff:127.0.0.1"));
}

static void test_network_holds_the_addresses_under_its_prefix(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *network, *inside, *outside;
    } cases[] = {
        {"192.0.2.7", "192.0.2.7", "192.0.2.6"},
        {"192.0.2.7/24", "192.0.2.255", "198.51.100.7"},
        {"192.0.2.64/26", "192.0.2.127", "192.0.2.128"},
        {"192.0.2.64/26", "::ffff:192.0.2.64", "::ffff:192.0.2.63"},
        {"0.0.0.0/0", "203.0.113.1", "::1"},
        {"::1", "::1", "127.0.0.1"},
        {"2001:db8::/33", "2001:db8:7fff::", "2001:db8:8000::"},
        {"2001:db8::/127", "2001:db8::1", "2001:db8::2"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct network network;
        struct error error;
        union address inside = address_of(cases[i].inside);
        union address outside = address_of(cases[i].outside);
        assert_true(network_parse(cases[i].network, &network, &error));
        assert_true(network_contains(&network, &inside));
        assert_false(network_contains(&network, &outside));
    }
}

static void test_malformed_network_is_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[] = {"",           "localhost",    "192.0.2", "/8",
                                        "192.0.2.0/", "192.0.2.0/33", "::/129",  "::/-1"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct network network;
        struct error error;
        assert_false(network_parse(cases[i], &network, &error));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_form_of_address_is_read),
        cmocka_unit_test(test_address_needs_a_valid_port),
        cmocka_unit_test(test_wildcards_reach_loopback),
        cmocka_unit_test(test_loopback_is_known_in_both_families),
        cmocka_unit_test(test_network_holds_the_addresses_under_its_prefix),
        cmocka_unit_test(test_malformed_network_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
