#include "io/operate/admin/commands.h"

#include "core/settings/settings.h"
#include "io/operate/status/listings.h"
#include "io/operate/status/metrics.h"
#include "io/operate/status/quotas.h"
#include "io/operate/status/session_order.h"
#include "io/server/reactor/reactor_group.h"

#include <errno.h>
#include <inttypes.h>

void command_fail(struct command_call *call, enum http_status status, const char *why)
{
    call->exchange->status = status;
    json_put_text(call->answer, "error", why);
}

void command_refuse(struct command_call *call, const char *who)
{
    const char *cause = call->viewer->is_authenticated ? "Not authorized"
                        : call->exchange->client.authorization != NULL
                            ? "Not authenticated"
                            : "Auth info is missing for the command";
    call->exchange->status =
        call->viewer->is_authenticated ? STATUS_FORBIDDEN : STATUS_UNAUTHORIZED;
    json_put(call->answer, "error", json_format("%s: it is for %s", cause, who));
}

void command_note_left_out(struct command_call *call)
{
    json_put_text(call->answer, "left_out", LEFT_OUT_TEXT);
}

bool command_take_number(struct command_call *call, const char *name, int64_t most, int64_t *out)
{
    const char *text = http_parameter(call->exchange, name);
    if (text == NULL)
        return true;
    char *end = NULL;
    errno = 0;
    *out = strtoll(text, &end, 10);
    if (end > text && *end == 0 && errno == 0 && *out >= 0 && *out <= most)
        return true;
    call->exchange->status = STATUS_BAD_REQUEST;
    json_put(call->answer, "error",
             json_format("%s is a whole number from 0 to %" PRId64, name, most));
    return false;
}

bool command_take_session(struct command_call *call, int64_t *out)
{
    const char *text = http_parameter(call->exchange, "session");
    if (text == NULL || session_id_parse(text, out))
        return true;
    command_fail(call, STATUS_BAD_REQUEST, "session is an id, such as 0x100000a2f3c0000");
    return false;
}

static void command_nothing(struct command_call *call)
{
    (void)call;
}

static void command_configuration(struct command_call *call)
{
    const struct settings *s = call->server->settings;
    char *data = data_folder_path(s->storage.data_dir);
    char *log = data_folder_path(s->storage.data_log_dir);
    json_put_number(call->answer, "client_port",
                    reactor_group_port(call->server->reactor_group, false));
    if (viewer_may_ask(call->viewer, "conf")) {
        json_put_text(call->answer, "data_dir", data);
        json_put_text(call->answer, "data_log_dir", log);
    } else {
        command_note_left_out(call);
    }
    json_put_number(call->answer, "tick_time", s->tick_ms);
    json_put_number(call->answer, "max_client_cnxns",
                    settings_current(s)->client.max_connections_per_address);
    json_put_number(call->answer, "min_session_timeout", s->session.min_timeout_ms);
    json_put_number(call->answer, "max_session_timeout", s->session.max_timeout_ms);
    json_put_number(call->answer, "server_id", s->my_id);
    json_put_number(call->answer, "client_port_listen_backlog",
                    s->client.listen_backlog > 0 ? s->client.listen_backlog : -1);
    free(data);
    free(log);
}

static void command_dirs(struct command_call *call)
{
    json_put_number(call->answer, "datadir_size", call->stats->host.sizes.snapshot_dir_bytes);
    json_put_number(call->answer, "logdir_size", call->stats->host.sizes.log_dir_bytes);
}

static void put_entry(void *object, const char *name, const char *value)
{
    json_put_text(object, name, value);
}

static void command_environment(struct command_call *call)
{
    each_environment_entry(put_entry, call->answer);
}

static void command_system_properties(struct command_call *call)
{
    const struct settings *s = call->server->settings;
    for (size_t i = 0; i < s->system_property_count; i++)
        json_put_text(call->answer, s->system_properties[i].name, s->system_properties[i].value);
}

static void command_initial_configuration(struct command_call *call)
{
    json_put_text(call->answer, "initial_configuration",
                  call->server->settings->initial_config_text);
}

static void command_get_trace_mask(struct command_call *call)
{
    json_put_number(call->answer, "tracemask", LOAD_RELAXED(call->server->trace_mask));
}

static void command_set_trace_mask(struct command_call *call)
{
    const char *text = http_parameter(call->exchange, "traceMask");
    char *end = NULL;
    errno = 0;
    int64_t mask = text != NULL ? strtoll(text, &end, 10) : 0;
    if (text == NULL || end == text || *end != 0 || errno != 0) {
        json_put(call->answer, "error",
                 json_format("setTraceMask requires long traceMask argument%s%s",
                             text != NULL ? ", got " : "", text != NULL ? text : ""));
        return;
    }
    STORE_RELAXED(call->server->trace_mask, mask);
    json_put_number(call->answer, "tracemask", mask);
}

static void command_is_read_only(struct command_call *call)
{
    json_put_flag(call->answer, "read_only", call->stats->consensus.serving == SERVING_READ_ONLY);
}

static void command_last_snapshot(struct command_call *call)
{
    const struct snapshot_info *last = &call->stats->disk.last_snapshot;
    json_put(call->answer, "zxid", json_format("%" PRIx64, last->zxid));
    json_put_number(call->answer, "timestamp", last->zxid < 0 ? -1 : last->wall_ms / 1000);
}

static void put_metric(void *object, const char *name, const char *value, bool is_number)
{
    json_t *number = is_number ? json_loads(value, JSON_DECODE_ANY, NULL) : NULL;
    json_put(object, name, number != NULL ? number : json_text(slice_text(value)));
}

static void command_monitor(struct command_call *call)
{
    bool hides_quotas = stats_add_quotas(call->stats, call->server, call->viewer);
    if (viewer_filter_namespaces(call->viewer, call->server, call->stats) || hides_quotas)
        command_note_left_out(call);
    metrics_each_flat(call->stats, put_metric, call->answer);
}

static void command_server_stats(struct command_call *call)
{
    const struct server_stats *r = call->stats;
    json_put_text(call->answer, "version", full_version);
    command_is_read_only(call);
    json_t *stats = json_put(call->answer, "server_stats", json_object());
    json_put_number(stats, "packets_sent", r->clients.shard.packets_sent);
    json_put_number(stats, "packets_received", r->clients.shard.packets_received);
    json_put_number(stats, "fsync_threshold_exceed_count", r->disk.slow_fsyncs);
    json_put_number(stats, "auth_failed_count", r->clients.shard.auth_failures);
    json_put_number(stats, "min_latency", r->latency_us.least / 1000);
    json_put(stats, "avg_latency", json_real(mean_ms(&r->latency_us)));
    json_put_number(stats, "max_latency", r->latency_us.most / 1000);
    json_put_number(stats, "outstanding_requests", r->clients.outstanding);
    json_put_number(stats, "last_processed_zxid", r->zxid);
    json_put_number(stats, "data_dir_size", r->host.sizes.snapshot_dir_bytes);
    json_put_number(stats, "log_dir_size", r->host.sizes.log_dir_bytes);
    json_put_text(stats, "server_state", mode_name(r->consensus.serving));
    json_put_number(stats, "num_alive_client_connections", r->clients.connections);
    json_put_number(stats, "uptime", r->consensus.broadcasting_ms);
    json_put_flag(stats, "provider_null", false);
    if (stats_is_leader(r)) {
        struct summary sizes = stats_proposal_sizes(r);
        json_t *proposals = json_put(call->answer, "proposal_stats", json_object());
        json_put_number(proposals, "last_buffer_size", sizes.last);
        json_put_number(proposals, "min_buffer_size", sizes.least);
        json_put_number(proposals, "max_buffer_size", sizes.most);
    }
    json_put_number(call->answer, "node_count", stats_node_count(r));
}

static void command_stats(struct command_call *call)
{
    command_server_stats(call);
    command_put_connections(call, true);
}

static void command_stat_reset(struct command_call *call)
{
    reactor_group_reset_statistics(call->server->reactor_group);
}

static void command_connection_stat_reset(struct command_call *call)
{
    reactor_group_reset_connection_statistics(call->server->reactor_group);
}

enum {
    MOST_NAMES = 3,
    EVEN_UNSERVING = 1,
    BY_POST = 2,
    ACTS_ANY_TIME = BY_POST | EVEN_UNSERVING,
    AUDITED = 4,               /* as every command with ACCESS_OPERATORS is */
    AUDITED_FOR_OPERATORS = 8, /* to whom it shows more than to a client */
};

/* Operators may run every command. This says who else may. */
enum access {
    ACCESS_OPERATORS,
    ACCESS_AS_WORD, /* whoever could send its last name to the client port, as a four-letter word */
    ACCESS_FILTERED, /* anyone, but the command asks the viewer what it may show */
    ACCESS_OPEN,     /* anyone: health and figures */
};

struct command {
    const char *names[MOST_NAMES];
    enum access access;
    enum request_queue queue; /* QUEUE_MONITORS gets the host figures */
    unsigned flags;
    void (*run)(struct command_call *call);
};

static const struct command commands[] = {
    {{"cancel_drain"}, ACCESS_OPERATORS, QUEUE_ACTIONS, ACTS_ANY_TIME, command_cancel_drain},
    {{"changes"}, ACCESS_OPERATORS, QUEUE_TRANSFERS, 0, command_changes},
    {{"configuration", "conf", "config"}, ACCESS_FILTERED, QUEUE_QUICK, 0, command_configuration},
    {{"connection_stat_reset", "crst"},
     ACCESS_AS_WORD,
     QUEUE_LISTS,
     AUDITED,
     command_connection_stat_reset},
    {{"connections", "cons"}, ACCESS_OPERATORS, QUEUE_LISTS, 0, command_connections},
    {{"dirs"}, ACCESS_OPEN, QUEUE_MONITORS, 0, command_dirs},
    {{"drain"}, ACCESS_OPERATORS, QUEUE_ACTIONS, ACTS_ANY_TIME, command_drain},
    {{"dump"}, ACCESS_FILTERED, QUEUE_LISTS, AUDITED_FOR_OPERATORS, command_dump},
    {{"environment", "env", "envi"},
     ACCESS_AS_WORD,
     QUEUE_QUICK,
     EVEN_UNSERVING | AUDITED_FOR_OPERATORS,
     command_environment},
    {{"evict"}, ACCESS_OPERATORS, QUEUE_ACTIONS, BY_POST, command_evict},
    {{"export"}, ACCESS_OPERATORS, QUEUE_TRANSFERS, 0, command_export},
    {{"get_trace_mask", "gtmk"}, ACCESS_OPEN, QUEUE_QUICK, EVEN_UNSERVING, command_get_trace_mask},
    /* Digests would confirm a guess at the data of a node that the caller may not read. */
    {{"hash"}, ACCESS_AS_WORD, QUEUE_QUICK, AUDITED_FOR_OPERATORS, command_hash},
    {{"initial_configuration", "icfg"},
     ACCESS_OPERATORS,
     QUEUE_QUICK,
     0,
     command_initial_configuration},
    {{"is_read_only", "isro"}, ACCESS_OPEN, QUEUE_QUICK, 0, command_is_read_only},
    {{"last_snapshot", "lsnp"}, ACCESS_OPEN, QUEUE_QUICK, 0, command_last_snapshot},
    {{"leader", "lead"}, ACCESS_OPEN, QUEUE_QUICK, 0, command_leader},
    {{"log_level"}, ACCESS_OPERATORS, QUEUE_QUICK, EVEN_UNSERVING, command_log_level},
    {{"membership"}, ACCESS_OPEN, QUEUE_QUICK, EVEN_UNSERVING, command_membership},
    {{"monitor", "mntr"}, ACCESS_FILTERED, QUEUE_MONITORS, 0, command_monitor},
    /* Nothing that `observers` shows accumulates. */
    {{"observer_connection_stat_reset", "orst"}, ACCESS_OPEN, QUEUE_QUICK, 0, command_nothing},
    {{"observers", "obsr"}, ACCESS_OPEN, QUEUE_QUICK, 0, command_observers},
    {{"restore", "rest"}, ACCESS_OPERATORS, QUEUE_TRANSFERS, BY_POST, command_restore},
    {{"ruok"}, ACCESS_OPEN, QUEUE_QUICK, 0, command_nothing},
    {{"server_stats", "srvr"}, ACCESS_OPEN, QUEUE_MONITORS, 0, command_server_stats},
    {{"sessions"}, ACCESS_OPERATORS, QUEUE_LISTS, EVEN_UNSERVING, command_sessions},
    {{"set_log_level"}, ACCESS_OPERATORS, QUEUE_QUICK, ACTS_ANY_TIME, command_set_log_level},
    {{"set_trace_mask", "stmk"},
     ACCESS_AS_WORD,
     QUEUE_QUICK,
     EVEN_UNSERVING | AUDITED,
     command_set_trace_mask},
    {{"shed_connections", "shed"},
     ACCESS_OPERATORS,
     QUEUE_ACTIONS,
     BY_POST,
     command_shed_connections},
    {{"snapshot", "snap"}, ACCESS_FILTERED, QUEUE_TRANSFERS, AUDITED, command_snapshot},
    {{"stat_reset", "srst"}, ACCESS_AS_WORD, QUEUE_QUICK, AUDITED, command_stat_reset},
    {{"stats", "stat"}, ACCESS_FILTERED, QUEUE_MONITORS, AUDITED_FOR_OPERATORS, command_stats},
    {{"system_properties", "sysp"},
     ACCESS_OPERATORS,
     QUEUE_QUICK,
     EVEN_UNSERVING,
     command_system_properties},
    {{"top"}, ACCESS_OPERATORS, QUEUE_LISTS, EVEN_UNSERVING, command_top},
    {{"voting_view"}, ACCESS_OPEN, QUEUE_QUICK, 0, command_voting_view},
    {{"watch_summary", "wchs"}, ACCESS_OPEN, QUEUE_LISTS, 0, command_watch_summary},
    {{"watches", "wchc"}, ACCESS_FILTERED, QUEUE_LISTS, AUDITED_FOR_OPERATORS, command_watches},
    {{"watches_by_path", "wchp"},
     ACCESS_FILTERED,
     QUEUE_LISTS,
     AUDITED_FOR_OPERATORS,
     command_watches_by_path},
    {{"zabstate"}, ACCESS_OPEN, QUEUE_QUICK, EVEN_UNSERVING, command_zabstate},
};

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++) {
        for (size_t n = 0; n < MOST_NAMES && commands[i].names[n] != NULL; n++) {
            if (strcmp(commands[i].names[n], name) == 0)
                return &commands[i];
        }
    }
    return NULL;
}

const char *command_name_at(size_t index)
{
    return index < ARRAY_COUNT(commands) ? commands[index].names[0] : NULL;
}

enum request_queue command_queue(const char *name)
{
    const struct command *command = find_command(name);
    return command != NULL ? command->queue : QUEUE_QUICK;
}

const char *command_url(const struct console *console, const struct http_client *client)
{
    return client->is_local ? "/commands" : console->server->settings->admin.command_url;
}

static void put_index(const char *url, struct http_exchange *exchange)
{
    exchange->content_type = "text/html; charset=utf-8";
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++) {
        const char *name = commands[i].names[0];
        buffer_printf(&exchange->body, "<a href=\"%s/%s\">%s</a><br/>\n", url, name, name);
    }
}

static bool may_run(const struct command *command, const struct viewer *viewer)
{
    if (command->access == ACCESS_AS_WORD) {
        size_t last = MOST_NAMES - 1;
        while (command->names[last] == NULL)
            last--;
        return viewer_may_ask(viewer, command->names[last]);
    }
    return command->access != ACCESS_OPERATORS || viewer->is_operator;
}

static bool is_audited(const struct command *command, const struct viewer *viewer)
{
    return command->access == ACCESS_OPERATORS || (command->flags & AUDITED) != 0 ||
           (viewer->is_operator && (command->flags & AUDITED_FOR_OPERATORS) != 0);
}

static void run_known(const struct command *command, struct command_call *call)
{
    bool by_post = (command->flags & BY_POST) != 0;
    if (call->exchange->is_post != by_post) {
        http_add_header(call->exchange, "Allow", by_post ? "POST" : "GET, HEAD");
        command_fail(call, STATUS_WRONG_METHOD,
                     by_post ? "This command takes POST" : "This command takes GET");
        return;
    }
    if (!may_run(command, call->viewer)) {
        command_refuse(call, "operators");
        return;
    }
    call->stats = stats_collect(call->server);
    if (command->queue == QUEUE_MONITORS)
        stats_add_host(call->stats, call->server);
    /* ZooKeeper says this with 200, which would pass for a backup or an action that was done. */
    bool must_fail = command->queue == QUEUE_TRANSFERS || command->queue == QUEUE_ACTIONS;
    enum http_status unserved = must_fail ? STATUS_UNAVAILABLE : STATUS_OK;
    if (call->stats->consensus.serving == SERVING_NOTHING && !(command->flags & EVEN_UNSERVING))
        command_fail(call, unserved, NOT_SERVING_TEXT);
    else
        command->run(call);
    stats_free(call->stats);
}

void command_run(struct console *console, const char *name, struct http_exchange *exchange)
{
    if (name[0] == 0) {
        put_index(command_url(console, &exchange->client), exchange);
        return;
    }
    const struct command *command = find_command(name);
    struct viewer viewer = viewer_of(console->server, &exchange->client);
    struct command_call call = {console, console->server, exchange, &viewer, NULL, json_object()};
    if (command == NULL)
        json_put(call.answer, "error", json_format("Unknown command: %s", name));
    else
        run_known(command, &call);
    if (command != NULL && is_audited(command, &viewer)) {
        bool failed =
            exchange->status != STATUS_OK || json_object_get(call.answer, "error") != NULL;
        viewer_audit(&viewer, console->server, exchange, command->names[0], !failed);
    }
    viewer_free(&viewer);
    if (call.answer == NULL)
        return;
    json_put_text(call.answer, "command", command != NULL ? command->names[0] : name);
    if (json_object_get(call.answer, "error") == NULL)
        json_put(call.answer, "error", json_null());
    http_answer_json(exchange, call.answer);
}
