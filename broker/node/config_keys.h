/* config_keys.h: finds a key in the tables of settings, or the key that was meant. */
#pragma once

#include "broker/node/config.h"

bool config_key_exists(const char *key);

/* The key must exist. */
bool config_key_set(struct config *config, const char *key, const char *value, struct error *error);

/* Every key, with a * for a name of the operator's choice. */
GPtrArray *config_keys_list(void);

/* The nearest key of warren's or RabbitMQ's, or NULL if none is near. Free it with g_free(). */
char *config_key_suggest(const char *key);
