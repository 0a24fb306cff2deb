/* disk.c: keeps the files in step with memory. A job that has started takes effect here whatever
 * has become of the role that asked for it. */
#include "consensus/state.h"

static bool membership_is_stored(const struct consensus *c)
{
    return !c->disk.active_unstored && !c->disk.proposed_unstored && c->disk.job != JOB_MEMBERSHIP;
}

bool disk_is_settled(const struct consensus *c)
{
    return c->disk.job == JOB_NONE && c->disk.durable == c->journal.last &&
           membership_is_stored(c) && passwords_are_stored(c) && !c->incoming.abandoned &&
           !c->disk.behind;
}

static void begin_job(struct consensus *c, enum job job, int64_t argument)
{
    ASSERT(c->disk.job == JOB_NONE);
    c->disk.job = job;
    c->disk.job_argument = argument;
}

void disk_store_epoch(struct consensus *c, enum stored_epoch file, int64_t epoch)
{
    begin_job(c, file == STORED_EPOCH_ACCEPTED ? JOB_ACCEPTED_EPOCH : JOB_CURRENT_EPOCH, epoch);
    c->host.store_epoch(c->host.context, file, epoch);
}

void disk_clear_mark(struct consensus *c)
{
    begin_job(c, JOB_CLEAR_MARK, 0);
    c->host.clear_mark(c->host.context);
}

void disk_truncate(struct consensus *c, int64_t zxid)
{
    bool reload = zxid < journal_zxid(&c->journal, c->applied);
    begin_job(c, reload ? JOB_RELOAD : JOB_TRUNCATE, zxid);
    /* A leader's tree, and so its snapshot, may be labelled with the start of its epoch. */
    c->host.truncate(c->host.context, reload ? zxid : GREATER(zxid, tree_zxid(c->tree)), reload);
}

void disk_install_incoming(struct consensus *c)
{
    begin_job(c, JOB_INSTALL, 0);
    c->incoming.stage = INCOMING_INSTALLING;
    c->host.install(c->host.context, tree_pin(c->incoming.tree),
                    c->stayed_out || history_is_standalone(c));
}

static void replace_tree(struct consensus *c, struct tree *tree)
{
    c->host.retire_tree(c->host.context, c->tree);
    c->tree = tree;
}

static void finish_truncation(struct consensus *c, int64_t zxid, struct tree *reloaded)
{
    if (zxid >= journal_zxid(&c->journal, c->journal.base)) {
        journal_cut(&c->journal, journal_find(&c->journal, zxid));
    } else {
        journal_free(&c->journal);
        journal_init(&c->journal, zxid);
    }
    c->disk.appended = c->disk.durable = c->journal.last;
    if (reloaded != NULL) {
        replace_tree(c, reloaded);
        c->applied = c->journal.last;
    }
    if (c->proposed != NULL && c->proposed->version > zxid)
        roster_propose(c, &c->proposed, NULL);
}

static void finish_install(struct consensus *c)
{
    struct incoming *incoming = &c->incoming;
    replace_tree(c, incoming->tree);
    journal_move(&c->journal, &incoming->journal);
    c->applied = c->disk.appended = c->disk.durable = c->journal.base;
    struct membership *proposed = incoming->proposed;
    *incoming = (struct incoming){0};
    roster_propose(c, &c->proposed, proposed);
}

void consensus_job_done(struct consensus *c, struct tree *tree)
{
    enum job job = c->disk.job;
    c->disk.job = JOB_NONE;
    switch (job) {
    case JOB_ACCEPTED_EPOCH:
        c->accepted_epoch = c->disk.job_argument;
        break;
    case JOB_CURRENT_EPOCH:
        c->current_epoch = c->disk.job_argument;
        break;
    case JOB_CLEAR_MARK:
        c->mark = (struct mark){MARK_NONE};
        break;
    case JOB_MEMBERSHIP:
        break;
    case JOB_TRUNCATE:
    case JOB_RELOAD:
        c->disk.truncation_failed = job == JOB_RELOAD && tree == NULL;
        if (!c->disk.truncation_failed)
            finish_truncation(c, c->disk.job_argument, tree);
        break;
    case JOB_LOAD_IMAGE:
        incoming_loaded(c, tree);
        break;
    case JOB_INSTALL:
        finish_install(c);
        break;
    case JOB_STORE_TREE:
        c->disk.behind = false;
        c->disk.appended = c->disk.durable = c->applied;
        break;
    case JOB_NONE:
        UNREACHABLE();
    }
}

void consensus_log_durable(struct consensus *c, int64_t zxid)
{
    if (zxid <= journal_zxid(&c->journal, c->disk.durable))
        return;
    c->disk.durable = LESSER(journal_find(&c->journal, zxid), c->disk.appended);
    c->disk.progress_ms = c->now_ms;
}

void consensus_log_read(struct consensus *c, int64_t base_zxid, struct buffer *txns)
{
    c->disk.reading_log = false;
    if (c->role == PEER_LEADING) {
        c->counters.log_reads += journal_prepend(&c->journal, base_zxid, txns);
        feed_log_was_read(c);
    }
    buffer_free(txns);
}

static void store_membership(struct consensus *c)
{
    begin_job(c, JOB_MEMBERSHIP, 0);
    /* Until a SNAP is installed a restart may find either history. */
    c->host.store_membership(c->host.context, c->disk.active_unstored ? c->active : NULL,
                             c->incoming.proposed ?: c->proposed);
    c->disk.active_unstored = c->disk.proposed_unstored = false;
}

static void append_new(struct consensus *c)
{
    if (c->disk.appended == c->disk.durable)
        c->disk.progress_ms = c->now_ms;
    while (c->disk.appended < c->journal.last) {
        const struct journal_entry *entry = journal_at(&c->journal, c->disk.appended + 1);
        /* A restart must find the membership that a logged change starts from. */
        if (entry->type == OP_RECONFIG && !membership_is_stored(c))
            return;
        c->host.append(c->host.context, entry->zxid, journal_txn(entry));
        c->disk.appended++;
    }
}

/* With syncEnabled=false. Nothing rests on a serving observer's disk. */
static bool skips_log(const struct consensus *c)
{
    return c->role == PEER_OBSERVING && !c->settings->quorum.observers_log &&
           c->following.stage == FOLLOWING_LIVE;
}

static void skip_new(struct consensus *c)
{
    if (c->disk.durable == c->disk.appended && c->disk.appended < c->journal.last) {
        c->disk.appended = c->disk.durable = c->journal.last;
        c->disk.behind = true;
    }
}

/* The log cannot go on from where it stopped, and our next role may be a voter's. */
static void store_tree(struct consensus *c)
{
    begin_job(c, JOB_STORE_TREE, 0);
    c->host.install(c->host.context, tree_pin(c->tree), false);
}

void disk_advance(struct consensus *c)
{
    if (c->disk.job == JOB_NONE && c->incoming.stage == INCOMING_ENDED) {
        begin_job(c, JOB_LOAD_IMAGE, 0);
        c->incoming.stage = INCOMING_LOADING;
        c->host.image_end(c->host.context);
    }
    passwords_store(c);
    /* In this order, the quorum that commits a change of members holds the policy too. */
    if (c->disk.job == JOB_NONE && !membership_is_stored(c) && passwords_are_stored(c))
        store_membership(c);
    if (skips_log(c))
        skip_new(c);
    else if (!c->disk.behind)
        append_new(c);
    else if (c->disk.job == JOB_NONE)
        store_tree(c);
}

void incoming_begin(struct consensus *c, int64_t zxid)
{
    ASSERT(c->incoming.stage == INCOMING_NONE);
    c->incoming.stage = INCOMING_ARRIVING;
    journal_init(&c->incoming.journal, zxid);
}

void incoming_loaded(struct consensus *c, struct tree *tree)
{
    struct incoming *incoming = &c->incoming;
    incoming->tree = tree;
    incoming->stage = INCOMING_LOADED;
    if (tree == NULL || incoming->abandoned) {
        incoming_free(c);
        return;
    }
    tree_set_zxid(tree, journal_last_zxid(&incoming->journal));
    roster_propose(c, &incoming->proposed, roster_read_newer(c, tree));
}

void incoming_abandon(struct consensus *c)
{
    struct incoming *incoming = &c->incoming;
    if (incoming->stage == INCOMING_LOADED)
        incoming_free(c);
    if (incoming->stage == INCOMING_ARRIVING)
        incoming->stage = INCOMING_ENDED;
    incoming->abandoned = incoming->stage != INCOMING_NONE;
}

void incoming_free(struct consensus *c)
{
    if (c->incoming.tree != NULL)
        c->host.retire_tree(c->host.context, c->incoming.tree);
    roster_propose(c, &c->incoming.proposed, NULL);
    journal_free(&c->incoming.journal);
    c->incoming = (struct incoming){0};
}
