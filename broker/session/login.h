/* login.h: the SASL mechanisms: which are offered, and whom a client's response proves it to be. */
#pragma once

#include "broker/session/connection.h"

/* The names for connection.start, with spaces between. Release them with g_free(). */
char *login_mechanisms(const struct config *config, bool over_tls);

/* Sets the connection's user, or logs why not. */
bool login_attempt(struct connection *connection, const struct amqp_method *start_ok);
