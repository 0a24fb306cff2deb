/* passwords.c: the leader decides the policy for session passwords, and spreads it. */
#include "consensus/election/election.h"
#include "consensus/leader/term.h"

enum {
    REVIEW_INTERVAL_MS = 1000,
    /* The whole policy is sent and stored for each batch. */
    SWITCHED_INTERVAL_MS = 1000,
    MOST_WAITING_SWITCHED_BYTES = 8 << 20,
};

static bool shares(const struct learner *l)
{
    return l->passwords.seen.software == SOFTWARE_PADDOCK;
}

static bool is_member(const struct consensus *c, int64_t id)
{
    return membership_find(c->quorum_config.active, id) != NULL ||
           (c->quorum_config.proposed != NULL &&
            membership_find(c->quorum_config.proposed, id) != NULL);
}

static bool take_policy(struct consensus *c, int64_t id, struct slice bytes)
{
    struct password_policy theirs = {0}, *ours = &c->passwords.latest;
    bool sound =
        password_policy_read(bytes, &theirs) && zxid_epoch(theirs.version) <= c->term->epoch;
    /* No quorum rests on a joiner, and its secret may be another ensemble's. */
    bool counts = sound && is_member(c, id);
    if (counts && !c->term->passwords.decided) {
        password_policy_merge(ours, &theirs);
    } else if (counts && !ours->secret_form && password_policy_adopt_secret(ours, &theirs)) {
        /* The others that have it may be ZooKeepers just now. */
        ours->version++;
        c->passwords.unstored = true;
    }
    password_policy_free(&theirs);
    return sound;
}

bool leader_passwords_take_promise(struct consensus *c, struct learner *l, struct reader *rest)
{
    struct known_member *seen = &l->passwords.seen;
    *seen = (struct known_member){l->id, l->paddock ? SOFTWARE_OLDER_PADDOCK : SOFTWARE_ZOOKEEPER,
                                  PASSWORDS_AUTO};
    c->term->passwords.review_ms = c->now_ms;
    if (l->extension < EXTENSION_PASSWORDS || rest->left_bytes == 0)
        return true;
    uint32_t setting = (uint32_t)reader_i32(rest);
    struct slice policy = reader_slice(rest);
    if (rest->failed || setting > PASSWORDS_ZOOKEEPER)
        return false;
    *seen = (struct known_member){l->id, SOFTWARE_PADDOCK, setting};
    return take_policy(c, l->id, policy);
}

void leader_passwords_note_switched(struct consensus *c, struct slice ids)
{
    struct buffer *waiting = &c->term->passwords.switched;
    struct reader r = reader_of(ids);
    if (reader_i32(&r) != c->passwords.latest.tag || !c->passwords.latest.secret_form)
        return;
    while (r.left_bytes >= sizeof(int64_t) && waiting->size < MOST_WAITING_SWITCHED_BYTES) {
        int64_t session = reader_i64(&r);
        buffer_append(waiting, slice_of(&session, sizeof session));
    }
    wake_now(c);
}

bool leader_passwords_take(struct consensus *c, struct learner *l, const struct packet *packet)
{
    if (!shares(l) || l->stage < LEARNER_NEW_LEADER_ACKED)
        return false;
    if (packet->type == PACKET_SWITCHED) {
        leader_passwords_note_switched(c, packet->data);
        return true;
    }
    if (packet->zxid > l->passwords.sent)
        return false;
    l->passwords.stored = packet->zxid;
    return true;
}

/* SOFTWARE_UNKNOWN leaves it to the policy's memory. */
static struct known_member look_at(struct consensus *c, int64_t id)
{
    if (id == c->id)
        return (struct known_member){
            id, c->options.no_extensions ? SOFTWARE_ZOOKEEPER : SOFTWARE_PADDOCK,
            c->settings->session.passwords};
    const struct learner *l = leader_find(c, id);
    if (l != NULL && l->stage >= LEARNER_EPOCH_ACKED)
        return l->passwords.seen;
    /* A vote shows only that its sender knows no secret. Which server it is, we see as it joins. */
    int32_t extension = election_extension_of(c, id);
    bool votes_plainly = extension >= 0 && extension < EXTENSION_PASSWORDS;
    if (votes_plainly &&
        password_policy_software(&c->passwords.latest, id) != SOFTWARE_OLDER_PADDOCK)
        return (struct known_member){.id = id, .software = SOFTWARE_ZOOKEEPER};
    return (struct known_member){.id = id};
}

static void list_once(struct consensus *c, struct buffer *members, int64_t id)
{
    const struct known_member *listed = (const struct known_member *)members->data;
    for (size_t i = 0; i < members->size / sizeof *listed; i++) {
        if (listed[i].id == id)
            return;
    }
    struct known_member member = look_at(c, id);
    buffer_append(members, slice_of(&member, sizeof member));
}

/* A joiner serves clients before any membership names it, so it counts while it is linked. */
static void list_members(struct consensus *c, struct buffer *members)
{
    const struct membership *both[] = {c->quorum_config.active, c->quorum_config.proposed};
    for (size_t m = 0; m < ARRAY_COUNT(both) && !c->settings->standalone; m++) {
        for (size_t i = 0; both[m] != NULL && i < both[m]->count; i++)
            list_once(c, members, both[m]->members[i].id);
    }
    list_once(c, members, c->id);
    LIST_EACH (each, &c->term->learners) {
        if (learner_of(each)->stage >= LEARNER_EPOCH_ACKED)
            list_once(c, members, learner_of(each)->id);
    }
}

/* A standalone server follows its log, whose epoch is its first as a member if it becomes one. */
static int64_t policy_epoch(const struct consensus *c)
{
    if (!c->settings->standalone)
        return c->term->epoch;
    return zxid_epoch(GREATER(c->passwords.latest.version, journal_last_zxid(&c->journal)));
}

void leader_passwords_decide(struct consensus *c)
{
    struct term_passwords *t = &c->term->passwords;
    struct password_policy *policy = &c->passwords.latest;
    struct buffer members = {0};
    list_members(c, &members);
    const struct password_facts facts = {
        .epoch = policy_epoch(c),
        .wall_ms = c->wall_ms,
        .members = (const struct known_member *)members.data,
        .member_count = members.size / sizeof(struct known_member),
        .tree = c->tree,
        .new_secret = c->options.new_secret,
        .random = c->options.random,
    };
    c->passwords.unstored |= password_policy_decide(policy, &facts);
    buffer_free(&members);

    if (!policy->secret_form)
        buffer_free(&t->switched);
    t->decided = true;
    t->review_ms = c->now_ms + REVIEW_INTERVAL_MS;
    LIST_EACH (each, &c->term->learners) {
        struct learner *l = learner_of(each);
        if (l->stage >= LEARNER_EPOCH_ACKED && l->passwords.first_counted == 0)
            l->passwords.first_counted = policy->version;
    }
}

/* Nothing rests on these additions, so they wait for a quiet moment. */
static void add_switched(struct consensus *c)
{
    struct term_passwords *t = &c->term->passwords;
    struct passwords *p = &c->passwords;
    if ((t->switched.size == 0 && t->has_pruned) || c->term->phase != TERM_BROADCASTING ||
        p->in_force.version != p->latest.version || !is_due(c, t->switched_ms))
        return;
    if (password_policy_add_switched(&p->latest, (const int64_t *)t->switched.data,
                                     t->switched.size / sizeof(int64_t), c->term->sessions)) {
        p->unstored = true;
        t->switched_ms = c->now_ms + SWITCHED_INTERVAL_MS;
    }
    buffer_free(&t->switched);
    t->has_pruned = true;
}

static void send_latest(struct consensus *c, struct learner *l)
{
    passwords_put_packet(&l->link->out, PACKET_PASSWORDS, &c->passwords.latest);
    l->passwords.sent = c->passwords.latest.version;
}

void leader_passwords_offer(struct consensus *c, struct learner *l)
{
    if (!shares(l))
        return;
    send_latest(c, l);
    /* This counts only once it has acknowledged NEWLEADER. */
    l->passwords.stored = l->passwords.sent;
}

/* With any other server linked the policy is ZooKeeper's form, which is also what a Paddock would
 * conclude from that server's files. */
static bool has_stored_latest(const struct consensus *c, const struct learner *l)
{
    return l->stage >= LEARNER_NEW_LEADER_ACKED &&
           (!shares(l) || l->passwords.stored == c->passwords.latest.version);
}

static bool is_durable(const struct consensus *c)
{
    const struct passwords *p = &c->passwords;
    if (c->settings->standalone) {
        /* No session rests on any other change. */
        return passwords_are_stored(c) || (p->latest.secret_form == p->in_force.secret_form &&
                                           p->latest.tag == p->in_force.tag);
    }
    return passwords_are_stored(c) && c->term->phase >= TERM_SYNCING &&
           leader_has_quorum(c, has_stored_latest);
}

static void log_form(const struct password_policy *policy, int64_t wall_ms)
{
    struct buffer why = {0};
    password_policy_explain(policy, wall_ms, &why);
    if (policy->secret_form)
        log_info("Session passwords come from the ensemble's secret");
    else
        log_info("Session passwords are in ZooKeeper's form: %.*s", SLICE_ARGS(buffer_slice(&why)));
    buffer_free(&why);
}

static void put_in_force(struct consensus *c)
{
    struct passwords *p = &c->passwords;
    if (!c->term->passwords.is_in_force || p->latest.secret_form != p->in_force.secret_form ||
        p->latest.wait_until_ms != p->in_force.wait_until_ms)
        log_form(&p->latest, c->wall_ms);
    password_policy_copy(&p->in_force, &p->latest);
    c->term->passwords.is_in_force = true;
    passwords_report(c, !c->settings->standalone);
    if (c->term->preparer != NULL)
        preparer_set_max_txn_bytes(c->term->preparer, passwords_max_txn_bytes(c));
}

/* Learners hear of a version as it comes into force, and so before the answer to any later sync. */
static void tell_learners(struct consensus *c)
{
    const struct passwords *p = &c->passwords;
    LIST_EACH (each, &c->term->learners) {
        struct learner *l = learner_of(each);
        if (!shares(l) || l->stage < LEARNER_NEW_LEADER_SENT)
            continue;
        if (l->passwords.sent != p->latest.version)
            send_latest(c, l);
        if (l->stage >= LEARNER_NEW_LEADER_ACKED && c->term->passwords.is_in_force &&
            l->passwords.told_in_force != p->in_force.version) {
            passwords_put_packet(&l->link->out, PACKET_PASSWORDS_IN_FORCE, &p->in_force);
            l->passwords.told_in_force = p->in_force.version;
        }
    }
}

void leader_passwords_advance(struct consensus *c)
{
    struct term_passwords *t = &c->term->passwords;
    const struct passwords *p = &c->passwords;
    if (!t->decided && !c->settings->standalone)
        return;
    if (!t->decided || c->now_ms >= t->review_ms)
        leader_passwords_decide(c);
    /* An ensemble's pings bring turns enough; a standalone server has only the wait to end. */
    if (!p->latest.secret_form && p->latest.wait_until_ms > c->wall_ms &&
        p->latest.wait_until_ms != PASSWORD_WAIT_NOT_BEGUN)
        wake_at(c, GREATER(t->review_ms, c->now_ms + (p->latest.wait_until_ms - c->wall_ms)));
    add_switched(c);
    if ((!t->is_in_force || p->in_force.version != p->latest.version) && is_durable(c))
        put_in_force(c);
    tell_learners(c);
}

bool leader_passwords_admit(const struct consensus *c, const struct learner *l)
{
    int64_t version = c->passwords.in_force.version;
    return l->passwords.first_counted != 0 && version >= l->passwords.first_counted &&
           (!shares(l) || l->passwords.told_in_force == version);
}
