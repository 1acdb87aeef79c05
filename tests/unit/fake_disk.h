/* fake_disk.h: a disk in memory that fails on demand, and loses what a real one may lose. */
#pragma once

#include "broker/store/disk.h"

#define FAKE_DISK_UNLIMITED UINT64_MAX

struct fake_disk {
    struct disk disk;

    /* While one is not 0, that kind of operation fails with it as errno. A write fails halfway. */
    int open_error, write_error, sync_error, read_error, remove_error;
    const char *failing_prefix; /* the paths that those apply to */
    uint64_t bad_block;         /* unless 0, reading this block of any such path fails with EIO */
    uint64_t capacity_bytes;
    uint64_t operations_left; /* then the process is dead, and no call has any effect */

    /* Runs where another thread could: before each operation. */
    void (*interleave)(void *context);
    void *context;

    uint64_t written_bytes;

    GRand *rand;
    GTree *names, *synced_names; /* path to struct fake_file */
    GQueue name_changes, unsynced_writes;
};

/* Borrows rand. */
struct fake_disk *fake_disk_new(GRand *rand);
void fake_disk_free(struct fake_disk *fake);

/* Keeps, drops or tears each unsynced write, and keeps or drops each unsynced change of a name. */
void fake_disk_cut_power(struct fake_disk *fake);

/* Of the files whose paths start with prefix. Free the sorted paths with g_strfreev(). */
uint64_t fake_disk_used_bytes(struct fake_disk *fake, const char *prefix);
char **fake_disk_paths(struct fake_disk *fake, const char *prefix);

/* Borrows what a read would see, for a test to inspect or damage. */
GByteArray *fake_disk_contents(struct fake_disk *fake, const char *path);
