/* reply.h: AMQP reply codes, and a refusal in the words that RabbitMQ would use. */
#pragma once

#include "lib/base/macros.h"
#include "lib/base/slice.h"

enum amqp_reply_code {
    AMQP_REPLY_SUCCESS = 200,
    AMQP_NO_ROUTE = 312,
    AMQP_CONNECTION_FORCED = 320,
    AMQP_ACCESS_REFUSED = 403,
    AMQP_NOT_FOUND = 404,
    AMQP_RESOURCE_LOCKED = 405,
    AMQP_PRECONDITION_FAILED = 406,
    AMQP_FRAME_ERROR = 501,
    AMQP_COMMAND_INVALID = 503,
    AMQP_CHANNEL_ERROR = 504,
    AMQP_UNEXPECTED_FRAME = 505,
    AMQP_RESOURCE_ERROR = 506,
    AMQP_NOT_ALLOWED = 530,
    AMQP_NOT_IMPLEMENTED = 540,
    AMQP_INTERNAL_ERROR = 541,
};

struct amqp_refusal {
    enum amqp_reply_code code;
    bool is_transient; /* nothing is wrong with the request, which may succeed later */
    char text[256];    /* "NOT_FOUND - ...", cut to fit a short string */
};

/* Returns false, so that `return amqp_refuse(...)` also reports the failure. */
COLD bool amqp_refuse(struct amqp_refusal *refusal, enum amqp_reply_code code, const char *format,
                      ...) G_GNUC_PRINTF(3, 4);

bool amqp_refuse_with(struct amqp_refusal *refusal, enum amqp_reply_code code, const char *format,
                      va_list arguments) G_GNUC_PRINTF(3, 0);

/* The text without the name of the code. */
static inline const char *amqp_refusal_reason(const struct amqp_refusal *refusal)
{
    return strchr(refusal->text, '-') + strlen("- ");
}

/* Whether the code closes the whole connection rather than one channel. */
static inline bool amqp_reply_closes_connection(enum amqp_reply_code code)
{
    return code == AMQP_CONNECTION_FORCED || code >= AMQP_FRAME_ERROR;
}
