/* access.h: who may do what. ACLs and identities stay in their wire form: a count, then
 * (perms, scheme, id) entries for an ACL and (scheme, id) pairs for identities. */
#pragma once

#include "core/base/buffer.h"
#include "core/wire/reader.h"

struct access_policy {
    bool skip_acl;
    bool digest_scheme; /* DigestAuthenticationProvider.enabled */
    bool sasl_scheme;   /* an authProvider key names the SASL provider */
    bool x509_scheme;   /* there is a TLS port, or an authProvider key names the x509 provider */
    const char *any_sasl_user; /* letAnySaslUserDoX: this id stands for each of them; or NULL */
};

struct acl_entry {
    int32_t perms;
    struct slice scheme;
    struct slice id;
};

struct identity {
    struct slice scheme;
    struct slice id;
};

struct acl_entry reader_acl_entry(struct reader *r);
void put_acl_entry(struct buffer *b, struct acl_entry entry);
struct identity reader_identity(struct reader *r);
/* Less the hash of a digest id, from which the password could be guessed. */
struct slice identity_shown_id(struct identity identity);
/* A whole list, count included. */
struct slice reader_acl(struct reader *r);

/* world:anyone with every permission. */
struct slice acl_open(void);
void put_world_acl(struct buffer *b, int32_t perms);

/* True if the ACL grants any of `perms`. */
bool access_granted(const struct access_policy *policy, struct slice acl, int32_t perms,
                    struct slice identities);

/* The same, counting only entries that name a particular identity: not world:anyone, not a range of
 * all addresses, and not skipACL or being a super user. */
bool access_granted_by_name(const struct access_policy *policy, struct slice acl, int32_t perms,
                            struct slice identities);

/* About how many bytes access_granted has to go through. */
size_t access_cost_bytes(const struct access_policy *policy, struct slice acl,
                         struct slice identities);

/* Appends the list as it is stored: no exact duplicates, `auth` expanded. Returns a zk_error.
 * Gives up once the list passes `most_bytes`. */
int32_t acl_fix_up(const struct access_policy *policy, struct slice acl, struct slice identities,
                   size_t most_bytes, struct buffer *out);

/* Adds the identity to the list, unless it is already there. The list may be an empty buffer.
 * Returns the list's length. */
int32_t identities_add(struct buffer *identities, struct identity identity);
bool identities_have_scheme(struct slice identities, struct slice scheme);
