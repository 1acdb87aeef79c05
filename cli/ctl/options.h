/* options.h: the one table of warrenctl's options. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum option {
    /* Every command takes these. */
    OPTION_NODE,
    OPTION_VHOST,
    OPTION_TIMEOUT,
    OPTION_QUIET,
    OPTION_SILENT,
    OPTION_FORMATTER,
    OPTION_TABLE_HEADERS,
    OPTION_DRY_RUN,
    OPTION_LONGNAMES,
    OPTION_ERLANG_COOKIE,
    OPTION_URL,
    OPTION_USERNAME,
    OPTION_PASSWORD,
    OPTION_PORT,
    OPTION_TLS,
    OPTION_CA_FILE,
    OPTION_CERT_FILE,
    OPTION_KEY_FILE,
    OPTION_VERSION,
    OPTION_HELP,

    /* A command names those of the rest that it takes. */
    OPTION_ADDRESS,
    OPTION_ALL,
    OPTION_APPLY_TO,
    OPTION_DEFAULT_QUEUE_TYPE,
    OPTION_DESCRIPTION,
    OPTION_DISC,
    OPTION_ENABLED,
    OPTION_ERRORS_ONLY,
    OPTION_FOLLOW,
    OPTION_FORCE,
    OPTION_FORCE_RESEED,
    OPTION_FORMAT,
    OPTION_GLOBAL,
    OPTION_IDEMPOTENT,
    OPTION_IF_EMPTY,
    OPTION_IF_UNUSED,
    OPTION_IMPLICITLY_ENABLED,
    OPTION_LIMIT,
    OPTION_LOCAL,
    OPTION_MEMBERSHIP,
    OPTION_MINIMAL,
    OPTION_NUMBER,
    OPTION_OFFLINE,
    OPTION_ONLINE,
    OPTION_ONLY_DOWN,
    OPTION_PER_CONNECTION_DELAY,
    OPTION_PID,
    OPTION_PRE_HASHED_PASSWORD,
    OPTION_PRIORITY,
    OPTION_QUEUE_PATTERN,
    OPTION_QUEUE_TIMEOUT,
    OPTION_RAM,
    OPTION_SIZE_UNIT,
    OPTION_SKIP_IF_UNCHANGED,
    OPTION_TAGS,
    OPTION_TIME_UNIT,
    OPTION_USER,
    OPTION_VERBOSE,
    OPTION_VHOST_PATTERN,
    OPTION_WAIT,
    OPTION_WITHIN,
    OPTION_COUNT
};

typedef unsigned __int128 option_set;
#define WITH(name) ((option_set)1 << OPTION_##name)
#define ALL_OPTIONS (~(option_set)0)
#define COMMON_OPTIONS ((WITH(HELP) << 1) - 1)

static inline bool options_include(option_set set, enum option option)
{
    return set >> option & 1;
}

enum option_type {
    TAKES_NOTHING, /* --x, --no-x, --x=true or --x=false; its value is "true" or "false" */
    TAKES_TEXT,
    TAKES_INTEGER,
    TAKES_COUNT, /* not negative */
};

struct option_rule {
    const char *name;
    char letter;
    enum option_type type;
    const char *placeholder, *help;
    const char *fallback;
    const char *variable; /* gives the value if the command line does not */
    const char *choices;  /* separated by '|' */
};

extern const struct option_rule option_rules[OPTION_COUNT];

/* OPTION_COUNT if the set has none of that name. */
enum option option_find(option_set set, const char *name);

/* As "-p, --vhost <vhost>". Free it with g_free(). */
char *option_synopsis(enum option option);

/* Its help, with its default and its variable. Free it with g_free(). */
char *option_description(enum option option);
