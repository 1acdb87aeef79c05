/* faults.h: how the disk misbehaves just now. The file $FAULTY_DISK_FAULT, while it exists, holds
 *
 *     OPERATION ERRNO PREFIX      read, write or sync fails for paths that start with PREFIX
 *     stall 0 PREFIX              all three wait until the file says something else
 *     full BYTES .                the files together cannot grow beyond this
 *
 * Paths are relative to $WARREN_DATA_DIR, and start with "./". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sets errno if the operation is to fail. `growth` is what it would add to its file. */
__attribute__((visibility("hidden"))) bool faults_strike(const char *operation, const char *path,
                                                         int64_t growth);
