/* self_signed.h: a certificate for localhost in temporary files, and options that use it. */
#pragma once

#include "lib/net/tls_context.h"

struct self_signed {
    char *directory, *certificate, *key;
    struct tls_options server, client;
};

struct self_signed self_signed_new(void);
void self_signed_free(struct self_signed *files);
