/* login.h: the credentials in one section of the JAAS file.
 *
 * Thread: open it before other threads start, since it may set KRB5_CONFIG; after that, any.
 * Memory: the settings outlive it. */
#pragma once

#include "io/security/sasl/jaas.h"

struct settings;

enum sasl_role {
    SASL_ACCEPTS,
    SASL_DIALS
};

struct sasl_login {
    struct jaas_section section;
    bool kerberos;

    const char *principal;    /* NULL for any in the keytab, or the one in the cache */
    const char *keytab;       /* NULL only for a dialler with a ticket cache */
    const char *ticket_cache; /* NULL for the default one */

    const char *user; /* these two are a DIGEST-MD5 dialler's */
    const char *password;
    const char *super_password; /* if not NULL, it replaces that of the user "super" */
};

/* Returns 0 or -1. If there is no file or no such section, that is an error when `needed`, and
 * otherwise sets *out to NULL. */
int sasl_login_open(const struct settings *settings, const char *section_name, enum sasl_role role,
                    bool needed, struct sasl_login **out, struct error *error);
/* Takes NULL too. */
void sasl_login_free(struct sasl_login *login);

/* From the option user_<user>, or NULL. */
const char *sasl_login_password(const struct sasl_login *login, const char *user);
