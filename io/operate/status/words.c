#include "io/operate/status/words.h"

#include "core/settings/settings.h"
#include "io/operate/status/listings.h"
#include "io/operate/status/metrics.h"
#include "io/operate/status/quotas.h"
#include "io/operate/status/word_lists.h"
#include "io/server/reactor/reactor_group.h"

#include <inttypes.h>

/* As Java prints a double: 0.0, 2.8012. */
static void put_mean_ms(struct buffer *out, const struct summary *microseconds)
{
    buffer_printf(out, "%.4f", mean_ms(microseconds));
    while (out->data[out->size - 1] == '0' && out->data[out->size - 2] != '.')
        out->size--;
}

static void put_server(struct word_call *call, bool with_clients)
{
    const struct server_stats *r = call->stats;
    struct buffer *out = call->out;
    buffer_printf(out, "Zookeeper version: %s\n", full_version);
    if (r->consensus.serving == SERVING_READ_ONLY)
        buffer_printf(out, "READ-ONLY mode; serving only read-only clients\n");
    if (with_clients) {
        buffer_printf(out, "Clients:\n");
        put_connection_lines(call, true);
    }
    buffer_printf(out, "Latency min/avg/max: %" PRId64 "/", r->latency_us.least / 1000);
    put_mean_ms(out, &r->latency_us);
    buffer_printf(out,
                  "/%" PRId64 "\nReceived: %" PRId64 "\nSent: %" PRId64 "\nConnections: %" PRId64
                  "\nOutstanding: %" PRId64 "\nZxid: 0x%" PRIx64 "\nMode: %s\nNode count: %" PRId64
                  "\n",
                  r->latency_us.most / 1000, r->clients.shard.packets_received,
                  r->clients.shard.packets_sent, r->clients.connections, r->clients.outstanding,
                  r->zxid, mode_name(r->consensus.serving), stats_node_count(r));
    if (stats_is_leader(r)) {
        struct summary sizes = stats_proposal_sizes(r);
        buffer_printf(out, "Proposal sizes last/min/max: %" PRId64 "/%" PRId64 "/%" PRId64 "\n",
                      sizes.last, sizes.least, sizes.most);
    }
}

static void answer_srvr(struct word_call *call)
{
    put_server(call, false);
}

static void answer_stat(struct word_call *call)
{
    put_server(call, true);
}

static void answer_ruok(struct word_call *call)
{
    buffer_printf(call->out, "imok");
}

static void answer_isro(struct word_call *call)
{
    enum serving_mode mode = server_mode(call->server, NULL);
    if (mode == SERVING_NOTHING)
        buffer_printf(call->out, "null");
    else
        buffer_printf(call->out, "%s", mode == SERVING_READ_ONLY ? "ro" : "rw");
}

static void put_member_conf(struct word_call *call)
{
    const struct settings *s = call->server->settings;
    const struct membership *membership = call->stats->consensus.membership;
    const struct member *me = membership_find(membership, s->my_id);
    buffer_printf(call->out, "initLimit=%d\nsyncLimit=%d\nelectionAlg=3\n",
                  s->quorum.init_limit_ticks, s->quorum.sync_limit_ticks);
    if (me == NULL) /* removed, and still running on the ports that it had */
        me = membership_find(s->membership, s->my_id);
    if (me != NULL) {
        buffer_printf(call->out, "electionPort=%d\nquorumPort=%d\npeerType=%d\n",
                      me->addresses[0].election_port, me->addresses[0].quorum_port, me->observer);
    }
    buffer_printf(call->out, "membership: \n");
    membership_format(membership, call->out);
}

static void answer_conf(struct word_call *call)
{
    const struct settings *s = call->server->settings;
    const struct storage_sizes *sizes = &call->stats->host.sizes;
    char *data = data_folder_path(s->storage.data_dir);
    char *log = data_folder_path(s->storage.data_log_dir);
    buffer_printf(call->out,
                  "clientPort=%d\nsecureClientPort=%d\ndataDir=%s\ndataDirSize=%" PRId64
                  "\ndataLogDir=%s\ndataLogSize=%" PRId64
                  "\ntickTime=%d\nmaxClientCnxns=%d\nminSessionTimeout=%d\nmaxSessionTimeout=%d"
                  "\nclientPortListenBacklog=%d\nserverId=%" PRId64 "\n",
                  reactor_group_port(call->server->reactor_group, false),
                  reactor_group_port(call->server->reactor_group, true), data,
                  sizes->snapshot_dir_bytes, log, sizes->log_dir_bytes, s->tick_ms,
                  settings_current(s)->client.max_connections_per_address,
                  s->session.min_timeout_ms, s->session.max_timeout_ms,
                  s->client.listen_backlog > 0 ? s->client.listen_backlog : -1, s->my_id);
    free(data);
    free(log);
    if (!s->standalone)
        put_member_conf(call);
}

static void put_assignment(void *context, const char *name, const char *value)
{
    buffer_printf(context, "%s=%s\n", name, value);
}

static void answer_envi(struct word_call *call)
{
    buffer_printf(call->out, "Environment:\n");
    each_environment_entry(put_assignment, call->out);
}

static void put_metric(void *context, const char *name, const char *value, bool is_number)
{
    (void)is_number;
    buffer_printf(context, "zk_%s\t%s\n", name, value);
}

static void answer_mntr(struct word_call *call)
{
    stats_add_quotas(call->stats, call->server, NULL);
    metrics_each_flat(call->stats, put_metric, call->out);
}

static void answer_dirs(struct word_call *call)
{
    const struct storage_sizes *sizes = &call->stats->host.sizes;
    buffer_printf(call->out, "datadir_size: %" PRId64 "\nlogdir_size: %" PRId64 "\n",
                  sizes->snapshot_dir_bytes, sizes->log_dir_bytes);
}

static void answer_srst(struct word_call *call)
{
    reactor_group_reset_statistics(call->server->reactor_group);
    buffer_printf(call->out, "Server stats reset.\n");
}

static void answer_crst(struct word_call *call)
{
    reactor_group_reset_connection_statistics(call->server->reactor_group);
    buffer_printf(call->out, "Connection stats reset.\n");
}

static void answer_gtmk(struct word_call *call)
{
    buffer_printf(call->out, "%" PRId64, LOAD_RELAXED(call->server->trace_mask));
}

static void answer_stmk(struct word_call *call)
{
    STORE_RELAXED(call->server->trace_mask, call->argument);
    buffer_printf(call->out, "%" PRId64, call->argument);
}

/* Tools ask this before they send a credential, so that they need not guess at a port. */
static void answer_admn(struct word_call *call)
{
    const struct admin_settings *s = &call->server->settings->admin;
    const union address *bound = &call->server->admin_address;
    if (bound->any.sa_family == AF_UNSPEC) {
        buffer_printf(call->out, "Port: none\n");
        return;
    }
    const char *tls = s->port_unification ? "optional" : "no";
    buffer_printf(call->out, "Port: %u\nAddress: %s\nTLS: %s\nCommands: %s\n", address_port(bound),
                  address_host_text(bound).text, s->force_https ? "required" : tls, s->command_url);
    buffer_printf(call->out, "Instance: %s\n", call->server->instance);
}

static const struct word words[] = {
    {"ruok", WORD_QUICK, false, answer_ruok},   {"isro", WORD_QUICK, false, answer_isro},
    {"envi", WORD_QUICK, false, answer_envi},   {"gtmk", WORD_QUICK, false, answer_gtmk},
    {"stmk", WORD_QUICK, false, answer_stmk},   {"srvr", WORD_QUICK, true, answer_srvr},
    {"srst", WORD_QUICK, true, answer_srst},    {"hash", WORD_QUICK, true, answer_hash},
    {"mntr", WORD_MONITORS, true, answer_mntr}, {"conf", WORD_MONITORS, true, answer_conf},
    {"dirs", WORD_MONITORS, true, answer_dirs}, {"stat", WORD_MONITORS, true, answer_stat},
    {"cons", WORD_LISTS, true, answer_cons},    {"crst", WORD_LISTS, true, answer_crst},
    {"wchs", WORD_LISTS, true, answer_wchs},    {"wchc", WORD_LISTS, true, answer_wchc},
    {"wchp", WORD_LISTS, true, answer_wchp},    {"dump", WORD_LISTS, true, answer_dump},
    {"wtop", WORD_LISTS, true, answer_wtop},    {"admn", WORD_QUICK, false, answer_admn},
};

const struct word *word_find(const char *letters)
{
    for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
        if (strcmp(words[i].letters, letters) == 0)
            return &words[i];
    }
    return NULL;
}

/* Damaged files are set aside only at start, so a server that has none need not look again. */
static bool measures_damage(const struct word *word, const struct server_parts *server)
{
    return word->put == answer_srvr && LOAD_RELAXED(server->had_damaged_aside);
}

enum word_cost word_cost_now(const struct word *word, const struct server_parts *server)
{
    return measures_damage(word, server) ? WORD_MONITORS : word->cost;
}

void word_answer(const struct word *word, struct server_parts *server, int64_t argument,
                 struct buffer *out)
{
    bool comes_with_wchp =
        word->put == answer_wtop && settings_word_allowed(server->settings, "wchp");
    if (comes_with_wchp || word->put == answer_admn ||
        settings_word_allowed(server->settings, word->letters))
        word_answer_operator(word, server, argument, out);
    else
        buffer_printf(out, "%s is not executed because it is not in the whitelist.\n",
                      word->letters);
}

void word_answer_operator(const struct word *word, struct server_parts *server, int64_t argument,
                          struct buffer *out)
{
    struct word_call call = {server, NULL, argument, out};
    if (!word->needs_service) {
        word->put(&call);
        return;
    }
    call.stats = stats_collect(server);
    if (word->cost == WORD_MONITORS)
        stats_add_host(call.stats, server);
    if (call.stats->consensus.serving == SERVING_NOTHING)
        buffer_printf(out, NOT_SERVING_TEXT "\n");
    else
        word->put(&call);
    /* Last, and in srvr only, so that programs which know ZooKeeper's answers still find them. */
    if (word->put == answer_srvr)
        condition_put(&call.stats->condition, out);
    if (word->put == answer_srvr && reactor_group_is_draining(server->reactor_group))
        buffer_printf(out, "Draining: %" PRId64 " sessions to move\n",
                      call.stats->clients.sessions_to_move);
    int64_t aside_bytes = measures_damage(word, server) ? subject_measure_damage(server) : 0;
    if (aside_bytes > 0)
        buffer_printf(out, "Bytes set aside: %" PRId64 "\n", aside_bytes);
    stats_free(call.stats);
}
