/* durable.h: changes to files that outlive a power cut, whole or not at all. Everything blocks. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

bool durable_sync_directory(const char *directory, struct error *error);

/* Where the next contents of a file are prepared. The name is always the same, so crashes leave at
 * most one behind. Free it with g_free(). */
char *durable_draft_of(const char *path);

/* Puts a draft that has been synced in the file's place. */
bool durable_adopt_draft(const char *path, struct error *error);

/* Both steps, for a file that only its owner may read. */
bool durable_replace(const char *path, struct slice contents, struct error *error);

/* Writes all the bytes at the descriptor's position, even if it was left non-blocking, and does not
 * sync. False leaves errno set. */
bool write_fully(int fd, struct slice bytes);
