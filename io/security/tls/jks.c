/* JKS: a magic, a version and a count; the entries; then a SHA-1 over the password, a fixed phrase
 * and all of that. The password counts as UTF-16. */
#include "core/wire/reader.h"
#include "io/security/tls/secret.h"
#include "io/security/tls/store.h"

#include <openssl/pkcs12.h>
#include <openssl/sha.h>

#define CHECKSUM_PHRASE "Mighty Aphrodite"

enum {
    ENTRY_PRIVATE_KEY = 1,
    ENTRY_TRUSTED_CERTIFICATE = 2,
    SALT_BYTES = SHA_DIGEST_LENGTH,
    UTF16_TERMINATOR_BYTES = 2,
};

struct jks {
    struct store_parser *parser;
    struct reader input;
    int32_t version;
    struct slice password;
};

/* `out` may be where `last` is. */
static void hash_with_password(const struct jks *jks, const char *phrase, struct slice last,
                               uint8_t out[SHA_DIGEST_LENGTH])
{
    struct buffer whole = {0};
    buffer_reserve(&whole, jks->password.size + strlen(phrase) + last.size);
    buffer_append(&whole, jks->password);
    buffer_append(&whole, slice_text(phrase));
    buffer_append(&whole, last);
    SHA1(whole.data, whole.size, out);
    secret_free(&whole);
}

static bool has_checksum(const struct jks *jks, const char *phrase, struct slice bytes,
                         const uint8_t *checksum)
{
    uint8_t expected[SHA_DIGEST_LENGTH];
    hash_with_password(jks, phrase, bytes, expected);
    return CRYPTO_memcmp(expected, checksum, sizeof expected) == 0;
}

static void skip_name(struct reader *input)
{
    struct slice length = reader_take(input, 2);
    if (length.data != NULL)
        reader_take(input, (size_t)length.data[0] << 8 | length.data[1]);
}

static int damaged(struct jks *jks)
{
    return error_set(jks->parser->error, "the JKS file is damaged or cut short");
}

static int take_certificate(struct jks *jks, bool anchor)
{
    if (jks->version == 2)
        skip_name(&jks->input);
    struct slice der = reader_slice(&jks->input);
    X509 *certificate = der.size > 0 ? d2i_X509(NULL, &der.data, (long)der.size) : NULL;
    if (certificate == NULL)
        return damaged(jks);
    store_add_certificate(jks->parser, certificate, anchor);
    return 0;
}

/* A salt, the key XORed with a chain of hashes that starts from the salt, and a checksum. */
static int unseal_key(struct jks *jks, struct slice sealed)
{
    if (sealed.size <= SALT_BYTES + SHA_DIGEST_LENGTH)
        return damaged(jks);
    struct buffer plain = {0};
    buffer_append(&plain,
                  slice_of(sealed.data + SALT_BYTES, sealed.size - SALT_BYTES - SHA_DIGEST_LENGTH));
    uint8_t pad[SHA_DIGEST_LENGTH];
    memcpy(pad, sealed.data, SALT_BYTES);
    for (size_t i = 0; i < plain.size; i++) {
        if (i % sizeof pad == 0)
            hash_with_password(jks, "", slice_of(pad, sizeof pad), pad);
        plain.data[i] ^= pad[i % sizeof pad];
    }

    const uint8_t *next = plain.data;
    int result =
        has_checksum(jks, "", buffer_slice(&plain), sealed.data + SALT_BYTES + plain.size)
            ? store_add_key(jks->parser, d2i_AutoPrivateKey(NULL, &next, (long)plain.size))
            : error_set(jks->parser->error, "a private key has another password than the store");
    secret_free(&plain);
    return result;
}

static int take_key(struct jks *jks, struct slice der)
{
    X509_SIG *envelope = der.size > 0 ? d2i_X509_SIG(NULL, &der.data, (long)der.size) : NULL;
    if (envelope == NULL)
        return damaged(jks);
    const ASN1_OCTET_STRING *sealed;
    X509_SIG_get0(envelope, NULL, &sealed);
    int result = unseal_key(
        jks, slice_of(ASN1_STRING_get0_data(sealed), (size_t)ASN1_STRING_length(sealed)));
    X509_SIG_free(envelope);
    return result;
}

static int take_entry(struct jks *jks)
{
    int32_t kind = reader_i32(&jks->input);
    skip_name(&jks->input);
    (void)reader_i64(&jks->input); /* when it was made */
    if (kind == ENTRY_TRUSTED_CERTIFICATE)
        return take_certificate(jks, true);

    struct slice key = reader_slice(&jks->input);
    int32_t chain_length = reader_i32(&jks->input);
    if (kind != ENTRY_PRIVATE_KEY || jks->input.failed)
        return damaged(jks);
    int result = jks->parser->use == STORE_FOR_KEYS ? take_key(jks, key) : 0;
    for (int32_t i = 0; result == 0 && i < chain_length; i++)
        result = take_certificate(jks, false);
    return result;
}

/* The checksum comes last, so that a file cut short is not blamed on the password. */
static int take_file(struct jks *jks, struct slice bytes)
{
    (void)reader_i32(&jks->input); /* the magic */
    jks->version = reader_i32(&jks->input);
    int32_t entry_count = reader_i32(&jks->input);
    if (jks->version != 1 && jks->version != 2)
        return damaged(jks);
    int result = 0;
    for (int32_t i = 0; result == 0 && i < entry_count; i++)
        result = take_entry(jks);

    if (jks->input.failed || jks->input.left_bytes < SHA_DIGEST_LENGTH)
        return damaged(jks);
    if (jks->parser->use == STORE_FOR_TRUST_UNCHECKED)
        return result;
    size_t covered_bytes = bytes.size - (result == 0 ? jks->input.left_bytes : SHA_DIGEST_LENGTH);
    if (!has_checksum(jks, CHECKSUM_PHRASE, slice_of(bytes.data, covered_bytes),
                      bytes.data + covered_bytes))
        return store_wrong_password(jks->parser, "this store");
    return result;
}

int jks_parse(struct store_parser *parser, struct slice bytes)
{
    uint8_t *password;
    int password_bytes;
    if (OPENSSL_utf82uni(parser->password, -1, &password, &password_bytes) == NULL)
        return error_set(parser->error, "the password is not valid text");
    struct jks jks = {
        .parser = parser,
        .input = reader_of(bytes),
        .password = slice_of(password, (size_t)password_bytes - UTF16_TERMINATOR_BYTES),
    };
    int result = take_file(&jks, bytes);
    OPENSSL_clear_free(password, (size_t)password_bytes);
    return result;
}
