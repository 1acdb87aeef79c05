/* command_line.h: warren-server's options. */
#pragma once

/* Returns only if the node should run. */
void command_line_handle(int argc, char **argv);
