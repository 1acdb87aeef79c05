/* removal.h: deletes a file that nothing needs any more, off the loop. */
#pragma once

#include "broker/store/disk.h"
#include "broker/store/file_name.h"
#include "lib/base/worker.h"

/* A failure is logged. The next start removes whatever is left. */
void remove_in_background(struct worker *worker, struct disk *disk, struct file_path path);
