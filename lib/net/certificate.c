#include "lib/net/certificate.h"

#include <arpa/inet.h>
#include <glib.h>
#include <openssl/x509v3.h>
#include <stdbool.h>

#define AS_UTF8 ASN1_STRFLGS_UTF8_CONVERT
#define AS_RFC_4514 (ASN1_STRFLGS_RFC2253 & ~ASN1_STRFLGS_ESC_MSB)

static bool write_attribute_type(BIO *out, const ASN1_OBJECT *type)
{
    int nid = OBJ_obj2nid(type);
    char text[128];
    if (nid == NID_undef)
        OBJ_obj2txt(text, sizeof(text), type, 1);
    else
        g_strlcpy(text, nid == NID_givenName ? "givenName" : OBJ_nid2sn(nid), sizeof(text));
    g_autofree char *upper = g_ascii_strup(text, -1);
    return BIO_printf(out, "%s=", upper) > 0;
}

static bool write_subject(BIO *out, const X509_NAME *subject)
{
    int previous_set = -1;
    for (int i = X509_NAME_entry_count(subject) - 1; i >= 0; i--) {
        const X509_NAME_ENTRY *entry = X509_NAME_get_entry(subject, i);
        int set = X509_NAME_ENTRY_set(entry);
        if (previous_set >= 0)
            BIO_puts(out, set == previous_set ? "+" : ",");
        previous_set = set;
        if (!write_attribute_type(out, X509_NAME_ENTRY_get_object(entry)) ||
            ASN1_STRING_print_ex(out, X509_NAME_ENTRY_get_data(entry), AS_RFC_4514) < 0)
            return false;
    }
    return true;
}

static bool write_common_names(BIO *out, const X509_NAME *subject)
{
    for (int i = -1; (i = X509_NAME_get_index_by_NID(subject, NID_commonName, i)) >= 0;) {
        if (BIO_pending(out) > 0)
            BIO_puts(out, ",");
        const X509_NAME_ENTRY *entry = X509_NAME_get_entry(subject, i);
        if (ASN1_STRING_print_ex(out, X509_NAME_ENTRY_get_data(entry), AS_UTF8) < 0)
            return false;
    }
    return true;
}

static bool write_ip(BIO *out, const ASN1_OCTET_STRING *bytes)
{
    char text[INET6_ADDRSTRLEN];
    int len = ASN1_STRING_length(bytes);
    return (len == 4 || len == 16) &&
           inet_ntop(len == 4 ? AF_INET : AF_INET6, ASN1_STRING_get0_data(bytes), text,
                     sizeof(text)) &&
           BIO_puts(out, text) > 0;
}

static bool write_general_name(BIO *out, const GENERAL_NAME *name)
{
    if (name->type == GEN_IPADD)
        return write_ip(out, name->d.iPAddress);
    if (name->type != GEN_OTHERNAME)
        return ASN1_STRING_print_ex(out, name->d.ia5, AS_UTF8) >= 0;
    const ASN1_TYPE *other = name->d.otherName->value;
    return (other->type == V_ASN1_UTF8STRING || other->type == V_ASN1_IA5STRING) &&
           ASN1_STRING_print_ex(out, other->value.asn1_string, AS_UTF8) >= 0;
}

static bool write_alternative_name(BIO *out, const X509 *certificate,
                                   enum certificate_name_kind kind, unsigned index)
{
    static const int types[] = {
        [CERTIFICATE_DNS] = GEN_DNS,
        [CERTIFICATE_IP] = GEN_IPADD,
        [CERTIFICATE_EMAIL] = GEN_EMAIL,
        [CERTIFICATE_URI] = GEN_URI,
        [CERTIFICATE_OTHER_NAME] = GEN_OTHERNAME,
    };
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool written = false;
    unsigned seen = 0;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        if (name->type == types[kind] && seen++ == index)
            written = write_general_name(out, name);
    }
    GENERAL_NAMES_free(names);
    return written;
}

static bool write_name(BIO *out, const X509 *certificate, enum certificate_name_kind kind,
                       unsigned index)
{
    if (kind == CERTIFICATE_SUBJECT)
        return write_subject(out, X509_get_subject_name(certificate));
    if (kind == CERTIFICATE_ISSUER)
        return write_subject(out, X509_get_issuer_name(certificate));
    if (kind == CERTIFICATE_COMMON_NAME)
        return write_common_names(out, X509_get_subject_name(certificate));
    return write_alternative_name(out, certificate, kind, index);
}

char *certificate_name(const X509 *certificate, enum certificate_name_kind kind, unsigned index)
{
    BIO *out = BIO_new(BIO_s_mem());
    char *text = NULL;
    long len = out && write_name(out, certificate, kind, index) ? BIO_get_mem_data(out, &text) : 0;
    /* The check also refuses a NUL, which would cut the name down to someone else's. */
    bool is_text = len > 0 && g_utf8_validate_len(text, (size_t)len, NULL);
    char *name = is_text ? g_strndup(text, (size_t)len) : NULL;
    BIO_free(out);
    return name;
}
