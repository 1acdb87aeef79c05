#include "broker/queue/unacked.h"

#include "broker/session/consumer.h"
#include "unit.h"

enum {
    TAGS = 300
};

struct model {
    struct unacked unacked;
    uint64_t deadline_ms[TAGS + 1]; /* by tag; 0 unless it is outstanding */
    uint64_t last_tag;
};

static void add(struct model *model, uint64_t tag, GRand *rand)
{
    static struct subscription subscription;
    model->deadline_ms[tag] = 1 + unit_rand_below(rand, 1000);
    unacked_add(&model->unacked, &(struct unacked_entry){.tag = tag,
                                                         .holder = &subscription,
                                                         .delivered_ms = model->deadline_ms[tag]});
}

static void settle(struct model *model, uint64_t tag)
{
    assert_int_equal(unacked_remove(&model->unacked, unacked_find(&model->unacked, tag)).tag, tag);
    model->deadline_ms[tag] = 0;
}

static uint64_t deadline_of(const struct unacked_entry *entry)
{
    return entry->delivered_ms;
}

static void check(const struct model *model)
{
    uint64_t first_tag = 0;
    uint64_t earliest_ms = UINT64_MAX;
    size_t count = 0;
    for (uint64_t tag = 0; tag <= TAGS; tag++) {
        const struct unacked_entry *entry = unacked_find(&model->unacked, tag);
        assert_int_equal(entry ? deadline_of(entry) : 0, model->deadline_ms[tag]);
        if (!entry)
            continue;
        first_tag = count++ ? first_tag : tag;
        earliest_ms = MIN(earliest_ms, deadline_of(entry));
    }
    const struct unacked_entry *first = unacked_first(&model->unacked);
    const struct unacked_entry *urgent = unacked_most_urgent(&model->unacked, deadline_of);
    assert_int_equal(first ? first->tag : 0, first_tag);
    assert_int_equal(urgent ? deadline_of(urgent) : UINT64_MAX, earliest_ms);
    assert_true(BUFFER_COUNT(&model->unacked.entries, struct unacked_entry) <= 2 * count);
}

static void test_list_agrees_with_an_array_and_stays_compact(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    struct model model = {0};
    while (model.last_tag < TAGS) {
        add(&model, ++model.last_tag, rand);
        for (size_t steps = unit_rand_below(rand, 12); steps > 0; steps--) {
            uint64_t tag = 1 + unit_rand_below(rand, model.last_tag);
            if (model.deadline_ms[tag]) {
                settle(&model, tag);
            } else if (unit_rand_below(rand, 10) == 0) { /* as a rollback does */
                add(&model, tag, rand);
                unacked_sort(&model.unacked);
            }
            check(&model);
        }
    }
    for (uint64_t tag = TAGS; tag > 0; tag--) {
        if (model.deadline_ms[tag])
            settle(&model, tag);
    }
    assert_null(model.unacked.entries.memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_list_agrees_with_an_array_and_stays_compact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
