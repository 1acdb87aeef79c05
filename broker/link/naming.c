#include "broker/link/naming.h"

#include "lib/base/hash.h"

#include <inttypes.h>

enum {
    LONGEST_NAME = 250,
    KEPT_BYTES = 230
};

struct slice naming_fit(GStringChunk *storage, const char *format, ...)
{
    g_autoptr(GString) name = g_string_new(NULL);
    va_list arguments;
    va_start(arguments, format);
    g_string_vprintf(name, format, arguments);
    va_end(arguments);
    if (name->len > LONGEST_NAME) {
        uint64_t checksum = hash_checksum(slice_of(name->str, name->len));
        g_string_truncate(name, (size_t)(g_utf8_prev_char(name->str + KEPT_BYTES) - name->str));
        g_string_append_printf(name, " %016" PRIx64, checksum);
    }
    return slice_of_string(g_string_chunk_insert_const(storage, name->str));
}
