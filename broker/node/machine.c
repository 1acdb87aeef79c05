#include "broker/node/machine.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static uint64_t lowest_limit(const char *root, const char *group, const char *file)
{
    uint64_t lowest = UINT64_MAX;
    g_autofree char *ancestor = g_strdup(group);
    for (char *end = strchr(ancestor, '\0'); end; end = strrchr(ancestor, '/')) {
        *end = '\0';
        g_autofree char *path = g_build_filename(root, ancestor, file, NULL);
        g_autofree char *text = NULL;
        if (g_file_get_contents(path, &text, NULL, NULL) && g_ascii_isdigit(*text))
            lowest = MIN(lowest, g_ascii_strtoull(text, NULL, 10));
    }
    return lowest;
}

uint64_t machine_cgroup_limit(const char *memberships, const char *mount_point)
{
    uint64_t lowest = UINT64_MAX;
    g_autofree char *version_1_root = g_build_filename(mount_point, "memory", NULL);
    g_auto(GStrv) lines = g_strsplit(memberships, "\n", 0);
    for (size_t i = 0; lines[i]; i++) {
        g_auto(GStrv) fields = g_strsplit(lines[i], ":", 3); /* id, controllers, group */
        uint64_t limit = UINT64_MAX;
        if (g_strv_length(fields) == 3 && !*fields[1])
            limit = lowest_limit(mount_point, fields[2], "memory.max");
        else if (g_strv_length(fields) == 3 && strstr(fields[1], "memory"))
            limit = lowest_limit(version_1_root, fields[2], "memory.limit_in_bytes");
        lowest = MIN(lowest, limit);
    }
    return lowest;
}

bool machine_open(struct machine *machine, int data_dir_fd, struct error *error)
{
    g_autofree char *memberships = NULL;
    uint64_t limit = g_file_get_contents("/proc/self/cgroup", &memberships, NULL, NULL)
                         ? machine_cgroup_limit(memberships, "/sys/fs/cgroup")
                         : UINT64_MAX;
    uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    *machine = (struct machine){.memory_bytes = MIN(ram, limit),
                                .memory_status_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC),
                                .descriptors = opendir("/proc/self/fd"),
                                .data_dir_fd = data_dir_fd};
    return (machine->memory_status_fd >= 0 && machine->descriptors) ||
           error_from_errno(error, "cannot read /proc/self");
}

void machine_close(struct machine *machine)
{
    close(machine->memory_status_fd);
    g_clear_pointer(&machine->descriptors, closedir);
}

uint64_t machine_memory_used(const struct machine *machine)
{
    char text[128] = "";
    if (pread(machine->memory_status_fd, text, sizeof(text) - 1, 0) < 0)
        return 0;
    char *at = strchrnul(text, ' '); /* past the virtual size */
    uint64_t resident_pages = g_ascii_strtoull(at, &at, 10);
    uint64_t file_pages = g_ascii_strtoull(at, NULL, 10);
    return (resident_pages - file_pages) * (uint64_t)getpagesize();
}

uint64_t machine_disk_free(const struct machine *machine)
{
    struct statvfs status;
    return fstatvfs(machine->data_dir_fd, &status) == 0 ? status.f_bavail * status.f_frsize : 0;
}

uint64_t machine_descriptors_open(const struct machine *machine)
{
    struct stat status;
    if (fstat(dirfd(machine->descriptors), &status) == 0 && status.st_size > 0)
        return (uint64_t)status.st_size;

    uint64_t count = 0;
    rewinddir(machine->descriptors);
    for (const struct dirent *entry; (entry = readdir(machine->descriptors));)
        count += entry->d_name[0] != '.';
    return count;
}

uint64_t machine_descriptors_max(void)
{
    struct rlimit descriptors;
    return getrlimit(RLIMIT_NOFILE, &descriptors) == 0 ? descriptors.rlim_cur : 0;
}

unsigned machine_processors(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed)
                                                                : g_get_num_processors();
}
