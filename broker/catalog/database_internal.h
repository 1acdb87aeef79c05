/* database_internal.h: the two files of a database. Either can give all of its contents. */
#pragma once

#include "broker/catalog/database.h"

#define DATABASE_MAIN_FILE "data.mdb"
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

/* Takes the next from a list of writes. */
bool database_next_write(struct reader *writes, struct slice *key, struct slice *value);

/* database_main.c: LMDB, which has the last word */
struct main_file;
enum finding main_file_read(const char *path, struct contents *contents, struct error *error);
bool main_file_replace(const char *path, const struct contents *contents, struct error *error);
/* Of a file that holds these contents. */
struct main_file *main_file_open(const char *path, const struct contents *contents,
                                 struct error *error);
void main_file_close(struct main_file *file);
bool main_file_commit(struct main_file *file, uint64_t serial, struct slice writes,
                      struct error *error);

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
