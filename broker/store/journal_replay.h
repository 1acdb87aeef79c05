/* journal_replay.h: reads the journal back at start-up. Blocks, and changes no file.
 * A torn tail is dropped quietly. Damage is logged, and costs only the records that it touches. */
#pragma once

#include "broker/store/journal_format.h"

/* Visits every record that is still needed, in order, and syncs the files that held them. Fills
 * layout, whose `files` the caller frees, also on failure. Counts damaged places as it passes them.
 */
bool journal_replay(struct disk *disk, record_visitor *visit, void *context,
                    struct journal_layout *layout, size_t *damages, struct error *error);
