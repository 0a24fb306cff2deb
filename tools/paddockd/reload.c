#include "tools/paddockd/reload.h"

#include "core/settings/reload.h"
#include "io/security/auth/audit.h"
#include "io/security/tls/context.h"
#include "io/server/config/config.h"
#include "io/server/reactor/reactor_group.h"
#include "tools/paddockd/preflight.h"

/* Every store is read before any is put to use. Returns 0 or -1. */
static int reload_stores(const struct reload_targets *targets, const struct settings *s,
                         struct error *error)
{
    struct {
        struct tls_context *context;
        const struct tls_settings *stores;
        struct tls_context *loaded;
    } each[] = {
        {targets->client_tls, &s->client_tls, NULL},
        {targets->quorum_tls, &s->quorum_tls, NULL},
        {targets->admin_tls, &s->quorum_tls, NULL},
        {targets->metrics_tls, &s->metrics.tls, NULL},
    };
    bool failed = false;
    for (size_t i = 0; i < ARRAY_COUNT(each) && !failed; i++) {
        if (each[i].context != NULL) {
            each[i].loaded = tls_context_load_stores(each[i].context, each[i].stores, error);
            failed = each[i].loaded == NULL;
        }
    }
    for (size_t i = 0; i < ARRAY_COUNT(each); i++) {
        if (each[i].loaded != NULL && !failed)
            tls_context_take_stores(each[i].context, each[i].loaded);
        tls_context_free(each[i].loaded);
    }
    if (!failed && preflight_own_certificate(s, targets->quorum_tls, error) < 0)
        log_warn("%s", error->text);
    return failed ? -1 : 0;
}

/* NULL on failure. */
static const struct settings *read_settings(struct settings *started,
                                            struct settings_changes *changes, struct error *error)
{
    if (started->config_path == NULL)
        return started;
    struct settings *fresh;
    if (config_load(started->config_path, &fresh, error) != 0)
        return NULL;
    const struct settings *merged = settings_merge(started, fresh, changes, error);
    settings_free(fresh);
    return merged;
}

static void report(const struct reload_targets *targets, const struct settings_changes *changes)
{
    if (changes->need_restart.size > 0)
        log_warn("these changes need a restart: %.*s",
                 SLICE_ARGS(buffer_slice(&changes->need_restart)));
    bool has_tls = targets->client_tls != NULL || targets->quorum_tls != NULL ||
                   targets->admin_tls != NULL || targets->metrics_tls != NULL;
    struct slice taken =
        changes->taken.size > 0 ? buffer_slice(&changes->taken) : slice_text("nothing");
    log_info("reloaded the settings%s; changed: %.*s", has_tls ? " and the certificates" : "",
             SLICE_ARGS(taken));
}

void reload_server(const struct reload_targets *targets)
{
    audit_reopen(targets->audit);
    const struct settings *before = settings_current(targets->settings);
    struct settings_changes changes = {0};
    struct error error;
    const struct settings *merged = read_settings(targets->settings, &changes, &error);
    if (merged == NULL || reload_stores(targets, merged, &error) < 0) {
        log_error("the reload failed and has changed nothing: %s", error.text);
    } else {
        settings_publish(targets->settings, merged);
        reactor_group_reload(targets->reactor_group, before);
        /* A level from `paddock log-level` outlasts a reload that is only for rotating a log. The
         * report comes at the more talkative of the two levels. */
        if (merged->log_level != before->log_level)
            log_set_level(LESSER(merged->log_level, log_level_now()));
        report(targets, &changes);
        if (merged->log_level != before->log_level)
            log_set_level(merged->log_level);
    }
    buffer_free(&changes.taken);
    buffer_free(&changes.need_restart);
}
