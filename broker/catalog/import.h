/* import.h: many changes, of which none is made unless all are valid.
 *
 * They are first rehearsed, in order, on a scratch catalog, and then submitted. Both happen in
 * slices. Only a failed disk or somebody else's change can stop an import halfway. */
#pragma once

#include "broker/catalog/catalog.h"

struct import;

/* refusal is NULL on success; otherwise `index` counts the changes added before the refused one. */
typedef void import_done(void *context, const struct amqp_refusal *refusal, size_t index);

struct import *import_new(struct catalog *catalog);

/* Copies a declaration, a binding or the putting of an entry. A queue or exchange that exists is
 * kept as it is, as RabbitMQ does. The last change is made only once all the others are stored, so
 * it can mark their end. */
void import_add(struct import *import, const struct change *change);

/* Makes it end after the rehearsal, with the same verdict. */
void import_only_rehearse(struct import *import);

/* Calls `done` on a later turn, after which the import is gone. */
void import_start(struct import *import, import_done *done, void *context);

/* Gives it up, started or not. One whose changes are being made finishes unheard. */
void import_abandon(struct import *import);
