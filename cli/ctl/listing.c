#include "cli/ctl/listing.h"

#include "cli/ctl/command.h"

struct printing {
    const struct ctl *ctl;
    const struct listing *listing;
    struct table *table;
};

/* Spaces or commas separate the names. */
static bool choose(struct ctl *ctl, const struct listing *listing, const char *names,
                   GPtrArray *chosen)
{
    g_auto(GStrv) list = g_strsplit_set(names, ", ", 0);
    for (char **name = list; *name; name++) {
        const struct column *column = listing->columns;
        while (column->name && !g_str_equal(column->name, *name))
            column++;
        if (!column->name && **name)
            return ctl_fail(ctl, EX_USAGE, "Info key(s) %s are not supported; see '%s help %s'",
                            *name, ctl->program, ctl->command->name);
        if (column->name && !g_ptr_array_find(chosen, column, NULL))
            g_ptr_array_add(chosen, (void *)column);
    }
    return true;
}

static bool choose_columns(struct ctl *ctl, const struct listing *listing, GPtrArray *chosen)
{
    if (!listing->usual_columns) {
        for (const struct column *column = listing->columns; column->name; column++)
            g_ptr_array_add(chosen, (void *)column);
        return true;
    }
    for (unsigned number = 1; ctl_argument(ctl, number); number++) {
        if (!choose(ctl, listing, ctl_argument(ctl, number), chosen))
            return false;
    }
    return chosen->len > 0 || choose(ctl, listing, listing->usual_columns, chosen);
}

/* Asks for no more than is needed. */
static char *narrowed_path(const struct listing *listing, const GPtrArray *columns)
{
    GString *path = g_string_new(listing->path);
    g_string_append_printf(path, "?columns=%s",
                           listing->shows ? listing->deciding_members : "vhost");
    for (unsigned i = 0; i < columns->len; i++) {
        const struct column *column = g_ptr_array_index(columns, i);
        if (column->style != STYLE_FIXED)
            g_string_append_printf(path, ",%s", column->source ? column->source : column->name);
    }
    return g_string_free(path, false);
}

static void print_row(void *context, json_t *row)
{
    const struct printing *printing = context;
    if (!printing->listing->shows || printing->listing->shows(printing->ctl, row))
        table_add(printing->table, row);
}

static bool wants_header(const struct ctl *ctl, const struct listing *listing)
{
    if (ctl->given[OPTION_TABLE_HEADERS] && !ctl_flag(ctl, OPTION_TABLE_HEADERS))
        return false;
    return ctl->format != FORMAT_TABLE ||
           (!ctl_flag(ctl, OPTION_SILENT) &&
            (!listing->lacks_header || ctl->given[OPTION_TABLE_HEADERS]));
}

bool listing_print(struct ctl *ctl, const struct listing *listing)
{
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    if (!choose_columns(ctl, listing, columns))
        return false;
    struct printing printing = {ctl, listing, table_open(ctl, columns, wants_header(ctl, listing))};
    if (!printing.table)
        return false;
    g_autofree char *path = narrowed_path(listing, columns);
    bool is_complete = call_each(ctl, path, print_row, &printing);
    bool is_empty = table_close(printing.table, is_complete) == 0;
    /* rabbitmqctl does so, and tools count on a first line. */
    if (is_complete && is_empty && !listing->usual_columns && ctl->format == FORMAT_TABLE)
        putchar('\n');
    return is_complete;
}
