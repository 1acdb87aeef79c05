#include "broker/manage/listing.h"

#include "broker/catalog/pattern.h"
#include "broker/manage/canvass.h"
#include "broker/manage/column.h"
#include "broker/manage/sorter.h"

#include <inttypes.h>

enum {
    DEFAULT_PAGE_SIZE = 100,
    MAX_PAGE_SIZE = 500,
    ROWS_PER_BATCH = 16,
};

enum phase {
    PHASE_GATHER,
    PHASE_MERGE,
    PHASE_SORT,
    PHASE_WRITE,
    PHASE_DONE
};

struct listing {
    struct call *call;
    struct listing_kind kind;
    enum phase phase;
    struct snapshot parents, rows; /* `rows` is emptied into the sorter, and filled again from it */

    struct view view;
    struct buffer order; /* of struct column */
    bool is_reversed;
    uint64_t page, page_size; /* the page is 0 for a whole list */
    struct buffer searched;   /* of struct column */
    struct pattern *filter;

    bool is_contribution; /* to another member's listing */
    size_t merged_answers;
    struct reader merging;

    struct sorter sorter;
    size_t sort_bytes;
    size_t total_count, filtered_count, item_count;
};

static void add_columns(struct listing *listing, struct buffer *list, const char *paths)
{
    g_auto(GStrv) columns = g_strsplit(paths, ",", 8);
    for (char **path = columns; *path; path++)
        if (**path)
            column_init(BUFFER_PUSH(list, struct column), listing->kind.shape, *path);
}

static void free_columns(struct buffer *list)
{
    for (size_t i = 0; i < BUFFER_COUNT(list, struct column); i++)
        column_free(BUFFER_ITEM(list, struct column, i));
    buffer_free(list);
}

static struct listing *create(struct call *call, const struct listing_kind *kind,
                              const char *columns, const char *first_order)
{
    struct listing *listing = g_new(struct listing, 1);
    *listing = (struct listing){.call = call, .kind = *kind};
    snapshot_init(&listing->parents, &call->manage->snapshots);
    snapshot_init(&listing->rows, &call->manage->snapshots);
    view_init(&listing->view, call, kind->shape, columns, kind->has_details);
    add_columns(listing, &listing->order, first_order ? first_order : "");
    add_columns(listing, &listing->order, kind->order ? kind->order : "vhost,name");
    return listing;
}

struct listing *listing_new(struct call *call, const struct listing_kind *kind, const char *columns)
{
    return create(call, kind, columns, NULL);
}

struct snapshot *listing_objects(struct listing *listing)
{
    return listing->kind.expand ? &listing->parents : &listing->rows;
}

static void account_for_sorter(struct listing *listing)
{
    struct manage *manage = listing->call->manage;
    manage->list_bytes -= listing->sort_bytes;
    listing->sort_bytes = buffer_len(&listing->sorter.keys) + buffer_len(&listing->sorter.items);
    manage->list_bytes += listing->sort_bytes;
}

void listing_free(struct listing *listing)
{
    sorter_free(&listing->sorter);
    account_for_sorter(listing);
    free_columns(&listing->order);
    free_columns(&listing->searched);
    pattern_free(listing->filter);
    view_free(&listing->view);
    snapshot_free(&listing->rows);
    snapshot_free(&listing->parents);
    g_free(listing);
}

static bool passes_filter(struct listing *listing, const struct row *row)
{
    enum pattern_result result = PATTERN_DIFFERS;
    for (size_t i = 0;
         i < BUFFER_COUNT(&listing->searched, struct column) && result == PATTERN_DIFFERS; i++) {
        json_auto_t *text = column_value(BUFFER_ITEM(&listing->searched, struct column, i),
                                         listing->kind.shape, row);
        result = pattern_match(listing->filter, json_slice(text));
    }
    if (result == PATTERN_TOO_COSTLY)
        call_fail(listing->call, MHD_HTTP_BAD_REQUEST, "name: the pattern takes too long to match");
    return result == PATTERN_MATCHES;
}

static void put_key(const struct listing *listing, const struct row *row, struct buffer *key)
{
    for (size_t i = 0; i < BUFFER_COUNT(&listing->order, struct column); i++)
        column_put_key(BUFFER_ITEM(&listing->order, struct column, i), listing->kind.shape, row,
                       key);
}

static void consider(struct listing *listing, void *object)
{
    const struct row row = {
        .call = listing->call, .object = object, .context = listing->kind.context};
    if (listing->kind.shows && !listing->kind.shows(&row))
        return;
    listing->total_count++;
    if (listing->filter && !passes_filter(listing, &row))
        return;
    listing->filtered_count++;
    put_key(listing, &row, &listing->sorter.keys);
    sorter_add(&listing->sorter, object);
}

static void start_sorting(struct listing *listing)
{
    size_t count = listing->filtered_count;
    size_t first = listing->page ? (listing->page - 1) * listing->page_size : 0;
    if (first > count && !listing->is_contribution) {
        call_fail_as(listing->call, MHD_HTTP_BAD_REQUEST, "page_out_of_range",
                     "Page out of range, page: %" PRIu64 " page size: %" PRIu64 ", len: %zu",
                     listing->page, listing->page_size, count);
        return;
    }
    size_t end =
        MIN(listing->page ? first + listing->page_size : count, sorter_count(&listing->sorter));
    sorter_start(&listing->sorter, listing->is_contribution ? 0 : MIN(first, end), end,
                 listing->is_reversed);
    listing->phase = PHASE_SORT;
}

/* False once rows and parents have run out. */
static bool gather_some(struct listing *listing)
{
    void *batch[ROWS_PER_BATCH];
    size_t most = listing->filter ? 1 : ROWS_PER_BATCH; /* one match can outlast many rows */
    size_t count = 0;
    bool has_more = true;
    for (size_t step = 0; step < most && has_more; step++) {
        batch[count] = snapshot_next(&listing->rows);
        void *parent = batch[count] ? NULL : snapshot_next(&listing->parents);
        if (batch[count])
            count++;
        else if (parent)
            listing->kind.expand(listing->call, parent, &listing->rows);
        else
            has_more = false;
    }
    for (size_t i = 0; i < count && listing->kind.prefetch; i++)
        listing->kind.prefetch(batch[i]);
    for (size_t i = 0; i < count; i++)
        consider(listing, batch[i]);
    return has_more;
}

static void gather(struct listing *listing)
{
    if (!gather_some(listing))
        listing->phase = PHASE_MERGE;
    account_for_sorter(listing);
    call_check_list_bytes(listing->call);
}

/* A contribution is the total and the filtered count, and then each row's key and text. The row's
 * object is where its text begins, with the length. */
static void merge(struct listing *listing)
{
    const struct buffer *answers = &listing->call->answers;
    struct reader *reader = &listing->merging;
    if (reader->rest.len > 0 && !reader->failed) {
        struct slice key = read_long_string(reader);
        const void *object = reader->rest.data;
        if (read_long_string(reader).len == 0)
            return;
        buffer_append(&listing->sorter.keys, key);
        sorter_add(&listing->sorter, (void *)object);
    } else if (listing->merged_answers < BUFFER_COUNT(answers, struct answer)) {
        const struct answer *answer =
            BUFFER_ITEM(answers, struct answer, listing->merged_answers++);
        if (answer->status != MHD_HTTP_OK)
            return;
        *reader = reader_of(buffer_slice(&answer->body));
        listing->total_count += read_u64(reader);
        listing->filtered_count += read_u64(reader);
    } else {
        start_sorting(listing);
    }
}

static bool is_contributed(const struct listing *listing, const void *object)
{
    FOR_EACH_ANSWER (answer, listing->call) {
        struct slice body = buffer_slice(&answer->body);
        if ((uintptr_t)object - (uintptr_t)body.data < body.len)
            return true;
    }
    return false;
}

static void contribute_row(struct listing *listing, struct buffer *out)
{
    const struct row row = {.call = listing->call, .object = snapshot_next(&listing->rows)};
    if (!row.object) {
        listing->phase = PHASE_DONE;
        return;
    }
    size_t start = buffer_begin_long_string(out);
    put_key(listing, &row, out);
    buffer_end_long_string(out, start);
    start = buffer_begin_long_string(out);
    view_put(&listing->view, listing->call, row.object, out);
    buffer_end_long_string(out, start);
}

static void sort(struct listing *listing, struct buffer *out)
{
    if (!sorter_step(&listing->sorter))
        return;
    for (size_t i = listing->sorter.first; i < listing->sorter.end; i++)
        snapshot_add(&listing->rows, sorter_object(&listing->sorter, i));
    sorter_free(&listing->sorter);
    account_for_sorter(listing);
    if (listing->is_contribution) {
        buffer_append_u64(out, listing->total_count);
        buffer_append_u64(out, listing->filtered_count);
    } else {
        buffer_append(out, listing->page ? SLICE("{\"items\":[") : SLICE("["));
    }
    listing->phase = PHASE_WRITE;
}

static void put_count(struct buffer *out, const char *name, uint64_t count)
{
    json_put_key(out, slice_of_string(name));
    json_put_integer(out, (int64_t)count);
}

static void write_row(struct listing *listing, struct buffer *out)
{
    void *object = snapshot_next(&listing->rows);
    if (object) {
        if (listing->item_count++)
            buffer_append_u8(out, ',');
        if (is_contributed(listing, object))
            buffer_append(out, slice_of((uint8_t *)object + sizeof(uint32_t), load_u32(object)));
        else
            view_put(&listing->view, listing->call, object, out);
        return;
    }
    buffer_append_u8(out, ']');
    listing->phase = PHASE_DONE;
    if (!listing->page)
        return;
    put_count(out, "item_count", listing->item_count);
    put_count(out, "filtered_count", listing->filtered_count);
    put_count(out, "total_count", listing->total_count);
    put_count(out, "page", listing->page);
    put_count(out, "page_size", listing->page_size);
    put_count(out, "page_count",
              (listing->filtered_count + listing->page_size - 1) / listing->page_size);
    buffer_append_u8(out, '}');
}

bool listing_produce(void *state, struct buffer *out)
{
    struct listing *listing = state;
    do {
        if (listing->phase == PHASE_GATHER)
            gather(listing);
        else if (listing->phase == PHASE_MERGE)
            merge(listing);
        else if (listing->phase == PHASE_SORT)
            sort(listing, out);
        else if (listing->is_contribution)
            contribute_row(listing, out);
        else if (listing->phase == PHASE_WRITE)
            write_row(listing, out);
    } while (listing->phase != PHASE_DONE && !call_should_yield(listing->call));
    return listing->phase == PHASE_DONE;
}

static const char *query_text(const struct call *call, const char *name)
{
    return (const char *)call_query(call, name).data;
}

static bool read_positive(struct call *call, const char *name, int64_t max, uint64_t *out)
{
    const char *text = query_text(call, name);
    gint64 value = 0;
    if (!text)
        return true;
    if (!g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &value, NULL))
        return call_fail(call, MHD_HTTP_BAD_REQUEST,
                         "Pagination parameters are invalid: %s is not a number", name);
    if (value < 1 || value > max)
        return call_fail_as(call, MHD_HTTP_BAD_REQUEST, "invalid_pagination_parameters",
                            "Invalid pagination parameters: %s must be from 1 to %" PRId64, name,
                            max);
    *out = (uint64_t)value;
    return true;
}

static bool read_filter(struct listing *listing)
{
    struct slice name = call_query(listing->call, "name");
    if (name.len == 0)
        return true;
    add_columns(listing, &listing->searched, query_text(listing->call, "name_in") ?: "name");
    g_autofree char *literal = g_regex_escape_string((const char *)name.data, (int)name.len);
    g_autofree char *text = g_strconcat(
        "(?i)", call_query_is_true(listing->call, "use_regex") ? (const char *)name.data : literal,
        NULL);
    struct error error;
    listing->filter = pattern_new(slice_of_string(text), &error);
    return (listing->filter && pattern_check_cost(listing->filter, name, &error)) ||
           call_fail(listing->call, MHD_HTTP_BAD_REQUEST, "name: %s", error.text);
}

/* As in RabbitMQ, the filter applies only to pages. */
static bool read_paging(struct listing *listing)
{
    listing->page_size = DEFAULT_PAGE_SIZE;
    return read_positive(listing->call, "page", INT32_MAX, &listing->page) &&
           (!listing->page ||
            (read_positive(listing->call, "page_size", MAX_PAGE_SIZE, &listing->page_size) &&
             read_filter(listing)));
}

struct snapshot *listing_reply(struct call *call, const struct listing_kind *kind)
{
    struct listing *listing =
        create(call, kind, query_text(call, "columns"), query_text(call, "sort"));
    call_keep(call, listing, (GDestroyNotify)listing_free);
    listing->is_contribution = call->deputy && call->route->flags & ROUTE_EVERYWHERE;
    listing->is_reversed = call_query_is_true(call, "sort_reverse");
    if (read_paging(listing))
        call_stream(call, JSON_TYPE, listing_produce, listing);
    return listing_objects(listing);
}

void listing_reply_json(struct call *call, json_t *array, const char *order)
{
    call_keep_json(call, array);
    struct snapshot *rows =
        listing_reply(call, &(struct listing_kind){.shape = &json_shape, .order = order});
    for (size_t i = 0; i < json_array_size(array); i++)
        snapshot_add(rows, json_array_get(array, i));
}
