/* cell.h: turns a value from the HTTP API into what rabbitmqctl shows for it. */
#pragma once

#include <glib.h>
#include <jansson.h>

enum style {
    STYLE_PLAIN,
    STYLE_FIXED,      /* the column's source is the value itself */
    STYLE_PID,        /* a name, as the one word that stands for an Erlang process */
    STYLE_AMQP_TABLE, /* [{"key",1}]; in JSON, triples of key, type and value */
    STYLE_JSON_TEXT,  /* a string that holds JSON */
    STYLE_PROTOCOL,   /* {0,9,1} */
    STYLE_POLICY,     /* [{<<"key">>, value}]; in JSON, pairs */
    STYLE_PAIRS,      /* [{'key', value}] */
    STYLE_COUNT
};

/* Compact JSON, with 0.1 rather than 0.10000000000000001. Free it with g_free(). */
char *cell_dump(const json_t *value, size_t flags);

/* value may be NULL. Returns a reference. */
json_t *cell_json(json_t *value, enum style style);

/* Appends the text, not yet escaped. */
void cell_text(GString *out, json_t *value, enum style style);

/* The connection's name that a STYLE_PID cell stands for; any other text is a name already. Free it
 * with g_free(). */
char *cell_name_of_pid(const char *pid);
