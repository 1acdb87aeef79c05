#include "broker/store/reserve.h"

#include "broker/store/file_name.h"

#include <errno.h>

static struct file_path piece_path(size_t index)
{
    struct file_path path;
    g_snprintf(path.text, sizeof(path.text), "reserve-%zu", index);
    return path;
}

struct reserve reserve_make(struct disk *disk, uint64_t bytes)
{
    return (struct reserve){disk, bytes / RESERVE_PIECES, bytes ? RESERVE_PIECES : 0};
}

bool reserve_fill(struct reserve *reserve)
{
    struct disk *disk = reserve->disk;
    struct error error;
    for (size_t index = 0; index < RESERVE_PIECES; index++) {
        struct file_path path = piece_path(index);
        if (!disk->allocate(disk, path.text, reserve->piece_bytes, &error)) {
            if (index >= reserve->pieces || error.os_code == ENOSPC)
                disk->remove(disk, path.text, &error);
            return false;
        }
        reserve->pieces = MAX(reserve->pieces, index + 1);
    }
    return true;
}

bool reserve_give_up(struct reserve *reserve, bool is_urgent)
{
    if (reserve->pieces <= (is_urgent ? 0 : RESERVE_PIECES / 2))
        return false;
    reserve->disk->remove(reserve->disk, piece_path(--reserve->pieces).text, &(struct error){0});
    return true;
}
