#include "storage/startup.h"

#include "core/base/log.h"
#include "storage/aside.h"
#include "storage/divergence.h"
#include "storage/epoch.h"
#include "storage/give_up.h"
#include "storage/purge.h"
#include "storage/recover.h"
#include "storage/replay.h"

static enum history_status load(const struct evidence *e, const struct replay_observer *observer,
                                struct recovery *out, struct error *error)
{
    const struct recovery_bounds bounds = {
        .limit_zxid = NO_LIMIT,
        .needed_zxid = evidence_needed_zxid(e),
        .epoch_ends = e->state->noted_epoch_ends,
        .current_epoch = e->storage->options.ensemble ? e->epochs.current : -1,
        .had_snapshot = e->storage->options.ensemble && evidence_of_watermark(e),
    };
    return recover_within(e->storage, &bounds, observer, out, error);
}

static int end_empty_history(struct storage *storage, struct error *error)
{
    return LOAD_RELAXED(storage->lacks_snapshot) ? snapshot_store_empty(storage, error) : 0;
}

static int refuse_loss(const struct evidence *e, struct error *error)
{
    bool has_watermark = e->state->file.state != FILE_MISSING;
    error_set(error, "%s. %s", error->text, storage_remedy(e->storage));
    if (has_watermark || e->state->tag.state != FILE_MISSING)
        error_set(error, "%s. To start without what is lost, also remove %s", error->text,
                  has_watermark ? e->state->file.path.text : e->state->tag.path.text);
    return -1;
}

static int start_standalone(struct evidence *e, const struct replay_observer *observer,
                            bool may_initialize, struct startup *out, struct error *error)
{
    struct storage *storage = e->storage;
    const struct storage_options *options = &storage->options;
    struct watermark *value = &e->state->value;
    if (value->mark.kind == MARK_DAMAGED && e->state->file.state == FILE_SOUND && !e->is_outdated) {
        error_set(error, "%s belongs to a member that has set its files aside, since %s",
                  storage->snapshot_dir, value->reason.text);
        return refuse_loss(e, error);
    }
    if (evidence_shows_loss(e, error))
        return refuse_loss(e, error);
    enum history_status status = load(e, observer, &out->recovery, error);
    if (status != HISTORY_OK)
        return status == HISTORY_DAMAGED ? refuse_loss(e, error) : -1;
    if (out->recovery.last_zxid < 0 && !options->create_database && !may_initialize)
        return error_set(error,
                         "%s holds no data and db.autocreate is false: to start empty, create "
                         "the file %s/initialize",
                         options->data_dir, options->data_log_dir);
    if (divergence_check(storage, &out->recovery, options->start_diverged, error) < 0)
        return -1;
    watermark_unmark(value);
    value->is_member = false;
    value->stored = (struct epochs){-1, -1};
    value->begun = e->epochs;
    return end_empty_history(storage, error);
}

/* Loads the history, or else says in `error` why it cannot be trusted. */
static enum history_status load_member(struct evidence *e, const struct replay_observer *observer,
                                       struct recovery *out, struct error *error)
{
    if (evidence_shows_loss(e, error))
        return HISTORY_DAMAGED;
    enum history_status status = load(e, observer, out, error);
    if (status != HISTORY_OK || e->state->value.mark.kind != MARK_NONE)
        return status;
    bool contradicts;
    if (evidence_contradicts(e, out->last_zxid, &contradicts, error) < 0)
        return HISTORY_FAILED;
    return contradicts ? HISTORY_DAMAGED : HISTORY_OK;
}

static int load_or_give_up(struct evidence *e, const struct replay_observer *observer,
                           struct recovery *out, struct error *error)
{
    struct storage *storage = e->storage;
    bool accept = storage->options.start_diverged;
    enum history_status status = load_member(e, observer, out, error);
    if (status == HISTORY_DAMAGED) {
        struct error reason = *error;
        tree_destroy(out->tree);
        *out = (struct recovery){0};
        /* The leader may be the one that diverged, so damage is no way round that refusal. */
        if (divergence_check(storage, out, accept, error) < 0 ||
            give_up_history(e, &reason, error) < 0)
            return -1;
        status = load(e, observer, out, error);
    }
    return status == HISTORY_OK ? divergence_check(storage, out, accept, error) : -1;
}

static bool is_blank(const struct evidence *e, const struct recovery *recovery)
{
    bool is_restored = e->has_snapshots && e->epochs.accepted > 0 && e->epochs.current < 0;
    if (recovery->last_zxid > 0 || e->epochs.current > 0 || e->state->value.is_member ||
        is_restored)
        return false;
    struct tree *empty = tree_create(e->storage->options.tree);
    bool holds_more = tree_totals(recovery->tree).nodes > tree_totals(empty).nodes;
    tree_destroy(empty);
    return !holds_more;
}

static int settle_mark(struct evidence *e, const struct recovery *recovery, bool may_initialize,
                       struct error *error)
{
    struct storage *storage = e->storage;
    struct watermark *value = &e->state->value;
    if (value->mark.kind == MARK_NONE && is_blank(e, recovery)) {
        value->mark.kind = MARK_BLANK;
        error_set(&value->reason, "%s holds no history", storage->snapshot_dir);
    }
    bool has_files = false;
    if (value->mark.kind == MARK_DAMAGED &&
        aside_has_damaged(storage, value->first_aside, value->last_aside, &has_files, error) < 0)
        return -1;
    if (value->mark.kind == MARK_DAMAGED && !has_files) {
        watermark_unmark(value);
        value->mark.kind = MARK_BLANK;
        error_set(&value->reason, "the damaged files of %s were taken away", storage->snapshot_dir);
    }
    if (may_initialize && value->mark.kind == MARK_DAMAGED)
        log_warn("Removing the file `initialize` unused, since this member has set files aside");
    if (may_initialize && value->mark.kind == MARK_BLANK) {
        log_info("This member has no history but may vote, as the file `initialize` allows");
        watermark_unmark(value);
    }
    return value->mark.kind == MARK_NONE ? end_empty_history(storage, error) : 0;
}

static struct epochs best_known_epochs(const struct evidence *e, int64_t last_zxid)
{
    const struct watermark *value = &e->state->value;
    struct epochs epochs = e->epochs;
    int64_t logged = zxid_epoch(last_zxid);
    /* An epoch is begun only once it may be stored, so completing that is as good as no crash. */
    if (value->is_member && !e->is_outdated)
        epochs.current = GREATER(epochs.current, value->begun.current);
    if (epochs.current < 0)
        epochs.current = value->mark.kind == MARK_NONE ? logged : 0;
    epochs.accepted =
        GREATER(GREATER(epochs.accepted, value->begun.accepted), GREATER(epochs.current, logged));
    if (logged > epochs.current)
        log_warn("The history reaches epoch %" PRId64 " but currentEpoch is %" PRId64
                 ": the last sync was interrupted, and will be done again",
                 logged, epochs.current);
    return epochs;
}

static int start_member(struct evidence *e, const struct replay_observer *observer,
                        bool may_initialize, struct startup *out, struct error *error)
{
    struct watermark *value = &e->state->value;
    /* Files from an epoch that it has known may be its own, or a backup, put back by hand. */
    if (value->mark.kind != MARK_NONE && e->is_outdated &&
        e->epochs.current > value->begun.accepted) {
        log_info("Dropping this member's mark, since it has been filled under another server");
        watermark_unmark(value);
    }
    if ((value->is_moving && give_up_finish(e, error) < 0) ||
        load_or_give_up(e, observer, &out->recovery, error) < 0 ||
        settle_mark(e, &out->recovery, may_initialize, error) < 0)
        return -1;
    out->epochs = best_known_epochs(e, GREATER(out->recovery.last_zxid, 0));
    value->is_member = true;
    value->stored = e->epochs;
    value->begun = out->epochs;
    return 0;
}

/* The watermark comes first, as it does for every epoch. */
static int store_findings(struct evidence *e, struct startup *out, struct error *error)
{
    struct watermark_state *state = e->state;
    struct watermark *value = &state->value;
    watermark_rewind(state, out->recovery.last_zxid);
    if (state->tag.state != FILE_SOUND || e->tag.generation != value->generation || e->is_outdated)
        value->has_tag = false;
    if (watermark_store(state, error) < 0)
        return -1;
    if (!value->is_member || memcmp(&e->epochs, &out->epochs, sizeof e->epochs) == 0)
        return 0;
    for (enum epoch_file file = EPOCH_ACCEPTED; file <= EPOCH_CURRENT; file++) {
        int64_t epoch = *epoch_in(&out->epochs, file);
        if (epoch != *epoch_in(&e->epochs, file) && epoch_write(e->storage, file, epoch, error) < 0)
            return -1;
    }
    value->stored = out->epochs;
    return watermark_store(state, error);
}

static int start(struct evidence *e, const struct replay_observer *observer, struct startup *out,
                 struct error *error)
{
    struct storage *storage = e->storage;
    bool is_inherited =
        (e->has_snapshots || e->has_logs) && (e->is_outdated || !evidence_of_watermark(e));
    bool may_initialize;
    if (initialize_find(storage, &may_initialize, error) < 0 ||
        (storage->options.ensemble ? start_member : start_standalone)(e, observer, may_initialize,
                                                                      out, error) < 0)
        return -1;
    if (out->recovery.last_zxid < 0)
        out->recovery.last_zxid = out->recovery.snapshot_zxid = 0;
    if ((is_inherited && storage_forget_inherited(storage, error) < 0) ||
        store_findings(e, out, error) < 0 ||
        (may_initialize && initialize_remove(storage, error) < 0))
        return -1;
    out->recovery.other_server_ran = is_inherited;
    out->mark = e->state->value.mark;
    out->mark_reason = e->state->value.reason;
    out->refills = e->state->value.refills;
    return aside_prune(storage, error);
}

static int gather(struct storage *storage, struct evidence *e, struct error *error)
{
    bool undone;
    if (evidence_gather(storage, e, error) < 0 || give_up_undo(e, &undone, error) < 0)
        return -1;
    if (!undone)
        return 0;
    watermark_state_free(e->state);
    return evidence_gather(storage, e, error);
}

int storage_start(struct storage *storage, const struct replay_observer *observer,
                  struct startup *out, struct error *error)
{
    ASSERT(!storage->options.read_only && storage->watermark == NULL);
    *out = (struct startup){0};
    struct evidence evidence;
    int result = gather(storage, &evidence, error);
    storage->watermark = evidence.state;
    if (result == 0 && start(&evidence, observer, out, error) == 0)
        return 0;
    tree_destroy(out->recovery.tree);
    *out = (struct startup){0};
    watermark_state_free(storage->watermark);
    storage->watermark = NULL;
    return -1;
}

int storage_clear_mark(struct storage *storage, struct error *error)
{
    struct watermark_state *state = storage->watermark;
    if (end_empty_history(storage, error) < 0)
        return -1;
    pthread_mutex_lock(&state->lock);
    int result = 0;
    if (state->value.mark.kind != MARK_NONE) {
        watermark_unmark(&state->value);
        result = watermark_store(state, error);
    }
    pthread_mutex_unlock(&state->lock);
    return result;
}
