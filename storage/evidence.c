#include "storage/evidence.h"

#include "core/wire/protocol.h"
#include "storage/epoch.h"
#include "storage/logscan.h"
#include "storage/recover.h"

static int has_files(struct storage *storage, enum file_kind kind, bool *has, struct error *error)
{
    struct listing listing;
    int result = list_files(storage, kind, &listing, error);
    *has = listing.count > 0;
    listing_free(&listing);
    return result;
}

/* Only a sync cuts a history. It ends by raising currentEpoch, and we note beforehand when we do
 * that. A flipped bit can raise it too, so there must be a second trace of the other server. */
static int look_for_other_server(struct evidence *e, struct error *error)
{
    const struct watermark *value = &e->state->value;
    if (e->epochs.current <= value->begun.current)
        return 0;
    bool has_trace = !value->is_member || e->epochs.accepted > value->begun.accepted;
    if (!has_trace && e->epochs.current == e->epochs.accepted) {
        int64_t held_zxid;
        if (evidence_held_zxid(e, &held_zxid, error) < 0)
            return -1;
        has_trace = held_zxid > value->zxid && zxid_epoch(held_zxid) == e->epochs.current;
    }
    e->is_outdated = has_trace;
    if (!has_trace) {
        e->epoch_states[EPOCH_CURRENT] = FILE_DAMAGED;
        e->epochs.current = -1;
    }
    return 0;
}

int evidence_gather(struct storage *storage, struct evidence *e, struct error *error)
{
    struct watermark_state *state = must_zalloc(sizeof *state);
    pthread_mutex_init(&state->lock, NULL);
    state->value = (struct watermark){.stored = {-1, -1}, .begun = {-1, -1}};
    *e = (struct evidence){.storage = storage, .state = state};
    if (watermark_file_open(&state->file, storage->fs, storage->snapshot_dir, WATERMARK_NAME,
                            &state->value, error) < 0 ||
        watermark_file_open(&state->tag, storage->fs, storage->log_dir, LOG_TAG_NAME, &e->tag,
                            error) < 0 ||
        has_files(storage, FILE_LOG, &e->has_logs, error) < 0 ||
        has_files(storage, FILE_SNAPSHOT, &e->has_snapshots, error) < 0)
        return -1;
    for (enum epoch_file file = EPOCH_ACCEPTED; file <= EPOCH_CURRENT; file++)
        if (epoch_read(storage, file, &e->epoch_states[file], epoch_in(&e->epochs, file), error) <
            0)
            return -1;

    bool has_value = state->file.state == FILE_SOUND || state->tag.state == FILE_SOUND;
    if (has_value && state->file.state != FILE_SOUND)
        state->value = e->tag;
    if (has_value && look_for_other_server(e, error) < 0)
        return -1;
    if (evidence_needed_zxid(e) > 0)
        memcpy(state->noted_epoch_ends, state->value.epoch_ends, sizeof state->noted_epoch_ends);
    return 0;
}

bool evidence_of_watermark(const struct evidence *e)
{
    return e->state->file.state != FILE_MISSING || e->state->tag.state != FILE_MISSING;
}

int64_t evidence_needed_zxid(const struct evidence *e)
{
    return e->state->file.state == FILE_SOUND && !e->is_outdated ? e->state->value.zxid : 0;
}

static bool found(int error_result)
{
    return error_result < 0;
}

static bool folder_was_replaced(const struct evidence *e, struct error *reason)
{
    const struct watermark_state *state = e->state;
    bool is_member = e->storage->options.ensemble;
    if (state->file.state == FILE_DAMAGED)
        return found(error_set(reason, "%s is damaged, so a loss of writes would not show",
                               state->file.path.text));
    if (e->is_outdated)
        return false;
    if (state->file.state == FILE_MISSING) {
        /* Removing it is how an operator starts a standalone server on what is left. */
        if (state->tag.state == FILE_MISSING || (!is_member && (e->has_snapshots || e->has_logs)))
            return false;
        return found(error_set(reason, "%s is missing though %s is there: dataDir was replaced",
                               state->file.path.text, state->tag.path.text));
    }
    if (!state->value.has_tag)
        return false;
    /* Logs that were moved without the tag are judged by how far they reach. */
    if (state->tag.state != FILE_SOUND && !e->has_logs)
        return found(error_set(reason,
                               "%s has neither a log nor a sound " LOG_TAG_NAME
                               ": dataLogDir was replaced or emptied",
                               e->storage->log_dir));
    if (state->tag.state == FILE_SOUND && e->tag.generation != state->value.generation)
        return found(error_set(reason,
                               "%s and %s are from different times: one folder was put back",
                               state->file.path.text, state->tag.path.text));
    return false;
}

static bool epoch_was_lost(const struct evidence *e, enum epoch_file file, struct error *reason)
{
    struct path path = path_in(e->storage->snapshot_dir, "%s", epoch_name(file));
    struct epochs in_files = e->epochs;
    struct epochs known = e->state->value.stored;
    struct epochs tagged = e->tag.stored;
    int64_t epoch = *epoch_in(&in_files, file);
    int64_t least = *epoch_in(&known, file);
    if (e->state->tag.state == FILE_SOUND && e->state->value.has_tag)
        least = GREATER(least, *epoch_in(&tagged, file));

    if (e->epoch_states[file] == FILE_DAMAGED)
        return found(error_set(reason, "%s does not hold the epoch that was stored", path.text));
    /* A restored folder has no currentEpoch, and one that no member has run on has neither. */
    bool is_expected = least >= 0 || (in_files.current > 0 && e->state->value.begun.accepted < 0);
    if (epoch < 0 && is_expected)
        return found(error_set(reason, "%s is missing", path.text));
    if (epoch < least)
        return found(error_set(reason, "%s holds %" PRId64 ", but has held %" PRId64, path.text,
                               epoch, least));
    return false;
}

bool evidence_shows_loss(const struct evidence *e, struct error *reason)
{
    const struct storage *storage = e->storage;
    if (folder_was_replaced(e, reason))
        return true;
    /* A marked member's epochs count for nothing, and are put right from the watermark. */
    if (!storage->options.ensemble || e->state->value.mark.kind != MARK_NONE)
        return false;
    if (epoch_was_lost(e, EPOCH_ACCEPTED, reason) || epoch_was_lost(e, EPOCH_CURRENT, reason))
        return true;
    if (e->epochs.accepted >= 0 && e->epochs.accepted < e->epochs.current)
        return found(error_set(
            reason, "%s/acceptedEpoch holds %" PRId64 ", less than the %" PRId64 " in currentEpoch",
            storage->snapshot_dir, e->epochs.accepted, e->epochs.current));
    /* Even an empty history has a snapshot. Such a member would win elections by its epoch. */
    if (!e->has_snapshots && !e->has_logs && (e->epochs.current > 0 || e->state->value.is_member))
        return found(
            error_set(reason, "%s has lost its snapshots and logs", storage->snapshot_dir));
    return false;
}

static void note_unusable(void *context, const char *name)
{
    int64_t *newest = context;
    if (slice_starts_with(slice_text(name), slice_text(UNUSABLE_PREFIX)))
        *newest = GREATER(*newest, name_zxid(name + strlen(UNUSABLE_PREFIX), FILE_SNAPSHOT));
}

static int find_unusable(const struct storage *storage, int64_t *newest, struct error *error)
{
    *newest = -1;
    return check_call(storage->fs->list(storage->fs, storage->snapshot_dir, note_unusable, newest),
                      "list", storage->snapshot_dir, error);
}

int evidence_contradicts(const struct evidence *e, int64_t last_zxid, bool *does,
                         struct error *reason)
{
    const char *directory = e->storage->snapshot_dir;
    const struct watermark *value = &e->state->value;
    bool is_vouched_for = e->state->file.state == FILE_SOUND && !e->is_outdated;
    int64_t unusable = -1;
    if (!is_vouched_for && find_unusable(e->storage, &unusable, reason) < 0)
        return -1;
    int64_t logged = zxid_epoch(GREATER(last_zxid, 0));
    *does = true;
    if (unusable > GREATER(last_zxid, 0) && !is_from_unfinished_sync(unusable, e->epochs.current))
        error_set(reason,
                  "%s/" UNUSABLE_PREFIX "snapshot.%" PRIx64 " is ahead of the history, which ends "
                  "at zxid 0x%" PRIx64 ". " FUZZY_REMEDY,
                  directory, unusable, GREATER(last_zxid, 0));
    else if (e->epochs.accepted >= 0 && !is_vouched_for &&
             logged > GREATER(e->epochs.accepted, value->begun.accepted))
        error_set(reason,
                  "%s/acceptedEpoch holds %" PRId64 ", but the history reaches epoch %" PRId64,
                  directory, e->epochs.accepted, logged);
    else
        *does = false;
    return 0;
}

int evidence_held_zxid(const struct evidence *e, int64_t *zxid, struct error *error)
{
    struct storage *storage = e->storage;
    struct listing snapshots = {0};
    struct listing logs = {0};
    int result = -1;
    if (find_unusable(storage, zxid, error) < 0 ||
        list_files(storage, FILE_SNAPSHOT, &snapshots, error) < 0 ||
        list_files(storage, FILE_LOG, &logs, error) < 0)
        goto free_listings;
    *zxid = GREATER(*zxid, snapshots.count > 0 ? snapshots.files[snapshots.count - 1].zxid : 0);

    result = 0;
    struct log_report report = {.ending = LOG_CLEAN};
    for (size_t i = logs.count; result == 0 && report.records == 0 && i-- > 0;) {
        result = log_scan(storage->fs, logs.files[i].path, storage->options.unsynced_limit_bytes,
                          NULL, NULL, &report, error);
        *zxid = GREATER(*zxid, report.last_zxid);
        /* The records behind a bad one are still there. */
        if (result == 0 && report.ending != LOG_CLEAN && !report.unfinished)
            *zxid = GREATER(*zxid, GREATER(logs.files[i].zxid, evidence_needed_zxid(e)));
    }

free_listings:
    listing_free(&logs);
    listing_free(&snapshots);
    return result;
}
