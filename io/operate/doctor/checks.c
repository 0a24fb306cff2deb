#include "io/operate/doctor/checks.h"

#include "io/operate/status/session_order.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    NEAR_LIMIT_PERCENT = 80,
    FULL_DISK_PERCENT = 85,
    AMPLE_DISK_MIB = 20 * 1024, /* a large disk is not about to fill at any percentage */
    LAGGING_TXNS = 1000,
    SLOW_MEAN_FSYNC_MS = 25,
    FEWEST_FSYNCS_FOR_MEAN = 10,
    STALLED_FSYNC_MS = 1000,
    MANY_ELECTIONS = 5,
    SHORT_REIGN_MS = 15 * 60 * 1000,
    RESTLESS_MS_PER_ELECTION = 60 * 60 * 1000,
};

/* What one check has found so far. */
struct evidence {
    struct buffer text;
    const char *topic; /* the member under examination */
};

PRINTF_LIKE(2) static void cite(struct evidence *evidence, const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    struct buffer *text = &evidence->text;
    size_t start = text->size;
    buffer_printf(text, "%s: %s\n", evidence->topic, line);
    /* A client's identity, or a path that it asked for, must not forge a line. */
    for (size_t i = start; i + 1 < text->size; i++) {
        if (text->data[i] < ' ')
            text->data[i] = '?';
    }
}

static void check_leader(const struct doctor_facts *facts, struct evidence *evidence)
{
    if (facts->lacks_leader)
        cite(evidence, "none of the members that answer leads");
}

static void check_voters(const struct doctor_facts *facts, struct evidence *evidence)
{
    if (facts->voters > 0 && facts->voters % 2 == 0)
        cite(evidence, "%ld voters outlast no more failures than %ld would", facts->voters,
             facts->voters - 1);
}

static void check_passwords(const struct doctor_facts *facts, struct evidence *evidence)
{
    if (facts->passwords != NULL && strcmp(facts->passwords, "zookeeper") == 0)
        cite(evidence, "it issues ZooKeeper's form%s%s",
             facts->passwords_reason[0] != 0 ? ": " : "", facts->passwords_reason);
}

static void check_outage(const struct member_facts *member, struct evidence *evidence)
{
    if (member->outage[0] != 0)
        cite(evidence, "%s", member->outage);
}

static void check_mark(const struct member_facts *member, struct evidence *evidence)
{
    if (member->outage_kind == OUTAGE_MARKED)
        check_outage(member, evidence);
}

static void check_waiting(const struct member_facts *member, struct evidence *evidence)
{
    if (member->outage_kind == OUTAGE_WAITING)
        check_outage(member, evidence);
}

static void check_down(const struct member_facts *member, struct evidence *evidence)
{
    if (member->outage_kind == OUTAGE_PLAIN)
        check_outage(member, evidence);
}

static void check_set_aside(const struct member_facts *member, struct evidence *evidence)
{
    if (member->set_aside_bytes > 0)
        cite(evidence, "%ld bytes", member->set_aside_bytes);
}

static void check_drain(const struct member_facts *member, struct evidence *evidence)
{
    if (member->draining)
        cite(evidence, "it takes no new clients");
}

static void check_lag(const struct member_facts *member, struct evidence *evidence)
{
    if (member->lag_txns >= LAGGING_TXNS)
        cite(evidence, "%ld transactions behind the leader", member->lag_txns);
}

static void check_elections(const struct member_facts *member, struct evidence *evidence)
{
    bool lately = member->serving_ms != FACT_UNKNOWN && member->serving_ms < SHORT_REIGN_MS;
    if (member->elections >= MANY_ELECTIONS && lately &&
        member->process_ms / member->elections < RESTLESS_MS_PER_ELECTION)
        cite(evidence, "%ld elections since it started, the last %ld s ago", member->elections,
             member->serving_ms / 1000);
}

static void check_fsync(const struct member_facts *member, struct evidence *evidence)
{
    if (member->fsync_count >= FEWEST_FSYNCS_FOR_MEAN &&
        member->fsync_total_ms / member->fsync_count >= SLOW_MEAN_FSYNC_MS)
        cite(evidence, "%ld ms on average, over %ld fsyncs",
             member->fsync_total_ms / member->fsync_count, member->fsync_count);
    if (member->fsync_longest_ms >= STALLED_FSYNC_MS)
        cite(evidence, "the longest fsync took %ld ms", member->fsync_longest_ms);
}

static void check_one_disk(const struct disk_facts *disk, const char *key,
                           struct evidence *evidence)
{
    int64_t free_mib = disk->free_bytes >> 20;
    int64_t used_percent =
        disk->total_bytes > 0 ? 100 - disk->free_bytes * 100 / disk->total_bytes : 0;
    if (used_percent >= FULL_DISK_PERCENT && free_mib < AMPLE_DISK_MIB)
        cite(evidence, "the disk of %s is %ld%% full, with %ld MiB left", key, used_percent,
             free_mib);
}

static void check_space(const struct member_facts *member, struct evidence *evidence)
{
    check_one_disk(&member->data_disk, "dataDir", evidence);
    if (member->shared_disk != true)
        check_one_disk(&member->log_disk, "dataLogDir", evidence);
}

static void check_shared_disk(const struct member_facts *member, struct evidence *evidence)
{
    if (member->shared_disk == true)
        cite(evidence, "dataDir and dataLogDir are on one file system");
}

static void check_purge(const struct member_facts *member, struct evidence *evidence)
{
    if (member->purge_interval_hours == 0)
        cite(evidence, "autopurge.purgeInterval is 0");
}

static bool is_near(int64_t used, int64_t limit)
{
    return limit > 0 && (double)used * 100 >= (double)limit * NEAR_LIMIT_PERCENT;
}

static void check_descriptors(const struct member_facts *member, struct evidence *evidence)
{
    if (is_near(member->descriptors, member->most_descriptors))
        cite(evidence, "%ld of %ld descriptors are open", member->descriptors,
             member->most_descriptors);
}

static void check_connections(const struct member_facts *member, struct evidence *evidence)
{
    if (is_near(member->connections, member->most_connections))
        cite(evidence, "%ld connections, and maxCnxns is %ld", member->connections,
             member->most_connections);
    if (is_near(member->busiest_address_connections, member->most_connections_per_address))
        cite(evidence, "%ld connections from %s, and maxClientCnxns is %ld",
             member->busiest_address_connections, member->busiest_address,
             member->most_connections_per_address);
}

static void check_timeouts(const struct member_facts *member, struct evidence *evidence)
{
    if (member->max_timeout_ms != FACT_UNKNOWN && member->max_timeout_ms < SHORTEST_GOOD_TIMEOUT_MS)
        cite(evidence, "maxSessionTimeout allows only %ld ms", member->max_timeout_ms);
    if (member->min_timeout_ms > LONGEST_GOOD_TIMEOUT_MS)
        cite(evidence, "minSessionTimeout demands %ld ms", member->min_timeout_ms);
    if (member->short_sessions > 0)
        cite(evidence, "sessions under 10 s: %ld, the shortest %ld ms", member->short_sessions,
             member->shortest_timeout_ms);
    if (member->long_sessions > 0)
        cite(evidence, "sessions over 30 s: %ld, the longest %ld ms", member->long_sessions,
             member->longest_timeout_ms);
}

/* For the caller to free. */
static char *describe_client(const json_t *client)
{
    struct buffer text = {0};
    buffer_printf(&text, "session %s", json_text_at(client, "session", "?"));
    const char *address = json_text_at(client, "address", NULL);
    if (address != NULL)
        buffer_printf(&text, " from %s", address);
    const json_t *identities = json_object_get(client, "identities");
    size_t count = json_array_size(identities);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s%s%s", i == 0 ? " (" : " ",
                      json_string_value(json_array_get(identities, i)) ?: "",
                      i + 1 == count ? ")" : "");
    return (char *)text.data;
}

/* The lists have the worst first. NULL past the last that a finding names. */
static const json_t *worst_of(const struct doctor_facts *facts, const char *list, size_t place)
{
    return place < OFFENDERS_NAMED ? json_array_get(json_object_get(facts->activity, list), place)
                                   : NULL;
}

static void check_hot_paths(const struct doctor_facts *facts, struct evidence *evidence)
{
    const json_t *path;
    for (size_t i = 0; (path = worst_of(facts, "paths", i)) != NULL; i++) {
        double per_s = json_number_at(path, "requests_per_s");
        if (per_s < HOT_PATH_PER_S)
            return;
        const json_t *client = json_object_get(path, "client");
        char *who = describe_client(client);
        evidence->topic = json_text_at(path, "path", "?");
        cite(evidence, "%.0f requests a second, %.0f of them by %s", per_s,
             json_number_at(client, "requests_per_s"), who);
        free(who);
    }
}

static void check_watch_leaks(const struct doctor_facts *facts, struct evidence *evidence)
{
    const json_t *client;
    for (size_t i = 0; (client = worst_of(facts, "watchers", i)) != NULL; i++) {
        double watches = json_number_at(json_object_get(client, "watches"), "total");
        if (watches < LEAKED_WATCHES)
            return;
        char *who = describe_client(client);
        evidence->topic = who;
        cite(evidence, "%.0f watches", watches);
        free(who);
    }
}

static void check_session_leaks(const struct doctor_facts *facts, struct evidence *evidence)
{
    const json_t *address;
    for (size_t i = 0; (address = worst_of(facts, "addresses", i)) != NULL; i++) {
        double sessions = json_number_at(address, "sessions");
        if (sessions < LEAKED_SESSIONS)
            return;
        char *who = describe_client(json_object_get(address, "client"));
        evidence->topic = json_text_at(address, "address", "?");
        cite(evidence, "%.0f sessions, such as %s", sessions, who);
        free(who);
    }
}

/* One of the three ways to examine is set: the ensemble, each member, or a trouble of nodes. */
struct check {
    struct finding finding;
    void (*ensemble)(const struct doctor_facts *facts, struct evidence *evidence);
    void (*member)(const struct member_facts *member, struct evidence *evidence);
    enum node_trouble trouble;
    const char *figure_is; /* follows a node's figure; NULL if it has none */
};

#define URGENT(name, what, remedy)                                                                 \
    .finding = {.id = (name), .title = (what), .fix = (remedy), .urgent = true}
#define ADVICE(name, what, remedy) .finding = {.id = (name), .title = (what), .fix = (remedy)}

static const struct check checks[] = {
    {URGENT("no-leader", "The ensemble has no leader",
            "Start a majority of the voters, and check that they reach each other's quorum and "
            "election ports."),
     .ensemble = check_leader},
    {URGENT("member-down", "A member does not serve",
            "Read its log, and start it or remove it from the ensemble: until then fewer further "
            "failures are outlasted."),
     .member = check_down},
    {URGENT("member-marked", "A member has no history that it can trust, and does not vote",
            "A leader refills it once a quorum of the other voters is up; a new ensemble needs "
            "every voter. Start the members that are down, and restart no other until it serves."),
     .member = check_mark},
    {URGENT("member-waiting", "A member waits for others, or stays out",
            "Take the step that it names. Do not empty its folders: it may hold the only copy of "
            "some writes."),
     .member = check_waiting},
    {URGENT("member-lagging", "A member trails the leader",
            "Its clients read old data. Check its log disk, its CPU and its link to the leader."),
     .member = check_lag},
    {URGENT("unstable-leader", "Elections keep happening",
            "Unless they were planned, look in the logs for slow fsyncs, pauses or lost links "
            "before each; "
            "raise syncLimit if the members are only slow."),
     .member = check_elections},
    {URGENT("slow-fsync", "The log disk is slow",
            "Every write waits for an fsync. Put dataLogDir on a solid-state disk that nothing "
            "else writes to."),
     .member = check_fsync},
    {URGENT("disk-filling", "A disk is nearly full",
            "A server stops when it cannot write. Free space or grow the disk, and keep fewer "
            "snapshots with "
            "autopurge.snapRetainCount."),
     .member = check_space},
    {URGENT("descriptor-limit", "File descriptors are running out",
            "Raise LimitNOFILE in the service's unit, or ulimit -n, and restart the member."),
     .member = check_descriptors},
    {URGENT("connection-limit", "A connection limit is near",
            "Look for a client that leaks connections; if they are all wanted, raise the limit."),
     .member = check_connections},
    {URGENT("sequence-ending", "A sequence counter is near its end",
            "At 2147483647 sequential creates under this node start to fail. Delete and re-create "
            "the node while it is unused."),
     .trouble = TROUBLE_LATE_SEQUENCE, .figure_is = "of 2147483647 numbers used"},
    {ADVICE("member-draining", "A member is draining",
            "Once the work on it is done, restart it or run: paddock drain ID --cancel"),
     .member = check_drain},
    {ADVICE("hot-path", "A path is very busy",
            "A client that polls should set a watch instead. paddock evict SESSION ends its "
            "session, and paddock.requestsPerSecondPerAddress slows it for good."),
     .ensemble = check_hot_paths},
    {ADVICE("watch-leak", "A session holds very many watches",
            "Unless it caches that many nodes, it should remove the watches that it no longer "
            "needs, or use one recursive watch. paddock evict SESSION frees them."),
     .ensemble = check_watch_leaks},
    {ADVICE("session-leak", "One address holds very many sessions",
            "Unless it is a proxy, a program there opens clients and does not close them. paddock "
            "sessions --address lists them, and maxClientCnxns caps them."),
     .ensemble = check_session_leaks},
    {ADVICE("files-set-aside", "A member has set damaged files aside",
            "Its log says what was wrong with them: check that disk. Once every member "
            "serves and nothing is missing, delete version-2/paddock-aside.* in its folders."),
     .member = check_set_aside},
    {ADVICE("zookeeper-passwords", "Whoever sees a session's id can take the session over",
            "Secret passwords begin seven days after every member is a current Paddock; the "
            "leader's log says "
            "when. If you will not go back, set paddock.sessionPasswords=secret."),
     .ensemble = check_passwords},
    {ADVICE("even-voters", "The number of voters is even", "Add a voter, or make one an observer."),
     .ensemble = check_voters},
    {ADVICE("shared-disk", "The log and the snapshots share a disk",
            "Writing a snapshot delays the log's fsyncs. Put dataLogDir on a disk of its own."),
     .member = check_shared_disk},
    {ADVICE("purge-off", "Old logs and snapshots are never removed",
            "Remove autopurge.purgeInterval, unless something else removes them. On ZooKeeper, set "
            "it to 1."),
     .member = check_purge},
    {ADVICE("session-timeout", "Session timeouts are outside 10 to 30 s",
            "Shorter ones expire in a pause or an election; longer ones keep a dead client's "
            "locks. Change the "
            "clients, or bound them with minSessionTimeout and maxSessionTimeout."),
     .member = check_timeouts},
    {ADVICE("large-node", "Nodes are large",
            "Each write goes whole to every member, and requests past jute.maxbuffer fail. Keep "
            "the data "
            "elsewhere and its address here, or split it."),
     .trouble = TROUBLE_LARGE, .figure_is = "bytes"},
    {ADVICE("rewritten-node", "Nodes are rewritten often",
            "Each write is logged by every member and wakes the node's watchers. Write only real "
            "changes, or "
            "keep counters and heartbeats elsewhere."),
     .trouble = TROUBLE_REWRITTEN, .figure_is = "writes a second"},
    {ADVICE("many-children", "Child lists are huge",
            "Each listing sends every name, and clients refuse a reply past their jute.maxbuffer. "
            "Delete what "
            "is stale, or spread the children over subfolders."),
     .trouble = TROUBLE_MANY_CHILDREN, .figure_is = "children"},
    {ADVICE("lock-herd", "Many clients watch a lock's parent",
            "Each hand-over wakes them all. Waiters should watch only the node before their own. "
            "If this is a "
            "registry rather than a lock, the watchers are expected."),
     .trouble = TROUBLE_HERD, .figure_is = "watchers"},
    {ADVICE("world-writable", "Anyone who can connect may change nodes",
            "Have the clients authenticate, then narrow the ACLs: paddock acl --recursive PATH "
            "auth::cdrwa"),
     .trouble = TROUBLE_WORLD_WRITABLE},
};

static void cite_offenders(const struct offenders *offenders, const char *figure_is,
                           struct evidence *evidence)
{
    for (int64_t i = 0; i < LESSER(offenders->count, OFFENDERS_NAMED); i++) {
        evidence->topic = offenders->paths[i];
        if (figure_is != NULL)
            cite(evidence, "%ld %s", offenders->figures[i], figure_is);
        else
            cite(evidence, "world:anyone may do more than read");
    }
    if (offenders->count > OFFENDERS_NAMED)
        buffer_printf(&evidence->text, "and %ld more\n", offenders->count - OFFENDERS_NAMED);
}

struct diagnosis doctor_diagnose(const struct doctor_facts *facts)
{
    struct diagnosis diagnosis = {.findings =
                                      must_alloc(ARRAY_COUNT(checks) * sizeof(struct finding))};
    for (const struct check *check = checks; check < checks + ARRAY_COUNT(checks); check++) {
        struct evidence evidence = {.topic = "the ensemble"};
        if (check->ensemble != NULL) {
            check->ensemble(facts, &evidence);
        } else if (check->member != NULL) {
            for (size_t i = 0; i < facts->member_count; i++) {
                evidence.topic = facts->members[i].name;
                check->member(&facts->members[i], &evidence);
            }
        } else {
            cite_offenders(&facts->offenders[check->trouble], check->figure_is, &evidence);
        }
        if (evidence.text.size > 0) {
            struct finding *finding = &diagnosis.findings[diagnosis.count++];
            *finding = check->finding;
            finding->evidence = slice_strdup(buffer_slice(&evidence.text));
        }
        buffer_free(&evidence.text);
    }
    return diagnosis;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->count; i++)
        free(diagnosis->findings[i].evidence);
    free(diagnosis->findings);
    *diagnosis = (struct diagnosis){0};
}
