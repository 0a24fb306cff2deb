#include "consensus/base/disk.h"

static void begin_job(struct disk *d, enum job job, int64_t argument)
{
    ASSERT(d->job == JOB_NONE);
    d->job = job;
    d->job_argument = argument;
}

void disk_store_epoch(struct disk *d, enum stored_epoch file, int64_t epoch)
{
    begin_job(d, file == STORED_EPOCH_ACCEPTED ? JOB_ACCEPTED_EPOCH : JOB_CURRENT_EPOCH, epoch);
    d->host->store_epoch(d->host->context, file, epoch);
}

void disk_clear_mark(struct disk *d)
{
    begin_job(d, JOB_CLEAR_MARK, 0);
    d->host->clear_mark(d->host->context);
}

void disk_store_membership(struct disk *d, const struct membership *active,
                           const struct membership *proposed)
{
    begin_job(d, JOB_MEMBERSHIP, 0);
    d->host->store_membership(d->host->context, active, proposed);
}

void disk_truncate(struct disk *d, int64_t zxid, int64_t label_zxid)
{
    begin_job(d, JOB_TRUNCATE, zxid);
    d->host->truncate(d->host->context, GREATER(zxid, label_zxid), false);
}

void disk_reload(struct disk *d, int64_t zxid)
{
    begin_job(d, JOB_RELOAD, zxid);
    d->host->truncate(d->host->context, zxid, true);
}

void disk_load_image(struct disk *d)
{
    begin_job(d, JOB_LOAD_IMAGE, 0);
    d->host->image_end(d->host->context);
}

void disk_install(struct disk *d, struct tree *tree, bool set_aside)
{
    begin_job(d, JOB_INSTALL, 0);
    d->host->install(d->host->context, tree_pin(tree), set_aside);
}

void disk_store_tree(struct disk *d, struct tree *tree)
{
    begin_job(d, JOB_STORE_TREE, 0);
    d->host->install(d->host->context, tree_pin(tree), false);
}

enum job disk_end_job(struct disk *d)
{
    enum job job = d->job;
    ASSERT(job != JOB_NONE);
    d->job = JOB_NONE;
    if (job == JOB_ACCEPTED_EPOCH)
        d->accepted_epoch = d->job_argument;
    else if (job == JOB_CURRENT_EPOCH)
        d->current_epoch = d->job_argument;
    else if (job == JOB_CLEAR_MARK)
        d->mark = (struct mark){.kind = MARK_NONE};
    else if (job == JOB_STORE_TREE)
        d->behind = false;
    return job;
}

void disk_append(struct disk *d, const struct journal *j, bool with_reconfigs, int64_t now_ms)
{
    if (d->appended == d->durable)
        d->progress_ms = now_ms;
    while (d->appended < j->last) {
        const struct journal_entry *entry = journal_at(j, d->appended + 1);
        if (entry->type == OP_RECONFIG && !with_reconfigs)
            return;
        d->host->append(d->host->context, entry->zxid, journal_txn(entry));
        d->appended++;
    }
}

void disk_skip(struct disk *d, const struct journal *j)
{
    if (d->durable == d->appended && d->appended < j->last) {
        disk_rebase(d, j->last);
        d->behind = true;
    }
}

void disk_note_durable(struct disk *d, const struct journal *j, int64_t zxid, int64_t now_ms)
{
    if (zxid <= journal_zxid(j, d->durable))
        return;
    d->durable = LESSER(journal_find(j, zxid), d->appended);
    d->progress_ms = now_ms;
}

void disk_rebase(struct disk *d, uint64_t position)
{
    d->appended = d->durable = position;
}

void disk_check(const struct disk *d, const struct journal *j)
{
    ASSERT(d->current_epoch <= d->accepted_epoch);
    ASSERT(j->base <= d->durable && d->durable <= d->appended && d->appended <= j->last);
}
