/* data_dir.h: the directory that holds a node's data, which one process at a time may use. */
#pragma once

#include "lib/base/error.h"

#define DATA_DIR_MEMBER_FILE "member"
#define DATA_DIR_MEMBER_SPARE "member.spare"

/* Creates it if need be, locks it, checks its format and makes it private; one in a newer format is
 * left untouched. Returns a descriptor of the directory that holds the lock until it is closed, or
 * -1. */
int data_dir_open(const char *path, struct error *error);

/* The same for one that exists, and is to be left as it is. */
int data_dir_inspect(const char *path, struct error *error);

/* Raises its format to one that releases without clustering refuse. A reset lowers it again. */
bool data_dir_become_member(const char *path, struct error *error);

/* Replaces a small private file in it, all or nothing, and durably; it blocks. */
bool data_dir_write(const char *directory, const char *name, const char *text, struct error *error);

/* Deletes all definitions and messages, and any membership of a cluster, which nothing may have
 * open; it blocks. A mark in the directory outlives a crash or failure on the way, so the node
 * never starts with half its data. */
bool data_dir_reset(int fd, struct error *error);

/* Completes a reset that has left its mark. Call it before the data is opened. */
bool data_dir_finish_reset(int fd, struct error *error);
