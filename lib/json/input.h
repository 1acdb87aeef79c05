/* input.h: reads the members of a JSON object that a client wrote, and says what is wrong with
 * them. A getter leaves its result alone, and succeeds, if the member is absent or null. */
#pragma once

#include "lib/json/json.h"

enum {
    INPUT_MAX_NAME_BYTES = UINT8_MAX
};

#define INPUT_MAX_TABLE_BYTES (128 * KIB)

struct input {
    json_t *object;
    GStringChunk *storage; /* owns the slices that the getters return, each followed by a NUL */
    struct error *error;
};

/* NULL if it is absent or null. */
json_t *input_member(const struct input *input, const char *name);

/* Refuses unless each of the names, which end with NULL, is there. */
bool input_require(const struct input *input, ...) G_GNUC_NULL_TERMINATED;

bool input_string(const struct input *input, const char *name, struct slice *out);

/* A string that must be UTF-8 and fit in 255 bytes, as AMQP demands. */
bool input_name(const struct input *input, const char *name, struct slice *out);
/* The same, but it must be there. */
bool input_required_name(const struct input *input, const char *name, struct slice *out);

/* Also reads "true" and "false", and numbers in strings, as forms send them. */
bool input_bool(const struct input *input, const char *name, bool *out);
bool input_integer(const struct input *input, const char *name, int64_t min, int64_t max,
                   int64_t *out);

/* Borrows from the input. RabbitMQ writes [] for an empty object, which counts as absent. */
bool input_object(const struct input *input, const char *name, json_t **out);

/* Such an object, as the entries of a field table. */
bool input_table(const struct input *input, const char *name, struct slice *out);
