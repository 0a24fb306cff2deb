/* waiting.c: tells the operator for whom a member waits, and how to go on. It decides nothing. */
#include "consensus/election/ballot.h"

enum {
    /* Members that are started together have met by then. */
    QUIET_MS = 1000,
};

/* The voters of a membership, as this member sees them. */
struct census {
    voter_set absent;
    voter_set marked;
    voter_set unmarked;
    bool any_history;
    bool any_candidate;
    bool any_marked_with_files;
};

/* False if it is absent. A held_zxid of -1 is unknown. */
static bool find_mark(const struct consensus *c, int64_t id, struct mark *mark)
{
    const struct peer *peer = peers_find(c, id);
    if (id == c->id)
        *mark = declared_mark(c);
    else if (peer == NULL || !peer->heard)
        return false;
    else if (peer->has_mark)
        *mark = peer->mark;
    else
        *mark = (struct mark){MARK_NONE, peer->vote.leader == id ? peer->vote.zxid : -1};
    return true;
}

static struct census take_census(const struct consensus *c, const struct membership *m)
{
    struct census census = {0};
    for (size_t i = 0; i < m->voter_count; i++) {
        voter_set voter = (voter_set)1 << i;
        struct mark mark;
        if (!find_mark(c, m->members[i].id, &mark)) {
            census.absent |= voter;
            continue;
        }
        bool has_files = mark.kind == MARK_DAMAGED || mark.held_zxid != 0;
        *(mark.kind == MARK_NONE ? &census.unmarked : &census.marked) |= voter;
        census.any_history |= has_files;
        census.any_candidate |=
            mark.kind == MARK_NONE && membership_weight(m, m->members[i].id) > 0;
        census.any_marked_with_files |= has_files && mark.kind != MARK_NONE;
    }
    return census;
}

static void put_members(const struct membership *m, voter_set voters, struct buffer *out)
{
    buffer_printf(out, "%s", __builtin_popcountll(voters) > 1 ? "members" : "member");
    for (const char *separator = " "; voters != 0; separator = ", ", voters &= voters - 1)
        buffer_printf(out, "%s%" PRId64, separator, m->members[__builtin_ctzll(voters)].id);
}

static void put_holdings(const struct consensus *c, const struct membership *m, struct buffer *out)
{
    for (size_t i = 0; i < m->voter_count; i++) {
        int64_t id = m->members[i].id;
        struct mark mark;
        if (!find_mark(c, id, &mark))
            continue;
        buffer_printf(out, " Member %" PRId64 " is %s", id,
                      mark.kind == MARK_NONE    ? "intact"
                      : mark.kind == MARK_BLANK ? "blank"
                                                : "damaged");
        if (mark.held_zxid > 0)
            buffer_printf(out, ", with files up to zxid 0x%" PRIx64, mark.held_zxid);
        buffer_printf(out, ".");
    }
}

/* Does nothing if `m` is NULL, or there is an explanation already. */
static void explain_marks(const struct consensus *c, const struct membership *m, struct buffer *out)
{
    if (m == NULL || out->size > 0)
        return;
    struct census census = take_census(c, m);
    if ((census.marked == 0 && !is_marked(c)) || membership_is_quorum(m, census.unmarked))
        return;
    if (census.absent != 0) {
        buffer_printf(out, "Waiting for ");
        put_members(m, census.absent, out);
    }
    if (census.absent != 0 && !census.any_history) {
        buffer_printf(out,
                      ": a new ensemble is founded when every voter is present. To found one "
                      "without them, create an empty file named initialize in the dataLogDir of a "
                      "quorum of the members, and restart those.");
    } else if (census.absent != 0) {
        buffer_printf(out, ", since the intact members here are no quorum.");
        put_holdings(c, m, out);
        buffer_printf(out, " If an absent member's disks are gone for good, start it with empty "
                           "folders.");
    } else if (census.any_marked_with_files) {
        buffer_printf(out, "Waiting for the operator: the intact members are no quorum, and "
                           "another may hold writes that they lack.");
        put_holdings(c, m, out);
        buffer_printf(out, " To keep those, see Damage in docs/storage.md. "
                           "To give them up, stop each member that is not intact, move its "
                           "set-aside files away and start it again. Or restore them all from a "
                           "backup.");
    } else if (census.any_history && !census.any_candidate) {
        buffer_printf(
            out, "Waiting for the operator: no intact member may lead, since each has weight 0.");
        put_holdings(c, m, out);
        buffer_printf(out, " Give one of them a weight on every member.");
    }
}

/* Does nothing if `m` is NULL, or there is an explanation already. */
static void explain_forgotten_change(const struct consensus *c, const struct membership *m,
                                     struct buffer *out)
{
    if (m == NULL || out->size > 0 || !emptied_voters_are_quorum(c))
        return;
    struct census census = take_census(c, m);
    if (census.absent == 0 && !census.any_history)
        return;
    buffer_printf(out, "Waiting for ");
    if (census.absent != 0)
        put_members(m, census.absent, out);
    else
        buffer_printf(out, "the operator");
    buffer_printf(out, ": a reconfig was under way when members lost their data, and one that it "
                       "adds may hold the best history.");
    put_holdings(c, m, out);
    buffer_printf(out, " See When a majority has lost its files in docs/operations.md.");
}

static const struct peer *find_shunned_leader(const struct consensus *c)
{
    LIST_EACH (each, &c->election->peers) {
        if (election_shuns(c, peer_of(each)))
            return peer_of(each);
    }
    return NULL;
}

void election_explain(const struct consensus *c, struct buffer *out)
{
    out->size = 0;
    buffer_printf(out, "%s", "");
    if (c->role != PEER_LOOKING || c->settings->standalone)
        return;
    const struct peer *leader = find_shunned_leader(c);
    if (leader == NULL && c->election->is_outsider) {
        buffer_printf(out,
                      "Staying out: the other members have gone on without this member's history. "
                      "To keep it, stop them and start them with empty folders. To give it up, do "
                      "that to this member.");
        return;
    }
    if (leader == NULL) {
        explain_marks(c, c->quorum_config.active, out);
        explain_marks(c, c->quorum_config.proposed, out);
        LIST_EACH (each, &c->election->peers) {
            if (peer_is_marked(peer_of(each)))
                explain_forgotten_change(c, peer_of(each)->proposed, out);
            else
                explain_marks(c, peer_of(each)->proposed, out);
        }
        explain_forgotten_change(c, forgotten_change(c), out);
        return;
    }
    buffer_printf(out,
                  "Staying out: this member's history, up to zxid 0x%" PRIx64 ", has writes that "
                  "member %" PRId64 ", which leads epoch %" PRId64
                  ", never had. If this lasts beyond syncLimit and you want to keep them, stop "
                  "the other members and start them with empty folders. To give them up, do that "
                  "to this member.",
                  journal_last_zxid(&c->journal), leader->id, leader->vote.epoch);
}

void waiting_log(struct consensus *c)
{
    struct election *e = c->election;
    if (!is_due(c, e->began_ms + QUIET_MS))
        return;
    election_explain(c, &c->waiting_text);
    struct slice text = buffer_slice(&c->waiting_text);
    if (text.size == 0 || slice_equal(text, buffer_slice(&e->logged_wait)))
        return;
    log_warn("%s", (const char *)text.data);
    e->logged_wait.size = 0;
    buffer_append(&e->logged_wait, text);
}
