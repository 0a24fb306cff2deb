/* DIGEST-MD5 (RFC 2831), for authentication only. */
#include "io/security/sasl/exchange.h"
#include "io/security/tls/secret.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <uniconv.h>

#define FIRST_USE "00000001"

enum {
    MD5_BYTES = 16,
    HEX_BYTES = 2 * MD5_BYTES + 1,
    MOST_MESSAGE_BYTES = 4096,
};

enum field {
    USERNAME,
    REALM,
    NONCE,
    CNONCE,
    NC,
    QOP,
    DIGEST_URI,
    RESPONSE,
    CHARSET,
    AUTHZID,
    RSPAUTH,
    FIELD_COUNT
};

static const char *const field_names[FIELD_COUNT] = {
    "username",   "realm",    "nonce",   "cnonce",  "nc",      "qop",
    "digest-uri", "response", "charset", "authzid", "rspauth",
};

struct message {
    const char *fields[FIELD_COUNT]; /* NULL if absent */
    char text[MOST_MESSAGE_BYTES + 1];
};

#define BLANKS " \t\r\n"

/* Unquotes in place. Returns what follows the value, or NULL if its quote is not closed. */
static char *cut_value(char *value, char **end)
{
    if (*value != '"')
        return *end = value + strcspn(value, "," BLANKS);
    *end = value;
    for (char *next = value + 1; *next != 0; next++) {
        if (*next == '"')
            return next + 1;
        next += next[0] == '\\' && next[1] != 0;
        *(*end)++ = *next;
    }
    return NULL;
}

/* name=value or name="value", with commas between. */
static bool parse(struct slice token, struct message *out)
{
    if (token.size == 0 || token.size > MOST_MESSAGE_BYTES || memchr(token.data, 0, token.size))
        return false;
    memset(out->fields, 0, sizeof out->fields);
    *slice_copy(out->text, token) = 0;
    for (char *next = out->text; *(next += strspn(next, "," BLANKS)) != 0;) {
        char *name = next;
        size_t name_bytes = strcspn(name, "=," BLANKS);
        next += name_bytes + strspn(name + name_bytes, BLANKS);
        if (*next++ != '=')
            return false;
        name[name_bytes] = 0;

        char *value = next + strspn(next, BLANKS);
        char *end;
        if ((next = cut_value(value, &end)) == NULL)
            return false;
        next += strspn(next, BLANKS);
        if (*next != 0 && *next++ != ',')
            return false;
        *end = 0;

        for (size_t i = 0; i < FIELD_COUNT; i++) {
            if (strcasecmp(name, field_names[i]) != 0)
                continue;
            if (out->fields[i] != NULL)
                return false;
            out->fields[i] = value;
        }
    }
    return true;
}

static void put_field(struct buffer *out, enum field field, const char *value)
{
    buffer_printf(out, "%s=\"", field_names[field]);
    for (; *value != 0; value++)
        buffer_printf(out, "%s%c", *value == '"' || *value == '\\' ? "\\" : "", *value);
    buffer_printf(out, "\",");
}

static void write_hex(const uint8_t bytes[MD5_BYTES], char out[HEX_BYTES])
{
    for (size_t i = 0; i < MD5_BYTES; i++)
        snprintf(out + 2 * i, 3, "%02x", bytes[i]);
}

static void make_nonce(char out[HEX_BYTES])
{
    uint8_t random[MD5_BYTES];
    int made = RAND_bytes(random, sizeof random);
    ASSERT(made == 1);
    write_hex(random, out);
}

/* Replaces the text by its hash. */
static void hash(struct buffer *text)
{
    uint8_t sum[MD5_BYTES];
    int hashed = EVP_Digest(text->data, text->size, sum, NULL, EVP_md5(), NULL);
    ASSERT(hashed == 1);
    secret_free(text);
    buffer_append(text, slice_of(sum, sizeof sum));
}

static void hash_to_hex(struct buffer *text, char out[HEX_BYTES])
{
    hash(text);
    write_hex(text->data, out);
    secret_free(text);
}

/* Names and passwords are hashed as ISO 8859-1 whenever they fit in it. */
static void put_narrowed(struct buffer *out, const char *text, const char *ending)
{
    char *narrow = u8_strconv_to_encoding((const uint8_t *)text, "ISO-8859-1", iconveh_error);
    buffer_printf(out, "%s%s", narrow != NULL ? narrow : text, ending);
    free(narrow);
}

/* `method` is AUTHENTICATE for the dialler's proof, and empty for the acceptor's. */
static void prove(const char *const *fields, const char *password, const char *method,
                  char out[HEX_BYTES])
{
    struct buffer text = {0};
    put_narrowed(&text, fields[USERNAME], ":");
    put_narrowed(&text, fields[REALM] != NULL ? fields[REALM] : "", ":");
    put_narrowed(&text, password, "");
    hash(&text);
    buffer_printf(&text, ":%s:%s", fields[NONCE], fields[CNONCE]);
    if (fields[AUTHZID] != NULL)
        buffer_printf(&text, ":%s", fields[AUTHZID]);
    char session[HEX_BYTES];
    hash_to_hex(&text, session);

    char request[HEX_BYTES];
    buffer_printf(&text, "%s:%s", method, fields[DIGEST_URI]);
    hash_to_hex(&text, request);

    buffer_printf(&text, "%s:%s:" FIRST_USE ":%s:auth:%s", session, fields[NONCE], fields[CNONCE],
                  request);
    hash_to_hex(&text, out);
}

static bool is(const char *field, const char *wanted)
{
    return field != NULL && strcmp(field, wanted) == 0;
}

/* Returns the first field that is missing or not what this exchange offered, or FIELD_COUNT. */
static enum field first_misfit(const struct sasl_exchange *x, const char *const *fields)
{
    char *uri = must_format("%s/%s", x->service.protocol, x->service.server_name);
    const bool fits[FIELD_COUNT] = {
        [USERNAME] = fields[USERNAME] != NULL,
        [REALM] = is(fields[REALM], x->service.server_name),
        [NONCE] = is(fields[NONCE], x->nonce),
        [CNONCE] = fields[CNONCE] != NULL,
        [NC] = fields[NC] == NULL || is(fields[NC], FIRST_USE),
        [QOP] = fields[QOP] == NULL || is(fields[QOP], "auth"),
        [DIGEST_URI] = fields[DIGEST_URI] != NULL && strcasecmp(fields[DIGEST_URI], uri) == 0,
        [RESPONSE] = fields[RESPONSE] != NULL,
        [CHARSET] = fields[CHARSET] == NULL || strcasecmp(fields[CHARSET], "utf-8") == 0,
        [AUTHZID] = true,
        [RSPAUTH] = true,
    };
    free(uri);
    enum field field = USERNAME;
    while (field < FIELD_COUNT && fits[field])
        field++;
    return field;
}

enum sasl_status digest_md5_accept(struct sasl_exchange *x, struct slice token,
                                   struct buffer *reply)
{
    if (x->stage++ == 0) {
        if (token.size != 0)
            return sasl_fail(x, "this server uses DIGEST-MD5, and the peer another mechanism");
        make_nonce(x->nonce);
        put_field(reply, REALM, x->service.server_name);
        put_field(reply, NONCE, x->nonce);
        buffer_printf(reply, "charset=utf-8,algorithm=md5-sess");
        return SASL_CONTINUE;
    }

    struct message response;
    const char *const *fields = response.fields;
    if (!parse(token, &response))
        return sasl_fail(x, "the DIGEST-MD5 response is malformed");
    enum field misfit = first_misfit(x, fields);
    if (misfit != FIELD_COUNT)
        return sasl_fail(x, "the DIGEST-MD5 response has a missing or wrong %s",
                         field_names[misfit]);

    /* An unknown user costs the same work as a known one. */
    const char *password = sasl_login_password(x->login, fields[USERNAME]);
    char proof[HEX_BYTES];
    prove(fields, password != NULL ? password : "", "AUTHENTICATE", proof);
    bool proven = secret_equal(slice_text(proof), slice_text(fields[RESPONSE]));
    /* Not its name, which is often a password typed in the wrong place. */
    if (password == NULL)
        return sasl_fail(x, "the user is not in the JAAS file");
    if (!proven)
        return sasl_fail(x, "the password of %s is wrong", fields[USERNAME]);

    x->authenticated = must_strdup(fields[USERNAME]);
    x->acting_as = fields[AUTHZID] != NULL ? must_strdup(fields[AUTHZID]) : NULL;
    prove(fields, password, "", proof);
    buffer_printf(reply, "rspauth=%s", proof);
    return SASL_DONE;
}

static void respond(struct sasl_exchange *x, const struct message *challenge, struct buffer *reply)
{
    make_nonce(x->nonce);
    char *uri = must_format("%s/%s", x->service.protocol, x->service.server_name);
    const char *fields[FIELD_COUNT] = {
        [USERNAME] = x->login->user,
        [REALM] = challenge->fields[REALM],
        [NONCE] = challenge->fields[NONCE],
        [CNONCE] = x->nonce,
        [DIGEST_URI] = uri,
    };
    char proof[HEX_BYTES];
    prove(fields, x->login->password, "AUTHENTICATE", proof);
    prove(fields, x->login->password, "", x->proof);
    for (enum field field = USERNAME; field < FIELD_COUNT; field++) {
        if (fields[field] != NULL)
            put_field(reply, field, fields[field]);
    }
    buffer_printf(reply, "nc=" FIRST_USE ",qop=auth,%sresponse=%s",
                  challenge->fields[CHARSET] != NULL ? "charset=utf-8," : "", proof);
    free(uri);
}

enum sasl_status digest_md5_dial(struct sasl_exchange *x, struct slice token, struct buffer *reply)
{
    int stage = x->stage++;
    if (stage == 0)
        return SASL_CONTINUE;
    struct message message;
    if (!parse(token, &message) || message.fields[stage == 1 ? NONCE : RSPAUTH] == NULL)
        return sasl_fail(x, "the DIGEST-MD5 challenge is malformed");
    if (stage == 1) {
        respond(x, &message, reply);
        return SASL_CONTINUE;
    }
    if (!secret_equal(slice_text(x->proof), slice_text(message.fields[RSPAUTH])))
        return sasl_fail(x, "the other end does not know the password of %s", x->login->user);
    return SASL_DONE;
}
