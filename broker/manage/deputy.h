/* deputy.h: answers a call that another member has admitted and passed on, as if it had come over
 * HTTP from the same caller. The answer goes back in parts, as fast as that member takes them. */
#pragma once

#include "broker/manage/call.h"

/* A deputy that is still at work sends an empty part well within this time. */
enum {
    DEPUTY_SILENCE_MS = 1500
};

/* On a member, for as long as the application is attached. */
void deputies_start(struct manage *manage);
void deputies_stop(struct manage *manage);

/* The asker's side. A part ends with the status, which is 0 in all but the last. */
void deputy_write_question(const struct call *call, struct buffer *out);
unsigned deputy_take_status(struct slice *part);

/* call.c's. Sending takes the buffer's contents; with a status, it is the end of the deputy. */
struct slice deputy_query(const struct deputy *deputy, const char *name);
const char *deputy_reason(const struct deputy *deputy);
void deputy_send(struct deputy *deputy, unsigned status, struct buffer *body);
