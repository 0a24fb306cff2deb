/* What a zoo.cfg and the members' four-letter words tell. */
#include "io/operate/doctor/remote.h"

#include "io/client/survey.h"
#include "io/operate/doctor/gathering.h"
#include "io/operate/status/activity.h"
#include "io/server/config/config.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    WORD_TIMEOUT_MS = 10000,
    MOST_WATCHES_TO_LIST = 100000, /* listing more would hold a ZooKeeper up */
};

/* One member being asked. */
struct member_query {
    struct gathering *gathering;
    const struct member_stats *stats;
    struct tls_context *tls;
    struct member_facts *member;
    struct buffer answer;
    int64_t watches;
};

void note_unchecked(struct names *unchecked, const char *format, ...)
{
    struct error sentence;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence.text, sizeof sentence.text, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < unchecked->count; i++) {
        if (strcmp(unchecked->items[i], sentence.text) == 0)
            return;
    }
    names_add(unchecked, slice_text(sentence.text));
}

int doctor_gather_config(const char *path, struct settings **settings, struct doctor_facts *facts,
                         struct names *unchecked, struct error *error)
{
    if (config_inspect(path, settings, error) != 0)
        return -1;
    struct member_facts *member = doctor_add_member(facts, path);
    doctor_note_settings(facts, member, *settings);
    if (!doctor_measure_disks(member, *settings))
        note_unchecked(unchecked, "the disks of %s: its folders cannot be seen from here", path);
    return 0;
}

/* `topic` is what goes unchecked without the word. */
static bool ask(struct member_query *member_query, const char *word, const char *topic)
{
    struct error error;
    struct buffer *answer = &member_query->answer;
    struct names *unchecked = member_query->gathering->unchecked;
    answer->size = 0;
    if (endpoint_ask(&member_query->stats->address, member_query->tls, word, WORD_TIMEOUT_MS,
                     answer, &error) < 0) {
        note_unchecked(unchecked, "%s: %s failed on %s", topic, word, error.text);
        return false;
    }
    bool refused = word_is_refused(buffer_slice(answer), word);
    if (refused)
        note_unchecked(unchecked, "%s: %s is not in 4lw.commands.whitelist", topic, word);
    return !refused;
}

/* Leaves `*fact` alone if the answer has no such line. Figures may be written as floats. */
static void take_figure(const struct member_query *member_query, const char *label, int64_t *fact)
{
    struct slice field = answer_field(buffer_slice(&member_query->answer), label);
    double figure = field.size > 0 ? strtod((const char *)field.data, NULL) : FACT_UNKNOWN;
    if (figure >= 0 && figure < 0x1p56)
        *fact = (int64_t)figure;
}

static void read_metrics(struct member_query *member_query)
{
    struct member_facts *member = member_query->member;
    const struct {
        const char *label;
        int64_t *fact;
    } figures[] = {
        {"zk_cnt_fsynctime\t", &member->fsync_count},
        {"zk_sum_fsynctime\t", &member->fsync_total_ms},
        {"zk_max_fsynctime\t", &member->fsync_longest_ms},
        /* As ZooKeeper names them with its Prometheus provider on. */
        {"zk_fsynctime_count\t", &member->fsync_count},
        {"zk_fsynctime_sum\t", &member->fsync_total_ms},
        {"zk_looking_count\t", &member->elections},
        {"zk_uptime\t", &member->serving_ms},
        {"zk_open_file_descriptor_count\t", &member->descriptors},
        {"zk_max_file_descriptor_count\t", &member->most_descriptors},
        {"zk_watch_count\t", &member_query->watches},
        {"zk_paddock_process_uptime_ms\t", &member->process_ms},
        {"zk_paddock_io_uring\t", &member->io_uring},
        {"zk_paddock_purge_interval_hours\t", &member->purge_interval_hours},
        {"zk_paddock_max_connections\t", &member->most_connections},
        {"zk_paddock_shared_disk\t", &member->shared_disk},
        {"zk_paddock_data_disk_free_bytes\t", &member->data_disk.free_bytes},
        {"zk_paddock_data_disk_total_bytes\t", &member->data_disk.total_bytes},
        {"zk_paddock_log_disk_free_bytes\t", &member->log_disk.free_bytes},
        {"zk_paddock_log_disk_total_bytes\t", &member->log_disk.total_bytes},
    };
    for (size_t i = 0; i < ARRAY_COUNT(figures); i++)
        take_figure(member_query, figures[i].label, figures[i].fact);
    if (member->process_ms == FACT_UNKNOWN)
        note_unchecked(member_query->gathering->unchecked,
                       "the disks, purging and maxCnxns of ZooKeeper members: run the doctor on "
                       "each one's host, with its zoo.cfg");
}

static void read_settings(struct member_query *member_query)
{
    struct member_facts *member = member_query->member;
    take_figure(member_query, "maxClientCnxns=", &member->most_connections_per_address);
    take_figure(member_query, "minSessionTimeout=", &member->min_timeout_ms);
    take_figure(member_query, "maxSessionTimeout=", &member->max_timeout_ms);
    struct slice answer = buffer_slice(&member_query->answer);
    struct slice data_dir = answer_field(answer, "dataDir=");
    if (data_dir.size > 0 && slice_equal(data_dir, answer_field(answer, "dataLogDir=")))
        member->shared_disk = true;
}

static void note_busiest(struct member_facts *member, struct names *addresses)
{
    names_sort(addresses);
    for (size_t first = 0, end = 0; first < addresses->count; first = end) {
        while (end < addresses->count &&
               strcmp(addresses->items[end], addresses->items[first]) == 0)
            end++;
        if ((int64_t)(end - first) > member->busiest_address_connections) {
            member->busiest_address_connections = (int64_t)(end - first);
            snprintf(member->busiest_address, sizeof member->busiest_address, "%s",
                     addresses->items[first]);
        }
    }
}

/* A line is " /ADDRESS:PORT[1](queued=0,...,to=TIMEOUT,...)". */
static void read_connections(struct member_query *member_query)
{
    struct names addresses = {0};
    char *rest = (char *)member_query->answer.data;
    for (char *figures; (figures = strsep(&rest, "\n")) != NULL;) {
        char *peer = strsep(&figures, "(");
        char *start = strchr(peer, '/');
        char *end = strrchr(peer, ':');
        if (figures == NULL || start == NULL || end == NULL || end < start)
            continue;
        names_add(&addresses, slice_of(start + 1, (size_t)(end - start - 1)));
        const char *timeout = strstr(figures, ",to=");
        if (timeout != NULL)
            doctor_note_session(member_query->member, strtol(timeout + strlen(",to="), NULL, 10));
    }
    note_busiest(member_query->member, &addresses);
    names_free(&addresses);
}

struct watched_path *find_watched(const struct gathering *gathering, struct slice path)
{
    for (struct table_link *link = table_find(&gathering->watched, hash_bytes(path)); link != NULL;
         link = table_find_next(link)) {
        struct watched_path *watched = CONTAINER_OF(link, struct watched_path, link);
        if (slice_is(path, watched->path))
            return watched;
    }
    return NULL;
}

static struct watched_path *add_watched(struct gathering *gathering, struct slice path)
{
    struct watched_path *watched = find_watched(gathering, path);
    if (watched == NULL) {
        watched = must_zalloc(sizeof *watched + path.size + 1);
        slice_copy(watched->path, path);
        table_insert(&gathering->watched, &watched->link, hash_bytes(path));
    }
    return watched;
}

/* wtop has lines of a count, a tab and a path; wchp has a path, then a tabbed line a session. */
static void read_watchers(struct member_query *member_query)
{
    struct watched_path *listed = NULL;
    char *rest = (char *)member_query->answer.data;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        char *after;
        long count = strtol(line, &after, 10);
        if (line[0] == '/')
            listed = add_watched(member_query->gathering, slice_text(line));
        else if (line[0] == '\t' && listed != NULL)
            listed->watchers++;
        else if (count > 0 && count < INT32_MAX && after[0] == '\t')
            add_watched(member_query->gathering, slice_text(after + 1))->watchers += count;
    }
}

static void ask_about_watchers(struct member_query *member_query)
{
    static const char topic[] = "watchers on locks";
    struct names *unchecked = member_query->gathering->unchecked;
    bool is_paddock = member_is_paddock(member_query->stats);
    if (!is_paddock && member_query->watches > MOST_WATCHES_TO_LIST)
        note_unchecked(unchecked, "%s: %s has too many watches to list", topic,
                       member_query->member->name);
    else if (ask(member_query, is_paddock ? "wtop" : "wchp", topic))
        read_watchers(member_query);
    if (!is_paddock)
        note_unchecked(unchecked,
                       "one-time child watches on ZooKeeper members: they list only other watches");
}

static void ask_about_clients(struct gathering *gathering, const struct member_stats *stats,
                              const struct client_options *options)
{
    struct error error;
    char *command = must_format("top?limit=%d", ACTIVITY_ENTRIES);
    json_t *answer = survey_command(options, stats, command, NULL, &error);
    free(command);
    if (answer != NULL)
        json_array_append_new(gathering->activities, answer);
    else
        note_unchecked(gathering->unchecked, "hot paths and leaks on %s: %s", stats->address.text,
                       error.text);
}

static void examine_member(struct gathering *gathering, const struct member_stats *stats,
                           struct tls_context *tls)
{
    if (stats->address.port == 0) {
        note_unchecked(gathering->unchecked, "a member: %s", stats->problem.text);
        return;
    }
    char *name =
        stats->id >= 0 ? must_format("member %ld", stats->id) : must_strdup(stats->address.text);
    struct member_query member_query = {gathering, stats, tls,
                                        .member = doctor_add_member(gathering->facts, name)};
    free(name);
    struct member_facts *member = member_query.member;
    member->set_aside_bytes = stats->set_aside_bytes;
    member->draining = stats->draining;
    if (!stats->serving) {
        /* It cannot serve, through no fault of its own. */
        if (stats->reachable && !stats->gave_reason && gathering->lacks_quorum)
            return;
        if (stats->gave_reason)
            member->outage_kind = stats->mark[0] != 0 ? OUTAGE_MARKED : OUTAGE_WAITING;
        /* The problem starts with the address, which may be the name already. */
        size_t said_bytes = stats->id >= 0 ? 0 : strlen(member->name) + strlen(": ");
        snprintf(member->outage, sizeof member->outage, "%.*s", (int)sizeof member->outage - 1,
                 stats->problem.text + said_bytes);
        return;
    }
    member->lag_txns = stats->lag;
    member->connections = stats->connections;
    if (ask(&member_query, "mntr", "fsyncs, elections, descriptors and disks"))
        read_metrics(&member_query);
    if (ask(&member_query, "conf", "the members' settings"))
        read_settings(&member_query);
    if (ask(&member_query, "cons", "session timeouts and connections by address"))
        read_connections(&member_query);
    ask_about_watchers(&member_query);
    buffer_free(&member_query.answer);
}

static void free_watched(struct table_link *link)
{
    free(CONTAINER_OF(link, struct watched_path, link));
}

/* Whether half of the voters or more are down, and nobody serves. */
static bool lacks_quorum(const struct survey *survey)
{
    size_t voters = 0, down = 0;
    for (const struct member_stats *stats = survey->members;
         stats < survey->members + survey->count; stats++) {
        if (stats->serving)
            return false;
        bool votes = stats->id >= 0 && !stats->observer;
        voters += votes;
        down += votes && !stats->reachable && stats->address.port != 0;
    }
    return voters > 0 && 2 * down >= voters;
}

int doctor_gather_remote(const struct client_options *options, struct client *client,
                         struct doctor_facts *facts, struct names *unchecked, struct error *error)
{
    struct survey survey;
    if (survey_take(options, &survey, error) < 0)
        return -1;
    struct gathering gathering = {.facts = facts,
                                  .unchecked = unchecked,
                                  .activities = json_array(),
                                  .lacks_quorum = lacks_quorum(&survey)};
    int64_t voters = 0;
    bool any_reachable = false;
    bool any_serving = false;
    bool any_led = false;
    for (const struct member_stats *stats = survey.members; stats < survey.members + survey.count;
         stats++) {
        examine_member(&gathering, stats, options->tls);
        if (stats->serving)
            ask_about_clients(&gathering, stats, options);
        voters += stats->id >= 0 && !stats->observer;
        any_reachable |= stats->reachable;
        any_serving |= stats->serving;
        any_led |= stats->serving && strcmp(stats->mode, "read-only") != 0;
    }
    if (voters > 0)
        facts->voters = voters;
    /* A member that follows has a leader, even one that cannot be reached from here. */
    facts->lacks_leader = any_reachable && !any_led;
    facts->passwords = survey.passwords;
    facts->activity = activity_merge(gathering.activities, ORDER_REQUESTS, ACTIVITY_ENTRIES);
    json_decref(gathering.activities);
    survey_free(&survey);

    if (client != NULL && any_serving)
        gather_nodes(&gathering, client);
    else
        note_unchecked(unchecked, "the nodes: %s",
                       client != NULL ? "no member serves" : "the walk was turned off");
    table_drain(&gathering.watched, free_watched);
    return 0;
}
