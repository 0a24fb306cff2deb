#include "core/settings/keys.h"

#include <fnmatch.h>

/* The `sizeof` stops the build when a row's type does not fit its field. */
#define AT(field, type)                                                                            \
    (offsetof(struct settings, field) +                                                            \
     0 * sizeof(char[sizeof(((struct settings *)0)->field) == sizeof(type) ? 1 : -1]))

/* clang-format off */
#define FLAG(field, value)   .type = KEY_BOOL,   .offset = AT(field, bool), .fallback = (value)
#define BOOL(field, value)   FLAG(field, #value)
#define YES_NO(field, value) .type = KEY_YES_NO, .offset = AT(field, bool), .fallback = #value
#define TEXT(field, value)   .type = KEY_TEXT,   .offset = AT(field, char *), .fallback = (value)
#define WORDS(field, value)  .type = KEY_WORDS,  .offset = AT(field, char *), .fallback = (value)
#define HOST(field, value)   .type = KEY_HOST,   .offset = AT(field, char *), .fallback = (value)
#define RANGE(field, value, low, high) \
    .type = KEY_INT32, .offset = AT(field, int32_t), .fallback = (value), .least = (low), .most = (high)
#define NUMBER(field, value, low) RANGE(field, #value, low, INT32_MAX)
#define RAISED(field, value, low) NUMBER(field, value, low), .raised = true
#define PORT(field, value)        RANGE(field, value, 0, UINT16_MAX), .unit = UNIT_PORT
#define PORT_OR_NONE(field, value) RANGE(field, value, PORT_NONE, UINT16_MAX), .unit = UNIT_PORT
#define HOURS(field) \
    .type = KEY_HOURS, .offset = AT(field, int64_t), .most = INT32_MAX * MS_PER_HOUR, .raised = true
#define KILOBYTES(field, value, low) \
    .type = KEY_KILOBYTES, .offset = AT(field, int64_t), .fallback = #value, .least = (low), \
    .most = INT64_MAX / 1024, .raised = (low) == 0
#define FRACTION(field, value) .type = KEY_FRACTION, .offset = AT(field, double), .fallback = #value
#define CHOICE(field, value, names) \
    .type = KEY_CHOICE, .offset = AT(field, int), .fallback = (value), .choices = (names)

#define MS           .unit = UNIT_MS
#define BYTES        .unit = UNIT_BYTES
#define OR_DEFAULT   .caution = CAUTION_DEFAULT
#define AS_ZOOKEEPER .caution = CAUTION_ZOOKEEPER
#define SAFEGUARD    .caution = CAUTION_SAFEGUARD

static const char *const store_types[] = {"", "JKS", "PEM", "PKCS12", NULL};
static const char *const client_auths[] = {"none", "want", "need", NULL};
static const char *const compressions[] = {"none", "gz", "snappy", NULL};
static const char *const password_settings[] = {"auto", "secret", "zookeeper", NULL};
static const char *const log_levels[] = {"debug", "info", "warn", "error", NULL};

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are string literals and field names. */
#define STORE_KEYS(prefix, store) \
    {prefix ".location",     KEY_PROPERTY, TEXT(store.location, NULL)}, \
    {prefix ".password",     KEY_PROPERTY, TEXT(store.password, NULL)}, \
    {prefix ".passwordPath", KEY_PROPERTY, TEXT(store.password_path, NULL)}, \
    {prefix ".type",         KEY_PROPERTY, CHOICE(store.type, NULL, store_types)}

#define TLS_KEYS(prefix, tls, between_members) \
    STORE_KEYS(prefix "keyStore", tls.key_store), \
    STORE_KEYS(prefix "trustStore", tls.trust_store), \
    {prefix "clientAuth",                 KEY_PROPERTY, CHOICE(tls.client_auth, "need", client_auths)}, \
    {prefix "hostnameVerification",       KEY_PROPERTY, BOOL(tls.verify_host_names, true), SAFEGUARD}, \
    {prefix "clientHostnameVerification", KEY_PROPERTY, FLAG(tls.verify_client_host_names, between_members), SAFEGUARD}, \
    {prefix "allowReverseDnsLookup",      KEY_PROPERTY, FLAG(tls.allow_reverse_dns, between_members), AS_ZOOKEEPER}, \
    {prefix "crl",                        KEY_PROPERTY, BOOL(tls.check_revocation, false), SAFEGUARD}, \
    {prefix "protocol",                   KEY_PROPERTY, WORDS(tls.protocol, "TLS")}, \
    {prefix "enabledProtocols",           KEY_PROPERTY, WORDS(tls.enabled_protocols, NULL)}, \
    {prefix "ciphersuites",               KEY_PROPERTY, WORDS(tls.cipher_suites, NULL)}, \
    {prefix "handshakeDetectionTimeoutMillis", KEY_PROPERTY, NUMBER(tls.handshake_detection_timeout_ms, 5000, 1), MS}
/* NOLINTEND(bugprone-macro-parentheses) */

const struct key keys[] = {
    {"dataDir",                     KEY_IN_FILE,   TEXT(storage.data_dir, NULL)},
    {"dataLogDir",                  KEY_IN_FILE,   TEXT(storage.data_log_dir, NULL)},
    {"tickTime",                    KEY_IN_FILE,   RANGE(tick_ms, "3000", 1, INT32_MAX / 20), MS},

    {"clientPort",                  KEY_IN_FILE,   PORT(client.plain.port, NULL)},
    {"clientPortAddress",           KEY_IN_FILE,   HOST(client.plain.host, NULL)},
    {"secureClientPort",            KEY_IN_FILE,   PORT(client.secure.port, NULL)},
    {"secureClientPortAddress",     KEY_IN_FILE,   HOST(client.secure.host, NULL)},
    {"clientPortListenBacklog",     KEY_IN_FILE,   RAISED(client.listen_backlog, -1, -1)},
    {"maxClientCnxns",              KEY_IN_FILE,   RAISED(client.max_connections_per_address, 60, 0)},
    {"maxCnxns",                    KEY_PROPERTY,  RAISED(client.max_connections, 0, 0)},
    {"globalOutstandingLimit",      KEY_PROPERTY,  NUMBER(client.outstanding_limit, 4000, 1)},
    {"nio.sessionlessCnxnTimeout",  KEY_PROPERTY,  NUMBER(client.sessionless_timeout_ms, 10000, 1), MS},
    {"clientTcpKeepAlive",          KEY_PROPERTY,  BOOL(client.tcp_keep_alive, false)},
    {"jute.maxbuffer",              KEY_BARE_FLAG, NUMBER(client.max_frame_bytes, 1048575, 1), BYTES},
    {"jute.maxbuffer.extrasize",    KEY_PROPERTY,  RANGE(extra_txn_bytes, NULL, 1024, INT32_MAX), .raised = true, AS_ZOOKEEPER},
    {"java.net.preferIPv4Stack",    KEY_BARE_FLAG, BOOL(ipv4_only, false)},
    {"4lw.commands.whitelist",      KEY_PROPERTY,  WORDS(client.word_whitelist, NULL)},

    {"paddock.requestsPerSecondPerAddress",    KEY_BARE_FLAG, RANGE(rates.requests_per_address, "0", 0, 100000000)},
    {"paddock.requestsPerSecondPerIdentity",   KEY_BARE_FLAG, RANGE(rates.requests_per_identity, "0", 0, 100000000)},
    {"paddock.connectionsPerSecondPerAddress", KEY_BARE_FLAG, RANGE(rates.connections_per_address, "0", 0, 100000000)},

    {"connection_throttle_tokens",                KEY_PROPERTY, NUMBER(throttle.tokens, 0, 0)},
    {"connection_throttle_fill_time",             KEY_PROPERTY, RAISED(throttle.fill_time_ms, 1, 1), MS},
    {"connection_throttle_fill_count",            KEY_PROPERTY, RAISED(throttle.fill_count, 1, 1)},
    {"connection_throttle_freeze_time",           KEY_PROPERTY, RAISED(throttle.freeze_time_ms, -1, -1), MS},
    {"connection_throttle_drop_increase",         KEY_PROPERTY, FRACTION(throttle.drop_increase, 0.02)},
    {"connection_throttle_drop_decrease",         KEY_PROPERTY, FRACTION(throttle.drop_decrease, 0.002)},
    {"connection_throttle_decrease_ratio",        KEY_PROPERTY, FRACTION(throttle.decrease_ratio, 0)},
    {"connection_throttle_weight_enabled",        KEY_PROPERTY, BOOL(throttle.weighted, false)},
    {"connection_throttle_global_session_weight", KEY_PROPERTY, RAISED(throttle.global_weight, 3, 1)},
    {"connection_throttle_local_session_weight",  KEY_PROPERTY, RAISED(throttle.local_weight, 1, 1)},
    {"connection_throttle_renew_session_weight",  KEY_PROPERTY, RAISED(throttle.renew_weight, 2, 1)},

    {"minSessionTimeout",             KEY_IN_FILE, RAISED(session.min_timeout_ms, -1, -1), MS},
    {"maxSessionTimeout",             KEY_IN_FILE, RAISED(session.max_timeout_ms, -1, -1), MS},
    {"localSessionsEnabled",          KEY_IN_FILE, BOOL(session.local, false)},
    {"localSessionsUpgradingEnabled", KEY_IN_FILE, BOOL(session.local_upgrading, false)},

    {"extendedTypesEnabled",            KEY_PROPERTY,  BOOL(tree.extended_types, false), AS_ZOOKEEPER},
    {"emulate353TTLNodes",              KEY_PROPERTY,  BOOL(tree.emulate_353_ttl, false), AS_ZOOKEEPER},
    {"enforceQuota",                    KEY_PROPERTY,  BOOL(prepare.enforce_quota, false)},
    {"digest.enabled",                  KEY_PROPERTY,  BOOL(prepare.digests, true)},
    {"closeSessionTxn.enabled",         KEY_PROPERTY,  BOOL(prepare.close_session_txn, true)},
    {"znode.container.checkIntervalMs", KEY_BARE_FLAG, NUMBER(containers.check_interval_ms, 60000, 1), MS},
    {"znode.container.maxPerMinute",    KEY_BARE_FLAG, NUMBER(containers.max_per_minute, 10000, 1)},
    {"znode.container.maxNeverUsedIntervalMs", KEY_BARE_FLAG, .type = KEY_INT64,
     .offset = AT(containers.max_never_used_ms, int64_t), .fallback = "0", .most = INT64_MAX, MS},

    {"forceSync",                   KEY_PROPERTY,  YES_NO(storage.force_sync, yes)},
    {"fsync.warningthresholdms",    KEY_PROPERTY,  RAISED(storage.fsync_warning_ms, 1000, 0), MS},
    {"snapCount",                   KEY_PROPERTY,  RAISED(storage.snap_count, 100000, 2)},
    {"snapSizeLimitInKb",           KEY_PROPERTY,  KILOBYTES(storage.snap_size_limit_bytes, 4194304, 0)},
    {"txnLogSizeLimitInKb",         KEY_PROPERTY,  KILOBYTES(storage.log_size_limit_bytes, 0, 0)},
    {"preAllocSize",                KEY_PROPERTY,  KILOBYTES(storage.preallocate_bytes, 65536, 0)},
    {"snapshot.compression.method", KEY_PROPERTY,  CHOICE(storage.compression, "none", compressions), OR_DEFAULT},
    {"snapshot.trust.empty",        KEY_PROPERTY,  BOOL(storage.trust_empty_snapshot, false), AS_ZOOKEEPER},
    {"serializeLastProcessedZxid.enabled", KEY_PROPERTY, BOOL(storage.serialize_last_zxid, true)},
    {"datadir.autocreate",          KEY_PROPERTY,  BOOL(storage.create_directories, true)},
    {"db.autocreate",               KEY_PROPERTY,  BOOL(storage.create_database, true)},
    {"autopurge.purgeInterval",     KEY_IN_FILE,   HOURS(storage.purge_interval_ms)},
    {"autopurge.snapRetainCount",   KEY_IN_FILE,   RAISED(storage.snapshots_retained, 3, 3)},
    {"paddock.diskBudgetInKb",      KEY_BARE_FLAG, KILOBYTES(storage.disk_budget_bytes, 4194304, 16384)},

    {"initLimit",                   KEY_IN_FILE,   NUMBER(quorum.init_limit_ticks, 0, 0)},
    {"syncLimit",                   KEY_IN_FILE,   NUMBER(quorum.sync_limit_ticks, 0, 0)},
    {"connectToLearnerMasterLimit", KEY_IN_FILE,   RAISED(quorum.connect_to_leader_limit_ticks, 0, 0)},
    {"dynamicConfigFile",           KEY_IN_FILE,   TEXT(dynamic_config_path, NULL)},
    {"standaloneEnabled",           KEY_IN_FILE,   BOOL(quorum.standalone_enabled, true)},
    {"reconfigEnabled",             KEY_IN_FILE,   BOOL(quorum.reconfig_enabled, false)},
    {"syncEnabled",                 KEY_IN_FILE,   BOOL(quorum.observers_log, true)},
    {"observer.syncEnabled",        KEY_PROPERTY,  FLAG(quorum.observers_log, NULL)},
    {"observerMasterPort",          KEY_IN_FILE,   PORT(quorum.observer_master_port, "0"), .raised = true},
    {"observerMaster.sizeLimit",    KEY_PROPERTY,  RAISED(quorum.observer_master_cache_bytes, 33554432, 1)},
    {"quorumListenOnAllIPs",        KEY_IN_FILE,   BOOL(quorum.listen_on_all_addresses, false)},
    {"multiAddress.enabled",        KEY_PROPERTY,  BOOL(quorum.multi_address, false)},
    {"leaderServes",                KEY_PROPERTY,  YES_NO(quorum.leader_serves, yes)},
    {"readonlymode.enabled",        KEY_BARE_FLAG, BOOL(quorum.read_only_mode, false)},
    {"cnxTimeout",                  KEY_PROPERTY,  NUMBER(quorum.connect_timeout_ms, 5000, 1), MS},
    {"electionPortBindRetry",       KEY_PROPERTY,  NUMBER(quorum.election_bind_retries, 3, 0)},
    {"tcpKeepAlive",                KEY_PROPERTY,  BOOL(quorum.tcp_keep_alive, false)},
    {"commitLogCount",              KEY_PROPERTY,  RAISED(quorum.commit_log_count, 500, 500)},

    {"skipACL",                                  KEY_PROPERTY, YES_NO(access.skip_acl, no)},
    {"enableEagerACLCheck",                      KEY_PROPERTY, BOOL(client.eager_acl_check, false)},
    {"DigestAuthenticationProvider.enabled",     KEY_PROPERTY, BOOL(access.digest_scheme, true), AS_ZOOKEEPER},
    {"DigestAuthenticationProvider.digestAlg",   KEY_PROPERTY, TEXT(auth.digest_algorithm, "SHA1")},
    {"DigestAuthenticationProvider.superDigest", KEY_PROPERTY, TEXT(auth.super_digest, NULL)},
    {"X509AuthenticationProvider.superUser",     KEY_PROPERTY, TEXT(auth.x509_super_user, NULL)},
    {"IPAuthenticationProvider.usexforwardedfor", KEY_PROPERTY, BOOL(auth.use_forwarded_for, false), AS_ZOOKEEPER},
    {"ensembleAuthName",                         KEY_PROPERTY, TEXT(auth.ensemble_names, NULL)},
    {"enforce.auth.enabled",                     KEY_PROPERTY, BOOL(auth.enforce, false), SAFEGUARD},
    {"audit.enable",                             KEY_PROPERTY, BOOL(auth.audit, false)},

    {"java.security.auth.login.config",          KEY_BARE_FLAG, TEXT(sasl.jaas_file, NULL)},
    {"java.security.krb5.conf",                  KEY_BARE_FLAG, TEXT(sasl.krb5_conf, NULL)},
    {"sasl.serverconfig",                        KEY_PROPERTY, TEXT(sasl.server_context, "Server")},
    {"SASLAuthenticationProvider.superPassword", KEY_PROPERTY, TEXT(sasl.super_password, NULL)},
    {"sessionRequireClientSASLAuth",             KEY_PROPERTY, BOOL(sasl.required, false), SAFEGUARD},
    {"allowSaslFailedClients",                   KEY_PROPERTY, BOOL(sasl.allow_failed_clients, false), AS_ZOOKEEPER},
    {"letAnySaslUserDoX",                        KEY_PROPERTY, TEXT(access.any_sasl_user, NULL)},
    {"security.auth_to_local",                   KEY_PROPERTY, TEXT(sasl.auth_to_local, "DEFAULT")},
    {"kerberos.removeHostFromPrincipal",         KEY_PROPERTY, BOOL(sasl.remove_host_from_principal, false), AS_ZOOKEEPER},
    {"kerberos.removeRealmFromPrincipal",        KEY_PROPERTY, BOOL(sasl.remove_realm_from_principal, false), AS_ZOOKEEPER},
    {"kerberos.canonicalizeHostNames",           KEY_PROPERTY, BOOL(quorum.auth.canonicalize_host_names, false), AS_ZOOKEEPER},
    {"quorum.auth.enableSasl",                   KEY_IN_FILE,  BOOL(quorum.auth.sasl_enabled, false)},
    {"quorum.auth.learnerRequireSasl",           KEY_IN_FILE,  BOOL(quorum.auth.learner_requires_sasl, false)},
    {"quorum.auth.serverRequireSasl",            KEY_IN_FILE,  BOOL(quorum.auth.server_requires_sasl, false)},
    {"quorum.auth.learner.saslLoginContext",     KEY_IN_FILE,  TEXT(quorum.auth.learner_login_context, "QuorumLearner")},
    {"quorum.auth.server.saslLoginContext",      KEY_IN_FILE,  TEXT(quorum.auth.server_login_context, "QuorumServer")},
    {"quorum.auth.kerberos.servicePrincipal",    KEY_IN_FILE,  TEXT(quorum.auth.service_principal, "zkquorum/localhost")},

    {"client.portUnification",      KEY_PROPERTY,  BOOL(client.port_unification, false), AS_ZOOKEEPER},
    {"client.certReload",           KEY_PROPERTY,  BOOL(client_tls.reload, false)},
    TLS_KEYS("ssl.", client_tls, "false"),
    {"sslQuorum",                   KEY_IN_FILE,   BOOL(quorum.tls, false)},
    {"portUnification",             KEY_IN_FILE,   BOOL(quorum.port_unification, false)},
    {"sslQuorumReloadCertFiles",    KEY_IN_FILE,   BOOL(quorum_tls.reload, false)},
    TLS_KEYS("ssl.quorum.", quorum_tls, "true"),

    {"admin.enableServer",            KEY_PROPERTY, BOOL(admin.enabled, true), OR_DEFAULT},
    {"admin.serverAddress",           KEY_PROPERTY, HOST(admin.address.host, "0.0.0.0")},
    {"admin.serverPort",              KEY_PROPERTY, PORT(admin.address.port, "8080")},
    {"admin.commandURL",              KEY_PROPERTY, TEXT(admin.command_url, "/commands")},
    {"admin.idleTimeout",             KEY_PROPERTY, NUMBER(admin.idle_timeout_ms, 30000, 1), MS},
    {"admin.forceHttps",              KEY_PROPERTY, BOOL(admin.force_https, false), SAFEGUARD},
    {"admin.portUnification",         KEY_PROPERTY, BOOL(admin.port_unification, false), AS_ZOOKEEPER},
    {"admin.needClientAuth",          KEY_PROPERTY, BOOL(admin.need_client_auth, false), SAFEGUARD},
    {"paddock.admin.hostNames",       KEY_BARE_FLAG, WORDS(admin.host_names, NULL)},
    {"admin.snapshot.enabled",        KEY_PROPERTY, BOOL(admin.snapshot_enabled, true)},
    {"admin.restore.enabled",         KEY_PROPERTY, BOOL(admin.restore_enabled, true), AS_ZOOKEEPER},
    {"admin.rateLimiterIntervalInMS", KEY_PROPERTY, NUMBER(admin.rate_limit_interval_ms, 300000, 0), MS},
    {"metricsProvider.httpHost",      KEY_IN_FILE,  HOST(metrics.address.host, "0.0.0.0")},
    {"metricsProvider.httpPort",      KEY_IN_FILE,  PORT_OR_NONE(metrics.address.port, "7000")},
    {"metricsProvider.httpsPort",     KEY_IN_FILE,  PORT_OR_NONE(metrics.https_port, NULL)},
    {"metricsProvider.ssl.keyStore.location",   KEY_IN_FILE, TEXT(metrics.tls.key_store.location, NULL)},
    {"metricsProvider.ssl.keyStore.password",   KEY_IN_FILE, TEXT(metrics.tls.key_store.password, NULL)},
    {"metricsProvider.ssl.keyStore.type",       KEY_IN_FILE, CHOICE(metrics.tls.key_store.type, NULL, store_types)},
    {"metricsProvider.ssl.trustStore.location", KEY_IN_FILE, TEXT(metrics.tls.trust_store.location, NULL)},
    {"metricsProvider.ssl.trustStore.password", KEY_IN_FILE, TEXT(metrics.tls.trust_store.password, NULL)},
    {"metricsProvider.ssl.trustStore.type",     KEY_IN_FILE, CHOICE(metrics.tls.trust_store.type, NULL, store_types)},
    {"metricsProvider.ssl.need.client.auth",    KEY_IN_FILE, BOOL(metrics.need_client_auth, true)},
    {"metricsProvider.ssl.want.client.auth",    KEY_IN_FILE, BOOL(metrics.want_client_auth, true)},
    {"metricsProvider.ssl.enabledProtocols",    KEY_IN_FILE, WORDS(metrics.tls.enabled_protocols, NULL)},
    {"metricsProvider.ssl.ciphersuites",        KEY_IN_FILE, WORDS(metrics.tls.cipher_suites, NULL)},

    {"paddock.electionTimeoutMs",   KEY_BARE_FLAG, RANGE(quorum.election_timeout_ms, "500", 50, 60000), MS},
    {"paddock.io",                  KEY_BARE_FLAG, CHOICE(io, "auto", io_backend_names)},
    {"paddock.reactors",            KEY_BARE_FLAG, RANGE(reactors, "0", 0, 64)},
    {"paddock.outputBudgetInKb",    KEY_BARE_FLAG, KILOBYTES(client.output_budget_bytes, 0, 0)},
    {"paddock.requestBudgetInKb",   KEY_BARE_FLAG, KILOBYTES(client.request_budget_bytes, 0, 0)},
    {"paddock.logLevel",            KEY_BARE_FLAG, CHOICE(log_level, "info", log_levels)},
    {"paddock.startDiverged",       KEY_BARE_FLAG, BOOL(storage.start_diverged, false)},
    {"paddock.sessionPasswords",    KEY_BARE_FLAG, CHOICE(session.passwords, "auto", password_settings)},
    {"paddock.audit.file",          KEY_BARE_FLAG, TEXT(auth.audit_file, NULL)},
};

static const char *const tuning[] = {
    "serverCnxnFactory", "clientCnxnSocket", "nio.*", "netty.*", "commitProcessor.*", "flushDelay",
    "maxWriteQueuePollTime", "maxBatchSize", "max*ResponseCacheSize", "intBufferStartingSizeBytes",
    "watchManagerName", "watcherClean*", "maxInProcessingDeadWatchers", "bitHashCacheSize",
    "request_stale_*", "throttled_op_wait_time",
    "largeRequest*", "snapshotSizeFactor", "leader.*", "learner.*", "follower.*", "fastleader.*",
    "observer.*", "multiAddress.reachability*", "quorum.cnxn.threads.size", "quorumCnxnTimeoutMs",
    "leaderConnectDelayDuringRetryMs", "pathStats.*", "messageTracker.*", "jvm.pause.*", "jmx.*",
    "log.*", "root.logger", "metricsProvider.*", "admin.httpVersion", "ssl.sslProvider",
    "fips-mode",
};
/* clang-format on */

const size_t key_count = ARRAY_COUNT(keys);

const struct key *key_find(const char *name)
{
    for (size_t i = 0; i < key_count; i++) {
        if (strcmp(keys[i].name, name) == 0)
            return &keys[i];
    }
    return NULL;
}

bool key_is_tuning(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(tuning); i++) {
        if (fnmatch(tuning[i], name, 0) == 0)
            return true;
    }
    return false;
}

bool key_is_harmless(const char *name)
{
    return fnmatch("@(snapCount|snapSizeLimitInKb|txnLogSizeLimitInKb|preAllocSize|commitLogCount|"
                   "snapshot.compression.method|fsync.warningthresholdms|globalOutstandingLimit|"
                   "cnxTimeout|*KeepAlive|znode.container.checkIntervalMs|clientPortListenBacklog|"
                   "znode.container.maxPerMinute|admin.idleTimeout|electionAlg|peerType)",
                   name, FNM_EXTMATCH) == 0;
}

/* By its words, so that a misspelt or foreign key is covered too. */
bool key_is_secret(struct slice name)
{
    if (slice_is(name, "paddock.sessionPasswords") ||
        slice_is(name, "connection_throttle_tokens") ||
        slice_is(name, "zookeeper.connection_throttle_tokens"))
        return false;
    char *text = slice_strdup(name);
    bool secret = (strcasestr(text, "passw") != NULL && strcasestr(text, "passwordPath") == NULL) ||
                  strcasestr(text, "superDigest") != NULL || strcasestr(text, "secret") != NULL ||
                  strcasestr(text, "token") != NULL;
    free(text);
    return secret;
}
