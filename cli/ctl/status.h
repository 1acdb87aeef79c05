/* status.h: prints parts of a node's status, which ctl->status must hold. */
#pragma once

#include "cli/ctl/ctl.h"

/* All of it. */
bool status_print(struct ctl *ctl);

/* Returns a reference to the node's alarms as sentences. */
json_t *status_alarm_lines(const struct ctl *ctl);

void status_print_listeners(struct ctl *ctl);

/* In the size of --unit. */
bool status_print_memory(struct ctl *ctl);

void status_print_title(struct ctl *ctl, const char *title);

/* A title, then each string of the array, or "(none)". */
void status_print_section(struct ctl *ctl, const char *title, const char *bullet,
                          const json_t *lines);
