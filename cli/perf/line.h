/* line.h: a connection on which anything unexpected fails the driver.
 * The functions that return bool run the loop, and are false once the driver has failed. */
#pragma once

#include "cli/perf/driver.h"
#include "lib/client/client.h"

/* Embedded in its owner, which zeroes it and sets the callbacks that it needs. */
struct line {
    void (*on_confirm)(struct line *line, const struct amqp_method *ack_or_nack);
    /* Takes every reply and confirm, in place of on_confirm and line_settle(). */
    void (*on_reply)(struct line *line, uint16_t channel, const struct amqp_method *reply);
    void (*on_delivery)(struct line *line, uint16_t channel, const struct client_message *message);
    void (*on_drained)(struct line *line);
    void (*on_closed)(struct line *line); /* without a failure */

    struct driver *driver;
    struct client *client; /* NULL unless connected */
    uint16_t channel;      /* the newest, which requests go to */
    uint64_t awaited_replies;
    uint64_t messages_counted; /* the sum over every queue.declare_ok and delete_ok */
};

/* Both open a channel too. The first does not wait. */
void line_connect(struct line *line, struct driver *driver);
bool line_open(struct line *line, struct driver *driver);

bool line_open_channel(struct line *line);

/* Sends a method that has a reply, without waiting for it unless many are outstanding. */
bool line_request(struct line *line, const struct amqp_method *method);
/* Waits for every outstanding reply. */
bool line_settle(struct line *line);
/* Both of the above. */
bool line_call(struct line *line, const struct amqp_method *method);

bool line_declare_queue(struct line *line, const char *name);

/* Closes politely, or at once if the driver has failed. Afterwards nothing refers to the line or to
 * what it borrowed. A line that was never opened is left alone. */
void line_close(struct line *line);
