/* PEM: certificates, revocation lists and a private key, in any order, with any text between. */
#include "io/security/tls/secret.h"
#include "io/security/tls/store.h"

#include <openssl/err.h>
#include <openssl/pem.h>

/* OpenSSL overlooks a block that is indented, as one pasted from YAML is. */
static void unindent(struct slice text, struct buffer *out)
{
    uint8_t *to = buffer_reserve(out, text.size);
    bool at_line_start = true;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if (at_line_start && (c == ' ' || c == '\t'))
            continue;
        at_line_start = c == '\n';
        to[out->size++] = c;
    }
}

/* Without a callback OpenSSL would prompt on the terminal. */
static int give_password(char *to, int room, int writing, void *context)
{
    (void)writing;
    struct slice password = slice_text(context);
    if (password.size > (size_t)room)
        return -1;
    slice_copy(to, password);
    return (int)password.size;
}

static int take_key(struct store_parser *parser, const char *label, const char *header,
                    struct slice der)
{
    BIO *block = BIO_new(BIO_s_secmem());
    PEM_write_bio(block, label, header, der.data, (long)der.size);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(block, NULL, give_password, (void *)parser->password);
    BIO_free(block);
    if (key == NULL && (strstr(label, "ENCRYPTED") != NULL || strstr(header, "ENCRYPTED") != NULL))
        return store_wrong_password(parser, "the private key");
    return store_add_key(parser, key);
}

static int take_block(struct store_parser *parser, const char *label, const char *header,
                      struct slice der)
{
    const uint8_t *next = der.data;
    if (strcmp(label, PEM_STRING_X509) == 0 || strcmp(label, PEM_STRING_X509_OLD) == 0 ||
        strcmp(label, PEM_STRING_X509_TRUSTED) == 0) {
        X509 *certificate = d2i_X509_AUX(NULL, &next, (long)der.size);
        if (certificate == NULL)
            return error_set(parser->error, "a certificate is damaged");
        store_add_certificate(parser, certificate, true);
    } else if (strcmp(label, PEM_STRING_X509_CRL) == 0) {
        X509_CRL *list = d2i_X509_CRL(NULL, &next, (long)der.size);
        if (list == NULL)
            return error_set(parser->error, "a revocation list is damaged");
        sk_X509_CRL_push(parser->store->revocation_lists, list);
    } else if (strstr(label, "PRIVATE KEY") != NULL && parser->use == STORE_FOR_KEYS) {
        return take_key(parser, label, header, der);
    }
    return 0;
}

int pem_parse(struct store_parser *parser, struct slice bytes)
{
    struct buffer text = {0};
    unindent(bytes, &text);
    BIO *input = BIO_new_mem_buf(text.data, (int)text.size);
    int result = 0;
    for (int number = 1; result == 0; number++) {
        char *label;
        char *header;
        uint8_t *der;
        long size;
        if (PEM_read_bio(input, &label, &header, &der, &size) != 1) {
            if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE || number == 1)
                result = error_set(parser->error, "PEM block %d is damaged or cut short", number);
            break;
        }
        result = take_block(parser, label, header, slice_of(der, (size_t)size));
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_clear_free(der, (size_t)size);
    }
    BIO_free(input);
    secret_free(&text);
    return result;
}
