#include "unit.h"

#include "lib/net/output.h"

struct model {
    GRand *rand;
    struct output output;
    struct buffer unsent;
    size_t added, sent, loans;
};

struct lent {
    struct model *model;
    size_t end; /* how much has been sent once its last byte has */
    uint8_t bytes[];
};

static void on_release(void *owner)
{
    struct lent *lent = owner;
    assert_true(lent->model->sent >= lent->end);
    lent->model->loans--;
    g_free(lent);
}

static void add(struct model *model, bool as_loan)
{
    size_t len = 1 + unit_rand_below(model->rand, 20);
    uint8_t *bytes = buffer_extend(&model->unsent, len);
    unit_rand_fill(model->rand, bytes, len);
    model->added += len;
    if (!as_loan) {
        buffer_append(&model->output.bytes, slice_of(bytes, len));
        return;
    }
    struct lent *lent = g_malloc(sizeof(*lent) + len);
    lent->model = model;
    lent->end = model->added;
    memcpy(lent->bytes, bytes, len);
    model->loans++;
    output_borrow(&model->output, slice_of(lent->bytes, len), on_release, lent);
}

static void send_some(struct model *model)
{
    size_t capacity = 1 + unit_rand_below(model->rand, 12);
    g_autofree struct iovec *parts = g_new(struct iovec, capacity);
    size_t count = output_gather(&model->output, parts, capacity);
    size_t gathered = 0;
    for (size_t i = 0; i < count; i++) {
        assert_in_range(parts[i].iov_len, 1, buffer_len(&model->unsent) - gathered);
        assert_memory_equal(parts[i].iov_base, buffer_at(&model->unsent, gathered),
                            parts[i].iov_len);
        gathered += parts[i].iov_len;
    }
    assert_true(count == capacity || gathered == buffer_len(&model->unsent));

    size_t len = unit_rand_below(model->rand, gathered + 1);
    model->sent += len;
    buffer_consume(&model->unsent, len);
    output_consume(&model->output, len);
}

static void test_copies_and_loans_leave_in_order_however_writes_are_cut(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    for (int round = 0; round < 300; round++) {
        struct model model = {.rand = rand};
        for (int step = 0; step < 200; step++) {
            size_t choice = unit_rand_below(rand, 3);
            if (choice == 0)
                send_some(&model);
            else
                add(&model, choice == 1);
            assert_int_equal(output_len(&model.output), buffer_len(&model.unsent));
        }
        model.sent = model.added;
        output_free(&model.output);
        assert_int_equal(model.loans, 0);
        buffer_free(&model.unsent);
    }
}

static void count_release(void *owner)
{
    ++*(int *)owner;
}

static void test_loan_is_not_copied_and_ends_with_its_last_byte(void **state G_GNUC_UNUSED)
{
    struct output output = {0};
    struct slice body = SLICE("body");
    int releases = 0;
    output_borrow(&output, body, count_release, &releases);
    buffer_append(&output.bytes, SLICE("tail"));

    struct iovec parts[4];
    assert_int_equal(output_gather(&output, parts, G_N_ELEMENTS(parts)), 2);
    assert_ptr_equal(parts[0].iov_base, body.data);
    output_consume(&output, body.len - 1);
    assert_int_equal(releases, 0);
    output_consume(&output, 1);
    assert_int_equal(releases, 1);
    output_free(&output);
    assert_int_equal(releases, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_copies_and_loans_leave_in_order_however_writes_are_cut),
        cmocka_unit_test(test_loan_is_not_copied_and_ends_with_its_last_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
