/* database_internal.h: the files of a database. The main one, with the recent commits that it has
 * yet to take, can give all of its contents; so can the spare alone. */
#pragma once

#include "broker/catalog/database.h"

#define DATABASE_MAIN_FILE "data.mdb"
#define DATABASE_RECENT_FILE "recent1"
#define DATABASE_SPARE_FILE "spare1"

struct contents {
    uint64_t serial;       /* of the latest commit; 0 in a file from before they were counted */
    struct buffer entries; /* a list of writes, in order of key */
};

enum finding {
    FOUND_WHOLE,
    FOUND_NOTHING,
    FOUND_DAMAGED,  /* the contents are an earlier state, or else empty */
    FOUND_UNUSABLE, /* for a reason that says nothing about the file */
};

/* What a failure with this errno says about a file. */
enum finding database_judge_failure(int os_code);

/* database_writes.c */
bool database_next_write(struct reader *writes, struct slice *key, struct slice *value);
/* Leaves what the writes come to: the last of each key unless it deletes, in order of key. */
void database_collapse(struct buffer *writes);
struct buffer database_encode_record(uint64_t serial, struct slice body);
bool database_take_record(struct reader *file, uint64_t *serial, struct reader *body);

/* database_main.c: LMDB, which has the last word */
struct main_file;
enum finding main_file_read(const char *path, struct contents *contents, struct error *error);
bool main_file_replace(const char *path, const struct contents *contents, struct error *error);
struct main_file *main_file_open(const char *path, struct error *error);
void main_file_close(struct main_file *file);
bool main_file_commit(struct main_file *file, uint64_t serial, struct slice writes,
                      struct error *error);

/* Whether a few more writes will fit: disk space is set aside, and the last commit worked. */
bool main_file_has_headroom(const struct main_file *file);

/* database_recent.c: the commits since `base`, the main file's latest */
struct recent_file {
    int fd; /* -1 if there is none, and every commit goes to the main file */
    size_t next_block;
    uint64_t base;
    struct buffer writes;
};
/* Gives the writes in the order that they were made. A damaged block passes for a torn one, so
 * only one that cannot be read is found damaged. */
enum finding recent_file_read(const char *path, uint64_t base, struct contents *since,
                              struct error *error);
/* Empties it. */
void recent_file_open(struct recent_file *file, const char *path, uint64_t base);
void recent_file_close(struct recent_file *file);
/* Makes file->writes durable, unless they are too many or the disk fails. */
bool recent_file_store(struct recent_file *file, uint64_t serial);

/* database_spare.c: a log of the same commits, which nothing waits to have synced */
struct spare_file {
    int fd; /* -1 while it lacks a commit */
    uint64_t bytes, first_bytes;
};
enum finding spare_file_read(const char *path, struct contents *contents, struct error *error);
bool spare_file_replace(struct spare_file *file, const char *path, const struct contents *contents,
                        struct error *error);
void spare_file_append(struct spare_file *file, uint64_t serial, struct slice writes);
bool spare_file_needs_replacing(const struct spare_file *file);
void spare_file_close(struct spare_file *file);
