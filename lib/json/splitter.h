/* splitter.h: cuts a stream of JSON messages into small pieces, so that a reply of many megabytes
 * can be parsed a little at a time. Each object in a message's outermost arrays is a piece, and so,
 * last, is the rest of the message. A zeroed splitter is ready. */
#pragma once

#include "lib/base/buffer.h"

struct splitter {
    struct buffer input; /* the caller appends to it */
    struct buffer element, message;
    unsigned depth, array_depth;
    bool in_string, is_escaped;
};

enum piece {
    PIECE_NONE, /* it needs more input */
    PIECE_ELEMENT,
    PIECE_MESSAGE,
};

/* The text is borrowed until the next call. */
enum piece splitter_next(struct splitter *splitter, struct slice *text);
void splitter_free(struct splitter *splitter);
