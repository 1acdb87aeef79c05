/* spelling.h: finds what a misspelt word was meant to be. */
#pragma once

#include <stddef.h>

/* How many letters must be added, dropped, changed or swapped, whatever their case. SIZE_MAX if
 * that is too many for a slip of the hand, or if either is longer than 255 bytes. */
size_t spelling_distance(const char *written, const char *meant);
