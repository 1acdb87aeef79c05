/* identity.h: a node's name and data directory, as the server and its control program find them. */
#pragma once

/* The release that warren follows, and unless configured otherwise says that it is. */
#define IDENTITY_RABBITMQ_VERSION "4.2.0"

/* The variable's value, or NULL if it is unset or empty. */
const char *identity_variable(const char *name);

/* The full name@host of the node with this name, which may lack its host. If it is NULL,
 * WARREN_NODENAME decides, and then the default. Free the result with g_free(). */
char *identity_node_name(const char *name);

/* WARREN_DATA_DIR, or else the default for that node. Free the result with g_free(). */
char *identity_data_dir(const char *node_name);
