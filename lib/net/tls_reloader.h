/* tls_reloader.h: keeps a TLS context in step with its files, which it watches from a worker.
 * Open streams keep the context that they began with. Files that do not load are logged once, and
 * change nothing. */
#pragma once

#include "lib/base/worker.h"
#include "lib/net/tls_context.h"

struct tls_reloader;

/* Blocks for the first load. Borrows options, until the worker has finished after the close. */
struct tls_reloader *tls_reloader_open(struct loop *loop, struct worker *worker,
                                       const struct tls_options *options, struct error *error);
void tls_reloader_close(struct tls_reloader *reloader);

/* Borrowed for this loop turn. */
SSL_CTX *tls_reloader_context(const struct tls_reloader *reloader);

/* Loads the files soon, changed or not. */
void tls_reloader_force(struct tls_reloader *reloader);
