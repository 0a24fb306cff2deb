/* build.h: turns what was read from the files into settings, in steps, since zoo.cfg says where the
 * other files are. Each step returns 0, or -1 with an error that says where the mistake is. */
#pragma once

#include "core/base/properties.h"
#include "core/settings/settings.h"

struct key;

struct settings_sources {
    const char *origin; /* names zoo.cfg in messages */
    struct properties file;
    struct properties flags;
    struct properties dynamic;
};

/* Drops quotes and comments from the membership lines of a file, with a warning. */
void sources_tidy_members(struct properties *set);

/* First: fills default settings from `file` and `flags`. */
int settings_apply_keys(struct settings *s, const struct settings_sources *from,
                        struct error *error);
/* Second: reads the members, from `dynamic` if zoo.cfg names such a file. Leaves even a standalone
 * server's line in s->membership. */
int settings_apply_membership(struct settings *s, const struct settings_sources *from,
                              struct error *error);
/* Last: becomes the member `me` of s->membership. With NULL, no member is chosen. */
int settings_apply_identity(struct settings *s, const struct settings_sources *from,
                            const struct member *me, struct error *error);

/* Checks that TLS has the stores that it needs; a port that takes plain text too goes without. Only
 * for a server whose flags have been read. */
int settings_check_stores(struct settings *s, const struct settings_sources *from,
                          struct error *error);
/* Logs the keys of zoo.cfg that a ZooKeeper would need as flags. */
void settings_report_flag_only_keys(const struct settings *s, const struct settings_sources *from);
/* Whether -D`flag` would change a setting that neither zoo.cfg nor the flags give. */
bool sources_lack_flag(const struct settings_sources *from, const char *flag);

/* Makes the settings the owner of an allocation, and returns it. */
void *settings_keep(struct settings *s, void *allocation);

/* Shared by the steps. */

/* The entry that decides a key, from zoo.cfg or -Dzookeeper.<name>, or NULL. */
const struct property *sources_find(const struct settings_sources *from, const char *name);
/* Likewise by the key's own rules of rank. */
const struct property *sources_find_key(const struct settings_sources *from, const struct key *key);
/* Steps through the entries that decide keys named `prefix`*, from a cursor that starts at 0. */
const struct property *sources_next(const struct settings_sources *from, const char *prefix,
                                    size_t *cursor, const char **name);
/* Refuses or reports the entries that set no field. */
int settings_check_entries(struct settings *s, const struct settings_sources *from,
                           struct error *error);
/* Takes the refusal of the key `name` in *error. Returns -1, or 0 if the key may turn out to have
 * no effect on this server, which settings_judge_unread decides. */
int settings_defer_refusal(struct settings *s, const char *name, struct error *error);
/* Records that another value stands in for the key's, for the reason in `cause`. */
void settings_note_fallback(struct settings *s, const char *name, const struct error *cause);
/* That reason, or NULL. */
const char *settings_fallback_cause(const struct settings *s, const char *name);
bool settings_clients_use_tls(const struct settings *s);
/* These four are for once it is known whether the server is standalone. */
bool settings_use_quorum_stores(const struct settings *s);
/* Only those that every member needs. */
int settings_judge_unread_of_member(const struct settings *s, struct error *error);
/* The rest, when the ports are known too. */
int settings_judge_unread(const struct settings *s, struct error *error);
/* These two come last, since a server line may give the secure client port. */
int settings_apply_security(struct settings *s, const struct settings_sources *from,
                            struct error *error);
int settings_apply_stores(struct settings *s, const struct settings_sources *from,
                          struct error *error);
/* Fills in whatever follows from other fields. */
void settings_derive(struct settings *s);
/* Keeps the text of zoo.cfg and the system properties, for showing. */
void settings_record_sources(struct settings *s, const struct settings_sources *from);

/* The lines of settings_describe that come from no row of the table of keys. */
void settings_describe_providers(const struct settings *s, struct buffer *out);

/* An entry whose value was not taken. */
struct unread_entry {
    const char *name;
    const char *cause;
    bool has_fallback;
};

struct settings_memory {
    void **allocations;
    size_t count;
    const char **property_values; /* of `system_properties`, unmasked */
    struct unread_entry *unread;
    size_t unread_count;
};

#define ZOOKEEPER_PREFIX "zookeeper."
#define JAVA_TRUST_STORE "javax.net.ssl.trustStore"
#define PROMETHEUS_PROVIDER "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"
#define AUTH_PROVIDER(name) "org.apache.zookeeper.server.auth." name "AuthenticationProvider"
