/* Kerberos as a SASL mechanism (RFC 4752): a GSS-API context, then a signed offer and choice of
 * security layer, which here is always none. Each exchange reads the keytab anew, so a new key
 * needs no restart. */
#include "io/security/sasl/exchange.h"

#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>

enum {
    STAGE_CONTEXT,
    STAGE_OFFER,
    STAGE_CHOICE
};

enum {
    LAYER_NONE = 1,
    LAYER_HEADER_BYTES = 4
};

struct status {
    OM_uint32 major;
    OM_uint32 minor;
};

static gss_buffer_desc lend(struct slice bytes)
{
    return (gss_buffer_desc){bytes.size, (void *)bytes.data};
}

static void move_to(struct buffer *out, gss_buffer_desc *from)
{
    OM_uint32 ignored;
    buffer_append(out, slice_of(from->value, from->length));
    gss_release_buffer(&ignored, from);
}

static void release_name(gss_name_t *name)
{
    OM_uint32 ignored;
    gss_release_name(&ignored, name);
}

static enum sasl_status fail(struct sasl_exchange *x, const char *doing, struct status status)
{
    OM_uint32 ignored;
    OM_uint32 position = 0;
    gss_buffer_desc text = GSS_C_EMPTY_BUFFER;
    /* The mechanism's own words say more, where there are any. */
    bool specific = status.minor != 0 && GSS_ROUTINE_ERROR(status.major) != GSS_S_DEFECTIVE_TOKEN;
    gss_display_status(&ignored, specific ? status.minor : status.major,
                       specific ? GSS_C_MECH_CODE : GSS_C_GSS_CODE, GSS_C_NO_OID, &position, &text);
    sasl_fail(x, "%s: %.*s", doing, SLICE_ARGS(slice_of(text.value, text.length)));
    gss_release_buffer(&ignored, &text);
    return SASL_FAILED;
}

/* As written, with no DNS. */
static struct status import_principal(const char *principal, gss_name_t *out)
{
    struct status s;
    gss_buffer_desc text = lend(slice_text(principal));
    s.major = gss_import_name(&s.minor, &text, GSS_KRB5_NT_PRINCIPAL_NAME, out);
    return s;
}

static struct status acquire(struct sasl_exchange *x, gss_cred_usage_t usage)
{
    const struct sasl_login *login = x->login;
    gss_key_value_element_desc places[2];
    gss_key_value_set_desc store = {0, places};
    if (login->keytab != NULL)
        places[store.count++] = (gss_key_value_element_desc){
            usage == GSS_C_ACCEPT ? "keytab" : "client_keytab", login->keytab};
    if (login->ticket_cache != NULL && usage == GSS_C_INITIATE)
        places[store.count++] = (gss_key_value_element_desc){"ccache", login->ticket_cache};

    struct status s = {0};
    gss_name_t name = GSS_C_NO_NAME;
    if (login->principal != NULL)
        s = import_principal(login->principal, &name);
    gss_OID_set_desc kerberos = {1, gss_mech_krb5};
    if (!GSS_ERROR(s.major))
        s.major = gss_acquire_cred_from(&s.minor, name, GSS_C_INDEFINITE, &kerberos, usage,
                                        store.count > 0 ? &store : GSS_C_NO_CRED_STORE,
                                        &x->credential, NULL, NULL);
    release_name(&name);
    return s;
}

static krb5_error_code find_key(krb5_context kerberos, krb5_keytab keytab, const char *name)
{
    if (name == NULL)
        return krb5_kt_have_content(kerberos, keytab);
    krb5_principal principal;
    krb5_error_code code = krb5_parse_name(kerberos, name, &principal);
    if (code != 0)
        return code;
    krb5_keytab_entry entry;
    code = krb5_kt_get_entry(kerberos, keytab, principal, 0, 0, &entry);
    if (code == 0)
        krb5_free_keytab_entry_contents(kerberos, &entry);
    krb5_free_principal(kerberos, principal);
    return code;
}

int gssapi_check_keytab(const struct sasl_login *login, struct error *error)
{
    krb5_context kerberos = NULL;
    krb5_keytab keytab = NULL;
    krb5_error_code code = krb5_init_context(&kerberos);
    if (code == 0)
        code = krb5_kt_resolve(kerberos, login->keytab, &keytab);
    if (code == 0) {
        code = find_key(kerberos, keytab, login->principal);
        krb5_kt_close(kerberos, keytab);
    }
    if (code != 0) {
        const char *cause = krb5_get_error_message(kerberos, code);
        error_set(error, "keytab %s: %s", login->keytab, cause);
        krb5_free_error_message(kerberos, cause);
    }
    krb5_free_context(kerberos);
    return code == 0 ? 0 : -1;
}

void gssapi_release(struct sasl_exchange *x)
{
    OM_uint32 ignored;
    if (x->context != GSS_C_NO_CONTEXT)
        gss_delete_sec_context(&ignored, &x->context, GSS_C_NO_BUFFER);
    if (x->credential != GSS_C_NO_CREDENTIAL)
        gss_release_cred(&ignored, &x->credential);
}

static enum sasl_status send_layer(struct sasl_exchange *x, enum sasl_status then,
                                   struct buffer *reply)
{
    const uint8_t header[LAYER_HEADER_BYTES] = {LAYER_NONE};
    gss_buffer_desc plain = lend(slice_of(header, sizeof header));
    gss_buffer_desc wrapped = GSS_C_EMPTY_BUFFER;
    struct status s;
    s.major = gss_wrap(&s.minor, x->context, 0, GSS_C_QOP_DEFAULT, &plain, NULL, &wrapped);
    move_to(reply, &wrapped);
    x->stage = STAGE_CHOICE;
    return GSS_ERROR(s.major) ? fail(x, "cannot sign", s) : then;
}

/* Keeps the name that may follow the header. */
static enum sasl_status receive_layer(struct sasl_exchange *x, struct slice token)
{
    gss_buffer_desc wrapped = lend(token);
    gss_buffer_desc unwrapped = GSS_C_EMPTY_BUFFER;
    struct status s;
    s.major = gss_unwrap(&s.minor, x->context, &wrapped, &unwrapped, NULL, NULL);
    if (GSS_ERROR(s.major))
        return fail(x, "the Kerberos security layer message is refused", s);
    struct buffer plain = {0};
    move_to(&plain, &unwrapped);
    bool agreed = plain.size >= LAYER_HEADER_BYTES && (plain.data[0] & LAYER_NONE) != 0;
    if (agreed && plain.size > LAYER_HEADER_BYTES)
        x->acting_as = slice_strdup(slice_from(buffer_slice(&plain), LAYER_HEADER_BYTES));
    buffer_free(&plain);
    return agreed ? SASL_DONE : sasl_fail(x, "the peer insists on a SASL security layer");
}

static enum sasl_status accept_context(struct sasl_exchange *x, struct slice token,
                                       struct buffer *reply)
{
    if (token.size == 0)
        return sasl_fail(x, "this server uses Kerberos, and the peer another mechanism");
    /* GSS-API would find a missing key too, but leaks memory when it does. */
    if (gssapi_check_keytab(x->login, &x->failure) != 0)
        return SASL_FAILED;
    struct status s = {0};
    if (x->credential == GSS_C_NO_CREDENTIAL && GSS_ERROR((s = acquire(x, GSS_C_ACCEPT)).major))
        return fail(x, x->login->keytab, s);

    gss_buffer_desc input = lend(token);
    gss_buffer_desc output = GSS_C_EMPTY_BUFFER;
    gss_name_t peer = GSS_C_NO_NAME;
    OM_uint32 flags = 0;
    s.major =
        gss_accept_sec_context(&s.minor, &x->context, x->credential, &input,
                               GSS_C_NO_CHANNEL_BINDINGS, &peer, NULL, &output, &flags, NULL, NULL);
    bool has_output = output.length > 0;
    move_to(reply, &output);
    gss_buffer_desc name = GSS_C_EMPTY_BUFFER;
    if (s.major == GSS_S_COMPLETE)
        s.major = gss_display_name(&s.minor, peer, &name, NULL);
    release_name(&peer);
    if (GSS_ERROR(s.major))
        return fail(x, "the Kerberos ticket is refused", s);
    if (s.major != GSS_S_COMPLETE)
        return SASL_CONTINUE;

    struct buffer principal = {0};
    move_to(&principal, &name);
    *buffer_reserve(&principal, 1) = 0;
    x->authenticated = (char *)principal.data;
    if ((flags & GSS_C_ANON_FLAG) != 0)
        return sasl_fail(x, "the Kerberos ticket is anonymous");
    x->stage = STAGE_OFFER;
    return has_output ? SASL_CONTINUE : send_layer(x, SASL_CONTINUE, reply);
}

enum sasl_status gssapi_accept(struct sasl_exchange *x, struct slice token, struct buffer *reply)
{
    if (x->stage == STAGE_CONTEXT)
        return accept_context(x, token, reply);
    return x->stage == STAGE_OFFER ? send_layer(x, SASL_CONTINUE, reply) : receive_layer(x, token);
}

enum sasl_status gssapi_dial(struct sasl_exchange *x, struct slice token, struct buffer *reply)
{
    if (x->stage != STAGE_CONTEXT)
        return receive_layer(x, token) == SASL_DONE ? send_layer(x, SASL_DONE, reply) : SASL_FAILED;

    struct status s = {0};
    if (x->credential == GSS_C_NO_CREDENTIAL && GSS_ERROR((s = acquire(x, GSS_C_INITIATE)).major))
        return fail(x, "the Kerberos login failed", s);
    gss_name_t target = GSS_C_NO_NAME;
    gss_buffer_desc input = lend(token);
    gss_buffer_desc output = GSS_C_EMPTY_BUFFER;
    s = import_principal(x->target, &target);
    if (!GSS_ERROR(s.major))
        s.major =
            gss_init_sec_context(&s.minor, x->credential, &x->context, target, gss_mech_krb5,
                                 GSS_C_MUTUAL_FLAG | GSS_C_INTEG_FLAG, GSS_C_INDEFINITE,
                                 GSS_C_NO_CHANNEL_BINDINGS, &input, NULL, &output, NULL, NULL);
    release_name(&target);
    move_to(reply, &output);
    if (GSS_ERROR(s.major))
        return fail(x, x->target, s);
    if (s.major == GSS_S_COMPLETE)
        x->stage = STAGE_OFFER;
    return SASL_CONTINUE;
}
