#include "broker/catalog/password.h"

#include "lib/base/random.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

enum {
    SALT_BYTES = 4
};

const char *const password_algorithm_names[] = {"rabbit_password_hashing_sha256",
                                                "rabbit_password_hashing_sha512",
                                                "rabbit_password_hashing_md5", NULL};

static const EVP_MD *digest_of(enum password_algorithm algorithm)
{
    static const EVP_MD *(*const digests[])(void) = {EVP_sha256, EVP_sha512, EVP_md5};
    return digests[algorithm]();
}

static size_t hash_len(enum password_algorithm algorithm)
{
    return SALT_BYTES + (size_t)EVP_MD_get_size(digest_of(algorithm));
}

/* Fills in the digest after the salt. */
static void digest(struct password_hash *hash, struct slice password)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool hashed = context && EVP_DigestInit_ex(context, digest_of(hash->algorithm), NULL) &&
                  EVP_DigestUpdate(context, hash->bytes, SALT_BYTES) &&
                  EVP_DigestUpdate(context, password.data, password.len) &&
                  EVP_DigestFinal_ex(context, hash->bytes + SALT_BYTES, NULL);
    hash->len = hashed ? hash_len(hash->algorithm) : 0; /* a system in FIPS mode has no MD5 */
    EVP_MD_CTX_free(context);
}

struct password_hash password_hash_new(enum password_algorithm algorithm, struct slice password)
{
    struct password_hash hash = {.algorithm = algorithm};
    random_fill(hash.bytes, SALT_BYTES);
    digest(&hash, password);
    return hash;
}

bool password_matches(const struct password_hash *hash, struct slice password)
{
    struct password_hash offered = *hash;
    digest(&offered, password);
    return password.len > 0 && hash->len > 0 && offered.len == hash->len &&
           CRYPTO_memcmp(offered.bytes, hash->bytes, hash->len) == 0;
}

char *password_hash_encode(const struct password_hash *hash)
{
    return g_base64_encode(hash->bytes, hash->len);
}

bool password_hash_decode(enum password_algorithm algorithm, const char *text,
                          struct password_hash *hash)
{
    *hash = (struct password_hash){.algorithm = algorithm};
    if (!*text)
        return true;
    size_t len;
    g_autofree uint8_t *bytes = g_base64_decode(text, &len);
    if (len != hash_len(algorithm))
        return false;
    memcpy(hash->bytes, bytes, len);
    hash->len = len;
    return true;
}
