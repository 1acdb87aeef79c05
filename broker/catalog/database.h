/* database.h: the catalog's keys and values, in LMDB. Blocks; one thread at a time may use it. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

struct database;

/* Creates the directory if it is missing. */
struct database *database_open(const char *directory, struct error *error);
void database_close(struct database *database);

typedef bool database_visitor(void *context, struct slice key, struct slice value,
                              struct error *error);

/* In order of key. */
bool database_each(struct database *database, database_visitor *visit, void *context,
                   struct error *error);

/* Adds to a list of writes. An empty value deletes the key. */
void database_write(struct buffer *writes, struct slice key, struct slice value);

/* Makes all the writes durable, or none. */
bool database_commit(struct database *database, struct slice writes, struct error *error);
