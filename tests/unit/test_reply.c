#include "unit.h"

#include "lib/amqp/reply.h"

static void test_refusal_starts_with_the_name_of_its_code(void **state G_GNUC_UNUSED)
{
    struct amqp_refusal refusal;
    assert_false(amqp_refuse(&refusal, AMQP_NOT_FOUND, "no queue '%s'", "q"));
    assert_int_equal(refusal.code, 404);
    assert_string_equal(refusal.text, "NOT_FOUND - no queue 'q'");
}

static void test_text_is_cut_only_beyond_255_bytes(void **state G_GNUC_UNUSED)
{
    struct amqp_refusal refusal;
    int room = UINT8_MAX - (int)strlen("NOT_FOUND - ");
    amqp_refuse(&refusal, AMQP_NOT_FOUND, "%*s", room, "end");
    assert_true(g_str_has_suffix(refusal.text, "end"));
    amqp_refuse(&refusal, AMQP_NOT_FOUND, "%*s", room + 1, "end");
    assert_true(g_str_has_suffix(refusal.text, " ..."));
    assert_int_equal(strlen(refusal.text), UINT8_MAX);
}

static void test_long_text_is_cut_between_characters(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) name = g_string_new(NULL);
    while (name->len < 300)
        g_string_append(name, "é€🐇");
    for (int shift = 0; shift < 9; shift++) {
        struct amqp_refusal refusal;
        amqp_refuse(&refusal, AMQP_NOT_FOUND, "%*s%s", shift, "", name->str);
        assert_true(g_utf8_validate(refusal.text, -1, NULL));
        assert_true(g_str_has_suffix(refusal.text, "..."));
        assert_in_range(strlen(refusal.text), UINT8_MAX - 3, UINT8_MAX);
    }
}

static void test_only_hard_errors_close_the_connection(void **state G_GNUC_UNUSED)
{
    assert_true(amqp_reply_closes_connection(AMQP_CONNECTION_FORCED));
    assert_true(amqp_reply_closes_connection(AMQP_FRAME_ERROR));
    assert_true(amqp_reply_closes_connection(AMQP_INTERNAL_ERROR));
    assert_false(amqp_reply_closes_connection(AMQP_ACCESS_REFUSED));
    assert_false(amqp_reply_closes_connection(AMQP_PRECONDITION_FAILED));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_refusal_starts_with_the_name_of_its_code),
        cmocka_unit_test(test_text_is_cut_only_beyond_255_bytes),
        cmocka_unit_test(test_long_text_is_cut_between_characters),
        cmocka_unit_test(test_only_hard_errors_close_the_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
