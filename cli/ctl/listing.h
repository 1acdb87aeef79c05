/* listing.h: prints a listing of the HTTP API as one of rabbitmqctl's tables. */
#pragma once

#include "cli/ctl/table.h"

struct listing {
    const char *path;             /* a template */
    const struct column *columns; /* ended by one without a name */
    /* If this is set, the arguments choose among the columns, and these are shown without any. */
    const char *usual_columns;
    bool lacks_header;

    /* If this is set, it decides which rows are shown, by these further members. */
    bool (*shows)(const struct ctl *ctl, const json_t *row);
    const char *deciding_members;
};

bool listing_print(struct ctl *ctl, const struct listing *listing);
