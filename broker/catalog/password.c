#include "broker/catalog/password.h"

#include "lib/base/random.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

enum {
    SALT_BYTES = 4
};

/* Fills in the digest after the salt. */
static void digest(struct password_hash *hash, struct slice password)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool hashed = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL) &&
                  EVP_DigestUpdate(context, hash->bytes, SALT_BYTES) &&
                  EVP_DigestUpdate(context, password.data, password.len) &&
                  EVP_DigestFinal_ex(context, hash->bytes + SALT_BYTES, NULL);
    WR_ASSERT(hashed);
    EVP_MD_CTX_free(context);
}

struct password_hash password_hash_new(struct slice password)
{
    struct password_hash hash;
    random_fill(hash.bytes, SALT_BYTES);
    digest(&hash, password);
    return hash;
}

bool password_matches(struct slice hash, struct slice password)
{
    struct password_hash offered = {0};
    bool is_usable = hash.len == sizeof(offered.bytes);
    if (is_usable)
        memcpy(offered.bytes, hash.data, SALT_BYTES);
    digest(&offered, password);
    return is_usable && CRYPTO_memcmp(offered.bytes, hash.data, hash.len) == 0;
}
