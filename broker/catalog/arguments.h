/* arguments.h: reads the x- arguments of queues, exchanges and consumers, and refuses bad ones in
 * RabbitMQ's words. Each getter leaves its result alone, and succeeds, if the argument is absent.
 */
#pragma once

#include "lib/amqp/reply.h"
#include "lib/amqp/table.h"

struct arguments {
    struct slice table;
    const char *resource; /* what they belong to, for error texts */
    struct amqp_refusal *refusal;
};

bool arguments_have(const struct arguments *arguments, const char *name);

/* Refuses with "invalid arg '<name>' for <resource>: <detail>", and returns false. */
bool arguments_refuse(const struct arguments *arguments, const char *name, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

bool arguments_get_signed(const struct arguments *arguments, const char *name, int64_t *out);
bool arguments_get_count(const struct arguments *arguments, const char *name, uint64_t min,
                         uint64_t max, uint64_t *out);
bool arguments_get_bool(const struct arguments *arguments, const char *name, bool *out);

/* A string that must fit in 255 bytes, as names and routing keys do. Borrows from the table. */
bool arguments_get_short_string(const struct arguments *arguments, const char *name,
                                struct slice *out);

/* The same, for the name of an exchange. */
bool arguments_get_exchange(const struct arguments *arguments, const char *name, struct slice *out);

/* One of `choices`, which end with NULL. The complaint about any other is an Erlang atom, given
 * alone, or a phrase, which the value follows. */
bool arguments_get_choice(const struct arguments *arguments, const char *name,
                          const char *const *choices, const char *complaint, unsigned *index);

/* Refuses a redeclaration that gives the argument another value than `current` has. */
bool arguments_check_same(const struct arguments *received, struct slice current, const char *name);

/* Refuses with "inequivalent arg ..." unless the two texts are equal. */
bool check_same_text(const char *name, const char *received, const char *current,
                     const char *resource, struct amqp_refusal *refusal);
