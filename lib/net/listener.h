/* listener.h: accepts connections on the loop. */
#pragma once

#include "lib/base/loop.h"
#include "lib/net/address.h"

struct listener;

/* Takes fd, a non-blocking socket. */
typedef void listener_callback(void *context, int fd, const union address *peer);

/* The IPv6 wildcard also accepts IPv4. When descriptors run out, new connections are closed at
 * once and existing ones are unaffected. */
struct listener *listener_open(struct loop *loop, const union address *address,
                               listener_callback *on_accept, void *context, struct error *error);

/* Accepts on a non-blocking socket that stays the caller's. The peers of a unix socket are given as
 * address_loopback(). */
struct listener *listener_borrow(struct loop *loop, int fd, listener_callback *on_accept,
                                 void *context);

void listener_close(struct listener *listener);
