/* machine.h: how much memory, disk and so on this process has and uses. */
#pragma once

#include "lib/base/error.h"

#include <dirent.h>
#include <stdint.h>

/* Its descriptors are opened once, so that measuring still works when there are none to spare. */
struct machine {
    uint64_t memory_bytes; /* RAM, or the cgroup's limit if that is less */
    int memory_status_fd, data_dir_fd;
    DIR *descriptors;
};

/* Borrows data_dir_fd. */
bool machine_open(struct machine *machine, int data_dir_fd, struct error *error);
void machine_close(struct machine *machine);

/* The lowest memory limit on the cgroups that /proc/self/cgroup's text names and on their parents,
 * under the given mount point. UINT64_MAX if there is none. */
uint64_t machine_cgroup_limit(const char *memberships, const char *mount_point);

/* Resident memory that no file backs, which the kernel therefore cannot drop. */
uint64_t machine_memory_used(const struct machine *machine);

/* 0 if the file system does not answer. */
uint64_t machine_disk_free(const struct machine *machine);

/* Before Linux 6.2 it has to list them, which takes a millisecond per few thousand. */
uint64_t machine_descriptors_open(const struct machine *machine);
uint64_t machine_descriptors_max(void);

/* Those that this process may run on. */
unsigned machine_processors(void);
