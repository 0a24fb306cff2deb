/* build.h: turns what was read from the files into settings, in steps, since zoo.cfg says where the
 * other files are. Each step returns 0, or -1 with an error that says where the mistake is. */
#pragma once

#include "core/base/properties.h"
#include "core/settings/settings.h"

struct settings_sources {
    const char *origin; /* names zoo.cfg in messages */
    struct properties file;
    struct properties flags;
    struct properties dynamic;
};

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

/* Checks that TLS has the stores that it needs. Only for a server whose flags have been read. */
int settings_check_stores(const struct settings *s, const struct settings_sources *from,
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
/* Steps through the entries that decide keys named `prefix`*, from a cursor that starts at 0. */
const struct property *sources_next(const struct settings_sources *from, const char *prefix,
                                    size_t *cursor, const char **name);
/* These two come last, since a server line may give the secure client port. */
int settings_apply_security(struct settings *s, const struct settings_sources *from,
                            struct error *error);
int settings_apply_stores(struct settings *s, const struct settings_sources *from,
                          struct error *error);
/* Fills in whatever follows from other fields. */
void settings_derive(struct settings *s);
/* Keeps the text of zoo.cfg and the system properties, for showing. */
void settings_record_sources(struct settings *s, const struct settings_sources *from);

struct settings_memory {
    void **allocations;
    size_t count;
    const char **property_values; /* of `system_properties`, unmasked */
};

#define ZOOKEEPER_PREFIX "zookeeper."
#define JAVA_TRUST_STORE "javax.net.ssl.trustStore"
#define PROMETHEUS_PROVIDER "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"
#define AUTH_PROVIDER(name) "org.apache.zookeeper.server.auth." name "AuthenticationProvider"
