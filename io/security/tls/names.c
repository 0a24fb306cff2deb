#include "io/security/tls/names.h"

#include "core/base/buffer.h"

#include <openssl/x509v3.h>

/* Any other attribute is written as its OID and the hex of its encoding. */
static const struct {
    int nid;
    const char *keyword;
} keywords[] = {
    {NID_commonName, "CN"},        {NID_countryName, "C"},
    {NID_localityName, "L"},       {NID_stateOrProvinceName, "ST"},
    {NID_organizationName, "O"},   {NID_organizationalUnitName, "OU"},
    {NID_streetAddress, "STREET"}, {NID_domainComponent, "DC"},
    {NID_userId, "UID"},
};

static bool is_blank(uint8_t c)
{
    return c == ' ' || c == '\r';
}

static void put_escaped(struct buffer *out, struct slice text)
{
    size_t first = 0;
    size_t end = text.size;
    while (first < end && is_blank(text.data[first]))
        first++;
    while (end > first && is_blank(text.data[end - 1]))
        end--;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if (c == 0)
            buffer_printf(out, "\\00");
        else
            buffer_printf(out, "%s%c",
                          i < first || i >= end || strchr(",=+<>#;\"\\", c) ? "\\" : "", c);
    }
}

static void put_encoded(struct buffer *out, const ASN1_STRING *value)
{
    ASN1_TYPE any = {.type = ASN1_STRING_type(value), .value.asn1_string = (ASN1_STRING *)value};
    uint8_t *der = NULL;
    int size = i2d_ASN1_TYPE(&any, &der);
    buffer_printf(out, "#");
    for (int i = 0; i < size; i++)
        buffer_printf(out, "%02x", der[i]);
    OPENSSL_free(der);
}

static void put_attribute(struct buffer *out, const X509_NAME_ENTRY *entry)
{
    const ASN1_OBJECT *type = X509_NAME_ENTRY_get_object(entry);
    const ASN1_STRING *value = X509_NAME_ENTRY_get_data(entry);
    const char *keyword = NULL;
    for (size_t i = 0; i < ARRAY_COUNT(keywords); i++) {
        if (keywords[i].nid == OBJ_obj2nid(type))
            keyword = keywords[i].keyword;
    }
    char oid[256] = "";
    OBJ_obj2txt(oid, sizeof oid, type, 1);
    buffer_printf(out, "%s=", keyword != NULL ? keyword : oid);

    uint8_t *text = NULL;
    int size = keyword != NULL ? ASN1_STRING_to_UTF8(&text, value) : -1;
    if (size >= 0)
        put_escaped(out, slice_of(text, (size_t)size));
    else
        put_encoded(out, value);
    OPENSSL_free(text);
}

static int part_of(const X509_NAME *name, int index)
{
    return X509_NAME_ENTRY_set(X509_NAME_get_entry(name, index));
}

char *distinguished_name(const X509_NAME *name)
{
    struct buffer out = {0};
    buffer_printf(&out, "%s", "");
    /* Parts run from last to first, but the attributes within one keep their order. */
    for (int end = X509_NAME_entry_count(name); end > 0;) {
        int first = end - 1;
        while (first > 0 && part_of(name, first - 1) == part_of(name, first))
            first--;
        for (int i = first; i < end; i++) {
            put_attribute(&out, X509_NAME_get_entry(name, i));
            buffer_printf(&out, "%s", i + 1 < end ? "+" : first > 0 ? "," : "");
        }
        end = first;
    }
    return (char *)out.data;
}

static bool has_alternative_hosts(X509 *certificate)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool found = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        int type = sk_GENERAL_NAME_value(names, i)->type;
        found |= type == GEN_DNS || type == GEN_IPADD;
    }
    GENERAL_NAMES_free(names);
    return found;
}

/* The common name counts only in a certificate that has no alternative hosts. */
static bool names_host(X509 *certificate, const char *host)
{
    if (!has_alternative_hosts(certificate))
        return X509_check_host(certificate, host, 0, 0, NULL) == 1;
    union address literal;
    if (address_parse(host, 0, &literal))
        return X509_check_ip_asc(certificate, address_host_text(&literal).text, 0) == 1;
    return X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, NULL) == 1;
}

int certificate_check_host(X509 *certificate, const struct tls_peer *peer, struct error *error)
{
    const char *host = peer->dialled_host;
    if (host != NULL && names_host(certificate, host))
        return 0;
    if (peer->address.any.sa_family == AF_UNSPEC)
        return error_set(error, "it does not name the host %s", host != NULL ? host : "it is on");

    struct address_text address = address_host_text(&peer->address);
    if (names_host(certificate, address.text))
        return 0;
    union address literal;
    struct host_name name;
    if (host == NULL || address_parse(host, 0, &literal)) {
        if (!peer->allow_reverse_dns || !address_find_name(&peer->address, &name))
            return error_set(error, "it does not name the host %s", address.text);
        if (names_host(certificate, name.text))
            return 0;
        host = name.text;
    }
    return error_set(error, "it does not name the host %s or its address %s", host, address.text);
}
