/* ledger_view.c: the latest that this node knows of each key, and who hears of it. */
#include "broker/cluster/ledger_internal.h"

struct held {
    struct ledger_record record;
    /* A reply can be ahead of the watch, whose older news must not undo it. For that, a deleted key
     * stays until the watch has caught up. */
    uint64_t known_at;
    uint64_t listing; /* the last that had it; 0 while it comes only from the copy */
    uint8_t name[];
};

struct tombstone {
    int family;
    struct slice name;
    uint64_t revision;
};

static void free_held(gpointer pointer)
{
    struct held *held = pointer;
    slice_free(&held->record.value);
    g_free(held);
}

static GHashTable *table_of(const struct ledger *ledger, int family)
{
    WR_ASSERT(g_ascii_islower(family));
    return ledger->families[family - 'a'];
}

void ledger_view_init(struct ledger *ledger)
{
    for (size_t i = 0; i < FAMILY_COUNT; i++)
        ledger->families[i] = slice_table_new(free_held);
}

static void bury(struct ledger *ledger, uint64_t revision)
{
    while (buffer_len(&ledger->tombstones) > 0) {
        struct tombstone *first = BUFFER_ITEM(&ledger->tombstones, struct tombstone, 0);
        if (first->revision > revision)
            return;
        const struct held *held = slice_table_get(table_of(ledger, first->family), first->name);
        if (held && held->record.revision == 0 && held->known_at <= revision)
            g_hash_table_remove(table_of(ledger, first->family), &first->name);
        slice_free(&first->name);
        BUFFER_SHIFT(&ledger->tombstones, struct tombstone);
    }
}

void ledger_view_free(struct ledger *ledger)
{
    bury(ledger, UINT64_MAX);
    buffer_free(&ledger->tombstones);
    for (size_t i = 0; i < FAMILY_COUNT; i++)
        g_hash_table_destroy(ledger->families[i]);
}

static struct held *add(struct ledger *ledger, int family, struct slice name)
{
    struct held *held = g_malloc0(sizeof(*held) + name.len + 1);
    slice_put(held->name, name);
    held->record.name = slice_of(held->name, name.len);
    g_hash_table_replace(table_of(ledger, family), &held->record.name, held);
    return held;
}

void view_load(struct ledger *ledger, int family, struct slice name, struct slice value,
               uint64_t revision)
{
    struct held *held = add(ledger, family, name);
    held->record.value = slice_copy(value);
    held->record.revision = held->known_at = revision;
}

static void tell(struct ledger *ledger, int family, const struct held *held, struct slice previous)
{
    const struct ledger_record *record = &held->record;
    bool may_be_orphan = family == LEDGER_PLACEMENTS && record->revision &&
                         !catalog_find_by_id(ledger->catalog, ledger_id_of_name(record->name));
    if (family == LEDGER_DEFINITIONS)
        may_be_orphan =
            !catalog_apply(ledger->catalog, record->name, record->value, previous, held->known_at);
    if (may_be_orphan)
        upkeep_suspect(ledger, family, record->name);

    struct ledger_observer *observer;
    TAILQ_FOREACH (observer, &ledger->observers, link) {
        if (observer->changed && (int)observer->family == family)
            observer->changed(observer, record, previous);
    }
}

void view_update(struct ledger *ledger, int family, struct slice name, struct slice value,
                 uint64_t revision)
{
    struct held *held = slice_table_get(table_of(ledger, family), name);
    if (!held && revision <= ledger->applied)
        return;
    if (!held)
        held = add(ledger, family, name);
    bool is_first_heard = held->listing == 0;
    held->listing = ledger->listing;
    if (revision <= held->known_at && !is_first_heard)
        return;

    if (revision != held->known_at)
        copy_note(ledger, family, name);
    struct slice previous = held->record.value;
    held->record.value = value.len > 0 ? slice_copy(value) : (struct slice){0};
    held->record.revision = value.len > 0 ? revision : 0;
    held->known_at = revision;
    if (value.len == 0)
        *BUFFER_PUSH(&ledger->tombstones, struct tombstone) =
            (struct tombstone){family, slice_copy(name), revision};
    if (value.len > 0 || previous.len > 0)
        tell(ledger, family, held, previous);
    slice_free(&previous);
}

/* Neither an update nor what it sets off takes a key out of a table that already has it. */
void view_drop_unlisted(struct ledger *ledger, uint64_t revision)
{
    for (int family = 'a'; family <= 'z'; family++) {
        GHashTableIter all;
        struct held *held;
        g_hash_table_iter_init(&all, table_of(ledger, family));
        while (g_hash_table_iter_next(&all, NULL, (gpointer *)&held)) {
            if (held->listing != ledger->listing && held->record.revision)
                view_update(ledger, family, held->record.name, (struct slice){0}, revision);
        }
    }
}

void view_end_update(struct ledger *ledger, uint64_t revision)
{
    ledger->applied = MAX(ledger->applied, revision);
    bury(ledger, ledger->applied);
    catalog_end_update(ledger->catalog);
    definitions_resume(ledger);
    copy_save_soon(ledger);
    ledger_announce(ledger);
}

struct ledger_record ledger_read(const struct ledger *ledger, enum ledger_family family,
                                 struct slice name)
{
    const struct held *held = slice_table_get(table_of(ledger, family), name);
    return held ? held->record : (struct ledger_record){.name = name};
}

void ledger_each(const struct ledger *ledger, enum ledger_family family, ledger_visitor *visit,
                 void *context)
{
    GHashTableIter all;
    const struct held *held;
    g_hash_table_iter_init(&all, table_of(ledger, family));
    while (g_hash_table_iter_next(&all, NULL, (gpointer *)&held)) {
        if (held->record.revision)
            visit(context, &held->record);
    }
}
