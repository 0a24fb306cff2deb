/* members.c: the ensemble as this member sees it. The others are asked with srvr, which every
 * ZooKeeper and Paddock answers; a leader also knows each learner's exact lag. */
#include "io/operate/dashboard/panels.h"

#include "core/settings/settings.h"
#include "io/client/survey.h"
#include "io/operate/doctor/facts.h"
#include "io/operate/status/listings.h"

#include <inttypes.h>
#include <stdio.h>

static const struct learner_status *find_learner(const struct server_stats *stats, int64_t id)
{
    for (size_t i = 0; i < stats->consensus.learner_count; i++) {
        if (stats->learners[i].status.id == id)
            return &stats->learners[i].status;
    }
    return NULL;
}

static struct member_stats ask(const struct server_parts *server, const struct member *member)
{
    struct member_stats answer = {.id = member->id, .address = member_client_endpoint(member)};
    if (member->id == server->settings->my_id) {
        struct server_stats *own = stats_collect(server);
        answer.reachable = true;
        answer.serving = own->consensus.serving != SERVING_NOTHING;
        answer.zxid = own->zxid;
        answer.connections = own->clients.connections;
        (void)snprintf(answer.mode, sizeof answer.mode, "%s", mode_name(own->consensus.serving));
        (void)snprintf(answer.version, sizeof answer.version, SERVER_VERSION);
        stats_free(own);
    } else if (member->client_port != PORT_NONE) {
        survey_ask_listed(&answer, member, PORT_NONE, NULL);
    }
    return answer;
}

/* What is known of a member whose client port tells nothing. */
static const char *state_by_quorum(const struct server_stats *stats, const struct member *member)
{
    const struct learner_status *learner = find_learner(stats, member->id);
    if (learner != NULL)
        return !learner->synced ? "syncing" : learner->observer ? "observer" : "follower";
    if (member->id == stats->consensus.leader_id)
        return "leader";
    return stats_is_leader(stats) || member->client_port != PORT_NONE ? "unreachable" : "unknown";
}

static void put_member(json_t *out, const struct server_stats *stats, const struct member *member,
                       const struct member_stats *answer, const struct member_stats *leader)
{
    json_put(out, "id", json_format("%" PRId64, member->id));
    json_put_flag(out, "is_self", member->id == stats->settings->my_id);
    json_put_text(out, "address",
                  member->client_port != PORT_NONE ? answer->address.text : member_host(member));
    json_put_text(out, "state",
                  answer->serving     ? answer->mode
                  : answer->reachable ? "not serving"
                                      : state_by_quorum(stats, member));
    if (answer->serving) {
        json_put_text(out, "version", answer->version);
        json_put(out, "zxid", json_format("0x%" PRIx64, answer->zxid));
        json_put_number(out, "connections", answer->connections);
    }
    const struct learner_status *learner = find_learner(stats, member->id);
    if (learner != NULL && learner->synced && learner->master_id < 0)
        json_put_number(out, "lag", learner->lag_txns);
    else if (answer->serving && leader->serving && answer->zxid >> 32 == leader->zxid >> 32)
        json_put_number(out, "lag", GREATER(leader->zxid - answer->zxid, 0));
}

json_t *panel_members(const struct server_parts *server)
{
    struct server_stats *stats = stats_collect(server);
    const struct membership *membership = stats->consensus.membership;
    /* The leader first, so that the writes made meanwhile do not count as lag. */
    const struct member *leading = membership_find(membership, stats->consensus.leader_id);
    struct member_stats leader = {0};
    if (leading != NULL)
        leader = ask(server, leading);

    json_t *members = json_array(), *leader_entry = NULL;
    for (size_t i = 0; i < membership->count; i++) {
        const struct member *member = &membership->members[i];
        json_t *entry = json_add_object(members);
        if (member == leading) {
            leader_entry = entry;
            continue;
        }
        struct member_stats answer = ask(server, member);
        put_member(entry, stats, member, &answer, &leader);
    }
    /* And last, so that it does not seem to be behind them. */
    if (leading != NULL) {
        struct member_stats answer = leader.serving ? ask(server, leading) : leader;
        put_member(leader_entry, stats, leading, &answer, &leader);
    }
    stats_free(stats);
    return members;
}

static struct member_facts *add_member(struct doctor_facts *facts, int64_t id)
{
    char name[32];
    (void)snprintf(name, sizeof name, "member %" PRId64, id);
    return doctor_add_member(facts, name);
}

/* A ZooKeeper does not tell its leader of the observers that it serves. */
static bool may_miss_observers(const struct server_stats *stats)
{
    for (size_t i = 0; i < stats->consensus.learner_count; i++) {
        const struct learner_status *learner = &stats->learners[i].status;
        if (!learner->paddock && !learner->observer)
            return stats->settings->quorum.observer_master_port != 0;
    }
    return false;
}

static void gather_learners(const struct server_stats *stats, struct doctor_facts *facts)
{
    const struct membership *membership = stats->consensus.membership;
    for (size_t i = 0; i < membership->count; i++) {
        int64_t id = membership->members[i].id;
        if (id == stats->settings->my_id)
            continue;
        const struct learner_status *learner = find_learner(stats, id);
        if (learner == NULL && membership->members[i].observer && may_miss_observers(stats))
            continue;
        struct member_facts *member = add_member(facts, id);
        if (learner != NULL && learner->synced) {
            member->lag_txns = learner->lag_txns;
        } else if (learner != NULL && learner->marked) {
            member->outage_kind = OUTAGE_MARKED;
            (void)snprintf(member->outage, sizeof member->outage, "it is being refilled");
        } else {
            (void)snprintf(member->outage, sizeof member->outage, "%s",
                           learner != NULL ? "it is syncing" : "it is not connected to the leader");
        }
    }
}

static int compare_hosts(const void *left, const void *right)
{
    return strcmp(left, right);
}

static void gather_connections(const struct server_parts *server, struct member_facts *member)
{
    size_t count = 0;
    struct connection_figures *list = list_connections(server, &count);
    struct address_text *hosts = must_alloc((count + 1) * sizeof *hosts);
    for (size_t i = 0; i < count; i++) {
        hosts[i] = address_host_text(&list[i].peer);
        if (list[i].session != 0)
            doctor_note_session(member, list[i].timeout_ms);
    }
    qsort(hosts, count, sizeof *hosts, compare_hosts);
    int64_t run = 0;
    for (size_t i = 0; i < count; i++) {
        run = i > 0 && compare_hosts(&hosts[i - 1], &hosts[i]) == 0 ? run + 1 : 1;
        if (run > member->busiest_address_connections) {
            member->busiest_address_connections = run;
            memcpy(member->busiest_address, &hosts[i], sizeof hosts[i]);
        }
    }
    member->connections = (int64_t)count;
    free(hosts);
    free(list);
}

void gather_server_facts(const struct server_parts *server, const struct viewer *viewer,
                         struct doctor_facts *facts)
{
    const struct settings *s = server->settings;
    struct server_stats *r = stats_collect(server);
    stats_add_host(r, server);
    struct member_facts *self =
        s->standalone ? doctor_add_member(facts, "this server") : add_member(facts, s->my_id);
    doctor_note_settings(facts, self, s);
    doctor_measure_disks(self, s);
    gather_connections(server, self);
    if (!viewer->is_operator)
        (void)snprintf(self->busiest_address, sizeof self->busiest_address, "one address");
    facts->voters = (int64_t)r->consensus.membership->voter_count;
    if (r->condition.reason[0] != 0) {
        self->outage_kind = r->condition.mark != MARK_NONE ? OUTAGE_MARKED : OUTAGE_WAITING;
        (void)snprintf(self->outage, sizeof self->outage, "%s", r->condition.reason);
    } else if (r->consensus.phase != ZAB_BROADCAST) {
        (void)snprintf(self->outage, sizeof self->outage, "it has no quorum, or is syncing");
    }
    if (r->host.aside.damaged_count > 0)
        self->set_aside_bytes = r->host.aside.bytes;
    if (r->consensus.phase == ZAB_BROADCAST) {
        facts->passwords = r->condition.secret_passwords ? "secret" : "zookeeper";
        (void)snprintf(facts->passwords_reason, sizeof facts->passwords_reason, "%s",
                       r->condition.passwords_reason);
    }
    self->elections = r->consensus.counters.lookings;
    self->serving_ms = r->consensus.broadcasting_ms;
    self->process_ms = r->uptime_ms;
    self->fsync_count = r->disk.fsync_us.summary.count;
    self->fsync_total_ms = r->disk.fsync_us.summary.sum / 1000;
    self->fsync_longest_ms = r->disk.fsync_us.summary.most / 1000;
    self->descriptors = r->host.open_descriptors;
    self->most_descriptors = r->host.most_descriptors;
    if (stats_is_leader(r))
        gather_learners(r, facts);
    stats_free(r);
}
