/* data_names.h: what the layers keep in a node's data directory, all of which a reset deletes. */
#pragma once

#define CATALOG_DIRECTORY "catalog"
#define LEDGER_DIRECTORY "ledger"
#define JOURNAL_DIRECTORY "journal"
#define SEGMENT_DIRECTORY "spool"
#define SYNC_MARK_FILE "last-sync1"
