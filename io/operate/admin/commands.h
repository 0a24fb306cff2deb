/* commands.h: the admin commands, ZooKeeper's and our own.
 *
 * Thread: the queue that command_queue names, unless a function says otherwise. */
#pragma once

#include "io/http/json.h"
#include "io/operate/status/queues.h"
#include "io/operate/status/viewer.h"

/* What the commands work on. */
struct console {
    struct server_parts *server;
    /* When each is next allowed. Operators are rate-limited apart from other callers. */
    int64_t next_operator_snapshot_ms;
    int64_t next_reader_snapshot_ms;
    int64_t next_restore_ms;
};

struct command_call {
    struct console *console;
    struct server_parts *server;
    struct http_exchange *exchange;
    const struct viewer *viewer;
    struct server_stats *stats;
    json_t *answer; /* a command that has streamed its answer frees this and leaves NULL */
};

/* Any thread. On the operator socket it does not depend on the settings. */
const char *command_url(const struct console *console, const struct http_client *client);
/* Any thread. `name` is what follows the command URL and its slash; empty for the index. */
enum request_queue command_queue(const char *name);
/* Any thread. The main name of each command, then NULL. */
const char *command_name_at(size_t index);
void command_run(struct console *console, const char *name, struct http_exchange *exchange);
void command_fail(struct command_call *call, enum http_status status, const char *why);
/* Fails the call with 401 or 403. `who` is whom the command is for. */
void command_refuse(struct command_call *call, const char *who);
void command_note_left_out(struct command_call *call);
/* These two leave `*out` alone if the query has no such parameter. If it is malformed they fail the
 * call and return false. */
bool command_take_number(struct command_call *call, const char *name, int64_t most, int64_t *out);
bool command_take_session(struct command_call *call, int64_t *out);

/* command_actions.c */
void command_cancel_drain(struct command_call *call);
void command_drain(struct command_call *call);
void command_evict(struct command_call *call);
void command_log_level(struct command_call *call);
void command_set_log_level(struct command_call *call);
void command_shed_connections(struct command_call *call);

/* command_clients.c */
void command_sessions(struct command_call *call);
void command_top(struct command_call *call);

/* command_lists.c */
void command_put_connections(struct command_call *call, bool brief);
void command_connections(struct command_call *call);
void command_dump(struct command_call *call);
void command_hash(struct command_call *call);
void command_watch_summary(struct command_call *call);
void command_watches(struct command_call *call);
void command_watches_by_path(struct command_call *call);

/* command_ensemble.c */
void command_leader(struct command_call *call);
void command_membership(struct command_call *call);
void command_observers(struct command_call *call);
void command_voting_view(struct command_call *call);
void command_zabstate(struct command_call *call);
/* "host:port", with an IPv6 address in brackets; empty for no port. */
json_t *json_address(const char *host, int32_t port);

/* command_history.c */
void command_changes(struct command_call *call);
void command_export(struct command_call *call);

/* command_backup.c */
void command_snapshot(struct command_call *call);
void command_restore(struct command_call *call);
/* Any thread that has no loop of ours. Whether this client could restore. */
bool console_may_restore(const struct console *console, const struct http_client *client);
