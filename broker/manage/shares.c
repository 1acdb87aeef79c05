#include "broker/manage/shares.h"

#include "broker/manage/destinations.h"
#include "broker/manage/rates.h"
#include "broker/manage/running.h"

struct shares {
    GHashTable *by_key; /* the first of each object */
    GPtrArray *all;
};

/* The same on every node. Built-in exchanges have no id. */
static uint64_t key_of(enum subject subject, const void *object)
{
    if (subject == SUBJECT_NODE)
        return UINT64_MAX;
    if (subject == SUBJECT_VHOST)
        return ((const struct vhost *)object)->entry.definition.id;
    const struct destination *destination = object;
    uint64_t key = destination->definition.id;
    if (key)
        return key;
    key = ~destination->vhost->entry.definition.id;
    for (size_t i = 0; i < destination->name.len; i++)
        key = key * G_MAXINT32 + destination->name.data[i];
    return key;
}

static void free_share(void *share)
{
    history_free(&((struct share *)share)->history);
    g_free(share);
}

struct shares *shares_new(void)
{
    struct shares *shares = g_new(struct shares, 1);
    *shares = (struct shares){g_hash_table_new(NULL, NULL), g_ptr_array_new_full(0, free_share)};
    return shares;
}

void shares_free(struct shares *shares)
{
    g_hash_table_destroy(shares->by_key);
    g_ptr_array_unref(shares->all);
    g_free(shares);
}

void shares_take(struct shares *shares, struct slice part)
{
    for (struct reader reader = reader_of(part); reader.rest.len > 0 && !reader.failed;) {
        void *key = GSIZE_TO_POINTER(read_u64(&reader));
        struct slice measures = read_long_string(&reader);
        struct slice pooled = read_long_string(&reader);
        struct share *share = g_malloc(sizeof(*share) + measures.len + pooled.len);
        uint8_t *copy = (uint8_t *)(share + 1);
        slice_put(slice_put(copy, measures), pooled);
        *share = (struct share){.next = g_hash_table_lookup(shares->by_key, key),
                                .history = history_read(&reader),
                                .measures = slice_of(copy, measures.len),
                                .pooled = slice_of(copy + measures.len, pooled.len)};
        g_ptr_array_add(shares->all, share);
        g_hash_table_insert(shares->by_key, key, share);
    }
}

const struct share *shares_first(const struct call *call, enum subject subject, const void *object)
{
    return call->shares ? g_hash_table_lookup(call->shares->by_key,
                                              GSIZE_TO_POINTER(key_of(subject, object)))
                        : NULL;
}

void share_read_measures(const struct share *share, struct measures *measures)
{
    *measures = (struct measures){0};
    for (struct reader reader = reader_of(share->measures);
         reader.rest.len > 0 && !reader.failed;) {
        enum measure measure = read_u8(&reader);
        measures->of[measure < MEASURES ? measure : MEASURE_NONE] = read_u64(&reader);
    }
}

json_t *shares_pool(const struct share *first, const char *name, json_t *own)
{
    for (const struct share *share = first; share; share = share->next) {
        json_auto_t *pooled =
            share->pooled.len ? json_parse(share->pooled, SIZE_MAX, &(struct error){0}) : NULL;
        json_t *value = json_object_get(pooled, name);
        if (json_is_array(own))
            json_array_extend(own, value);
        else if (json_is_integer(own))
            json_integer_set(own, json_integer_value(own) + json_integer_value(value));
        else if (value && (!own || json_is_null(own)))
            own = json_incref(value);
    }
    return own;
}

struct giving {
    struct call *call;
    struct walk walk;
    struct view queue_view;
    bool gives_past;
};

static void free_giving(void *state)
{
    struct giving *giving = state;
    walk_free(&giving->walk);
    view_free(&giving->queue_view);
    g_free(giving);
}

/* Returns a reference, or NULL. */
static json_t *pooled_of(const struct giving *giving, void *object)
{
    if (giving->walk.subject == SUBJECT_NODE)
        return overview_pooled(giving->call);
    return giving->walk.subject == SUBJECT_QUEUE
               ? view_pooled(&giving->queue_view, giving->call, object)
               : NULL;
}

static void give(const struct giving *giving, void *object, struct buffer *out)
{
    static const struct measures none;
    enum subject subject = giving->walk.subject;
    struct series series;
    series_read(&series, giving->call->manage, subject, object);
    if (memcmp(&series.present, &none, sizeof(none)) == 0 &&
        !(subject == SUBJECT_QUEUE && queue_may_have_clients_here(object)))
        return;
    if (subject == SUBJECT_QUEUE && series.present.of[MEASURE_MESSAGES])
        measures_add_storage(object, &series.present);
    json_auto_t *pooled = pooled_of(giving, object);

    buffer_append_u64(out, key_of(subject, object));
    size_t start = buffer_begin_long_string(out);
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        if (series.present.of[measure]) {
            buffer_append_u8(out, (uint8_t)measure);
            buffer_append_u64(out, series.present.of[measure]);
        }
    }
    buffer_end_long_string(out, start);
    start = buffer_begin_long_string(out);
    if (pooled)
        json_put(out, pooled);
    buffer_end_long_string(out, start);
    history_append(out, series.history, giving->gives_past);
}

static bool give_some(void *state, struct buffer *out)
{
    enum {
        STEPS_PER_LOOK_AT_CLOCK = 16
    };
    struct giving *giving = state;
    struct call *call = giving->call;
    for (unsigned step = 1; step % STEPS_PER_LOOK_AT_CLOCK || !call_should_yield(call); step++) {
        void *object = NULL;
        if (walk_step(&giving->walk, &object)) {
            if (object)
                give(giving, object, out);
            continue;
        }
        /* Who may not see the whole is shown the sum of their vhosts. */
        if (giving->walk.subject != SUBJECT_NODE || caller_is(&call->caller, ROLE_MONITORING))
            return true;
        walk_free(&giving->walk);
        walk_start(&giving->walk, call->manage, SUBJECT_VHOST);
    }
    return false;
}

static enum subject subject_of(const struct route *route)
{
    if (route->flags & ROUTE_QUEUE_SHARES)
        return SUBJECT_QUEUE;
    if (route->flags & ROUTE_EXCHANGE_SHARES)
        return SUBJECT_EXCHANGE;
    return route->flags & ROUTE_VHOST_SHARES ? SUBJECT_VHOST : SUBJECT_NODE;
}

/* Narrows the walk to what the path names. */
static void narrow(struct walk *walk, const struct call *call)
{
    struct vhost *vhost = call_vhost(call);
    struct slice queue = call_param(call, "queue");
    struct slice exchange = call_exchange_param(call, "exchange");
    if (!vhost)
        return;
    buffer_truncate(&walk->parents.objects, 0);
    buffer_truncate(&walk->objects.objects, 0);
    void *only = vhost;
    if (queue.data)
        only = vhost_find_queue(vhost, queue);
    else if (exchange.data)
        only = vhost_find_exchange(vhost, exchange);
    if (only)
        snapshot_add(only == vhost && walk->subject != SUBJECT_VHOST ? &walk->parents
                                                                     : &walk->objects,
                     only);
}

void shares_reply(struct call *call)
{
    struct giving *giving = call_keep(call, g_new0(struct giving, 1), free_giving);
    giving->call = call;
    for (enum range_kind kind = 0; kind < RANGE_KINDS; kind++)
        giving->gives_past |= call->ranges[kind].step_s > 0;
    view_init(&giving->queue_view, call, &queue_shape,
              (const char *)call_query(call, "columns").data,
              call_param(call, "queue").data || call->route->variant);
    walk_start(&giving->walk, call->manage, subject_of(call->route));
    narrow(&giving->walk, call);
    call_stream(call, NULL, give_some, giving);
}
