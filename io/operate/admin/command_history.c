/* command_history.c: export and changes, which stream the records of storage/subtree/record.h.
 * The tool sorts and folds them, so the server holds no more than one batch. */
#include "io/operate/admin/commands.h"

#include "core/settings/settings.h"
#include "core/tree/path.h"
#include "io/os/clock.h"
#include "storage/subtree/read.h"

#include <errno.h>
#include <unistd.h>

enum {
    LOG_PATIENCE_MS = 10000,
    LOG_POLL_US = 2000,
};

/* -1 if it is not given. */
static bool read_number(struct command_call *call, const char *name, int base, int64_t *out)
{
    const char *text = http_parameter(call->exchange, name);
    *out = -1;
    if (text == NULL)
        return true;
    char *end;
    errno = 0;
    *out = strtoll(text, &end, base);
    return end > text && *end == 0 && errno == 0 && *out >= 0;
}

static bool send_records(void *exchange, struct slice records)
{
    return http_stream(exchange, records);
}

/* Returns the present tree, or NULL if the call has failed. */
static struct tree_pin *begin_query(struct command_call *call, struct subtree_query *query)
{
    *query = (struct subtree_query){
        .top = slice_text(http_parameter(call->exchange, "path")),
        .later_sequences = http_parameter(call->exchange, "later_sequences") != NULL,
        .sink = send_records,
        .context = call->exchange,
    };
    if (!path_is_valid(query->top) || !read_number(call, "zxid", 16, &query->at.zxid) ||
        !read_number(call, "time", 10, &query->at.time_ms) ||
        (query->at.zxid >= 0 && query->at.time_ms >= 0)) {
        command_fail(call, STATUS_BAD_REQUEST,
                     "This command takes a path, and at most one of a zxid in hexadecimal and a "
                     "time in milliseconds");
        return NULL;
    }
    int64_t now_ms = clock_wall_ms();
    struct tree_pin *pin = replica_pin(call->server->replica);
    if (pin == NULL)
        command_fail(call, STATUS_UNAVAILABLE, NOT_SERVING_TEXT);
    else
        query->present = (struct moment){tree_pin_state(pin)->zxid, now_ms};
    return pin;
}

/* False for a HEAD, whose answer is then complete. */
static bool begin_stream(struct command_call *call)
{
    json_decref(call->answer);
    call->answer = NULL;
    call->exchange->content_type = "application/octet-stream";
    return !call->exchange->is_head;
}

static void note_durable_zxid(void *zxid, const struct replica_stats *stats)
{
    *(int64_t *)zxid = stats->durable_zxid;
}

/* A member applies what a quorum has logged, which may be before its own log has it. */
static bool await_log(struct command_call *call, int64_t zxid)
{
    for (int64_t until_ms = clock_now_ms() + LOG_PATIENCE_MS; clock_now_ms() < until_ms;) {
        int64_t durable_zxid;
        replica_inspect(call->server->replica, note_durable_zxid, &durable_zxid);
        if (durable_zxid >= zxid || zxid_counter(zxid) == 0)
            return true;
        usleep(LOG_POLL_US);
    }
    command_fail(call, STATUS_UNAVAILABLE, "This member's log is too far behind its tree");
    return false;
}

void command_export(struct command_call *call)
{
    struct subtree_query query;
    struct tree_pin *pin = begin_query(call, &query);
    if (pin == NULL)
        return;
    bool is_present =
        query.at.time_ms < 0 && (query.at.zxid < 0 || query.at.zxid == query.present.zxid);
    if (is_present && begin_stream(call))
        subtree_read_pinned(pin, call->server->settings->tree, &query);
    replica_unpin(call->server->replica, pin);
    if (!is_present && await_log(call, query.present.zxid) && begin_stream(call))
        subtree_read_state(replica_storage(call->server->replica), &query);
}

void command_changes(struct command_call *call)
{
    struct subtree_query query;
    struct tree_pin *pin = begin_query(call, &query);
    if (pin == NULL)
        return;
    replica_unpin(call->server->replica, pin);
    bool start_only = http_parameter(call->exchange, "start_only") != NULL;
    if (await_log(call, query.present.zxid) && begin_stream(call))
        (start_only ? subtree_read_start
                    : subtree_read_changes)(replica_storage(call->server->replica), &query);
}
