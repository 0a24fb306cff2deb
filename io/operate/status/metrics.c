/* metrics.c: the list. A name that ZooKeeper has keeps its meaning and unit; ours begin paddock_.
 */
#include "io/operate/status/metrics.h"

#include "core/settings/settings.h"
#include "io/os/backend_choice.h"

#include <inttypes.h>
#include <stdio.h>

struct listing {
    metric_visitor *visit;
    void *context;
};

static void real(const struct listing *l, enum metric_kind kind, const char *name, double value,
                 const char *help)
{
    l->visit(l->context,
             &(struct metric){.kind = kind, .name = name, .help = help, .value = value});
}

static void gauge(const struct listing *l, const char *name, int64_t value, const char *help)
{
    real(l, METRIC_GAUGE, name, (double)value, help);
}

static void counter(const struct listing *l, const char *name, int64_t value, const char *help)
{
    real(l, METRIC_COUNTER, name, (double)value, help);
}

static void summary(const struct listing *l, const char *name, struct summary s, const char *help)
{
    l->visit(l->context,
             &(struct metric){
                 .kind = METRIC_SUMMARY, .name = name, .help = help, .summary = s, .per_unit = 1});
}

static void timing(const struct listing *l, const char *name, const struct histogram *us,
                   const char *help)
{
    l->visit(l->context, &(struct metric){.kind = METRIC_SUMMARY,
                                          .name = name,
                                          .help = help,
                                          .summary = us->summary,
                                          .histogram = us,
                                          .per_unit = 1000});
}

static void numbered(const struct listing *l, struct metric metric, int64_t number, double value)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, number);
    metric.label_value = slice_text(text);
    metric.value = value;
    l->visit(l->context, &metric);
}

static void list_clients(const struct listing *l, const struct server_stats *r)
{
    const struct reactor_figures *c = &r->clients;
    real(l, METRIC_GAUGE, "avg_latency", mean_ms(&r->latency_us), "Mean request time, ms.");
    gauge(l, "max_latency", r->latency_us.most / 1000, "Longest request time, ms.");
    gauge(l, "min_latency", r->latency_us.least / 1000, "Shortest request time, ms.");
    gauge(l, "packets_received", c->shard.packets_received, "Packets from clients.");
    gauge(l, "packets_sent", c->shard.packets_sent, "Packets to clients.");
    gauge(l, "num_alive_connections", c->connections, "Open client connections.");
    gauge(l, "outstanding_requests", c->outstanding, "Requests that wait for consensus.");
    gauge(l, "watch_count", c->watches.data + c->watches.children, "Watches on this member.");
    gauge(l, "local_sessions", c->local_sessions, "Connected sessions that began as local.");
    gauge(l, "auth_failed_count", c->shard.auth_failures, "Failed authentications.");
    counter(l, "ensemble_auth_success", c->shard.ensemble_names_accepted,
            "Clients that named this ensemble.");
    counter(l, "ensemble_auth_fail", c->shard.ensemble_names_refused,
            "Clients closed for naming another ensemble.");
    counter(l, "ensemble_auth_skip", c->shard.ensemble_names_unchecked,
            "Ensemble names that were empty, or had no ensembleAuthName to match.");
    counter(l, "connection_request_count",
            c->shard.connect_requests - c->shard.handshakes_throttled,
            "Requests to begin or resume a session, less the throttled ones.");
    counter(l, "connection_drop_count", c->shard.connections_dropped,
            "Connections that a client ended without closing its session.");
    counter(l, "connection_rejected", c->rejected, "Connections refused for a limit.");
    counter(l, "sessionless_connections_expired", c->handshakes_timed_out,
            "Connections closed for want of a handshake.");
    counter(l, "unsuccessful_handshake", c->tls_failures, "Connections that failed in TLS.");
    counter(l, "bytes_received_count", c->bytes_received, "Bytes from clients.");
    counter(l, "response_bytes", c->bytes_sent, "Bytes to clients.");
    counter(l, "watch_bytes", c->shard.event_bytes, "Bytes of watch events.");
    gauge(l, "last_client_response_size",
          c->shard.last_response_us != 0 ? c->shard.last_response_bytes : -1,
          "Bytes in the last reply or event, or -1.");
    timing(l, "readlatency", &c->shard.read_latency_us, "Time to answer a read, ms.");
    timing(l, "updatelatency", &c->shard.write_latency_us, "Time to answer a write, ms.");
    counter(l, "paddock_reads_total", c->shard.reads, "Reads and pings answered.");
    counter(l, "paddock_writes_total", c->shard.writes, "Writes answered.");
    counter(l, "paddock_watch_events_total", c->shard.events_sent, "Watch events sent.");
    counter(l, "paddock_namespace_omitted_total", c->shard.outside_namespaces,
            "Requests under a child of the root that the per-namespace figures leave out.");
    counter(l, "paddock_slow_readers_closed_total", c->shard.slow_readers_closed,
            "Connections closed because they did not read their replies.");
    gauge(l, "paddock_connected_sessions", c->sessions, "Sessions connected to this member.");
}

static void list_budgets(const struct listing *l, const struct reactor_figures *c)
{
    gauge(l, "paddock_output_bytes", c->output_bytes, "Unsent output, against its budget.");
    gauge(l, "paddock_output_budget_bytes", c->output_budget_bytes, "That budget.");
    gauge(l, "paddock_request_bytes", c->request_bytes,
          "Requests in progress, against their budget.");
    gauge(l, "paddock_request_budget_bytes", c->request_budget_bytes, "That budget.");
    counter(l, "paddock_budget_pauses_total", c->shard.budget_pauses,
            "Requests that waited for room in a budget.");
    counter(l, "paddock_output_budget_closed_total", c->shard.output_budget_closed,
            "Connections closed for the budget of unsent output.");
    counter(l, "paddock_request_budget_closed_total", c->shard.request_budget_closed,
            "Connections closed for the budget of requests in progress.");
    gauge(l, "paddock_stream_lag_entries", c->stream_lag_entries,
          "Commits and answers that the slowest reactor has yet to take.");
    counter(l, "paddock_lagging_watchers_closed_total", c->shard.lagging_watchers_closed,
            "Connections closed because their watches made a reactor lag.");
}

static void list_rate_limits(const struct listing *l, const struct server_stats *r)
{
    const struct reactor_figures *c = &r->clients;
    const struct rate_settings *rates = &r->settings->rates;
    gauge(l, "paddock_address_request_rate_limit", rates->requests_per_address,
          "paddock.requestsPerSecondPerAddress; 0 is unlimited.");
    gauge(l, "paddock_identity_request_rate_limit", rates->requests_per_identity,
          "paddock.requestsPerSecondPerIdentity; 0 is unlimited.");
    gauge(l, "paddock_address_connection_rate_limit", rates->connections_per_address,
          "paddock.connectionsPerSecondPerAddress; 0 is unlimited.");
    counter(l, "paddock_address_requests_delayed_total", c->shard.delayed_by_address,
            "Requests that waited for their address's rate limit.");
    counter(l, "paddock_identity_requests_delayed_total", c->shard.delayed_by_identity,
            "Requests that waited for their identity's rate limit.");
    counter(l, "paddock_connections_delayed_total", c->connections_delayed,
            "New connections that waited for their address's rate limit.");
    gauge(l, "paddock_rate_limited_connections", c->waiting_for_rate,
          "Connections with a request that now waits for a rate limit.");
    counter(l, "paddock_fair_share_waits_total", c->shard.delayed_by_share,
            "Times a connection waited because its address had its share of writes in progress.");
    counter(l, "paddock_handshakes_throttled_total", c->shard.handshakes_throttled,
            "Handshakes refused by connection_throttle_*.");
    real(l, METRIC_GAUGE, "connection_drop_probability", c->drop_probability,
         "The share of handshakes that connection_throttle_* refuses at random.");
}

static void list_quotas(const struct listing *l, const struct server_stats *r)
{
    static const struct metric families[] = {
        [QUOTA_COUNT_LIMIT] = {METRIC_GAUGE, "quota_count_limit_per_namespace",
                               "Nodes that the quotas under a child of the root allow, or -1."},
        [QUOTA_BYTES_LIMIT] = {METRIC_GAUGE, "quota_bytes_limit_per_namespace",
                               "Bytes that the quotas under a child of the root allow, or -1."},
        [QUOTA_COUNT_USAGE] = {METRIC_GAUGE, "quota_count_usage_per_namespace",
                               "Nodes that count against those quotas."},
        [QUOTA_BYTES_USAGE] = {METRIC_GAUGE, "quota_bytes_usage_per_namespace",
                               "Bytes that count against those quotas."},
        [QUOTA_EXCEEDED] = {METRIC_COUNTER, "quota_exceeded_error_per_namespace",
                            "Writes that this member, as leader, refused for a hard limit."},
    };
    for (size_t figure = 0; figure < ARRAY_COUNT(families); figure++) {
        struct metric metric = families[figure];
        metric.label = "key";
        for (size_t i = 0; i < r->quota_count; i++) {
            metric.label_value = slice_text(r->quotas[i].name);
            metric.value = (double)r->quotas[i].figures[figure];
            l->visit(l->context, &metric);
        }
    }
}

static void list_tree(const struct listing *l, const struct server_stats *r)
{
    gauge(l, "znode_count", stats_node_count(r), "Nodes, with the root counted twice.");
    gauge(l, "ephemerals_count", r->totals.ephemerals, "Ephemeral nodes.");
    gauge(l, "approximate_data_size", r->totals.data_bytes + 1,
          "Bytes of paths and data, with the root as /.");
    gauge(l, "global_sessions", r->totals.sessions, "Sessions in the ensemble.");
    gauge(l, "paddock_retained_versions", r->totals.retained_versions,
          "Replaced node versions that a reader or a snapshot may still see.");
}

static void list_namespaces(const struct listing *l, const struct server_stats *r, bool writes)
{
    for (size_t i = 0; i < r->namespace_count; i++) {
        const struct namespace_traffic *traffic = &r->namespaces[i];
        const struct metric metric = {
            .kind = METRIC_SUMMARY,
            .name = writes ? "write_per_namespace" : "read_per_namespace",
            .help = "Bytes in each request under a child of the root.",
            .label = "key",
            .label_value = slice_of(traffic->name, traffic->name_bytes),
            .summary = writes ? traffic->written_bytes : traffic->read_bytes,
            .per_unit = 1,
        };
        if (metric.summary.count > 0)
            l->visit(l->context, &metric);
    }
}

static void list_consensus(const struct listing *l, const struct server_stats *r)
{
    const struct consensus_status *c = &r->consensus;
    const struct consensus_counters *n = &c->counters;
    if (!r->settings->standalone) {
        gauge(l, "quorum_size", (int64_t)c->membership->voter_count, "Voting members.");
        gauge(l, "paddock_leader_id", c->leader_id, "The leader's id, or -1.");
    }
    counter(l, "proposal_count", n->proposals, "Proposals made or received.");
    counter(l, "commit_count", n->commits, "Transactions committed.");
    counter(l, "looking_count", n->lookings, "Elections entered.");
    counter(l, "diff_count", n->diffs_sent, "Learners brought up to date with transactions.");
    counter(l, "snap_count", n->snaps_sent, "Learners brought up to date with a snapshot.");
    counter(l, "stale_sessions_expired", n->sessions_expired, "Sessions expired as leader.");
    counter(l, "digest_mismatches_count", n->digest_mismatches + r->disk.replay_digest_mismatches,
            "Times the tree's digest differed from a transaction's.");
    summary(l, "election_time", n->election_ms, "From losing a leader to serving, ms.");
    summary(l, "quorum_ack_latency", n->quorum_ack_ms, "From proposal to quorum, sampled, ms.");
    gauge(l, "paddock_serving", c->serving != SERVING_NOTHING && c->serving != SERVING_READ_ONLY,
          "1 while this member serves with a quorum.");
    gauge(l, "paddock_is_leader", c->role == PEER_LEADING, "1 on a leader or a standalone server.");
    gauge(l, "paddock_epoch", c->current_epoch, "The current epoch; it rises with each leader.");
    gauge(l, "paddock_open_transactions", (int64_t)c->open_txns, "Proposed and not yet applied.");
    counter(l, "paddock_truncations_sent_total", n->truncs_sent, "Learners told to truncate.");
    counter(l, "paddock_hand_overs_total", n->hand_overs, "Planned changes of leader.");
    counter(l, "paddock_reconfigurations_total", n->reconfigs, "Changes of membership.");
    counter(l, "paddock_peer_links_refused_total", n->links_refused,
            "Peer connections closed for bad bytes or an unknown id.");
}

static void list_condition(const struct listing *l, const struct server_stats *r)
{
    const struct condition *c = &r->condition;
    gauge(l, "paddock_marked", c->mark != MARK_NONE,
          "1 while this member is blank or damaged, and so does not vote.");
    gauge(l, "paddock_damaged", c->mark == MARK_DAMAGED, "1 while it is marked as damaged.");
    gauge(l, "paddock_refilling", c->refilling, "1 while a leader refills it.");
    gauge(l, "paddock_waiting", c->waiting, "1 while it waits or stays out; srvr says why.");
    gauge(l, "paddock_secret_passwords", c->secret_passwords,
          "1 while session passwords come from the ensemble's secret.");
    counter(l, "paddock_refills_total", r->consensus.counters.refills, "Refills of this member.");
}

/* Leaves out the observers that a follower serves, as ZooKeeper does. */
static void list_learners(const struct listing *l, const struct server_stats *r)
{
    const struct metric lag = {.kind = METRIC_GAUGE,
                               .name = "paddock_learner_lag",
                               .help = "Committed transactions that a learner lacks.",
                               .label = "member"};
    int64_t linked = 0, voters = 0, others = 0, observers = 0, marked = 0;
    for (size_t i = 0; i < r->consensus.learner_count; i++) {
        const struct learner_status *learner = &r->learners[i].status;
        marked += learner->marked;
        linked += learner->master_id < 0;
        if (!learner->synced || learner->master_id >= 0)
            continue;
        *(learner->observer ? &observers : learner->voter ? &voters : &others) += 1;
        numbered(l, lag, learner->id, (double)learner->lag_txns);
    }
    gauge(l, "synced_observers", observers, "Observers that this member keeps up to date.");
    if (!stats_is_leader(r))
        return;
    gauge(l, "learners", linked, "Members connected to the leader.");
    gauge(l, "synced_followers", voters + others, "Followers that are up to date.");
    gauge(l, "synced_non_voting_followers", others, "Of those, the ones with no vote.");
    gauge(l, "paddock_marked_learners", marked, "Connected members that are not yet refilled.");
}

static void list_leader(const struct listing *l, const struct server_stats *r)
{
    struct summary sizes = stats_proposal_sizes(r);
    gauge(l, "pending_syncs", (int64_t)r->consensus.pending_syncs, "Sync requests waiting.");
    gauge(l, "leader_uptime", r->consensus.broadcasting_ms, "Time as leader, ms.");
    gauge(l, "last_proposal_size", sizes.last, "Bytes in the last proposal.");
    gauge(l, "max_proposal_size", sizes.most, "Bytes in the largest proposal.");
    gauge(l, "min_proposal_size", sizes.least, "Bytes in the smallest proposal.");
}

static void list_disk(const struct listing *l, const struct server_stats *r)
{
    const struct disk_statistics *d = &r->disk;
    const struct host_figures *h = &r->host;
    timing(l, "fsynctime", &d->fsync_us,
           "Each synced write of the log, with any new or longer file, ms.");
    summary(l, "snapshottime", d->snapshot_ms, "Writing a snapshot, ms.");
    summary(l, "paddock_batch_transactions", d->batch_txns, "Transactions in a log write.");
    summary(l, "paddock_batch_bytes", d->batch_bytes, "Bytes in a log write.");
    counter(l, "snapshot_error_count", d->failed_snapshots, "Snapshots that failed.");
    counter(l, "restore_error_count", r->failed_restores, "Restores that failed.");
    counter(l, "paddock_slow_fsyncs_total", d->slow_fsyncs, "Past fsync.warningthresholdms.");
    gauge(l, "paddock_log_backlog_bytes", r->log_backlog_bytes, "Appended and not yet durable.");
    gauge(l, "paddock_transactions_since_snapshot", d->txns_since_snapshot,
          "Logged since the last snapshot began.");
    real(l, METRIC_GAUGE, "paddock_recovery_seconds", (double)d->recovery_ms / 1e3,
         "Time taken to load the data at start.");
    gauge(l, "paddock_data_dir_bytes", h->sizes.snapshot_dir_bytes, "Files in dataDir.");
    gauge(l, "paddock_log_dir_bytes", h->sizes.log_dir_bytes, "Files in dataLogDir.");
    gauge(l, "paddock_snapshot_files", h->sizes.snapshot_count, "Snapshots on disk.");
    gauge(l, "paddock_log_files", h->sizes.log_count, "Log files on disk.");
    gauge(l, "paddock_set_aside_bytes", h->aside.bytes, "Files set aside, for any reason.");
    gauge(l, "paddock_set_aside_damaged", h->aside.damaged_count,
          "Damaged histories that are set aside.");
    gauge(l, "paddock_data_disk_free_bytes", h->snapshots.free_bytes, "Free under dataDir.");
    gauge(l, "paddock_data_disk_total_bytes", h->snapshots.total_bytes, "Size of dataDir's disk.");
    gauge(l, "paddock_log_disk_free_bytes", h->log.free_bytes, "Free under dataLogDir.");
    gauge(l, "paddock_log_disk_total_bytes", h->log.total_bytes, "Size of dataLogDir's disk.");
    gauge(l, "paddock_shared_disk", h->one_device, "1 if log and snapshots share a device.");
}

static void list_process(const struct listing *l, const struct server_stats *r)
{
    const struct metric cpu = {.kind = METRIC_COUNTER,
                               .name = "paddock_reactor_cpu_seconds_total",
                               .help = "CPU time of a reactor; a rate of 1 is full load.",
                               .label = "reactor"};
    const struct metric connections = {.kind = METRIC_GAUGE,
                                       .name = "paddock_reactor_connections",
                                       .help = "Connections that a reactor owns.",
                                       .label = "reactor"};
    for (unsigned i = 0; i < r->reactor_count; i++)
        numbered(l, cpu, i, (double)r->reactors[i].cpu_us / 1e6);
    for (unsigned i = 0; i < r->reactor_count; i++)
        numbered(l, connections, i, (double)r->reactors[i].connections);
    real(l, METRIC_COUNTER, "paddock_consensus_cpu_seconds_total",
         (double)r->consensus_cpu_us / 1e6, "CPU time of the consensus thread.");
    real(l, METRIC_COUNTER, "process_cpu_seconds_total", (double)r->host.cpu_us / 1e6,
         "CPU time of the process.");
    gauge(l, "paddock_io_uring", io_backend_in_use() == IO_BACKEND_URING,
          "1 on io_uring, 0 on epoll.");
    gauge(l, "process_resident_memory_bytes", r->host.resident_bytes, "Resident memory.");
    counter(l, "unrecoverable_error_count", 0,
            "Always 0, since such an error ends the process: watch paddock_uptime_seconds.");
    gauge(l, "uptime", r->consensus.broadcasting_ms, "Time under the present leader, ms.");
    gauge(l, "paddock_uptime_seconds", r->uptime_ms / 1000, "Time since the start.");
    gauge(l, "open_file_descriptor_count", r->host.open_descriptors, "Open descriptors.");
    gauge(l, "max_file_descriptor_count", r->host.most_descriptors, "The descriptor limit.");
    gauge(l, "paddock_max_connections", r->settings->client.max_connections,
          "maxCnxns; 0 is unlimited.");
}

void metrics_each(const struct server_stats *stats, metric_visitor *visit, void *context)
{
    const struct listing listing = {visit, context};
    list_clients(&listing, stats);
    list_budgets(&listing, &stats->clients);
    list_rate_limits(&listing, stats);
    list_tree(&listing, stats);
    list_consensus(&listing, stats);
    list_condition(&listing, stats);
    bool is_master = stats->consensus.role == PEER_FOLLOWING &&
                     stats->settings->quorum.observer_master_port != 0;
    if (stats_is_leader(stats) || is_master)
        list_learners(&listing, stats);
    if (stats_is_leader(stats))
        list_leader(&listing, stats);
    list_disk(&listing, stats);
    list_process(&listing, stats);
    list_namespaces(&listing, stats, false);
    list_namespaces(&listing, stats, true);
    list_quotas(&listing, stats);
}
