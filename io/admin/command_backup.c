/* command_backup.c: snapshot and restore, the two commands that need authentication. */
#include "io/admin/commands.h"

#include "core/settings/settings.h"
#include "io/auth/authenticator.h"
#include "io/loop/clock.h"
#include "io/status/reading.h"
#include "storage/snapshot.h"

#include <inttypes.h>
#include <strings.h>

/* As in ZooKeeper, a client counts only as what its header names. */
static bool authenticate(const struct console *console, const struct http_client *client,
                         struct buffer *identities)
{
    const char *header = client->authorization;
    size_t scheme_bytes = strcspn(header, " ");
    struct slice scheme = slice_of(header, scheme_bytes);
    if (slice_is(scheme, "ip")) {
        auth_add_address(&client->peer.any, identities);
    } else if (slice_is(scheme, "x509")) {
        auth_add_certificate(console->authenticator, client->subject, identities);
    } else if (slice_is(scheme, "digest") && header[scheme_bytes] != 0) {
        struct slice credential = slice_text(header + scheme_bytes + 1);
        if (auth_add_credential(console->authenticator, scheme, credential, identities) !=
            AUTH_ACCEPTED)
            return false;
    }
    return identities->size > 0;
}

static enum http_status check_root(const struct subject *subject, struct slice identities)
{
    struct reading reading;
    if (!reading_begin(&reading, subject))
        return STATUS_UNAVAILABLE;
    const struct node *root = view_find(reading.tree, reading.view, slice_text("/"));
    struct slice acl = version_acl(view_version(root, reading.view));
    bool granted = true;
    for (int32_t perm = PERM_READ; perm <= PERM_ADMIN; perm <<= 1)
        granted = granted && access_granted(&subject->settings->access, acl, perm, identities);
    reading_end(&reading);
    return granted ? STATUS_OK : STATUS_FORBIDDEN;
}

/* Where clients must prove who they are, the whole tree is not for those who have not. */
static enum http_status authorize(const struct console *console, const struct http_client *client)
{
    struct buffer identities = {0};
    enum http_status status = STATUS_UNAUTHORIZED;
    if (client->authorization != NULL && authenticate(console, client, &identities)) {
        struct slice known = buffer_slice(&identities);
        if (auth_is_sufficient(console->authenticator, known) ||
            identities_have_scheme(known, slice_text("super")))
            status = check_root(console->subject, known);
    }
    buffer_free(&identities);
    return status;
}

bool console_may_restore(const struct console *console, const struct http_client *client)
{
    const struct settings *s = console->subject->settings;
    return s->admin.restore_enabled && s->standalone && authorize(console, client) == STATUS_OK;
}

static bool admit(struct command_call *call, bool enabled, int64_t not_before_ms)
{
    const struct http_client *client = &call->exchange->client;
    enum http_status status = authorize(call->console, client);
    if (client->authorization == NULL)
        command_fail(call, status, "Auth info is missing for the command");
    else if (status == STATUS_UNAUTHORIZED)
        command_fail(call, status, "Not authenticated");
    else if (status != STATUS_OK)
        command_fail(call, status,
                     status == STATUS_FORBIDDEN ? "Not authorized" : NOT_SERVING_TEXT);
    else if (!enabled)
        command_fail(call, STATUS_UNAVAILABLE, "This command is turned off in the settings");
    else if (clock_now_ms() < not_before_ms)
        command_fail(call, STATUS_TOO_OFTEN, "Too soon: see admin.rateLimiterIntervalInMS");
    return call->exchange->status == STATUS_OK;
}

static int64_t next_turn_ms(const struct command_call *call)
{
    return clock_now_ms() + call->subject->settings->admin.rate_limit_interval_ms;
}

static void add_header(struct command_call *call, const char *name, char *value)
{
    http_add_header(call->exchange, name, value);
    free(value);
}

static bool write_snapshot(struct command_call *call)
{
    struct snapshot_info written;
    struct error error;
    if (replica_snapshot(call->subject->replica, &written, &error) < 0) {
        command_fail(call, STATUS_FAILED, error.text);
        return false;
    }
    add_header(call, "last_zxid", must_format("0x%" PRIx64, written.zxid));
    add_header(call, "snapshot_size", must_format("%" PRId64, written.bytes));
    return true;
}

static int send_part(void *exchange, struct slice bytes, struct error *error)
{
    return http_stream(exchange, bytes) ? 0 : error_set(error, "the connection ended");
}

/* Straight from the tree, so it needs no disk, and its size is not known beforehand. */
static bool stream_snapshot(struct command_call *call)
{
    struct tree_pin *pin = replica_pin(call->subject->replica);
    if (pin == NULL) {
        command_fail(call, STATUS_UNAVAILABLE, NOT_SERVING_TEXT);
        return false;
    }
    json_decref(call->answer);
    call->answer = NULL;
    int64_t zxid = tree_pin_state(pin)->zxid;
    call->exchange->content_type = "application/octet-stream";
    add_header(call, "last_zxid", must_format("0x%" PRIx64, zxid));

    const struct snapshot_format format = {.digest = call->subject->settings->prepare.digests,
                                           .last_zxid = true};
    struct error error;
    bool sent = !call->exchange->is_head &&
                snapshot_stream(pin, format, send_part, call->exchange, &error) == 0;
    replica_unpin(call->subject->replica, pin);
    log_info("%s a snapshot of zxid 0x%" PRIx64 " to %s", sent ? "sent" : "did not finish sending",
             zxid, address_text(&call->exchange->client.peer).text);
    return sent;
}

void command_snapshot(struct command_call *call)
{
    if (!admit(call, call->subject->settings->admin.snapshot_enabled,
               call->console->next_snapshot_ms))
        return;
    const char *streaming = http_parameter(call->exchange, "streaming");
    bool to_client = streaming == NULL || strcasecmp(streaming, "true") == 0;
    if (to_client ? stream_snapshot(call) : write_snapshot(call))
        call->console->next_snapshot_ms = next_turn_ms(call);
}

void command_restore(struct command_call *call)
{
    if (!admit(call, call->subject->settings->admin.restore_enabled,
               call->console->next_restore_ms))
        return;
    int64_t zxid = 0;
    struct error error;
    enum restore_result result =
        replica_restore(call->subject->replica, http_request_body(call->exchange), &zxid, &error);
    if (result != RESTORE_DONE) {
        command_fail(call, result == RESTORE_REFUSED ? STATUS_CONFLICT : STATUS_BAD_REQUEST,
                     error.text);
        return;
    }
    log_info("the restore was asked for by %s", address_text(&call->exchange->client.peer).text);
    call->console->next_restore_ms = next_turn_ms(call);
    json_put_number(call->answer, "last_zxid", zxid);
}
