/* settings.h: everything that the operator chose, checked and with the defaults filled in.
 * docs/configuration.md names the key behind each field. A string is NULL when its key is unset,
 * unless a default is given here.
 *
 * Thread: any; it never changes once loaded. A reload makes a copy: see settings_current.
 * Memory: strings and memberships belong to the settings. A copy of the struct borrows them. */
#pragma once

#include "core/base/log.h"
#include "core/membership/membership.h"
#include "core/session/password_policy.h"
#include "core/settings/io_backend.h"
#include "core/tree/tree.h"
#include "core/txn/prepare.h"

struct listen_address {
    const char *host; /* a name or an address without brackets; NULL for all addresses */
    int32_t port;     /* PORT_NONE for no listener; 0 lets the kernel choose */
};

struct client_settings {
    struct listen_address plain; /* clientPort, or the client part of this member's server line */
    struct listen_address secure;
    bool port_unification;               /* the plain port takes TLS too */
    int32_t listen_backlog;              /* 0 or less for the system's */
    int32_t max_connections_per_address; /* maxClientCnxns; 0 is unlimited */
    int32_t max_connections;             /* maxCnxns; 0 is unlimited */
    int32_t outstanding_limit;           /* globalOutstandingLimit */
    int64_t output_budget_bytes;         /* these two are 0 for a share of the memory */
    int64_t request_budget_bytes;
    int32_t sessionless_timeout_ms;
    int32_t max_frame_bytes; /* jute.maxbuffer */
    bool tcp_keep_alive;
    bool eager_acl_check; /* enableEagerACLCheck */
    /* 4lw.commands.whitelist as written; ask settings_word_allowed. */
    const char *word_whitelist;
};

/* Each is a number a second; 0 is unlimited. */
struct rate_settings {
    int32_t requests_per_address;
    int32_t requests_per_identity;
    int32_t connections_per_address;
};

/* The connection_throttle_* keys. */
struct throttle_settings {
    int32_t tokens; /* 0 is no throttle */
    int32_t fill_time_ms;
    int32_t fill_count;
    int32_t freeze_time_ms; /* -1 drops none at random */
    double drop_increase;
    double drop_decrease;
    double decrease_ratio;
    bool weighted;
    int32_t global_weight;
    int32_t local_weight;
    int32_t renew_weight;
};

struct session_settings {
    int32_t min_timeout_ms;
    int32_t max_timeout_ms;
    bool local;           /* localSessionsEnabled; never when standalone */
    bool local_upgrading; /* localSessionsUpgradingEnabled */
    enum password_setting passwords;
};

struct quorum_auth_settings {
    bool sasl_enabled;
    bool learner_requires_sasl;
    bool server_requires_sasl;
    const char *learner_login_context; /* QuorumLearner */
    const char *server_login_context;  /* QuorumServer */
    const char *service_principal;     /* zkquorum/localhost */
    bool canonicalize_host_names;      /* kerberos.canonicalizeHostNames */
};

struct quorum_settings {
    int32_t init_limit_ticks;
    int32_t sync_limit_ticks;
    int32_t connect_to_leader_limit_ticks; /* connectToLearnerMasterLimit, else initLimit */
    int32_t connect_timeout_ms;            /* cnxTimeout */
    int32_t election_bind_retries;         /* 0 is for ever */
    int32_t election_timeout_ms;           /* paddock.electionTimeoutMs */
    int32_t commit_log_count;
    int32_t observer_master_port;        /* 0 for none */
    int32_t observer_master_cache_bytes; /* observerMaster.sizeLimit; 0 for the default */
    bool standalone_enabled;
    bool reconfig_enabled;
    bool observers_log;           /* syncEnabled */
    bool listen_on_all_addresses; /* also when this member's line has a wildcard */
    bool multi_address;
    bool leader_serves;
    bool read_only_mode;
    bool tcp_keep_alive;
    bool tls;              /* sslQuorum */
    bool port_unification; /* the quorum and election ports take both TLS and plain text */
    struct quorum_auth_settings auth;
};

enum snapshot_compression {
    SNAPSHOT_COMPRESSION_NONE,
    SNAPSHOT_COMPRESSION_GZIP,
    SNAPSHOT_COMPRESSION_SNAPPY,
};

/* The values of purge_interval_ms that are no interval. */
enum {
    PURGE_TO_BUDGET = -1, /* the key is not set */
    PURGE_NEVER = 0,
};

struct storage_settings {
    const char *data_dir;     /* without version-2 */
    const char *data_log_dir; /* data_dir unless set */
    bool force_sync;
    bool create_directories; /* datadir.autocreate */
    bool create_database;    /* db.autocreate */
    bool trust_empty_snapshot;
    bool start_diverged;
    bool serialize_last_zxid; /* serializeLastProcessedZxid.enabled */
    int32_t snap_count;
    bool snap_count_is_set;        /* by the operator, not by default */
    int64_t snap_size_limit_bytes; /* 0 is off */
    int64_t log_size_limit_bytes;  /* 0 is off */
    int64_t preallocate_bytes;
    enum snapshot_compression compression;
    int64_t disk_budget_bytes;
    int64_t purge_interval_ms;
    int32_t snapshots_retained; /* at least 3 */
    int32_t fsync_warning_ms;
};

struct container_settings {
    int32_t check_interval_ms;
    int32_t max_per_minute;
    int64_t max_never_used_ms; /* 0 keeps them */
};

enum tls_store_type {
    TLS_STORE_BY_EXTENSION, /* only in a store that is not in use */
    TLS_STORE_JKS,
    TLS_STORE_PEM,
    TLS_STORE_PKCS12,
};

struct tls_store {
    const char *location;
    const char *password;
    const char *password_path; /* a file whose first line overrides `password` */
    enum tls_store_type type;
    bool password_optional; /* as for the JVM's own trust store */
};

enum tls_client_auth {
    TLS_CLIENT_AUTH_NONE,
    TLS_CLIENT_AUTH_WANT,
    TLS_CLIENT_AUTH_NEED,
};

struct tls_settings {
    const char *key_prefix; /* such as "ssl.quorum.", for messages */
    struct tls_store key_store;
    struct tls_store trust_store;
    enum tls_client_auth client_auth;
    bool verify_host_names;        /* hostnameVerification */
    bool verify_client_host_names; /* clientHostnameVerification: by default only between members */
    bool allow_reverse_dns;
    bool check_revocation;         /* crl */
    bool reload;                   /* client.certReload, sslQuorumReloadCertFiles */
    const char *protocol;          /* TLS */
    const char *enabled_protocols; /* Java's names, with commas between */
    const char *cipher_suites;     /* likewise */
    int32_t handshake_detection_timeout_ms;
};

struct sasl_settings {
    const char *jaas_file;      /* java.security.auth.login.config */
    const char *server_context; /* sasl.serverconfig: Server */
    bool server_context_is_set;
    const char *auth_to_local;  /* security.auth_to_local: DEFAULT */
    const char *krb5_conf;      /* java.security.krb5.conf */
    const char *super_password; /* SASLAuthenticationProvider.superPassword */
    /* superUser, then every superUser.*; ends with NULL and is never NULL itself. */
    const char *const *super_users;
    bool required; /* sessionRequireClientSASLAuth */
    bool allow_failed_clients;
    bool remove_host_from_principal;
    bool remove_realm_from_principal;
};

struct auth_settings {
    const char *super_digest;     /* user:base64 */
    const char *digest_algorithm; /* by its Java name: SHA1 */
    const char *x509_super_user;
    bool ensemble_scheme;       /* an authProvider key names the ensemble provider */
    const char *ensemble_names; /* ensembleAuthName, with commas between */
    /* Every session must authenticate by one of the schemes, a list that ends with NULL and is
     * never NULL itself. sessionRequireClientSASLAuth shows here too, as the scheme sasl. */
    bool enforce;
    const char *const *enforced_schemes;
    bool use_forwarded_for; /* IPAuthenticationProvider.usexforwardedfor */
    bool audit;             /* audit.enable */
    const char *audit_file; /* paddock.audit.file; NULL for standard error */
};

struct admin_settings {
    bool enabled;
    struct listen_address address; /* 0.0.0.0:8080 */
    const char *command_url;       /* /commands */
    const char *host_names;        /* paddock.admin.hostNames, with commas between; or NULL */
    int32_t idle_timeout_ms;
    /* HTTPS uses the stores of `quorum_tls`. */
    bool force_https;
    bool port_unification;
    bool need_client_auth;
    bool snapshot_enabled;
    bool restore_enabled;
    int32_t rate_limit_interval_ms;
};

struct metrics_settings {
    bool prometheus;               /* metricsProvider.className names the Prometheus provider */
    struct listen_address address; /* 0.0.0.0:7000, but no port by default beside `https_port` */
    int32_t https_port;            /* on the same host; if it is the same port, that takes both */
    bool need_client_auth;         /* these two decide `tls.client_auth` */
    bool want_client_auth;
    struct tls_settings tls;
};

/* The limits of a ZooKeeper on these settings. They hold in place of client.max_frame_bytes and
 * prepare.max_txn_bytes while a member is a ZooKeeper, and differ from those only where zoo.cfg
 * sets jute.maxbuffer, which ZooKeeper takes as a flag alone. */
struct zookeeper_limits {
    int32_t max_frame_bytes;
    size_t max_txn_bytes;
};

struct system_property {
    const char *name; /* as Java has it: zookeeper.skipACL, jute.maxbuffer */
    const char *value;
};

struct settings {
    int32_t tick_ms;
    int64_t my_id; /* 0 when standalone */
    bool standalone;
    /* As at start, and never NULL: membership_of_one(0) when standalone. */
    const struct membership *membership;
    /* From zoo.cfg.dynamic.next: proposed before the last stop, not known to be committed. */
    const struct membership *next_membership;

    struct client_settings client;
    struct rate_settings rates;
    struct throttle_settings throttle;
    struct session_settings session;
    struct quorum_settings quorum;
    struct storage_settings storage;
    struct container_settings containers;
    struct tls_settings client_tls;
    struct tls_settings quorum_tls;
    struct sasl_settings sasl;
    struct auth_settings auth;
    struct admin_settings admin;
    struct metrics_settings metrics;

    struct access_policy access;
    struct tree_options tree;
    struct prepare_options prepare; /* its `access` equals the one above */
    int32_t extra_txn_bytes;        /* what a transaction may have beyond jute.maxbuffer */
    struct zookeeper_limits zookeeper_limits;

    bool ipv4_only;   /* java.net.preferIPv4Stack */
    int32_t reactors; /* 0 goes by the number of CPUs */
    enum io_backend io;
    enum log_level log_level;

    const char *config_path;         /* NULL when the command line gave the settings */
    const char *dynamic_config_path; /* as at start */
    /* For showing, so with secrets masked. The text is never NULL; properties are sorted by name.
     */
    const char *initial_config_text;
    const struct system_property *system_properties;
    size_t system_property_count;

    const struct settings *reloaded; /* atomic; the newest copy, or NULL */
    struct settings_memory *memory;
};

/* The settings in force, for the fields that a reload changes (reload.c lists them). They last as
 * long as `s`. */
static inline const struct settings *settings_current(const struct settings *s)
{
    const struct settings *reloaded = LOAD_ACQUIRE(s->reloaded);
    return reloaded != NULL ? reloaded : s;
}

static inline bool settings_metrics_use_tls(const struct settings *s)
{
    return s->metrics.prometheus && s->metrics.https_port != PORT_NONE;
}

/* The port that only takes HTTPS; PORT_NONE too if the plain one takes both. */
struct listen_address settings_metrics_https_address(const struct settings *s);

/* Rounded up, or a value of purge_interval_ms that is no interval. */
int64_t settings_purge_interval_hours(const struct settings *s);

/* A standalone server with every default, no client port and no data directory. Tests may change
 * its fields, and point them at strings and memberships of their own. */
struct settings *settings_defaults(void);
/* Accepts NULL. */
void settings_free(struct settings *s);

/* Whether a four-letter word may run: srvr always may, and isro in read-only mode. */
bool settings_word_allowed(const struct settings *s, const char *word);

/* False if the admin server has no HTTPS. `*out` borrows from the settings. */
bool settings_admin_tls(const struct settings *s, struct tls_settings *out);

/* A system property by its Java name, unmasked, or NULL. */
const char *settings_property(const struct settings *s, const char *name);

/* Appends the settings in effect as `key=value` lines, with secrets masked. */
void settings_describe(const struct settings *s, struct buffer *out);
