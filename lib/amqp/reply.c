#include "lib/amqp/reply.h"

static const char *code_name(enum amqp_reply_code code)
{
#define NAME(name)                                                                                 \
    case AMQP_##name:                                                                              \
        return #name
    switch (code) {
        NAME(REPLY_SUCCESS);
        NAME(NO_ROUTE);
        NAME(CONNECTION_FORCED);
        NAME(ACCESS_REFUSED);
        NAME(NOT_FOUND);
        NAME(RESOURCE_LOCKED);
        NAME(PRECONDITION_FAILED);
        NAME(FRAME_ERROR);
        NAME(COMMAND_INVALID);
        NAME(CHANNEL_ERROR);
        NAME(UNEXPECTED_FRAME);
        NAME(RESOURCE_ERROR);
        NAME(NOT_ALLOWED);
        NAME(NOT_IMPLEMENTED);
        NAME(INTERNAL_ERROR);
    }
    g_assert_not_reached();
}

bool amqp_refuse(struct amqp_refusal *refusal, enum amqp_reply_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    amqp_refuse_with(refusal, code, format, arguments);
    va_end(arguments);
    return false;
}

bool amqp_refuse_with(struct amqp_refusal *refusal, enum amqp_reply_code code, const char *format,
                      va_list arguments)
{
    /* Clients decode the text as UTF-8, and it may quote any bytes of theirs. */
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    g_autofree char *detail = g_utf8_make_valid(raw, -1);
    refusal->code = code;
    refusal->is_transient = false;
    char *text = refusal->text;
    if (g_snprintf(text, sizeof(refusal->text), "%s - %s", code_name(code), detail) > UINT8_MAX) {
        /* Cut between characters. */
        size_t cut = UINT8_MAX - strlen("...");
        while ((text[cut] & 0xc0) == 0x80)
            cut--;
        g_strlcpy(text + cut, "...", sizeof(refusal->text) - cut);
    }
    return false;
}
