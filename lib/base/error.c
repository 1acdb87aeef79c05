#include "lib/base/error.h"

#include <errno.h>

G_GNUC_PRINTF(3, 0)
static void describe(struct error *error, const char *cause, const char *format, va_list arguments)
{
    char text[sizeof(error->text)];
    g_vsnprintf(text, sizeof(text), format, arguments);
    if (cause) {
        g_strlcat(text, ": ", sizeof(text));
        g_strlcat(text, cause, sizeof(text));
    }
    g_strlcpy(error->text, text, sizeof(error->text));
}

bool error_set(struct error *error, const char *format, ...)
{
    error->os_code = 0;
    va_list arguments;
    va_start(arguments, format);
    describe(error, NULL, format, arguments);
    va_end(arguments);
    return false;
}

bool error_from_errno(struct error *error, const char *format, ...)
{
    error->os_code = errno;
    va_list arguments;
    va_start(arguments, format);
    describe(error, g_strerror(error->os_code), format, arguments);
    va_end(arguments);
    return false;
}

bool error_wrap(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, error->text, format, arguments);
    va_end(arguments);
    return false;
}
