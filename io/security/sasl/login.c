#include "io/security/sasl/login.h"

#include "core/settings/settings.h"
#include "io/security/sasl/exchange.h"
#include "io/security/tls/secret.h"

#define USER_PREFIX "user_"

static const char *java_property(const void *settings, const char *name)
{
    const char *value = settings_property(settings, name);
    return value == NULL && strcmp(name, "user.home") == 0 ? getenv("HOME") : value;
}

static bool is_on(const struct jaas_module *module, const char *name)
{
    const char *value = jaas_value(module, name);
    return value != NULL && strcasecmp(value, "true") == 0;
}

static int check_readable(const char *path, const char *role, struct error *error)
{
    struct buffer bytes = {0};
    int result = secret_read_file(path, role, &bytes, error);
    secret_free(&bytes);
    return result;
}

static int take_kerberos(struct sasl_login *login, const struct jaas_module *module,
                         enum sasl_role role, struct error *error)
{
    login->kerberos = true;
    login->principal = jaas_value(module, "principal");
    if (login->principal != NULL && strcmp(login->principal, "*") == 0)
        login->principal = NULL;
    if (!is_on(module, "useKeyTab")) {
        login->ticket_cache = jaas_value(module, "ticketCache");
        if (role == SASL_DIALS && is_on(module, "useTicketCache"))
            return 0;
        return error_set(error, "Kerberos needs useKeyTab=true and a keyTab");
    }

    login->keytab = jaas_value(module, "keyTab");
    if (login->keytab == NULL)
        return error_set(error, "useKeyTab is on, but keyTab is not set");
    if (strncasecmp(login->keytab, "file:", strlen("file:")) == 0)
        login->keytab += strlen("file:");
    if (login->principal == NULL && role == SASL_DIALS)
        return error_set(error, "principal is not set");
    /* The library fills it from the keytab, and again before the ticket runs out. */
    login->ticket_cache = "MEMORY:paddock";
    if (check_readable(login->keytab, "keytab", error) != 0)
        return -1;
    return gssapi_check_keytab(login, error);
}

static bool lists_users(const struct jaas_module *module)
{
    for (size_t i = 0; i < module->option_count; i++) {
        if (slice_starts_with(slice_text(module->options[i].name), slice_text(USER_PREFIX)))
            return true;
    }
    return false;
}

/* DIGEST-MD5 uses a module's options only, so Kafka's PlainLoginModule serves as well. */
static bool is_module(const struct jaas_module *module, const char *simple_name)
{
    const char *dot = strrchr(module->class_name, '.');
    return dot != NULL && strcmp(dot + 1, simple_name) == 0;
}

static int take_section(struct sasl_login *login, enum sasl_role role, struct error *error)
{
    const struct jaas_module *kerberos = NULL;
    bool has_users = false;
    for (size_t i = 0; i < login->section.module_count; i++) {
        const struct jaas_module *module = &login->section.modules[i];
        if (is_module(module, "Krb5LoginModule"))
            kerberos = kerberos != NULL ? kerberos : module;
        else if (!is_module(module, "DigestLoginModule") && !is_module(module, "PlainLoginModule"))
            return error_set(error, "only DigestLoginModule and Krb5LoginModule are supported");
        has_users |= lists_users(module);
        if (login->user == NULL) {
            login->user = jaas_value(module, "username");
            login->password = jaas_value(module, "password");
        }
    }
    if (kerberos != NULL)
        return take_kerberos(login, kerberos, role, error);
    if (role == SASL_DIALS && (login->user == NULL || login->password == NULL))
        return error_set(error, "it needs a username and a password");
    if (role == SASL_ACCEPTS && !has_users)
        log_warn("a JAAS section has no " USER_PREFIX "<name> option, so nobody can log in by it");
    return 0;
}

static int read_section(const struct settings *settings, const char *name, struct jaas_section *out,
                        struct error *error)
{
    const char *path = settings->sasl.jaas_file;
    /* Java takes a URL too, and a leading '=' to mean this file only. */
    path += path[0] == '=';
    if (strncmp(path, "file:", strlen("file:")) == 0)
        path += strlen("file:");
    struct buffer text = {0};
    if (secret_read_file(path, "JAAS file", &text, error) != 0)
        return -1;
    int result = jaas_parse(buffer_slice(&text), name, java_property, settings, out, error);
    secret_free(&text);
    return result == 0 ? 0 : error_set(error, "JAAS file %s: %s", path, error->text);
}

static int choose_kerberos_configuration(const char *path, struct error *error)
{
    const char *current = getenv("KRB5_CONFIG");
    if (path == NULL || (current != NULL && strcmp(current, path) == 0))
        return 0;
    if (check_readable(path, "Kerberos configuration", error) != 0)
        return -1;
    return setenv("KRB5_CONFIG", path, 1) == 0 ? 0 : error_set(error, "cannot use %s: %m", path);
}

int sasl_login_open(const struct settings *settings, const char *section_name, enum sasl_role role,
                    bool needed, struct sasl_login **out, struct error *error)
{
    const char *path = settings->sasl.jaas_file;
    *out = NULL;
    if (path == NULL && !needed)
        return 0;
    if (path == NULL)
        return error_set(error,
                         "SASL needs the section %s of a JAAS file, but "
                         "java.security.auth.login.config is not set",
                         section_name);
    struct jaas_section section;
    if (read_section(settings, section_name, &section, error) != 0)
        return -1;
    if (section.module_count == 0)
        return needed ? error_set(error, "JAAS file %s: it has no section %s", path, section_name)
                      : 0;

    struct sasl_login *login = must_zalloc(sizeof *login);
    login->section = section;
    if (choose_kerberos_configuration(settings->sasl.krb5_conf, error) != 0 ||
        take_section(login, role, error) != 0) {
        sasl_login_free(login);
        return error_set(error, "JAAS file %s: section %s: %s", path, section_name, error->text);
    }
    *out = login;
    return 0;
}

void sasl_login_free(struct sasl_login *login)
{
    if (login != NULL)
        jaas_section_free(&login->section);
    free(login);
}

const char *sasl_login_password(const struct sasl_login *login, const char *user)
{
    char *option = must_format(USER_PREFIX "%s", user);
    const char *password = NULL;
    for (size_t i = login->section.module_count; password == NULL && i-- > 0;)
        password = jaas_value(&login->section.modules[i], option);
    free(option);
    if (password != NULL && login->super_password != NULL && strcmp(user, "super") == 0)
        return login->super_password;
    return password;
}
