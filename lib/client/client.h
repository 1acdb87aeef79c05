/* client.h: one asynchronous AMQP 0-9-1 connection to a broker, on the loop.
 *
 * It does the handshake, heartbeats, framing and both kinds of close; everything else is a method
 * that the owner sends or is handed. Callbacks come only from the loop, never from inside a
 * client_*() call, may call anything here, and borrow their arguments for the call only. */
#pragma once

#include "lib/base/loop.h"
#include "lib/client/message.h"
#include "lib/client/url.h"
#include "lib/net/address.h"

struct client;

struct client_options {
    const struct client_url *url;
    union address address;   /* of the URL's host; the caller resolves it, since that can block */
    SSL_CTX *tls;            /* from client_url_load_tls(), which can block too */
    const char *name;        /* the connection name that the broker shows; may be NULL */
    double timeout_s;        /* for connecting with the handshake, and for closing; 0 means 10 s */
    bool sends_proxy_header; /* starts with a PROXY v2 LOCAL header, as a balancer's check does */
};

/* Only on_closed is required. */
struct client_handler {
    /* The handshake is done. Nothing may be sent before this. */
    void (*on_open)(void *context, struct client *client);
    /* A method without content; on channel 0, connection.blocked and unblocked. A channel.close
     * has been answered already, and client_describe_close() puts it in words. */
    void (*on_method)(void *context, uint16_t channel, const struct amqp_method *method);
    /* A basic.deliver, get_ok or return. A body that came in one frame has not been copied. */
    void (*on_message)(void *context, uint16_t channel, const struct client_message *message);
    /* All output has been handed to the kernel. */
    void (*on_drained)(void *context);
    /* error is NULL only after client_close(). reply_code is that of the broker's connection.close,
     * or 0 if it sent none. The client is gone afterwards. */
    void (*on_closed)(void *context, uint16_t reply_code, const struct error *error);
};

/* Borrows options for this call only. Every failure is reported through on_closed(). */
struct client *client_connect(struct loop *loop, const struct client_options *options,
                              const struct client_handler *handler, void *context);

/* The same over fd, a connected non-blocking socket, which it takes. */
struct client *client_adopt(struct loop *loop, int fd, const struct client_options *options,
                            const struct client_handler *handler, void *context);

/* Closes an open connection politely. The only callback that follows is on_closed(). */
void client_close(struct client *client);

/* Closes it in any state, politely if it is open. No callback follows. */
void client_dismiss(struct client *client);

/* Stops and restarts reading, after what has been read already. Heartbeats are still sent. */
void client_set_paused(struct client *client, bool is_paused);

/* Drops the connection in any state, with its unsent output. No callback follows. */
void client_abort(struct client *client);

/* Sends channel.open on the lowest free channel and returns its number, or 0 if none is free. The
 * channel may be used at once, and is free again after channel.close or close_ok has arrived. */
uint16_t client_open_channel(struct client *client);

/* Output is written at the end of the loop turn. The caller bounds it with client_pending(). */
void client_send(struct client *client, uint16_t channel, const struct amqp_method *method);
size_t client_pending(const struct client *client);

/* See client_message_write() for release and owner; both are NULL to have the body copied. */
void client_publish(struct client *client, uint16_t channel, const struct client_message *message,
                    output_release *release, void *owner);

/* For frames that were encoded beforehand, within client_frame_max(). Append whole frames now. */
struct output *client_output(struct client *client);
uint32_t client_frame_max(const struct client *client);

/* The table from connection.start, which names the broker's product and version. */
struct slice client_server_properties(const struct client *client);

/* Sets the error to the reason in a connection.close or channel.close, and returns false. */
bool client_describe_close(const struct amqp_method *close, struct error *error);
