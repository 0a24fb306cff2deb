/* members.c: the ensemble as this member sees it, and what the doctor makes of that. The others are
 * asked with srvr, which every ZooKeeper and Paddock answers. Where that tells nothing, a leader
 * knows its learners, and any member knows to which voters it has an election link. */
#include "io/operate/dashboard/panels.h"

#include "core/settings/settings.h"
#include "io/client/survey.h"
#include "io/operate/doctor/facts.h"
#include "io/os/worker.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SILENT_TICKS = 2 /* a leader pings twice a tick */
};

struct probe {
    const struct server_stats *own;
    const struct member *member;
    struct client_listener listener; /* ours */
    pthread_t thread;
    struct member_stats answer;

    const char *state;
    bool is_up;          /* as far as is known, it could be part of a quorum */
    struct error outage; /* why it does not serve; empty if it does, or if that is not known */
    enum outage_kind outage_kind;
    bool only_waits; /* for a quorum, or for an ordinary sync */
};

static bool is_self(const struct probe *probe)
{
    return probe->member->id == probe->own->settings->my_id || probe->own->settings->standalone;
}

static bool is_linked(const struct probe *probe)
{
    const struct consensus_status *status = &probe->own->consensus;
    return (status->linked_voters & membership_voter_bit(status->membership, probe->member->id)) !=
           0;
}

static const struct learner_status *find_learner(const struct probe *probe)
{
    for (size_t i = 0; i < probe->own->consensus.learner_count; i++) {
        if (probe->own->learners[i].status.id == probe->member->id)
            return &probe->own->learners[i].status;
    }
    return NULL;
}

/* Members mostly have the same client port. srvr does not say who answers, so that is tried only
 * on a host that can be no other member's. */
static bool may_guess_port(const struct probe *probe)
{
    const struct membership *membership = probe->own->consensus.membership;
    const char *host = member_host(probe->member);
    for (size_t i = 0; i < membership->count; i++) {
        const struct member *other = &membership->members[i];
        if (other != probe->member && strcmp(member_host(other), host) == 0)
            return false;
    }
    union address address;
    struct error error;
    const union address *ours = &probe->listener.address;
    return probe->listener.is_open && address_resolve(host, 0, &address, &error) == 0 &&
           !address_same_host(&address, ours) &&
           !(address_is_loopback(&address) && address_is_wildcard(ours));
}

static void *ask(void *context)
{
    struct probe *probe = context;
    struct member_stats *answer = &probe->answer;
    *answer = (struct member_stats){0};
    if (probe->member->client_port != PORT_NONE || may_guess_port(probe))
        survey_ask_listed(answer, probe->member, address_port(&probe->listener.address), NULL);
    answer->connections = GREATER(answer->connections - 1, 0); /* it counts the one that asks */
    return NULL;
}

static void answer_for_self(const struct server_parts *server, struct probe *probe)
{
    const struct server_stats *own = probe->own;
    struct member_stats *answer = &probe->answer;
    *answer = (struct member_stats){.address = member_client_endpoint(probe->member),
                                    .reachable = true,
                                    .draining = reactor_group_is_draining(server->reactor_group),
                                    .serving = own->consensus.serving != SERVING_NOTHING,
                                    .gave_reason = own->condition.reason[0] != 0,
                                    .zxid = own->zxid,
                                    .connections = own->clients.sessions};
    (void)snprintf(answer->mode, sizeof answer->mode, "%s", mode_name(own->consensus.serving));
    (void)snprintf(answer->version, sizeof answer->version, SERVER_VERSION);
    error_set(&answer->problem, "%s", own->condition.reason);
}

/* At once, so that members which hang cost one wait between them. */
static void ask_others(struct probe *probes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_self(&probes[i]))
            probes[i].thread = thread_start("member-probe", ask, &probes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_self(&probes[i]))
            pthread_join(probes[i].thread, NULL);
    }
}

static void judge_by_answer(struct probe *probe)
{
    const struct member_stats *answer = &probe->answer;
    bool is_marked =
        is_self(probe) ? probe->own->condition.mark != MARK_NONE : answer->mark[0] != 0;
    probe->state = answer->serving ? answer->mode : "not serving";
    probe->is_up = !is_marked;
    if (answer->gave_reason) {
        probe->outage = answer->problem;
        probe->outage_kind = is_marked ? OUTAGE_MARKED : OUTAGE_WAITING;
    } else if (!answer->serving || strcmp(answer->mode, "read-only") == 0) {
        probe->only_waits = true;
        error_set(&probe->outage, "it runs, but has no leader or is syncing");
    }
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

static void judge_as_leader(struct probe *probe)
{
    const struct learner_status *learner = find_learner(probe);
    if (learner == NULL && probe->member->observer && may_miss_observers(probe->own)) {
        probe->state = "unknown";
    } else if (learner == NULL) {
        probe->is_up = is_linked(probe);
        probe->state = probe->is_up ? "not serving" : "unreachable";
        error_set(&probe->outage, "it is not connected to the leader");
    } else if (!learner->synced) {
        probe->is_up = !learner->marked;
        probe->state = "syncing";
        probe->outage_kind = learner->marked ? OUTAGE_MARKED : OUTAGE_PLAIN;
        error_set(&probe->outage, "it is %s", learner->marked ? "being refilled" : "syncing");
    } else if (learner->master_id < 0 &&
               learner->silent_ms > (int64_t)SILENT_TICKS * probe->own->settings->tick_ms) {
        probe->state = "silent";
        error_set(&probe->outage, "the leader has not heard from it for %" PRId64 " s",
                  learner->silent_ms / 1000);
    } else {
        probe->is_up = true;
        probe->state = learner->observer ? "observer" : "follower";
    }
}

static void judge(struct probe *probe)
{
    const struct consensus_status *own = &probe->own->consensus;
    if (probe->answer.reachable) {
        judge_by_answer(probe);
    } else if (stats_is_leader(probe->own)) {
        judge_as_leader(probe);
    } else if (probe->member->id == own->leader_id && own->phase >= ZAB_SYNCHRONIZATION) {
        probe->is_up = true;
        probe->state = "leader";
    } else if (probe->member->client_port != PORT_NONE) {
        probe->state = "unreachable";
        error_set(&probe->outage, "it does not answer (%s)", probe->answer.problem.text);
    } else if (is_linked(probe) || probe->member->observer) {
        probe->is_up = true;
        probe->state = probe->member->observer ? "unknown" : "running";
    } else {
        probe->state = "unreachable";
        error_set(&probe->outage, "this member has no link to its election port");
    }
}

/* `leader_zxid` is from before the member was asked, or -1. Negative if it is not known. */
static int64_t lag_of(const struct probe *probe, int64_t leader_zxid)
{
    const struct learner_status *learner = find_learner(probe);
    if (learner != NULL && learner->synced && learner->master_id < 0)
        return learner->lag_txns;
    if (probe->answer.serving && probe->answer.zxid >> 32 == leader_zxid >> 32)
        return GREATER(leader_zxid - probe->answer.zxid, 0);
    return FACT_UNKNOWN;
}

static void put_member(json_t *out, const struct probe *probe, int64_t lag)
{
    const struct member_stats *answer = &probe->answer;
    bool has_port =
        probe->member->client_port != PORT_NONE || (answer->reachable && !is_self(probe));
    json_put(out, "id", json_format("%" PRId64, probe->member->id));
    json_put_flag(out, "is_self", is_self(probe));
    json_put_text(out, "address", has_port ? answer->address.text : member_host(probe->member));
    json_put_text(out, "state", probe->state);
    json_put_flag(out, "draining", answer->draining);
    if (answer->serving) {
        json_put_text(out, "version", answer->version);
        json_put(out, "zxid", json_format("0x%" PRIx64, answer->zxid));
        json_put_number(out, "connections", answer->connections);
    }
    if (lag >= 0)
        json_put_number(out, "lag", lag);
}

static json_t *report(const struct server_stats *own, const struct probe *probes,
                      int64_t leader_zxid)
{
    const struct membership *membership = own->consensus.membership;
    struct doctor_facts facts = {.lacks_leader = !own->settings->standalone};
    voter_set up = 0;
    for (const struct probe *probe = probes; probe < probes + membership->count; probe++) {
        up |= probe->is_up ? membership_voter_bit(membership, probe->member->id) : 0;
        facts.lacks_leader &= strcmp(probe->state, "leader") != 0;
    }
    /* Those that are left cannot serve, through no fault of their own. */
    bool excuses_waiting = facts.lacks_leader && !membership_is_quorum(membership, up);

    json_t *out = json_object(), *members = json_put(out, "members", json_array());
    for (const struct probe *probe = probes; probe < probes + membership->count; probe++) {
        struct member_facts *member = add_member_facts(&facts, own->settings, probe->member->id);
        member->lag_txns = lag_of(probe, leader_zxid);
        member->outage_kind = probe->outage_kind;
        member->draining = probe->answer.draining;
        if (!(probe->only_waits && excuses_waiting))
            (void)snprintf(member->outage, sizeof member->outage, "%s", probe->outage.text);
        put_member(json_add_object(members), probe, member->lag_txns);
    }
    put_findings(out, &facts);
    doctor_facts_free(&facts);
    return out;
}

json_t *panel_members(const struct server_parts *server)
{
    struct server_stats *before = stats_collect(server);
    const struct membership *membership = before->consensus.membership;
    struct probe *probes = must_zalloc((membership->count + 1) * sizeof *probes);
    int64_t leader_zxid = stats_is_leader(before) ? before->zxid : -1;
    for (size_t i = 0; i < membership->count; i++) {
        probes[i] =
            (struct probe){.own = before,
                           .member = &membership->members[i],
                           .listener = reactor_group_listener(server->reactor_group, false)};
        /* The leader first as well, so that the writes made meanwhile do not count as lag. */
        if (probes[i].member->id == before->consensus.leader_id && !is_self(&probes[i])) {
            ask(&probes[i]);
            leader_zxid = probes[i].answer.serving ? probes[i].answer.zxid : -1;
        }
    }
    ask_others(probes, membership->count);

    /* Asking may have taken seconds. The rest goes by this member's state now. */
    struct server_stats *own = stats_collect(server);
    bool is_same = membership_equal(membership, own->consensus.membership);
    for (size_t i = 0; i < membership->count; i++) {
        probes[i].own = is_same ? own : before;
        if (is_self(&probes[i]))
            answer_for_self(server, &probes[i]);
        judge(&probes[i]);
    }
    json_t *out = report(is_same ? own : before, probes, leader_zxid);
    stats_free(own);
    free(probes);
    stats_free(before);
    return out;
}
