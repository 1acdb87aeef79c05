/* status.h: prints parts of a node's status, which ctl->status must hold. */
#pragma once

#include "cli/ctl/ctl.h"

/* All of it. */
bool status_print(struct ctl *ctl);

/* Returns a reference to the alarms in a node's or a cluster's status, as sentences; only those of
 * that node, unless it is NULL. */
json_t *status_alarm_lines(const json_t *status, const char *node);

/* The values, or one member of each, with commas between. Free it with g_free(). */
char *status_join(const json_t *array, const char *member);

void status_print_listeners(struct ctl *ctl, const json_t *listeners, bool names_nodes);

/* In the size of --unit. */
bool status_print_memory(struct ctl *ctl);

void status_print_title(struct ctl *ctl, const char *title);

/* A title, then each string of the array, or "(none)". */
void status_print_section(struct ctl *ctl, const char *title, const char *bullet,
                          const json_t *lines);
