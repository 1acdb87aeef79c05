/* table.h: prints rows in the chosen format, and keeps none of them in memory. */
#pragma once

#include "cli/ctl/cell.h"
#include "cli/ctl/ctl.h"

struct column {
    const char *name;
    const char *source; /* a dotted path in the API's row; NULL if that is the name */
    enum style style;
};

#define COLUMNS(...) ((const struct column[]){__VA_ARGS__, {0}})

struct table;

/* Borrows columns, an array of struct column. */
struct table *table_open(struct ctl *ctl, const GPtrArray *columns, bool has_header);
void table_add(struct table *table, json_t *row);

/* Frees it, and returns how many rows it had. An incomplete table gets no closing bracket, so that
 * no program takes it for whole. */
size_t table_close(struct table *table, bool is_complete);

/* Prints an array of rows, with every column up to one without a name. */
bool table_print(struct ctl *ctl, const struct column *columns, const json_t *rows,
                 bool has_header);
