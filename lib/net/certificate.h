/* certificate.h: the names in an X.509 certificate, spelled as RabbitMQ spells them. */
#pragma once

#include <openssl/types.h>

enum certificate_name_kind {
    CERTIFICATE_SUBJECT,     /* as in RFC 4514: "CN=shop,O=Example" */
    CERTIFICATE_ISSUER,      /* likewise */
    CERTIFICATE_COMMON_NAME, /* several are joined by commas */
    /* The rest are subject alternative names. */
    CERTIFICATE_DNS,
    CERTIFICATE_IP,
    CERTIFICATE_EMAIL,
    CERTIFICATE_URI,
    CERTIFICATE_OTHER_NAME,
};

/* index counts the alternative names of that kind, from 0. Returns NULL if the name is absent,
 * empty or not text; release it with g_free(). */
char *certificate_name(const X509 *certificate, enum certificate_name_kind kind, unsigned index);
