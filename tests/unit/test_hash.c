#include "unit.h"

#include "lib/base/hash.h"

/* Checksums are stored, so they must never change. */
static void test_checksum_is_xxh3(void **state G_GNUC_UNUSED)
{
    assert_int_equal(hash_checksum(SLICE("")), 0x2d06800538d394c2);
    assert_int_equal(hash_checksum(SLICE("abc")), 0x78af5f94892f3950);
}

static void test_chained_hash_depends_on_the_order_of_its_fields(void **state G_GNUC_UNUSED)
{
    uint64_t a_then_b = hash_keyed(SLICE("b"), hash_keyed(SLICE("a"), 0));
    assert_int_equal(a_then_b, hash_keyed(SLICE("b"), hash_keyed(SLICE("a"), 0)));
    assert_int_not_equal(a_then_b, hash_keyed(SLICE("a"), hash_keyed(SLICE("b"), 0)));
}

static void test_table_compares_keys_by_all_their_bytes(void **state G_GNUC_UNUSED)
{
    struct slice keys[] = {SLICE(""), SLICE("a"), SLICE("a\0"), SLICE("a\0b")};
    g_autoptr(GHashTable) table = slice_table_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        g_hash_table_insert(table, &keys[i], &keys[i]);

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        struct slice copy = slice_copy(keys[i]);
        assert_ptr_equal(slice_table_get(table, copy), &keys[i]);
        slice_free(&copy);
    }
    assert_null(slice_table_get(table, SLICE("b")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_checksum_is_xxh3),
        cmocka_unit_test(test_chained_hash_depends_on_the_order_of_its_fields),
        cmocka_unit_test(test_table_compares_keys_by_all_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
