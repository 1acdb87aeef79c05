/* data_check.h: warren-server --check-data. It recovers a stopped node's data as a start would, and
 * reads every message, but changes nothing. */
#pragma once

/* Of the node's own directory, if given NULL. Prints what it finds, and returns the exit status. */
int data_check_run(const char *data_dir);
