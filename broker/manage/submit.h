/* submit.h: makes a call's changes through the catalog, in the caller's name. A refusal becomes the
 * call's answer. */
#pragma once

#include "broker/manage/call.h"

/* `existed` tells whether what the change names was there before. */
typedef void submit_done(struct call *call, void *context, bool existed);

void submit_then(struct call *call, const struct change *change, submit_done *done, void *context);

/* Answers 201 if it has created something, and otherwise 204. */
void submit(struct call *call, const struct change *change);

/* Answers 204 either way. */
void submit_update(struct call *call, const struct change *change);

/* Deletes those that exist, one after another, and answers 204. Takes the buffer of struct
 * entry_key, whose slices must last as long as the call. */
void submit_deletions(struct call *call, struct buffer *keys);
