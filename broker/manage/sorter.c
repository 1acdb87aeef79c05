/* A quicksort whose stack and partitions can pause, and which skips ranges outside the page. */
#include "broker/manage/sorter.h"

#include "lib/base/order.h"

enum {
    COMPARISONS_PER_STEP = 1024,
    SMALL_RANGE = 64
};

struct item {
    void *object;
    uint32_t key_start, key_len;
};

/* The pivot is last. Those from `first` to `split` are below it; from `scan` on, not yet seen. */
struct range {
    size_t first, split, scan, end;
};

static struct item *item_at(const struct sorter *sorter, size_t position)
{
    return BUFFER_ITEM(&sorter->items, struct item, position);
}

void sorter_add(struct sorter *sorter, void *object)
{
    size_t key_end = buffer_len(&sorter->keys);
    WR_ASSERT(key_end <= UINT32_MAX);
    *BUFFER_PUSH(&sorter->items, struct item) =
        (struct item){object, (uint32_t)sorter->key_start, (uint32_t)(key_end - sorter->key_start)};
    sorter->key_start = key_end;
}

size_t sorter_count(const struct sorter *sorter)
{
    return BUFFER_COUNT(&sorter->items, struct item);
}

/* Equal keys stay in the order of their adding, so no two items tie. */
static int compare(const void *first, const void *second, void *context)
{
    const struct sorter *sorter = context;
    const struct item *a = sorter->is_reversed ? second : first;
    const struct item *b = sorter->is_reversed ? first : second;
    int order = slice_compare(slice_of(buffer_at(&sorter->keys, a->key_start), a->key_len),
                              slice_of(buffer_at(&sorter->keys, b->key_start), b->key_len));
    return order ? order : order_u64(a->key_start, b->key_start);
}

static void swap(struct sorter *sorter, size_t a, size_t b)
{
    struct item held = *item_at(sorter, a);
    *item_at(sorter, a) = *item_at(sorter, b);
    *item_at(sorter, b) = held;
}

static void push(struct sorter *sorter, size_t first, size_t end)
{
    if (end - first < 2 || end <= sorter->first || first >= sorter->end)
        return;
    if (end - first <= SMALL_RANGE) {
        qsort_r(item_at(sorter, first), end - first, sizeof(struct item), compare, sorter);
        return;
    }
    swap(sorter, first + g_random_int() % (end - first), end - 1);
    *BUFFER_PUSH(&sorter->ranges, struct range) = (struct range){first, first, first, end};
}

void sorter_start(struct sorter *sorter, size_t first, size_t end, bool is_reversed)
{
    sorter->first = first;
    sorter->end = end;
    sorter->is_reversed = is_reversed;
    push(sorter, 0, sorter_count(sorter));
}

bool sorter_step(struct sorter *sorter)
{
    size_t depth = BUFFER_COUNT(&sorter->ranges, struct range);
    if (depth == 0)
        return true;
    struct range *top = BUFFER_ITEM(&sorter->ranges, struct range, depth - 1);
    size_t pivot = top->end - 1;
    for (size_t stop = MIN(pivot, top->scan + COMPARISONS_PER_STEP); top->scan < stop; top->scan++)
        if (compare(item_at(sorter, top->scan), item_at(sorter, pivot), sorter) < 0)
            swap(sorter, top->scan, top->split++);
    if (top->scan < pivot)
        return false;

    const struct range done = *top;
    buffer_truncate(&sorter->ranges, (depth - 1) * sizeof(struct range));
    swap(sorter, done.split, pivot);
    push(sorter, done.split + 1, done.end);
    push(sorter, done.first, done.split);
    return false;
}

void *sorter_object(const struct sorter *sorter, size_t position)
{
    return item_at(sorter, position)->object;
}

void sorter_free(struct sorter *sorter)
{
    buffer_free(&sorter->keys);
    buffer_free(&sorter->items);
    buffer_free(&sorter->ranges);
}
