/* migrate.h: copies another broker's definitions to the node, and has the node's shovels move its
 * messages. It keeps no state, so running it again resumes it. */
#pragma once

#include "cli/ctl/call.h"

/* The broker that is being left. */
struct source {
    struct http *http;
    char *name;     /* its management URL, without credentials */
    GUri *amqp;     /* encoded */
    char *userinfo; /* for AMQP, encoded */
};

bool migrate_run(struct ctl *ctl);

/* migrate_source.c. Close it also if opening fails. */
bool source_open(struct ctl *ctl, struct source *source);
void source_close(struct source *source);

/* Returns a reference. */
json_t *source_get(struct ctl *ctl, const struct source *source, const char *path);

/* With the password. Free it with g_free(). */
char *source_uri(const struct source *source, const char *vhost);

/* migrate_definitions.c */

/* Removes and reports what should not or cannot be copied. */
bool definitions_sift(struct ctl *ctl, json_t *definitions);

/* Moves the shovels and upstreams to a file of their own. Returns a reference. */
json_t *definitions_take_links(json_t *definitions);

bool definitions_import(struct ctl *ctl, const json_t *definitions);

/* migrate_messages.c: moves those of the queues, or in a dry run only counts them, and prints the
 * table. */
bool messages_migrate(struct ctl *ctl, const struct source *source, const json_t *queues);
