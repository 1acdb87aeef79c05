#include "broker/dispatch/confirms.h"

struct slot {
    uint32_t pending;
    bool refused;
};

struct confirms {
    struct confirmer confirmer;
    struct loop *loop;
    struct task *on_result; /* NULL once released */
    struct buffer slots;
    uint64_t taken_tags; /* the first slot is the tag after these */
    uint64_t pending;
};

size_t confirms_outstanding(const struct confirms *confirms)
{
    return BUFFER_COUNT(&confirms->slots, struct slot);
}

static struct slot *slot_at(const struct confirms *confirms, size_t index)
{
    return BUFFER_ITEM(&confirms->slots, struct slot, index);
}

static void free_if_done(struct confirms *confirms)
{
    if (confirms->pending > 0)
        return;
    buffer_free(&confirms->slots);
    g_free(confirms);
}

static void resolve(struct confirmer *confirmer, uint64_t tag, bool accepted)
{
    struct confirms *confirms = CONTAINER_OF(confirmer, struct confirms, confirmer);
    struct slot *slot = slot_at(confirms, tag - confirms->taken_tags - 1);
    slot->refused |= !accepted;
    slot->pending--;
    confirms->pending--;
    if (!confirms->on_result)
        free_if_done(confirms);
    else if (slot_at(confirms, 0)->pending == 0)
        loop_defer(confirms->loop, confirms->on_result);
}

struct confirms *confirms_new(struct loop *loop, struct task *on_result)
{
    struct confirms *confirms = g_new(struct confirms, 1);
    *confirms =
        (struct confirms){.confirmer.resolve = resolve, .loop = loop, .on_result = on_result};
    return confirms;
}

void confirms_release(struct confirms *confirms)
{
    task_cancel(confirms->on_result);
    confirms->on_result = NULL;
    free_if_done(confirms);
}

void confirms_begin(struct confirms *confirms)
{
    *BUFFER_PUSH(&confirms->slots, struct slot) = (struct slot){0};
    if (confirms_outstanding(confirms) == 1)
        loop_defer(confirms->loop, confirms->on_result);
}

struct confirmer *confirms_confirmer(struct confirms *confirms)
{
    return &confirms->confirmer;
}

uint64_t confirms_newest_tag(const struct confirms *confirms)
{
    return confirms->taken_tags + confirms_outstanding(confirms);
}

void confirms_count(struct confirms *confirms, enum publish_outcome outcome)
{
    struct slot *slot = slot_at(confirms, confirms_outstanding(confirms) - 1);
    slot->refused |= outcome == PUBLISH_REFUSED;
    slot->pending += outcome == PUBLISH_PENDING;
    confirms->pending += outcome == PUBLISH_PENDING;
}

bool confirms_take(struct confirms *confirms, struct confirm_run *run)
{
    size_t count = 0;
    while (count < confirms_outstanding(confirms) && slot_at(confirms, count)->pending == 0 &&
           slot_at(confirms, count)->refused == slot_at(confirms, 0)->refused)
        count++;
    if (count == 0)
        return false;
    confirms->taken_tags += count;
    *run = (struct confirm_run){confirms->taken_tags, count, !slot_at(confirms, 0)->refused};
    buffer_consume(&confirms->slots, count * sizeof(struct slot));
    if (confirms_outstanding(confirms) == 0)
        buffer_free(&confirms->slots);
    return true;
}
