/* command_line.h: warren-server's options. */
#pragma once

#include "lib/base/log.h"

/* Returns only if the node should run. check_data() returns an exit status. */
void command_line_handle(int argc, char **argv, int (*check_data)(const char *directory));

/* A log sink for the checks: a terminal needs no time. */
log_sink command_line_print;
