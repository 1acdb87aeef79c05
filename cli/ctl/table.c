#include "cli/ctl/table.h"

#include "cli/ctl/output.h"

#include <errno.h>

struct table {
    enum format format;
    const GPtrArray *columns;
    bool has_header;
    size_t row_count;
    GString *cell, *line;

    /* A pretty table waits in a file, tab-separated, until its widths are known. */
    FILE *file;
    size_t *widths;
};

struct table *table_open(struct ctl *ctl, const GPtrArray *columns, bool has_header)
{
    FILE *file = ctl->format == FORMAT_PRETTY_TABLE ? tmpfile() : stdout;
    if (!file) {
        ctl_fail(ctl, EX_IOERR, "cannot make a temporary file: %s", g_strerror(errno));
        return NULL;
    }
    output_document(ctl, NULL);
    struct table *table = g_new(struct table, 1);
    *table = (struct table){.format = ctl->format,
                            .columns = columns,
                            .has_header = has_header,
                            .cell = g_string_new(NULL),
                            .line = g_string_new(NULL),
                            .file = file,
                            .widths = g_new0(size_t, columns->len)};
    return table;
}

/* Returns a reference, or NULL. */
static json_t *value_in(json_t *row, const struct column *column)
{
    const char *path = column->source ? column->source : column->name;
    if (column->style == STYLE_FIXED)
        return json_string(path);
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        row = json_object_getn(row, path, (size_t)(dot - path));
    return json_incref(json_object_get(row, path));
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        if (!g_unichar_iszerowidth(character))
            width += g_unichar_iswide(character) ? 2 : 1;
    }
    return width;
}

/* Moves table->cell to the end of the line. */
static void append_cell(struct table *table, unsigned index, bool is_text)
{
    GString *line = table->line;
    bool is_csv = table->format == FORMAT_CSV;
    if (index > 0)
        g_string_append_c(line, is_csv ? ',' : '\t');
    if (is_csv) {
        bool looks_like_formula = is_text && strspn(table->cell->str, "=+-@") > 0;
        g_string_append(line, looks_like_formula ? "\"'" : "\"");
        g_string_replace(table->cell, "\"", "\"\"", 0);
    }
    size_t start = line->len;
    output_escape(line, slice_of(table->cell->str, table->cell->len));
    if (is_csv)
        g_string_append_c(line, '"');
    if (table->format == FORMAT_PRETTY_TABLE)
        table->widths[index] = MAX(table->widths[index], width_of(line->str + start));
    g_string_truncate(table->cell, 0);
}

static void end_line(struct table *table)
{
    fprintf(table->file, "%s\n", table->line->str);
    g_string_truncate(table->line, 0);
}

static void add_header(struct table *table)
{
    for (unsigned i = 0; i < table->columns->len; i++) {
        const struct column *column = g_ptr_array_index(table->columns, i);
        g_string_assign(table->cell, column->name);
        append_cell(table, i, true);
    }
    end_line(table);
}

static void append_text_row(struct table *table, json_t *row)
{
    for (unsigned i = 0; i < table->columns->len; i++) {
        const struct column *column = g_ptr_array_index(table->columns, i);
        json_auto_t *value = value_in(row, column);
        cell_text(table->cell, value, column->style);
        append_cell(table, i, json_is_string(value));
    }
}

static void append_json_row(struct table *table, json_t *row)
{
    json_auto_t *object = json_object();
    for (unsigned i = 0; i < table->columns->len; i++) {
        const struct column *column = g_ptr_array_index(table->columns, i);
        json_auto_t *value = value_in(row, column);
        json_object_set_new(object, column->name, cell_json(value, column->style));
    }
    g_autofree char *text = cell_dump(object, 0);
    g_string_append(table->line, table->row_count ? "," : "[\n");
    output_escape(table->line, slice_of_string(text));
}

void table_add(struct table *table, json_t *row)
{
    if (table->format == FORMAT_JSON) {
        append_json_row(table, row);
    } else {
        if (table->row_count == 0 && table->has_header)
            add_header(table);
        append_text_row(table, row);
    }
    end_line(table);
    table->row_count++;
}

static void print_rule(const struct table *table, const char *left, const char *middle,
                       const char *right)
{
    for (unsigned i = 0; i < table->columns->len; i++) {
        fputs(i ? middle : left, stdout);
        for (size_t n = 0; n < table->widths[i] + 2; n++)
            fputs("─", stdout);
    }
    puts(right);
}

static void print_pretty(const struct table *table)
{
    rewind(table->file);
    print_rule(table, "┌", "┬", "┐");
    g_autofree char *line = NULL;
    size_t capacity = 0;
    for (size_t number = 0; getline(&line, &capacity, table->file) > 0; number++) {
        if (number == 1 && table->has_header)
            print_rule(table, "├", "┼", "┤");
        char *rest = line;
        for (unsigned i = 0; i < table->columns->len && rest; i++) {
            const char *cell = strsep(&rest, "\t\n");
            printf("│ %s%*s ", cell, (int)(table->widths[i] - width_of(cell)), "");
        }
        puts("│");
    }
    print_rule(table, "└", "┴", "┘");
}

size_t table_close(struct table *table, bool is_complete)
{
    size_t row_count = table->row_count;
    if (table->format == FORMAT_JSON && is_complete)
        puts(row_count ? "]" : "[]");
    if (table->format == FORMAT_PRETTY_TABLE) {
        if (is_complete && row_count)
            print_pretty(table);
        (void)fclose(table->file);
    }
    g_string_free(table->cell, true);
    g_string_free(table->line, true);
    g_free(table->widths);
    g_free(table);
    return row_count;
}

bool table_print(struct ctl *ctl, const struct column *columns, const json_t *rows, bool has_header)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    for (const struct column *column = columns; column->name; column++)
        g_ptr_array_add(all, (void *)column);
    struct table *table = table_open(ctl, all, has_header);
    if (!table)
        return false;
    for (size_t i = 0; i < json_array_size(rows); i++)
        table_add(table, json_array_get(rows, i));
    table_close(table, true);
    return true;
}
