/* ticket.h: a browser's login session, which every member of a cluster accepts.
 *
 * A ticket has two halves, and each is useless alone. The signature is in a cookie, which scripts
 * cannot read. The token, which names the user, comes in a header, which other sites cannot set,
 * nor other servers on the same host learn. The signature also covers the user's password hash, so
 * a new password ends the session. Only logouts are stored: in the user's entry, by the tickets'
 * serial numbers. */
#pragma once

#include "broker/manage/call.h"

#define TICKET_HEADER "X-Warren-Session"

/* In a cluster the key follows from its secret; otherwise it is new at each start. */
void tickets_start(struct manage *manage);

/* Adds the cookie to the answer, and returns the token, for the caller to free. */
char *ticket_issue(struct call *call, const struct user *user);

/* Has the browser forget the cookie. If the ticket is still good, its holder becomes the caller,
 * and this returns true with the change that ends it for every copy. */
bool ticket_withdraw(struct call *call, struct change *change);

/* NULL unless the request has both halves of a ticket that is still good. */
const struct user *ticket_holder(const struct call *call);
