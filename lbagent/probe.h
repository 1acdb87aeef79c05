/* probe.h: the command by which Keepalived's MISC_CHECK asks an agent about its node. */
#pragma once

/* Takes the arguments from the word "probe" on, and returns the exit status. */
int probe_main(int argc, char **argv);
