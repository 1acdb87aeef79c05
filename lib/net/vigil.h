/* vigil.h: notices within 10 s that the host at the other end of a TCP socket has vanished.
 *
 * The kernel's keepalive covers an idle socket, and a timer covers one that has output outstanding.
 * TCP_USER_TIMEOUT would do that too, but it also ends a live peer that only does not read. */
#pragma once

#include "lib/base/loop.h"

struct vigil;

/* Borrows fd. on_vanished() must free the vigil; an idle socket fails by itself instead. */
struct vigil *vigil_new(struct loop *loop, int fd, void (*on_vanished)(void *context),
                        void *context);
void vigil_free(struct vigil *vigil);

/* Call it with each write. */
void vigil_note_output(struct vigil *vigil);
