#include "storage/recover.h"

#include "core/base/log.h"
#include "storage/replay.h"
#include "storage/watermark.h"

#include <errno.h>

enum {
    SNAPSHOTS_TRIED_AT_MOST = 100
};

struct search {
    struct storage *storage;
    const struct replay_observer *observer;
    struct recovery_bounds bounds;
    struct recovery *out;
    struct error *error;

    struct listing snapshots;
    struct listing logs;
    struct skipped_snapshot *skipped; /* newest first */
    size_t skipped_count;
    bool passed_over_any; /* also those past the limit */
    bool found_damage;    /* as the cause of a failure */
    struct replay replay;
};

enum attempt {
    ATTEMPT_LOADED,
    ATTEMPT_SKIPPED,
    ATTEMPT_FAILED
};

static void drop_tree(struct recovery *out)
{
    tree_destroy(out->tree);
    *out = (struct recovery){0};
}

/* The reason is in the error. */
static enum attempt skip(struct search *s, const struct listed_file *file, bool was_interrupted,
                         int64_t shown_zxid)
{
    s->skipped = must_realloc(s->skipped, (s->skipped_count + 1) * sizeof *s->skipped);
    s->skipped[s->skipped_count++] = (struct skipped_snapshot){.file = file,
                                                               .was_interrupted = was_interrupted,
                                                               .shown_zxid = shown_zxid,
                                                               .reason = *s->error};
    return ATTEMPT_SKIPPED;
}

static int replay_onto(struct search *s, struct tree *tree, const struct snapshot_report *snapshot)
{
    *s->out = (struct recovery){.tree = tree, .snapshot_zxid = snapshot->name_zxid};
    s->replay = (struct replay){
        .storage = s->storage,
        .observer = s->observer,
        .logs = &s->logs,
        .snapshot = *snapshot,
        .limit_zxid = s->bounds.limit_zxid,
        .epoch_ends = s->bounds.epoch_ends,
        .skipped = s->skipped,
        .skipped_count = s->skipped_count,
        .fell_back = s->passed_over_any,
        .out = s->out,
    };
    if (replay_logs(&s->replay, s->error) == 0)
        return 0;
    /* Behind a bad snapshot, a seam is the hole that the snapshot covered. */
    s->found_damage = s->replay.found_damage || (s->replay.found_seam && s->skipped_count > 0);
    if (s->skipped_count > 0)
        error_set(s->error, "%s; and from an older snapshot, %s", s->skipped[0].reason.text,
                  s->error->text);
    return -1;
}

static enum attempt try_snapshot(struct search *s, const struct listed_file *file)
{
    const struct storage_options *options = &s->storage->options;
    struct snapshot_report report;
    struct tree *tree = snapshot_load_pipelined(options, file->path, &report, s->error);
    if (tree == NULL && report.verdict == SNAPSHOT_UNREADABLE)
        return ATTEMPT_FAILED;
    if (tree == NULL)
        return skip(s, file, report.verdict == SNAPSHOT_UNFINISHED, file->zxid);
    if (report.reach_zxid > s->bounds.limit_zxid) {
        tree_destroy(tree);
        return ATTEMPT_SKIPPED;
    }
    if (replay_onto(s, tree, &report) < 0)
        return ATTEMPT_FAILED;
    if (s->replay.is_exact || report.reach_zxid < 0) {
        /* ZooKeeper does not sync its snapshots. */
        if (!options->read_only && file_sync(options->fs, file->path, s->error) < 0)
            return ATTEMPT_FAILED;
        return ATTEMPT_LOADED;
    }

    /* A member applies what it has yet to log, and may later drop what it logged. A standalone
     * server does neither, so its log has lost something. */
    drop_tree(s->out);
    error_set(s->error, "%s shows changes up to zxid 0x%" PRIx64 ", which the log does not hold",
              file->path, report.reach_zxid);
    if (options->ensemble)
        return skip(s, file, true, report.reach_zxid);
    error_set(s->error, "%s. " FUZZY_REMEDY, s->error->text);
    s->found_damage = true;
    return ATTEMPT_FAILED;
}

static int refuse_skipped(struct search *s, const struct skipped_snapshot *skipped)
{
    s->found_damage = true;
    return error_set(s->error, "%s, and the other files do not make up for it%s",
                     skipped->reason.text,
                     skipped->shown_zxid > skipped->file->zxid ? ". " FUZZY_REMEDY : "");
}

/* A snapshot proves that the history once went that far. After a crash of every member, a quorum
 * has logged the furthest zxid that any snapshot shows, so that quorum passes this. */
static bool is_covered(const struct search *s, const struct skipped_snapshot *skipped)
{
    const struct storage_options *options = &s->storage->options;
    bool is_passed = s->out->last_zxid >= skipped->shown_zxid;
    if (skipped->reached && is_passed)
        return true;
    if (!options->ensemble || !skipped->was_interrupted)
        return false;
    /* What a leader had it drop is not in the log. Digests tell that from a hole. */
    return (is_passed && options->format.digest) ||
           is_from_unfinished_sync(skipped->file->zxid, s->bounds.current_epoch);
}

static int check_nothing_is_lost(struct search *s)
{
    for (size_t i = 0; i < s->skipped_count; i++)
        if (!is_covered(s, &s->skipped[i]))
            return refuse_skipped(s, &s->skipped[i]);
    if (s->out->last_zxid >= s->bounds.needed_zxid)
        return 0;
    s->found_damage = true;
    error_set(s->error,
              "the history in %s ends at zxid 0x%" PRIx64 ", but %s/" WATERMARK_NAME
              " shows that it reached 0x%" PRIx64,
              s->storage->log_dir, s->out->last_zxid, s->storage->snapshot_dir,
              s->bounds.needed_zxid);
    if (s->replay.torn != NULL)
        error_set(s->error, "%s is damaged at offset %" PRId64 " (%s): %s", s->replay.torn->path,
                  s->replay.torn_report.end_offset, s->replay.torn_report.fault, s->error->text);
    return -1;
}

/* Keeps the bytes under a name that no earlier tail has. */
static int save_torn_tail(struct search *s, struct path *saved)
{
    struct fs *fs = s->storage->fs;
    const struct listed_file *log = s->replay.torn;
    int64_t offset = s->replay.torn_report.end_offset;
    int result = 0;
    for (unsigned copy = 1; result == 0; copy++) {
        struct fs_status status;
        *saved = path_in(s->storage->log_dir, TORN_PREFIX "%" PRIx64 "-%" PRId64 ".%u", log->zxid,
                         offset, copy);
        result = fs->status(fs, saved->text, &status);
    }
    if (result != -ENOENT)
        return check_call(result, "create", saved->text, s->error);

    struct buffer tail = {0};
    result = file_read(fs, log->path, offset, s->out->torn_bytes, &tail, s->error);
    if (result == 0)
        result = file_write(fs, saved->text, buffer_slice(&tail), s->error);
    buffer_free(&tail);
    return result < 0 ? -1 : folder_sync(fs, s->storage->log_dir, s->error);
}

static int repair_logs(struct search *s)
{
    for (size_t i = s->logs.count; i-- > s->replay.first_empty_log;) {
        log_warn("Removing %s, which holds no transaction", s->logs.files[i].path);
        if (log_cut(s->storage, s->logs.files[i].path, 0, s->error) < 0)
            return -1;
    }
    if (s->replay.torn == NULL)
        return 0;
    const struct log_report *report = &s->replay.torn_report;
    struct path saved;
    if (save_torn_tail(s, &saved) < 0 ||
        log_cut(s->storage, s->replay.torn->path, report->end_offset, s->error) < 0)
        return -1;
    log_warn("%s had a torn tail at offset %" PRId64 " (%s): cut off %" PRId64
             " bytes and saved them in %s",
             s->replay.torn->path, report->end_offset, report->fault, s->out->torn_bytes,
             saved.text);
    return 0;
}

/* Left in place they would count among those that purge keeps, and one that shows changes the log
 * never had could pass for sound once the log has grown. */
static int set_skipped_aside(struct search *s)
{
    const char *directory = s->storage->snapshot_dir;
    for (size_t i = 0; i < s->skipped_count; i++) {
        const struct listed_file *file = s->skipped[i].file;
        struct path aside = path_in(directory, UNUSABLE_PREFIX "%s", file->name);
        if (file_rename(s->storage->fs, directory, file->path, aside.text, s->error) < 0)
            return -1;
        log_warn("%s. Recovered without it, and renamed it to %s", s->skipped[i].reason.text,
                 aside.text);
    }
    return 0;
}

static int finish(struct search *s)
{
    if (check_nothing_is_lost(s) < 0)
        return -1;
    s->out->skipped_snapshots = s->skipped_count;
    if (s->replay.torn != NULL)
        s->out->torn_bytes = s->replay.torn_report.used_bytes - s->replay.torn_report.end_offset;
    if (s->storage->options.read_only)
        return 0;
    return repair_logs(s) < 0 ? -1 : set_skipped_aside(s);
}

static int start_without_snapshot(struct search *s)
{
    struct storage *storage = s->storage;
    const struct storage_options *options = &storage->options;
    for (size_t i = 0; i < s->skipped_count; i++) {
        bool held_nothing = s->skipped[i].was_interrupted && s->skipped[i].file->zxid == 0;
        if (!held_nothing && !(options->trust_empty && s->logs.count > 0))
            return refuse_skipped(s, &s->skipped[i]);
        s->skipped[i].was_interrupted = false; /* the log alone must reach it */
    }
    if (s->logs.count > 0 && !options->trust_empty && s->bounds.had_snapshot) {
        s->found_damage = true;
        return error_set(s->error, "%s has no snapshot to go with %s", storage->snapshot_dir,
                         s->logs.files[0].path);
    }
    if (s->logs.count > 0 && !options->trust_empty)
        return error_set(s->error,
                         "%s has no snapshot to go with %s. Check dataDir. If that log does hold "
                         "the whole history, as after ZooKeeper 3.4, start once with "
                         "snapshot.trust.empty=true",
                         storage->snapshot_dir, s->logs.files[0].path);

    struct snapshot_report empty = {.name_zxid = 0, .reach_zxid = 0};
    if (replay_onto(s, tree_create(options->tree), &empty) < 0 || finish(s) < 0)
        return -1;
    if (s->logs.count == 0) {
        s->out->last_zxid = s->out->snapshot_zxid = -1;
        STORE_RELAXED(storage->lacks_snapshot, true);
        return 0;
    }
    return options->read_only ? 0 : snapshot_store_empty(storage, s->error);
}

static enum history_status search_snapshots(struct search *s)
{
    for (size_t i = s->snapshots.count; i-- > 0 && s->skipped_count < SNAPSHOTS_TRIED_AT_MOST;) {
        const struct listed_file *file = &s->snapshots.files[i];
        enum attempt attempt =
            file->zxid <= s->bounds.limit_zxid ? try_snapshot(s, file) : ATTEMPT_SKIPPED;
        if (attempt == ATTEMPT_FAILED)
            return HISTORY_FAILED;
        if (attempt == ATTEMPT_SKIPPED) {
            s->passed_over_any = true;
            continue;
        }
        if (s->bounds.limit_zxid == NO_LIMIT || s->out->last_zxid == s->bounds.limit_zxid ||
            (zxid_counter(s->bounds.limit_zxid) == 0 &&
             s->replay.stopped_zxid == s->bounds.limit_zxid + 1))
            return finish(s);
        error_set(s->error, "zxid 0x%" PRIx64 " is not in this history", s->bounds.limit_zxid);
        return HISTORY_UNAVAILABLE;
    }
    if (s->bounds.limit_zxid == NO_LIMIT)
        return start_without_snapshot(s);
    error_set(s->error, "no snapshot in %s is as old as zxid 0x%" PRIx64, s->storage->snapshot_dir,
              s->bounds.limit_zxid);
    return HISTORY_UNAVAILABLE;
}

enum history_status recover_within(struct storage *storage, const struct recovery_bounds *bounds,
                                   const struct replay_observer *observer, struct recovery *out,
                                   struct error *error)
{
    *out = (struct recovery){0};
    struct search s = {
        .storage = storage,
        .observer = observer,
        .bounds = *bounds,
        .out = out,
        .error = error,
    };
    enum history_status status = HISTORY_FAILED;
    if (list_files(storage, FILE_SNAPSHOT, &s.snapshots, error) == 0 &&
        list_files(storage, FILE_LOG, &s.logs, error) == 0)
        status = search_snapshots(&s);
    if (status != HISTORY_OK)
        drop_tree(out);
    free(s.skipped);
    listing_free(&s.logs);
    listing_free(&s.snapshots);
    return status == HISTORY_FAILED && s.found_damage ? HISTORY_DAMAGED : status;
}

static int start_empty_if_allowed(struct storage *storage, struct recovery *out,
                                  struct error *error)
{
    bool may_initialize;
    if (initialize_find(storage, &may_initialize, error) < 0)
        return -1;
    if (out->last_zxid < 0 && (may_initialize || storage->options.create_database)) {
        out->last_zxid = out->snapshot_zxid = 0;
        if (snapshot_store_empty(storage, error) < 0)
            return -1;
    }
    return may_initialize ? initialize_remove(storage, error) : 0;
}

int history_recover(struct storage *storage, const struct replay_observer *observer,
                    struct recovery *out, struct error *error)
{
    const struct recovery_bounds bounds = {.limit_zxid = NO_LIMIT, .current_epoch = -1};
    enum history_status status = recover_within(storage, &bounds, observer, out, error);
    if (status == HISTORY_DAMAGED)
        return error_set(error, "%s. %s", error->text, storage_remedy(storage));
    if (status != HISTORY_OK)
        return -1;
    if (storage->options.read_only || start_empty_if_allowed(storage, out, error) == 0)
        return 0;
    drop_tree(out);
    return -1;
}
