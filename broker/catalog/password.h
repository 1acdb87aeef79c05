/* password.h: password hashes in RabbitMQ's default form: a salt, then SHA-256 of salt and text. */
#pragma once

#include "lib/base/slice.h"

struct password_hash {
    uint8_t bytes[4 + 32];
};

struct password_hash password_hash_new(struct slice password);
bool password_matches(struct slice hash, struct slice password);
