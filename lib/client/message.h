/* message.h: a whole message as a client sees it, and its conversion to and from frames. */
#pragma once

#include "lib/amqp/content.h"
#include "lib/base/error.h"
#include "lib/net/output.h"

/* A broker that announces a larger body is at fault. It is the highest limit RabbitMQ allows. */
#define CLIENT_MAX_BODY_BYTES (512 * MIB)

struct client_message {
    struct amqp_method method; /* basic.publish; or deliver, get_ok or return when received */
    struct slice properties;   /* the flags and the values, as on the wire; empty for none */
    struct slice body;
};

/* Appends the message's frames. Without `release` the body is copied. With it, a large body is
 * borrowed; release(owner) is called exactly once, which for a small body is before returning. */
void client_message_write(struct output *out, uint16_t channel, uint32_t frame_max,
                          const struct client_message *message, output_release *release,
                          void *owner);

enum assembly_stage {
    ASSEMBLY_AWAITS_METHOD,
    ASSEMBLY_AWAITS_HEADER,
    ASSEMBLY_AWAITS_BODY,
    ASSEMBLY_COMPLETE,
};

/* Gathers one channel's frames into a message, which borrows from those frames for as long as
 * possible. Zeroed, it awaits a method. */
struct assembly {
    enum assembly_stage stage;
    struct client_message message;
    uint64_t body_size;
    struct slice method_payload;
    struct buffer saved; /* the method's payload and then the properties, once detached */
    struct buffer body;  /* only for a body of several frames */
};

/* Takes the next frame of the channel. At ASSEMBLY_COMPLETE `message` is whole, and if a method
 * frame leaves the stage at ASSEMBLY_AWAITS_METHOD, `message.method` is a method without content.
 */
bool assembly_add(struct assembly *assembly, const struct amqp_frame *frame, struct error *error);

/* Copies what an unfinished message borrows. Call it before the frames' memory is reused. */
void assembly_detach(struct assembly *assembly);

/* Drops the message, whole or not, and frees everything. */
void assembly_reset(struct assembly *assembly);
