#include "broker/store/file_name.h"

#include <inttypes.h>
#include <string.h>

enum {
    HEX_DIGITS = 16
};

struct file_path file_path_make(const char *directory, const uint64_t *numbers, size_t count,
                                const char *kind)
{
    struct file_path path;
    size_t len = g_strlcpy(path.text, directory, sizeof(path.text));
    for (size_t i = 0; i < count; i++) {
        len += (size_t)g_snprintf(path.text + len, sizeof(path.text) - len, "%c%016" PRIx64,
                                  i ? '-' : '/', numbers[i]);
    }
    g_snprintf(path.text + len, sizeof(path.text) - len, ".%s%d", kind, STORE_FORMAT_VERSION);
    return path;
}

bool file_name_parse(const char *name, const char *kind, uint64_t *numbers, size_t count)
{
    if (strlen(name) < count * (HEX_DIGITS + 1))
        return false;
    for (size_t i = 0; i < count; i++)
        numbers[i] = g_ascii_strtoull(name + i * (HEX_DIGITS + 1), NULL, 16);
    return strcmp(name, file_path_make("", numbers, count, kind).text + 1) == 0;
}

bool file_name_check_version(const char *name, struct error *error)
{
    const char *dot = name + strspn(name, "0123456789abcdef-");
    if (dot - name < HEX_DIGITS || *dot != '.')
        return true; /* not one of ours */
    uint64_t version = g_ascii_strtoull(dot + strcspn(dot, "0123456789"), NULL, 10);
    return version <= STORE_FORMAT_VERSION ||
           error_set(error, "%s is in format %" PRIu64 ", newer than this release's format %d",
                     name, version, STORE_FORMAT_VERSION);
}
