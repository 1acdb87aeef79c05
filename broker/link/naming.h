/* naming.h: names for what a link declares on another broker. */
#pragma once

#include "lib/base/slice.h"

#include <glib.h>

/* Returns a name in `storage`, short enough for a few bytes more. A longer one is cut, and ends in
 * a checksum of the whole. */
struct slice naming_fit(GStringChunk *storage, const char *format, ...) G_GNUC_PRINTF(2, 3);
