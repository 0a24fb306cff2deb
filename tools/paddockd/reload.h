/* reload.h: what SIGHUP does to a running server.
 *
 * Thread: the one that takes signals, and so never while the server stops. */
#pragma once

struct audit_log;
struct reactor_group;
struct settings;
struct tls_context;

/* Those after the first two may be NULL. */
struct reload_targets {
    struct settings *settings;
    struct reactor_group *reactor_group;
    struct audit_log *audit;
    struct tls_context *client_tls;
    struct tls_context *quorum_tls;
    struct tls_context *admin_tls;
    struct tls_context *metrics_tls;
};

/* Reopens the audit file. Then takes all that can be reloaded or, if a file is bad, none of it.
 * Logs the outcome. */
void reload_server(const struct reload_targets *targets);
