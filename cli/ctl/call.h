/* call.h: requests to the node, and rabbitmqctl's words and exit codes for their refusals. */
#pragma once

#include "cli/ctl/ctl.h"
#include "lib/fetch/http.h"

/* What a status means for one call: no failure, unless it has an exit status. */
struct refusal {
    int http_status;
    int exit_status;
    const char *text; /* NULL for the node's own reason */
};

#define NO_PARAMETER .refusal = {404, EX_UNAVAILABLE, "Parameter does not exist"}

/* The texts are templates. */
struct call {
    const char *method; /* GET if it is NULL */
    const char *path;
    const char *body, *header;
    struct refusal refusal;
};

bool call_make(struct ctl *ctl, const struct call *call);

/* Returns a reference to the answer, which is JSON's null if there is none. */
json_t *call_ask(struct ctl *ctl, const struct call *call);
json_t *call_get(struct ctl *ctl, const char *path);

/* Borrows row. */
typedef void row_visitor(void *context, json_t *row);

/* Visits the rows of a listing as they arrive. The visitor cannot make calls. */
bool call_each(struct ctl *ctl, const char *path, row_visitor *visit, void *context);

/* Makes the call once for each row of a listing, with the row's name as {item}. */
bool call_for_each_name(struct ctl *ctl, const char *path, const struct call *call);

/* Returns the names in a listing. */
GPtrArray *call_names(struct ctl *ctl, const char *path);

/* For a body that is no template, or an answer that goes to a sink: the caller sets those. */
bool call_transfer(struct ctl *ctl, const struct call *call, struct http_exchange *exchange);

/* Fails because an exchange did. */
bool call_broke(struct ctl *ctl, const struct error *error);
