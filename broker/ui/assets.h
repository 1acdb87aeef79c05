/* assets.h: the files of the web console. bundle.mjs writes their definition at build time. */
#pragma once

#include <stddef.h>

struct asset {
    const char *name; /* empty for the page itself */
    const char *content_type, *etag;
    const unsigned char *bytes;
    size_t size;
};

/* Ended by one without a name. */
extern const struct asset assets[];
