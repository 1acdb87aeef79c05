#include "broker/cluster/census.h"

/* One member's counts, by the id of the user or vhost. None is zero. */
struct tally {
    GHashTable *counts[LIMIT_KINDS];
};

struct census {
    struct mesh *mesh;
    struct mesh_observer observer;
    struct tally *own;
    GHashTable *others; /* by member, while it is linked */
};

static struct tally *tally_new(void)
{
    struct tally *tally = g_new(struct tally, 1);
    for (size_t limit = 0; limit < LIMIT_KINDS; limit++)
        tally->counts[limit] = g_hash_table_new(NULL, NULL);
    return tally;
}

static void tally_free(gpointer pointer)
{
    struct tally *tally = pointer;
    for (size_t limit = 0; limit < LIMIT_KINDS; limit++)
        g_hash_table_destroy(tally->counts[limit]);
    g_free(tally);
}

static void tally_set(struct tally *tally, uint64_t id, enum limit limit, uint64_t count)
{
    if (count > 0)
        g_hash_table_insert(tally->counts[limit], GSIZE_TO_POINTER(id), GSIZE_TO_POINTER(count));
    else
        g_hash_table_remove(tally->counts[limit], GSIZE_TO_POINTER(id));
}

static void tell(struct census *census, uint64_t member, uint64_t id, enum limit limit,
                 uint64_t count)
{
    struct buffer *out = mesh_output(census->mesh, member);
    if (!out)
        return;
    size_t start = mesh_frame_begin(out, MESH_CENSUS);
    buffer_append_u64(out, id);
    buffer_append_u8(out, limit);
    buffer_append_u64(out, count);
    mesh_frame_end(out, start);
}

static bool on_frame(void *context, uint64_t member, uint8_t type G_GNUC_UNUSED,
                     struct slice payload)
{
    const struct census *census = context;
    struct tally *tally = g_hash_table_lookup(census->others, GSIZE_TO_POINTER(member));
    struct reader reader = reader_of(payload);
    uint64_t id = read_u64(&reader);
    uint8_t limit = read_u8(&reader);
    uint64_t count = read_u64(&reader);
    if (!tally || !reader_finished(&reader) || limit >= LIMIT_KINDS)
        return false;
    tally_set(tally, id, limit, count);
    return true;
}

static void on_link(struct mesh_observer *observer, uint64_t member, bool is_up)
{
    struct census *census = CONTAINER_OF(observer, struct census, observer);
    if (!is_up) {
        g_hash_table_remove(census->others, GSIZE_TO_POINTER(member));
        return;
    }
    g_hash_table_insert(census->others, GSIZE_TO_POINTER(member), tally_new());
    for (size_t limit = 0; limit < LIMIT_KINDS; limit++) {
        GHashTableIter counts;
        gpointer id;
        gpointer count;
        g_hash_table_iter_init(&counts, census->own->counts[limit]);
        while (g_hash_table_iter_next(&counts, &id, &count))
            tell(census, member, GPOINTER_TO_SIZE(id), limit, GPOINTER_TO_SIZE(count));
    }
}

void census_report(struct census *census, const struct entry *entry, enum limit limit,
                   uint64_t count)
{
    tally_set(census->own, entry->definition.id, limit, count);
    GHashTableIter others;
    gpointer member;
    g_hash_table_iter_init(&others, census->others);
    while (g_hash_table_iter_next(&others, &member, NULL))
        tell(census, GPOINTER_TO_SIZE(member), entry->definition.id, limit, count);
}

uint64_t census_count_elsewhere(const struct census *census, const struct entry *entry,
                                enum limit limit)
{
    uint64_t count = 0;
    GHashTableIter others;
    const struct tally *tally;
    g_hash_table_iter_init(&others, census->others);
    while (g_hash_table_iter_next(&others, NULL, (gpointer *)&tally))
        count += GPOINTER_TO_SIZE(
            g_hash_table_lookup(tally->counts[limit], GSIZE_TO_POINTER(entry->definition.id)));
    return count;
}

struct census *census_new(struct mesh *mesh)
{
    struct census *census = g_new(struct census, 1);
    *census = (struct census){.mesh = mesh,
                              .observer.on_link = on_link,
                              .own = tally_new(),
                              .others = g_hash_table_new_full(NULL, NULL, NULL, tally_free)};
    mesh_observe(mesh, &census->observer);
    mesh_handle(mesh, MESH_CENSUS, MESH_CENSUS, on_frame, census);
    return census;
}

void census_free(struct census *census)
{
    mesh_handle(census->mesh, MESH_CENSUS, MESH_CENSUS, NULL, NULL);
    mesh_stop_observing(&census->observer);
    tally_free(census->own);
    g_hash_table_destroy(census->others);
    g_free(census);
}
