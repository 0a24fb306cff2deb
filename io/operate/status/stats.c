#include "io/operate/status/stats.h"

#include "core/settings/settings.h"
#include "io/os/clock.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

const char full_version[] = SERVER_VERSION ", built on " PADDOCK_BUILD_DATE;

const char *mode_name(enum serving_mode mode)
{
    static const char *const names[] = {
        [SERVING_NOTHING] = "not serving", [SERVING_STANDALONE] = "standalone",
        [SERVING_LEADER] = "leader",       [SERVING_FOLLOWER] = "follower",
        [SERVING_OBSERVER] = "observer",   [SERVING_READ_ONLY] = "read-only",
    };
    return names[mode];
}

const char *role_name(enum peer_role role)
{
    static const char *const names[] = {[PEER_LOOKING] = "looking",
                                        [PEER_FOLLOWING] = "following",
                                        [PEER_LEADING] = "leading",
                                        [PEER_OBSERVING] = "observing"};
    return names[role];
}

const char *phase_name(enum zab_phase phase)
{
    static const char *const names[] = {[ZAB_ELECTION] = "election",
                                        [ZAB_DISCOVERY] = "discovery",
                                        [ZAB_SYNCHRONIZATION] = "synchronization",
                                        [ZAB_BROADCAST] = "broadcast"};
    return names[phase];
}

bool stats_is_leader(const struct server_stats *stats)
{
    return !stats->settings->standalone && stats->consensus.role == PEER_LEADING;
}

double mean_ms(const struct summary *microseconds)
{
    return round((double)microseconds->sum * 10 / (double)GREATER(microseconds->count, 1)) / 1e4;
}

struct histogram histogram_since(const struct histogram *now, const struct histogram *before)
{
    struct histogram recent = *now;
    recent.summary.count -= before->summary.count;
    recent.summary.sum -= before->summary.sum;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        recent.buckets[i] -= before->buckets[i];
        if (recent.buckets[i] < 0)
            return *now;
    }
    return recent;
}

struct summary stats_proposal_sizes(const struct server_stats *stats)
{
    struct summary sizes = stats->consensus.counters.proposal_bytes;
    if (sizes.count == 0)
        sizes.last = sizes.least = sizes.most = -1;
    return sizes;
}

struct mode_query {
    enum serving_mode mode;
    struct condition *condition;
};

static void copy_mode(void *context, const struct replica_stats *replica)
{
    struct mode_query *query = context;
    query->mode = replica->consensus.serving;
    if (query->condition != NULL)
        *query->condition = condition_of(&replica->consensus);
}

enum serving_mode server_mode(const struct server_parts *server, struct condition *condition)
{
    struct mode_query query = {SERVING_NOTHING, condition};
    replica_inspect(server->replica, copy_mode, &query);
    return query.mode;
}

static void copy_replica(void *context, const struct replica_stats *replica)
{
    struct server_stats *stats = context;
    const struct consensus_status *status = &replica->consensus;
    stats->consensus = *status;
    stats->consensus.membership = membership_copy(status->membership);
    stats->consensus.proposed_membership = NULL;
    stats->consensus.sessions = NULL;
    stats->consensus.passwords = NULL;
    stats->consensus.waiting = NULL;
    stats->consensus.learners = NULL;
    stats->condition = condition_of(status);
    stats->learners = must_zalloc((status->learner_count + 1) * sizeof *stats->learners);
    for (size_t i = 0; i < status->learner_count; i++) {
        struct learner_stats *learner = &stats->learners[i];
        learner->status = status->learners[i];
        learner->has_address =
            replica_link_address(replica, learner->status.link, &learner->address);
    }
    stats->totals = replica->totals;
    stats->zxid = replica->zxid;
    stats->log_backlog_bytes = (int64_t)replica->log_backlog_bytes;
    stats->consensus_cpu_us = clock_read_us(CLOCK_THREAD_CPUTIME_ID);
    stats->disk = replica->disk;
}

/* Returns its index in the stats. */
static size_t add_namespace(struct server_stats *stats, const struct namespace_traffic *traffic)
{
    struct slice name = slice_of(traffic->name, traffic->name_bytes);
    for (size_t i = 0; i < stats->namespace_count; i++) {
        struct namespace_traffic *known = &stats->namespaces[i];
        if (slice_equal(name, slice_of(known->name, known->name_bytes))) {
            summary_merge(&known->read_bytes, &traffic->read_bytes);
            summary_merge(&known->written_bytes, &traffic->written_bytes);
            return i;
        }
    }
    stats->namespaces[stats->namespace_count] = *traffic;
    return stats->namespace_count++;
}

/* A reactor whose table overflowed may have missed reads of any namespace that it lacks, and a
 * partial sum would pass for the whole. `listed_by` says how many of those reactors have each one.
 * Writes are all counted by one reactor. */
static void drop_partial_reads(struct server_stats *stats, const unsigned *listed_by,
                               unsigned overflowed)
{
    for (size_t i = 0; i < stats->namespace_count; i++) {
        if (listed_by[i] == overflowed)
            continue;
        stats->clients.shard.outside_namespaces += stats->namespaces[i].read_bytes.count;
        stats->namespaces[i].read_bytes = (struct summary){0};
    }
}

static void add_reactor(struct reactor_figures *sum, const struct reactor_figures *one)
{
    sum->connections += one->connections;
    sum->sessions += one->sessions;
    sum->local_sessions += one->local_sessions;
    sum->sessions_to_move += one->sessions_to_move;
    sum->outstanding += one->outstanding;
    sum->rejected += one->rejected;
    sum->connections_delayed += one->connections_delayed;
    sum->waiting_for_rate += one->waiting_for_rate;
    sum->drop_probability = one->drop_probability;
    sum->output_bytes += one->output_bytes;
    sum->request_bytes += one->request_bytes;
    sum->output_budget_bytes = one->output_budget_bytes;
    sum->request_budget_bytes = one->request_budget_bytes;
    sum->stream_lag_entries = GREATER(sum->stream_lag_entries, one->stream_lag_entries);
    sum->handshakes_timed_out += one->handshakes_timed_out;
    sum->tls_failures += one->tls_failures;
    sum->bytes_received += one->bytes_received;
    sum->bytes_sent += one->bytes_sent;
    sum->watches.data += one->watches.data;
    sum->watches.children += one->watches.children;
    sum->watches.recursive += one->watches.recursive;
    sum->shard.packets_received += one->shard.packets_received;
    sum->shard.packets_sent += one->shard.packets_sent;
    sum->shard.reads += one->shard.reads;
    sum->shard.writes += one->shard.writes;
    sum->shard.events_sent += one->shard.events_sent;
    sum->shard.event_bytes += one->shard.event_bytes;
    if (one->shard.last_response_us > sum->shard.last_response_us) {
        sum->shard.last_response_us = one->shard.last_response_us;
        sum->shard.last_response_bytes = one->shard.last_response_bytes;
    }
    sum->shard.connect_requests += one->shard.connect_requests;
    sum->shard.connections_dropped += one->shard.connections_dropped;
    sum->shard.ensemble_names_accepted += one->shard.ensemble_names_accepted;
    sum->shard.ensemble_names_refused += one->shard.ensemble_names_refused;
    sum->shard.ensemble_names_unchecked += one->shard.ensemble_names_unchecked;
    sum->shard.outside_namespaces += one->shard.outside_namespaces;
    sum->shard.delayed_by_address += one->shard.delayed_by_address;
    sum->shard.delayed_by_identity += one->shard.delayed_by_identity;
    sum->shard.delayed_by_share += one->shard.delayed_by_share;
    sum->shard.handshakes_throttled += one->shard.handshakes_throttled;
    sum->shard.output_budget_closed += one->shard.output_budget_closed;
    sum->shard.request_budget_closed += one->shard.request_budget_closed;
    sum->shard.lagging_watchers_closed += one->shard.lagging_watchers_closed;
    sum->shard.budget_pauses += one->shard.budget_pauses;
    sum->shard.auth_failures += one->shard.auth_failures;
    sum->shard.slow_readers_closed += one->shard.slow_readers_closed;
    histogram_merge(&sum->shard.read_latency_us, &one->shard.read_latency_us);
    histogram_merge(&sum->shard.write_latency_us, &one->shard.write_latency_us);
}

static void collect_reactors(struct server_stats *stats, struct reactor_group *reactor_group)
{
    unsigned count = stats->reactor_count = reactor_group_size(reactor_group);
    stats->reactors = must_alloc(count * sizeof *stats->reactors);
    stats->namespaces = must_alloc(sizeof *stats->namespaces * MOST_NAMESPACES * count);
    unsigned *listed_by = must_zalloc(sizeof *listed_by * MOST_NAMESPACES * count);
    unsigned overflowed = 0;
    struct reactor_figures *one = must_alloc(sizeof *one);
    for (unsigned i = 0; i < count; i++) {
        reactor_group_figures(reactor_group, i, one);
        add_reactor(&stats->clients, one);
        stats->reactors[i] = (struct reactor_load){one->connections, one->turns, one->cpu_us};
        bool overflows =
            one->shard.namespace_count == MOST_NAMESPACES && one->shard.outside_namespaces > 0;
        overflowed += overflows;
        for (size_t n = 0; n < one->shard.namespace_count; n++)
            listed_by[add_namespace(stats, &one->shard.namespaces[n])] += overflows;
    }
    drop_partial_reads(stats, listed_by, overflowed);
    free(listed_by);
    free(one);
    summary_merge(&stats->latency_us, &stats->clients.shard.read_latency_us.summary);
    summary_merge(&stats->latency_us, &stats->clients.shard.write_latency_us.summary);
}

struct server_stats *stats_collect(const struct server_parts *server)
{
    struct server_stats *stats = must_zalloc(sizeof *stats);
    stats->settings = settings_current(server->settings);
    stats->uptime_ms = clock_now_ms() - server->started_ms;
    stats->failed_restores = LOAD_RELAXED(server->failed_restores);
    replica_inspect(server->replica, copy_replica, stats);
    collect_reactors(stats, server->reactor_group);
    return stats;
}

static struct volume volume_of(const char *path)
{
    struct statvfs space;
    if (statvfs(path, &space) < 0)
        return (struct volume){0};
    return (struct volume){(int64_t)(space.f_bavail * space.f_frsize),
                           (int64_t)(space.f_blocks * space.f_frsize)};
}

static bool on_one_device(const char *path, const char *other_path)
{
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev;
}

static int64_t count_descriptors(int64_t limit)
{
    DIR *folder = opendir("/proc/self/fd");
    if (folder == NULL)
        return errno == EMFILE ? limit : -1;
    int64_t count = -1; /* the listing's own */
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static int64_t resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (file == NULL)
        return -1;
    const char *second = fgets(line, sizeof line, file) != NULL ? strchr(line, ' ') : NULL;
    (void)fclose(file);
    return second != NULL ? strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE) : -1;
}

static struct aside_sizes measure_aside(const struct server_parts *server)
{
    struct aside_sizes sizes;
    struct error error;
    if (storage_measure_aside(replica_storage(server->replica), &sizes, &error) == 0)
        return sizes;
    log_debug("cannot measure the files that are set aside: %s", error.text);
    return (struct aside_sizes){.count = -1, .damaged_count = -1, .bytes = -1};
}

int64_t subject_measure_damage(struct server_parts *server)
{
    struct aside_sizes sizes = measure_aside(server);
    STORE_RELAXED(server->had_damaged_aside, sizes.damaged_count != 0);
    return sizes.damaged_count > 0 ? sizes.bytes : 0;
}

void stats_add_host(struct server_stats *stats, const struct server_parts *server)
{
    const struct storage_settings *folders = &server->settings->storage;
    struct host_figures *host = &stats->host;
    struct error error;
    if (storage_measure(replica_storage(server->replica), &host->sizes, &error) < 0) {
        log_debug("cannot measure the data folders: %s", error.text);
        host->sizes = (struct storage_sizes){-1, -1, -1, -1, -1, -1};
    }
    host->aside = measure_aside(server);
    host->snapshots = volume_of(folders->data_dir);
    host->log = volume_of(folders->data_log_dir);
    host->one_device = on_one_device(folders->data_dir, folders->data_log_dir);

    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    host->most_descriptors = (int64_t)limit.rlim_cur;
    host->open_descriptors = count_descriptors(host->most_descriptors);
    host->resident_bytes = resident_bytes();
    host->cpu_us = clock_read_us(CLOCK_PROCESS_CPUTIME_ID);
}

void stats_free(struct server_stats *stats)
{
    membership_free((struct membership *)stats->consensus.membership);
    free(stats->learners);
    free(stats->namespaces);
    for (size_t i = 0; i < stats->quota_count; i++)
        free(stats->quotas[i].name);
    free(stats->quotas);
    free(stats->reactors);
    free(stats);
}
