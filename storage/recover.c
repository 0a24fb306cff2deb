#include "storage/recover.h"

#include "core/base/log.h"
#include "storage/replay.h"

#include <errno.h>

#define NO_LIMIT INT64_MAX

enum {
    SNAPSHOTS_TRIED_AT_MOST = 100
};

struct search {
    struct storage *storage;
    const struct replay_observer *observer;
    int64_t limit_zxid;
    struct recovery *out;
    struct error *error;

    struct listing snapshots;
    struct listing logs;
    struct skipped_snapshot *skipped; /* newest first */
    size_t skipped_count;
    bool passed_over_any; /* also those past the limit */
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
static enum attempt skip(struct search *s, const struct listed_file *file, bool was_interrupted)
{
    s->skipped = must_realloc(s->skipped, (s->skipped_count + 1) * sizeof *s->skipped);
    s->skipped[s->skipped_count++] = (struct skipped_snapshot){
        .file = file, .was_interrupted = was_interrupted, .reason = *s->error};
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
        .limit_zxid = s->limit_zxid,
        .skipped = s->skipped,
        .skipped_count = s->skipped_count,
        .fell_back = s->passed_over_any,
        .out = s->out,
    };
    if (replay_logs(&s->replay, s->error) == 0)
        return 0;
    if (s->skipped_count > 0)
        error_set(s->error, "%s; and from an older snapshot, %s", s->skipped[0].reason.text,
                  s->error->text);
    return -1;
}

static enum attempt try_snapshot(struct search *s, const struct listed_file *file)
{
    const struct storage_options *options = &s->storage->options;
    struct snapshot_report report;
    struct tree *tree = snapshot_load(options->fs, file->path, options->tree, &report, s->error);
    if (tree == NULL && report.verdict == SNAPSHOT_UNREADABLE)
        return ATTEMPT_FAILED;
    if (tree == NULL)
        return skip(s, file, report.verdict == SNAPSHOT_UNFINISHED);
    if (report.reach_zxid > s->limit_zxid) {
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
        return skip(s, file, true);
    error_set(s->error, "%s. %s", s->error->text, storage_remedy(s->storage));
    return ATTEMPT_FAILED;
}

static int refuse_skipped(struct search *s, const struct skipped_snapshot *skipped)
{
    return error_set(s->error, "%s, and the other files do not make up for it. %s",
                     skipped->reason.text, storage_remedy(s->storage));
}

/* A snapshot's name proves that the history once went that far. */
static int check_skipped_are_covered(struct search *s)
{
    for (size_t i = 0; i < s->skipped_count; i++) {
        const struct skipped_snapshot *skipped = &s->skipped[i];
        bool may_be_unlogged = s->storage->options.ensemble && skipped->was_interrupted;
        if (!skipped->reached && !may_be_unlogged)
            return refuse_skipped(s, skipped);
    }
    return 0;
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
        *saved = path_in(s->storage->log_dir, "torn-%" PRIx64 "-%" PRId64 ".%u", log->zxid, offset,
                         copy);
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
        struct path aside = path_in(directory, "unusable-%s", file->name);
        if (file_rename(s->storage->fs, directory, file->path, aside.text, s->error) < 0)
            return -1;
        log_warn("%s. Recovered without it, and renamed it to %s", s->skipped[i].reason.text,
                 aside.text);
    }
    return 0;
}

static int finish(struct search *s)
{
    if (check_skipped_are_covered(s) < 0)
        return -1;
    s->out->skipped_snapshots = s->skipped_count;
    if (s->replay.torn != NULL)
        s->out->torn_bytes = s->replay.torn_report.used_bytes - s->replay.torn_report.end_offset;
    if (s->storage->options.read_only)
        return 0;
    return repair_logs(s) < 0 ? -1 : set_skipped_aside(s);
}

static struct path initialize_marker(const struct storage *storage)
{
    return path_in(storage->options.data_log_dir, "initialize");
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
    if (s->logs.count > 0 && !options->trust_empty)
        return error_set(s->error,
                         "%s has no snapshot to go with %s. Check dataDir. If that log does hold "
                         "the whole history, as after ZooKeeper 3.4, start once with "
                         "snapshot.trust.empty=true",
                         storage->snapshot_dir, s->logs.files[0].path);

    struct fs_status status;
    struct path marker = initialize_marker(storage);
    int marked = storage->fs->status(storage->fs, marker.text, &status);
    if (marked != -ENOENT && check_call(marked, "read", marker.text, s->error) < 0)
        return -1;
    struct snapshot_report empty = {.name_zxid = 0, .reach_zxid = 0};
    if (replay_onto(s, tree_create(options->tree), &empty) < 0 || finish(s) < 0)
        return -1;
    if (s->logs.count == 0 && !options->create_database && marked != 0) {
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
            file->zxid <= s->limit_zxid ? try_snapshot(s, file) : ATTEMPT_SKIPPED;
        if (attempt == ATTEMPT_FAILED)
            return HISTORY_FAILED;
        if (attempt == ATTEMPT_SKIPPED) {
            s->passed_over_any = true;
            continue;
        }
        if (s->limit_zxid == NO_LIMIT || s->out->last_zxid == s->limit_zxid ||
            (zxid_counter(s->limit_zxid) == 0 && s->replay.stopped_zxid == s->limit_zxid + 1))
            return finish(s);
        error_set(s->error, "zxid 0x%" PRIx64 " is not in this history", s->limit_zxid);
        return HISTORY_UNAVAILABLE;
    }
    if (s->limit_zxid == NO_LIMIT)
        return start_without_snapshot(s);
    error_set(s->error, "no snapshot in %s is as old as zxid 0x%" PRIx64, s->storage->snapshot_dir,
              s->limit_zxid);
    return HISTORY_UNAVAILABLE;
}

enum history_status recover_through(struct storage *storage, int64_t limit_zxid,
                                    const struct replay_observer *observer, struct recovery *out,
                                    struct error *error)
{
    *out = (struct recovery){0};
    struct search s = {
        .storage = storage,
        .observer = observer,
        .limit_zxid = limit_zxid,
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
    return status;
}

/* Left behind, the marker would let a member that later loses its disk vote with no data. */
static int remove_marker(struct storage *storage, struct error *error)
{
    struct fs *fs = storage->fs;
    struct path marker = initialize_marker(storage);
    struct fs_status status;
    if (storage->options.read_only || fs->status(fs, marker.text, &status) == -ENOENT)
        return 0;
    if (file_remove(fs, marker.text, error) < 0)
        return -1;
    return folder_sync(fs, storage->options.data_log_dir, error);
}

int history_recover(struct storage *storage, const struct replay_observer *observer,
                    struct recovery *out, struct error *error)
{
    if (recover_through(storage, NO_LIMIT, observer, out, error) != HISTORY_OK)
        return -1;
    if (remove_marker(storage, error) == 0)
        return 0;
    drop_tree(out);
    return -1;
}
