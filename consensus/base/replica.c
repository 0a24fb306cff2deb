/* replica.c: applies the history to the tree, and reports to this member's own clients. */
#include "consensus/base/state.h"

#include "core/txn/lookahead.h"

enum {
    USUAL_TXN_BYTES = 256
};

/* A config node that shows an uncommitted membership is our only record of it in a snapshot. */
static void fill_config_node(struct consensus *c)
{
    bool shows_proposed =
        c->quorum_config.proposed != NULL &&
        c->quorum_config.proposed->version <= journal_zxid(&c->journal, c->applied);
    c->shown_membership = c->quorum_config.active->version;
    if (!c->settings->standalone && !shows_proposed)
        tree_set_config(c->tree, buffer_slice(&c->quorum_config.active_text),
                        c->quorum_config.active->version);
}

void replica_serve(struct consensus *c, enum serving_mode mode)
{
    if (mode != SERVING_NOTHING)
        fill_config_node(c);
    else if (c->serving == SERVING_NOTHING)
        return;
    c->serving = mode;
    c->host.serve(c->host.context, mode, mode != SERVING_NOTHING ? c->tree : NULL);
}

void replica_lease(struct consensus *c, int64_t until_ms)
{
    if (c->serving != SERVING_NOTHING)
        c->host.lease(c->host.context, until_ms);
}

void replica_begin_broadcast(struct consensus *c)
{
    c->broadcast_began_ms = c->now_ms;
    c->failed_attempts = 0;
    c->stayed_out = false;
    c->broadcasting = true;
    if (!c->settings->standalone) {
        summary_add(&c->counters.election_ms, c->now_ms - c->outage_began_ms, 1);
        log_info("In broadcast in epoch %" PRId64 " at zxid 0x%" PRIx64 ", after %" PRId64 " ms",
                 c->disk.current_epoch, tree_zxid(c->tree), c->counters.election_ms.last);
    }
    wake_now(c);
}

void replica_begin_serving(struct consensus *c, enum serving_mode mode,
                           void (*submit)(struct consensus *c, struct submission *own))
{
    if (mode == SERVING_NOTHING || c->stop_at_ms != INT64_MAX) {
        hold_abandon(c, "this member serves none while it leads");
        fill_config_node(c);
    } else {
        replica_serve(c, mode);
        hold_release(c, submit);
    }
    wake_now(c);
}

int32_t resume_cxid(int64_t member_id)
{
    return (int32_t)(1U << 31 | (uint32_t)(uint8_t)member_id << 23 | 1U << 22);
}

/* The history is all that tells a member, whoever leads by then, that a client has left it. */
static void note_resume(struct consensus *c, const struct txn_outcome *outcome)
{
    int64_t session = outcome->header.session;
    int32_t cxid = outcome->header.cxid;
    if (outcome->error != ZK_SESSION_MOVED || cxid != resume_cxid((uint32_t)cxid >> 23))
        return;
    if (cxid == resume_cxid(c->id)) {
        session_set_remove(&c->own.resuming, session);
        return;
    }
    /* Otherwise the client has come back since. A resume that is held may well be the older. */
    if (c->hold.active || !session_set_has(&c->own.resuming, session))
        c->host.session_moved(c->host.context, session);
}

/* Returns why we cannot go on, or NULL. */
static const char *judge(struct consensus *c, enum apply_status status, int64_t zxid, bool trusted)
{
    if (status == APPLY_MALFORMED)
        return "cannot be decoded";
    if (status == APPLY_DOES_NOT_FIT)
        return "does not fit the tree";
    /* Two Paddocks encode every path alike. */
    if (status == APPLY_DIGEST_NOT_PORTABLE && !trusted) {
        if (!c->warned_of_charset)
            log_warn("The digest after 0x%" PRIx64 " is not the one that its leader gave; not "
                     "counting it, since some path is not ASCII and that leader may be a ZooKeeper "
                     "with another charset",
                     zxid);
        c->warned_of_charset = true;
        return NULL;
    }

    int64_t count = ++c->counters.digest_mismatches;
    if (trusted)
        return "leaves a digest other than the leader's";
    /* ZooKeeper works its digests out ahead of time, and they need not be those of its own tree.
     * One such digest upsets those behind it, so warn ever more rarely. */
    if ((count & (count - 1)) == 0)
        log_warn("The digest after 0x%" PRIx64 " is not the one that its leader gave (%" PRId64
                 " so far); going on, since that leader may be a ZooKeeper",
                 zxid, count);
    return NULL;
}

static void look_ahead(const struct consensus *c)
{
    struct lookahead group = {.count = 0};
    /* Not the very next ones, for which the answer would come too late. */
    uint64_t first = c->applied + LOOKAHEAD_REQUESTS / 4;
    uint64_t last = LESSER(first + LOOKAHEAD_REQUESTS - 1, c->journal.last);
    for (uint64_t position = first; position <= last; position++)
        lookahead_add_txn(&group, c->tree, journal_txn(journal_at(&c->journal, position)));
    lookahead_fetch(&group, c->tree);
}

static inline bool apply_next(struct consensus *c, struct transition *next, struct submission *own,
                              bool trusted, struct preparer *preparer)
{
    const struct journal_entry *entry = journal_at(&c->journal, c->applied + 1);
    if (c->applied + 2 * LOOKAHEAD_REQUESTS <= c->journal.last)
        prefetch_to_read(journal_at(&c->journal, c->applied + 2 * LOOKAHEAD_REQUESTS)->bytes,
                         USUAL_TXN_BYTES);
    if (UNLIKELY(c->hold.active))
        own = hold_match(c, entry);
    struct txn_outcome *outcome = c->serving != SERVING_NOTHING ? &c->outcome : NULL;
    enum apply_status status = preparer != NULL
                                   ? preparer_apply(preparer, journal_txn(entry), outcome)
                                   : tree_apply(c->tree, journal_txn(entry), APPLY_EXACT, outcome);
    const char *fault = LIKELY(status == APPLY_OK) ? NULL : judge(c, status, entry->zxid, trusted);
    if (fault != NULL) {
        struct error failure;
        error_set(&failure, "this member's tree has diverged: transaction 0x%" PRIx64 " %s",
                  entry->zxid, fault);
        transition_stop(next, failure.text);
        return false;
    }

    c->applied++;
    c->counters.commits++;
    if (outcome != NULL)
        c->host.applied(c->host.context, outcome, own != NULL ? own_take_oldest(c) : NULL);
    if (UNLIKELY(entry->type == OP_ERROR) && outcome != NULL)
        note_resume(c, outcome);
    return true;
}

bool replica_apply_next(struct consensus *c, struct transition *next, struct submission *own,
                        bool trusted)
{
    if (c->applied % LOOKAHEAD_REQUESTS == 0)
        look_ahead(c);
    return apply_next(c, next, own, trusted, NULL);
}

bool replica_apply_prepared(struct consensus *c, struct transition *next, struct submission *own,
                            struct preparer *preparer)
{
    return apply_next(c, next, own, true, preparer);
}

void replica_trim(struct consensus *c, uint64_t position)
{
    position = LESSER(position, LESSER(c->applied, c->disk.durable));
    /* What a slow learner holds up counts towards the cache. */
    uint64_t held =
        journal_bytes_after(&c->journal, position) - journal_bytes_after(&c->journal, c->applied);
    journal_forget(&c->journal, position,
                   held < c->options.cache_bytes ? c->options.cache_bytes - held : 0);
}

void own_add(struct consensus *c, struct submission *own)
{
    list_append(&c->own.list, &own->link);
    own->position = 0;
    own->zxid = 0;
    own->forwarded_cxid = 0;
    if (UNLIKELY(own->kind == SUBMIT_RESUME))
        session_set_add(&c->own.resuming, own->request.session);
    c->own.count++;
    c->own.bytes += own->request.body.size;
}

struct submission *own_oldest(const struct consensus *c)
{
    return c->own.count > 0 ? CONTAINER_OF(c->own.list.next, struct submission, link) : NULL;
}

struct submission *own_take_oldest(struct consensus *c)
{
    struct submission *own = own_oldest(c);
    ASSERT(own != NULL);
    list_remove(&own->link);
    if (UNLIKELY(own->kind == SUBMIT_RESUME))
        session_set_remove(&c->own.resuming, own->request.session);
    c->own.count--;
    c->own.bytes -= own->request.body.size;
    /* The next has gone cold while the disk worked, and so have the host's fields behind it. */
    const struct submission *next = own_oldest(c);
    if (next != NULL)
        prefetch_to_write(next, sizeof *next + 2 * CACHE_LINE_BYTES);
    return own;
}
