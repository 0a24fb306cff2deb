/* PKCS12, bag by bag: PKCS12_parse would give one key only, and not say which certificates are
 * there to be trusted. */
#include "io/security/tls/store.h"

#include <openssl/pkcs12.h>

/* The attribute by which keytool marks a trusted certificate. */
#define JAVA_TRUSTED_USAGE_OID "2.16.840.1.113894.746875.1.1"

enum {
    MOST_ITERATIONS = 5000000 /* Java's limit too */
};

struct walk {
    struct store_parser *parser;
    const char *password; /* PKCS12 tells an empty password from none, which is NULL */
    bool saw_key;
};

static bool is_marked_trusted(const PKCS12_SAFEBAG *bag)
{
    ASN1_OBJECT *usage = OBJ_txt2obj(JAVA_TRUSTED_USAGE_OID, 1);
    bool marked = X509at_get_attr_by_OBJ(PKCS12_SAFEBAG_get0_attrs(bag), usage, -1) >= 0;
    ASN1_OBJECT_free(usage);
    return marked;
}

static int take_key(struct walk *walk, const PKCS12_SAFEBAG *bag)
{
    walk->saw_key = true;
    if (walk->parser->use != STORE_FOR_KEYS)
        return 0;
    if (PKCS12_SAFEBAG_get_nid(bag) == NID_keyBag)
        return store_add_key(walk->parser, EVP_PKCS82PKEY(PKCS12_SAFEBAG_get0_p8inf(bag)));

    PKCS8_PRIV_KEY_INFO *info = PKCS12_decrypt_skey(bag, walk->password, -1);
    if (info == NULL)
        return store_wrong_password(walk->parser, "the private key");
    EVP_PKEY *key = EVP_PKCS82PKEY(info);
    PKCS8_PRIV_KEY_INFO_free(info);
    return store_add_key(walk->parser, key);
}

static int take_bag(struct walk *walk, const PKCS12_SAFEBAG *bag)
{
    int kind = PKCS12_SAFEBAG_get_nid(bag);
    if (kind == NID_keyBag || kind == NID_pkcs8ShroudedKeyBag)
        return take_key(walk, bag);
    if (kind != NID_certBag || PKCS12_SAFEBAG_get_bag_nid(bag) != NID_x509Certificate)
        return 0;
    X509 *certificate = PKCS12_SAFEBAG_get1_cert(bag);
    if (certificate == NULL)
        return error_set(walk->parser->error, "a certificate is damaged");
    store_add_certificate(walk->parser, certificate, is_marked_trusted(bag));
    return 0;
}

static int take_safe(struct walk *walk, PKCS7 *safe)
{
    STACK_OF(PKCS12_SAFEBAG) *bags = PKCS7_type_is_encrypted(safe)
                                         ? PKCS12_unpack_p7encdata(safe, walk->password, -1)
                                         : PKCS12_unpack_p7data(safe);
    if (bags == NULL)
        return store_wrong_password(walk->parser, "this store");
    int result = 0;
    for (int i = 0; result == 0 && i < sk_PKCS12_SAFEBAG_num(bags); i++)
        result = take_bag(walk, sk_PKCS12_SAFEBAG_value(bags, i));
    sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free);
    return result;
}

static int check_password(struct walk *walk, PKCS12 *file)
{
    if (!PKCS12_mac_present(file))
        return 0;
    const ASN1_INTEGER *iterations;
    PKCS12_get0_mac(NULL, NULL, NULL, &iterations, file);
    if (iterations != NULL && (unsigned long)ASN1_INTEGER_get(iterations) > MOST_ITERATIONS)
        return error_set(walk->parser->error, "its checksum takes more than %d iterations",
                         MOST_ITERATIONS);
    if (PKCS12_verify_mac(file, walk->password, -1))
        return 0;
    if (walk->password[0] == 0 && PKCS12_verify_mac(file, NULL, 0)) {
        walk->password = NULL;
        return 0;
    }
    return store_wrong_password(walk->parser, "this store");
}

int pkcs12_parse(struct store_parser *parser, struct slice bytes)
{
    const uint8_t *next = bytes.data;
    PKCS12 *file = d2i_PKCS12(NULL, &next, (long)bytes.size);
    STACK_OF(PKCS7) *safes = file != NULL ? PKCS12_unpack_authsafes(file) : NULL;
    struct walk walk = {parser, parser->password, false};
    int result = safes != NULL
                     ? check_password(&walk, file)
                     : error_set(parser->error, "it is not a whole PKCS12 file: it may be "
                                                "cut short, or a bare DER certificate");
    for (int i = 0; result == 0 && i < sk_PKCS7_num(safes); i++)
        result = take_safe(&walk, sk_PKCS7_value(safes, i));
    sk_PKCS7_pop_free(safes, PKCS7_free);
    PKCS12_free(file);

    /* `openssl pkcs12 -nokeys` marks nothing, and can only mean all of them. */
    struct store *store = parser->store;
    if (!walk.saw_key && sk_X509_num(store->anchors) == 0) {
        for (int i = 0; i < sk_X509_num(store->certificates); i++)
            sk_X509_push(store->anchors, sk_X509_value(store->certificates, i));
    }
    return result;
}
