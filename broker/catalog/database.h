/* database.h: keys and values in LMDB, with a spare copy, so that damage to either costs nothing.
 * Blocks; one thread at a time may use it. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

struct database;

typedef bool database_visitor(void *context, struct slice key, struct slice value,
                              struct error *error);

/* Visits the entries in order of key, and logs any damage; it fails if no copy is whole. Unless the
 * visitor refuses, it then creates or repairs the files. */
struct database *database_open(const char *directory, database_visitor *visit, void *context,
                               struct error *error);
void database_close(struct database *database);

/* The first half of that, which changes nothing. A missing database is an empty one. */
bool database_read(const char *directory, database_visitor *visit, void *context,
                   struct error *error);

/* Of one that is not open. */
void database_remove(const char *directory);

/* Adds to a list of writes. An empty value deletes the key. No key may start with byte 255. */
void database_write(struct buffer *writes, struct slice key, struct slice value);

/* Makes all the writes durable, or none. */
bool database_commit(struct database *database, struct slice writes, struct error *error);
