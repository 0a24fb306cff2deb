/* persist.c: keeps the files in step with the journal, the tree and the memberships. */
#include "consensus/base/state.h"

static bool membership_is_stored(const struct consensus *c)
{
    return !c->quorum_config.active_unstored && !c->quorum_config.proposed_unstored &&
           c->disk.job != JOB_MEMBERSHIP;
}

bool persist_is_settled(const struct consensus *c)
{
    return c->disk.job == JOB_NONE && c->disk.durable == c->journal.last &&
           membership_is_stored(c) && passwords_are_stored(c) && !c->incoming.abandoned &&
           !c->disk.behind;
}

void persist_truncate(struct consensus *c, int64_t zxid)
{
    if (zxid < journal_zxid(&c->journal, c->applied)) {
        hold_abandon(c, "our tree is to be loaded anew");
        disk_reload(&c->disk, zxid);
        return;
    }
    /* A leader's tree, and so its snapshot, may be labelled with the start of its epoch. */
    disk_truncate(&c->disk, zxid, tree_zxid(c->tree));
}

void persist_install_incoming(struct consensus *c, bool set_aside)
{
    c->incoming.stage = INCOMING_INSTALLING;
    disk_install(&c->disk, c->incoming.tree, set_aside);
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
    disk_rebase(&c->disk, c->journal.last);
    if (reloaded != NULL) {
        replace_tree(c, reloaded);
        c->applied = c->journal.last;
    }
    if (c->quorum_config.proposed != NULL && c->quorum_config.proposed->version > zxid)
        quorum_config_propose(&c->quorum_config, &c->quorum_config.proposed, NULL);
}

static void finish_install(struct consensus *c)
{
    struct incoming *incoming = &c->incoming;
    replace_tree(c, incoming->tree);
    journal_move(&c->journal, &incoming->journal);
    c->applied = c->journal.base;
    disk_rebase(&c->disk, c->applied);
    struct membership *proposed = c->quorum_config.incoming;
    c->quorum_config.incoming = NULL;
    *incoming = (struct incoming){0};
    quorum_config_propose(&c->quorum_config, &c->quorum_config.proposed, proposed);
}

void persist_job_done(struct consensus *c, struct tree *tree)
{
    enum job job = disk_end_job(&c->disk);
    if (job == JOB_TRUNCATE || job == JOB_RELOAD) {
        c->disk.truncation_failed = job == JOB_RELOAD && tree == NULL;
        if (!c->disk.truncation_failed)
            finish_truncation(c, c->disk.job_argument, tree);
    } else if (job == JOB_LOAD_IMAGE) {
        incoming_loaded(c, tree);
    } else if (job == JOB_INSTALL) {
        finish_install(c);
    } else if (job == JOB_STORE_TREE) {
        disk_rebase(&c->disk, c->applied);
    } else if (job == JOB_CLEAR_MARK && quorum_config_stored_change(&c->quorum_config) != NULL) {
        c->quorum_config.proposed_unstored = true;
    }
}

static void store_membership(struct consensus *c)
{
    struct quorum_config *r = &c->quorum_config;
    /* Until a SNAP is installed a restart may find either history. */
    disk_store_membership(&c->disk, r->active_unstored ? r->active : NULL,
                          r->incoming ?: open_change(c));
    r->active_unstored = r->proposed_unstored = false;
}

/* With syncEnabled=false. Nothing rests on a serving observer's disk. */
static bool skips_log(const struct consensus *c)
{
    return c->role == PEER_OBSERVING && !c->settings->quorum.observers_log && c->broadcasting;
}

void persist_advance(struct consensus *c)
{
    if (c->disk.job == JOB_NONE && c->incoming.stage == INCOMING_ENDED) {
        c->incoming.stage = INCOMING_LOADING;
        disk_load_image(&c->disk);
    }
    passwords_store(c);
    /* In this order, the quorum that commits a change of members holds the policy too. */
    if (c->disk.job == JOB_NONE && !membership_is_stored(c) && passwords_are_stored(c))
        store_membership(c);
    if (skips_log(c)) {
        disk_skip(&c->disk, &c->journal);
    } else if (!c->disk.behind) {
        /* A restart must find the membership that a logged change starts from. */
        disk_append(&c->disk, &c->journal, membership_is_stored(c), c->now_ms);
    } else if (c->disk.job == JOB_NONE) {
        /* The log cannot go on from where it stopped, and our next role may be a voter's. */
        disk_store_tree(&c->disk, c->tree);
    }
}
