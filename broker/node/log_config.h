/* log_config.h: the settings that start with "log.". */
#pragma once

#include "broker/node/schedule.h"
#include "broker/node/setting.h"
#include "lib/base/log.h"

struct log_output_config {
    enum log_level level;
    bool has_level;
    unsigned is_json;
};

struct log_rotation {
    uint64_t size_bytes; /* 0 for any size */
    uint64_t count;      /* of older files to keep */
    struct schedule schedule;
};

struct log_config {
    enum flag console, journald, exchange;
    char *path; /* of the file, or NULL; after log_config_finish() */
    struct log_output_config to_console, to_file, to_journald, to_exchange, by_default;
    enum log_level topic_levels[LOG_TOPIC_COUNT];
    struct log_rotation rotation;
    unsigned uses_stdout;

    /* As written. */
    char *dir, *file;
};

extern const struct setting log_settings[];

void log_config_init(struct log_config *log);
void log_config_free(struct log_config *log);

/* Once every setting has been applied: decides on the file and on each output's level. */
void log_config_finish(struct log_config *log, const char *node_name);

/* Takes RabbitMQ's other levels too, each for the nearest one. */
bool logs_parse_level(const char *text, enum log_level *level, struct error *error);
