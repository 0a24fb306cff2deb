#include "tools/paddockd/preflight.h"

#include "core/settings/settings.h"
#include "io/security/auth/audit_file.h"
#include "io/security/tls/context.h"
#include "io/server/replica/replica.h"
#include "storage/fs_dry_run.h"

static int try_stores(const struct tls_settings *settings, struct error *error)
{
    struct tls_context *tls = tls_context_open(settings, error);
    if (tls == NULL)
        return -1;
    tls_context_free(tls);
    return 0;
}

int preflight_files(const struct settings *s, struct error *error)
{
    struct tls_settings https;
    if ((settings_admin_tls(s, &https) && try_stores(&https, error) < 0) ||
        (settings_metrics_use_tls(s) && try_stores(&s->metrics.tls, error) < 0))
        return -1;
    return s->auth.audit ? audit_file_check(s->auth.audit_file, error) : 0;
}

int preflight_own_certificate(const struct settings *s, struct tls_context *tls,
                              struct error *error)
{
    const struct member *me = membership_find(s->membership, s->my_id);
    for (size_t i = 0; tls != NULL && s->quorum.tls && i < me->address_count; i++) {
        const char *host = me->addresses[i].host;
        /* A wildcard does not say how the others reach this member. */
        if (host_is_wildcard(host))
            continue;
        union address address;
        bool known = address_resolve(host, 0, &address, error) == 0;
        if (tls_context_check_own_host(tls, host, known ? &address : NULL, error) < 0)
            return error_set(error, "server.%ld: %s", me->id, error->text);
    }
    return 0;
}

static enum listen_probe probe(struct listen_address address, const char *purpose, bool wait,
                               struct error *error)
{
    if (address.port == PORT_NONE)
        return LISTEN_FREE;
    return listen_probe(address.host, (uint16_t)address.port, purpose, wait, error);
}

enum listen_probe preflight_client_ports(const struct settings *s, bool wait, struct error *error)
{
    struct error secure_error;
    enum listen_probe plain = probe(s->client.plain, "client", wait, error);
    enum listen_probe secure =
        probe(s->client.secure, "secure client", wait && plain == LISTEN_FREE, &secure_error);
    if (secure <= plain)
        return plain;
    *error = secure_error;
    return secure;
}

int preflight_data(const struct settings *s, struct loop *loop, bool in_use, struct error *error)
{
    const struct replica_options options = {.settings = s, .loop = loop, .fs = fs_dry_run_create()};
    struct replica *replica = NULL;
    log_info(in_use ? "the client port is in use, so the folders are tested but their data is not"
                    : "trying the data as the start would; any change is made in memory only");
    int code =
        in_use ? replica_try_folders(&options, error) : replica_open(&options, &replica, error);
    replica_close(replica);
    fs_dry_run_free(options.fs);
    return code;
}

/* One address that can be bound is enough, as it is for the server. */
static bool can_bind_peer_port(const struct settings *s, bool election, struct error *error)
{
    const struct member *me = membership_find(s->membership, s->my_id);
    for (size_t i = 0; i < me->address_count; i++) {
        const struct member_address *own = &me->addresses[i];
        const struct listen_address address = {s->quorum.listen_on_all_addresses ? NULL : own->host,
                                               election ? own->election_port : own->quorum_port};
        if (probe(address, election ? "election" : "quorum", false, error) != LISTEN_IMPOSSIBLE)
            return true;
    }
    return false;
}

int preflight_other_ports(const struct settings *s, struct error *error)
{
    const struct {
        const char *purpose;
        struct listen_address address;
        bool needed;
        enum exit_code code;
    } ports[] = {
        {"admin", s->admin.address, s->standalone && s->admin.enabled, EXIT_ADMIN_PORT},
        {"metrics", s->metrics.address, s->standalone && s->metrics.prometheus, EXIT_ADMIN_PORT},
        {"HTTPS metrics", settings_metrics_https_address(s), s->standalone, EXIT_ADMIN_PORT},
    };
    for (size_t i = 0; i < ARRAY_COUNT(ports); i++) {
        if (ports[i].needed &&
            probe(ports[i].address, ports[i].purpose, false, error) == LISTEN_IMPOSSIBLE)
            return (int)ports[i].code;
    }
    if (s->standalone || s->quorum.election_bind_retries == 0)
        return 0;
    if (!can_bind_peer_port(s, true, error))
        return EXIT_ELECTION_PORT;
    return can_bind_peer_port(s, false, error) ? 0 : EXIT_UNEXPECTED;
}
