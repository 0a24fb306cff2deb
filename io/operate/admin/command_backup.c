/* command_backup.c: snapshot and restore. */
#include "io/operate/admin/commands.h"

#include "core/settings/settings.h"
#include "io/os/clock.h"
#include "storage/snapshot.h"

#include <inttypes.h>
#include <strings.h>

bool console_may_restore(const struct console *console, const struct http_client *client)
{
    const struct settings *s = console->server->settings;
    if (!s->admin.restore_enabled || !s->standalone)
        return false;
    struct viewer viewer = viewer_of(console->server, client);
    bool is_operator = viewer.is_operator;
    viewer_free(&viewer);
    return is_operator;
}

static struct address_text sender(const struct command_call *call)
{
    const struct http_client *client = &call->exchange->client;
    return client->is_local ? (struct address_text){"an operator on this host"}
                            : address_text(&client->peer);
}

static bool is_available(struct command_call *call, bool enabled, int64_t not_before_ms)
{
    if (!enabled)
        command_fail(call, STATUS_UNAVAILABLE, "This command is turned off in the settings");
    else if (clock_now_ms() < not_before_ms)
        command_fail(call, STATUS_TOO_OFTEN, "Too soon: see admin.rateLimiterIntervalInMS");
    return call->exchange->status == STATUS_OK;
}

static int64_t next_turn_ms(const struct command_call *call)
{
    return clock_now_ms() + call->server->settings->admin.rate_limit_interval_ms;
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
    if (replica_snapshot(call->server->replica, &written, &error) < 0) {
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
static bool stream_snapshot(struct command_call *call, struct tree_pin *pin)
{
    json_decref(call->answer);
    call->answer = NULL;
    int64_t zxid = tree_pin_state(pin)->zxid;
    call->exchange->content_type = "application/octet-stream";
    add_header(call, "last_zxid", must_format("0x%" PRIx64, zxid));

    const struct snapshot_format format = {.digest = call->server->settings->prepare.digests,
                                           .last_zxid = true};
    struct error error;
    bool sent = !call->exchange->is_head &&
                snapshot_stream(pin, format, send_part, call->exchange, &error) == 0;
    log_info("%s a snapshot of zxid 0x%" PRIx64 " to %s", sent ? "sent" : "did not finish sending",
             zxid, sender(call).text);
    return sent;
}

/* The tree that is checked is the one that is sent. NULL if the call has failed. */
static struct tree_pin *pin_if_readable(struct command_call *call)
{
    struct reading at;
    if (!reading_begin(&at, call->server)) {
        command_fail(call, STATUS_UNAVAILABLE, NOT_SERVING_TEXT);
        return NULL;
    }
    if (call->viewer->is_authenticated && viewer_may_read_all(call->viewer, &at))
        return reading_end_pinned(&at);
    reading_end(&at);
    command_refuse(call, "operators, and for clients that may read every node");
    return NULL;
}

void command_snapshot(struct command_call *call)
{
    int64_t *next_ms = call->viewer->is_operator ? &call->console->next_operator_snapshot_ms
                                                 : &call->console->next_reader_snapshot_ms;
    if (!is_available(call, call->server->settings->admin.snapshot_enabled, *next_ms))
        return;
    struct tree_pin *pin = pin_if_readable(call);
    if (pin == NULL)
        return;
    const char *streaming = http_parameter(call->exchange, "streaming");
    bool to_client = streaming == NULL || strcasecmp(streaming, "true") == 0;
    bool sent = to_client && stream_snapshot(call, pin);
    replica_unpin(call->server->replica, pin);
    if (sent || (!to_client && write_snapshot(call)))
        *next_ms = next_turn_ms(call);
}

void command_restore(struct command_call *call)
{
    if (!is_available(call, call->server->settings->admin.restore_enabled,
                      call->console->next_restore_ms))
        return;
    int64_t zxid = 0;
    struct error error;
    enum restore_result result =
        replica_restore(call->server->replica, http_request_body(call->exchange), &zxid, &error);
    if (result != RESTORE_DONE) {
        __atomic_fetch_add(&call->server->failed_restores, 1, __ATOMIC_RELAXED);
        command_fail(call, result == RESTORE_REFUSED ? STATUS_CONFLICT : STATUS_BAD_REQUEST,
                     error.text);
        return;
    }
    log_info("the restore was asked for by %s", sender(call).text);
    call->console->next_restore_ms = next_turn_ms(call);
    json_put_number(call->answer, "last_zxid", zxid);
}
