#include "unit.h"

#include "lib/client/url.h"

static void test_parts_are_decoded_and_absent_ones_take_defaults(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *text;
        struct {
            const char *host;
            uint16_t port;
            const char *user, *password, *vhost;
            uint16_t heartbeat_s;
        } url;
    } cases[] = {
        {"amqp://", {"localhost", 5672, "guest", "guest", "/", 0}},
        {"amqps://", {"localhost", 5671, "guest", "guest", "/", 0}},
        {"amqp://host/", {"host", 5672, "guest", "guest", "/", 0}},
        {"amqp://host/%2f", {"host", 5672, "guest", "guest", "/", 0}},
        {"amqp://:@:10000", {"localhost", 10000, "", "", "/", 0}},
        {"amqp://user@[::1]", {"::1", 5672, "user", "guest", "/", 0}},
        {"AMQP://u%3a:p%40:s@h%6fst:1/v%2Fh?heartbeat=7&x=y", {"host", 1, "u:", "p@:s", "v/h", 7}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct client_url url;
        struct error error;
        assert_true(client_url_parse(cases[i].text, &url, &error));
        assert_string_equal(url.host, cases[i].url.host);
        assert_int_equal(url.port, cases[i].url.port);
        assert_string_equal(url.user, cases[i].url.user);
        assert_string_equal(url.password, cases[i].url.password);
        assert_string_equal(url.vhost, cases[i].url.vhost);
        assert_int_equal(url.heartbeat_s, cases[i].url.heartbeat_s);
    }
}

static void test_password_is_never_shown(void **state G_GNUC_UNUSED)
{
    static const char *const bad[] = {"amqps://u:secret@h?verify=secret",
                                      "u:secret@h",
                                      "amqp://u:secret",
                                      "amqp://u:secret%00@h",
                                      "amqp://u:secret@h:65536",
                                      "amqp://u:p@secret@h",
                                      "amqp://u:12/secret@h",
                                      "amqp://u:secret@h%2Fv",
                                      "amqp://u:p@secret#x@h"};
    struct client_url url;
    struct error error;
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        assert_false(client_url_parse(bad[i], &url, &error));
        assert_null(strstr(error.text, "secret"));
    }
    assert_true(client_url_parse("amqp://u:secret@[::1]", &url, &error));
    struct client_url_text shown = client_url_format(&url);
    assert_string_equal(shown.text, "amqp://u@[::1]:5672/%2F");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parts_are_decoded_and_absent_ones_take_defaults),
        cmocka_unit_test(test_password_is_never_shown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
