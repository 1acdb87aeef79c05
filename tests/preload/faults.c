#include "faults.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct fault {
    char operation[16], number[32], prefix[256];
};

static bool find_fault(const char *path, struct fault *fault)
{
    const char *name = getenv("FAULTY_DISK_FAULT");
    FILE *file = name ? fopen(name, "re") : NULL;
    if (!file)
        return false;
    int fields = fscanf(file, "%15s %31s %255s", fault->operation, fault->number, fault->prefix);
    (void)fclose(file);
    return fields == 3 && strncmp(path, fault->prefix, strlen(fault->prefix)) == 0;
}

static _Thread_local int64_t used_bytes;

static int add_size(const char *path, const struct stat *status, int kind)
{
    (void)path;
    used_bytes += kind == FTW_F ? status->st_blocks * 512 : 0;
    return 0;
}

bool faults_strike(const char *operation, const char *path, int64_t growth)
{
    struct fault fault;
    bool is_there;
    while ((is_there = find_fault(path, &fault)) && strcmp(fault.operation, "stall") == 0)
        usleep(10 * 1000);
    if (!is_there)
        return false;

    int64_t number = strtoll(fault.number, NULL, 10);
    const char *root = getenv("WARREN_DATA_DIR");
    if (strcmp(fault.operation, "full") == 0 && growth > 0 && root) {
        used_bytes = 0;
        ftw(root, add_size, 4);
        errno = ENOSPC;
        return used_bytes + growth > number;
    }
    errno = (int)number;
    return strcmp(fault.operation, operation) == 0;
}
