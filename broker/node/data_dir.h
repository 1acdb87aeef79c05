/* data_dir.h: the directory that holds a node's data, which one process at a time may use. */
#pragma once

#include "lib/base/error.h"

/* Creates it if need be, locks it, checks its format and makes it private; one in a newer format is
 * left untouched. Returns a descriptor of the directory that holds the lock until it is closed, or
 * -1. */
int data_dir_open(const char *path, struct error *error);

/* Deletes all definitions and messages, which nothing may have open; it blocks. A mark in the
 * directory outlives a crash or failure on the way, so the node never starts with half its data. */
bool data_dir_reset(int fd, struct error *error);

/* Completes a reset that has left its mark. Call it before the data is opened. */
bool data_dir_finish_reset(int fd, struct error *error);
