/* database_spare.c: a run of records. The first holds every entry, and each other one a commit. */
#include "broker/catalog/database_internal.h"

#include "lib/base/durable.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define LEAST_GROWTH_BYTES MIB

/* A power cut may tear or drop any of the commits, so stopping short of the end is no damage. */
static void replay(struct slice bytes, struct contents *contents)
{
    struct reader file = reader_of(bytes);
    struct reader writes;
    for (uint64_t serial; database_take_record(&file, &serial, &writes) &&
                          (contents->serial == 0 || serial == contents->serial + 1);) {
        contents->serial = serial;
        buffer_append(&contents->entries, writes.rest);
    }
    database_collapse(&contents->entries);
}

enum finding spare_file_read(const char *path, struct contents *contents, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_from_errno(error, "cannot open %s", path);
        return database_judge_failure(error->os_code);
    }
    struct buffer bytes = {0};
    ssize_t count;
    while ((count = read(fd, buffer_reserve(&bytes, 64 * KIB), 64 * KIB)) > 0)
        buffer_extend(&bytes, (size_t)count);
    if (count < 0)
        error_from_errno(error, "cannot read %s", path);
    else
        error_set(error, "%s is damaged", path);
    close(fd);
    replay(buffer_slice(&bytes), contents);
    buffer_free(&bytes);
    return count == 0 && contents->serial > 0 ? FOUND_WHOLE : FOUND_DAMAGED;
}

void spare_file_close(struct spare_file *file)
{
    if (file->fd < 0)
        return;
    if (file->bytes > file->first_bytes)
        (void)fdatasync(file->fd);
    close(file->fd);
    file->fd = -1;
}

bool spare_file_replace(struct spare_file *file, const char *path, const struct contents *contents,
                        struct error *error)
{
    struct buffer record =
        database_encode_record(contents->serial, buffer_slice(&contents->entries));
    size_t len = buffer_len(&record);
    spare_file_close(file);
    if (durable_replace(path, buffer_slice(&record), error)) {
        *file = (struct spare_file){open(path, O_WRONLY | O_APPEND | O_CLOEXEC), len, len};
        if (file->fd < 0)
            error_from_errno(error, "cannot open %s", path);
    }
    buffer_free(&record);
    return file->fd >= 0;
}

void spare_file_append(struct spare_file *file, uint64_t serial, struct slice writes)
{
    if (file->fd < 0)
        return;
    struct buffer record = database_encode_record(serial, writes);
    file->bytes += buffer_len(&record);
    if (!write_fully(file->fd, buffer_slice(&record)))
        spare_file_close(file);
    buffer_free(&record);
}

bool spare_file_needs_replacing(const struct spare_file *file)
{
    return file->fd < 0 || file->bytes > 4 * file->first_bytes + LEAST_GROWTH_BYTES;
}
