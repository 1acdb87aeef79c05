/* password.h: password hashes in RabbitMQ's form: a salt, then a digest of salt and text. */
#pragma once

#include "lib/base/slice.h"

enum password_algorithm {
    PASSWORD_SHA256,
    PASSWORD_SHA512,
    PASSWORD_MD5
};

/* RabbitMQ's names for them, such as "rabbit_password_hashing_sha256", ended by NULL. */
extern const char *const password_algorithm_names[];

/* Zeroed, it matches no password. */
struct password_hash {
    enum password_algorithm algorithm;
    size_t len;
    uint8_t bytes[4 + 64];
};

struct password_hash password_hash_new(enum password_algorithm algorithm, struct slice password);

/* An empty password never matches: it is how RabbitMQ marks users who have none. */
bool password_matches(const struct password_hash *hash, struct slice password);

/* As base64. Release the text with g_free(). Decoding fails unless the text is empty, or is a hash
 * of the algorithm's length. */
char *password_hash_encode(const struct password_hash *hash);
bool password_hash_decode(enum password_algorithm algorithm, const char *text,
                          struct password_hash *hash);
