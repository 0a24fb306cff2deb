#include "storage/purge.h"

#include "core/base/log.h"
#include "storage/compression.h"
#include "storage/folder.h"
#include "storage/format.h"
#include "storage/snapshot.h"

enum {
    RETAIN_AT_LEAST = 3,
    /* So that a budget also limits the number of files, which each purge has to look at. */
    LEAST_COUNTED_BYTES = 1 << 20,
};

/* The snapshots or the logs. Those from `first` up to `end` are to go. */
struct series {
    const char *directory;
    struct listing listing;
    struct fs_status *statuses;
    size_t first;
    size_t end;
    int64_t counted_bytes;   /* against keep_bytes, of those that stay and are not spared */
    int64_t allocated_bytes; /* of the same */
    int64_t freed_bytes;
    struct fs_space space;
    uint64_t device;
};

struct purge {
    struct storage *storage;
    const struct purge_rules *rules;
    struct error *error;
    struct series snapshots;
    struct series logs;
};

/* A quick look, so that unfinished snapshots do not count among those kept. Returns 1, 0 or -1. */
static int looks_whole(struct fs *fs, const char *path, struct error *error)
{
    struct fs_status status;
    if (check_call(fs->status(fs, path, &status), "read", path, error) < 0)
        return -1;
    if (status.bytes < FILE_HEADER_BYTES + SEAL_BYTES)
        return 0;
    struct buffer ends = {0};
    int result = file_read(fs, path, 0, FILE_HEADER_BYTES, &ends, error);
    if (result == 0 && compression_of(buffer_slice(&ends)) != COMPRESSION_NONE) {
        result = 1;
    } else if (result == 0) {
        ends.size = 0;
        result = file_read(fs, path, status.bytes - SEAL_MARK_BYTES, SEAL_MARK_BYTES, &ends, error);
        if (result == 0)
            result = slice_equal(buffer_slice(&ends), SEAL_MARK);
    }
    buffer_free(&ends);
    return result;
}

static int loads_whole(struct storage *storage, const char *path, struct error *error)
{
    struct snapshot_report report;
    struct tree *tree = snapshot_load(storage->fs, path, storage->options.tree, &report, error);
    if (tree == NULL)
        return report.verdict == SNAPSHOT_UNREADABLE ? -1 : 0;
    tree_destroy(tree);
    return 1;
}

/* Leaves -1 if no snapshot is whole. */
static int find_oldest_kept(struct purge *p, int64_t *zxid)
{
    *zxid = -1;
    int wanted = GREATER(p->rules->retain_count, RETAIN_AT_LEAST);
    for (size_t i = p->snapshots.listing.count; i-- > 0 && wanted > 0;) {
        const struct listed_file *file = &p->snapshots.listing.files[i];
        int whole = p->rules->loads_snapshots ? loads_whole(p->storage, file->path, p->error)
                                              : looks_whole(p->storage->fs, file->path, p->error);
        if (whole < 0)
            return -1;
        if (whole) {
            *zxid = file->zxid;
            wanted--;
        }
    }
    return 0;
}

static int64_t counted_bytes(const struct fs_status *status)
{
    return GREATER(status->bytes, LEAST_COUNTED_BYTES);
}

static int survey(struct purge *p, enum file_kind kind, int64_t spared_zxid, struct series *s)
{
    struct fs *fs = p->storage->fs;
    struct fs_status folder;
    if (check_call(fs->status(fs, s->directory, &folder), "read", s->directory, p->error) < 0 ||
        check_call(fs->space(fs, s->directory, &s->space), "measure", s->directory, p->error) < 0 ||
        list_files(p->storage, kind, &s->listing, p->error) < 0)
        return -1;
    s->device = folder.device;
    while (s->first < s->listing.count && s->listing.files[s->first].zxid <= spared_zxid)
        s->first++;
    s->end = s->first;
    s->statuses = must_zalloc((s->listing.count + 1) * sizeof *s->statuses);
    for (size_t i = s->first; i < s->listing.count; i++) {
        const char *path = s->listing.files[i].path;
        if (check_call(fs->status(fs, path, &s->statuses[i]), "read", path, p->error) < 0)
            return -1;
        s->counted_bytes += counted_bytes(&s->statuses[i]);
        s->allocated_bytes += s->statuses[i].allocated_bytes;
    }
    return 0;
}

/* INT64_MAX on a file system that does not tell its size. */
static int64_t free_bytes(const struct purge *p, const struct series *s)
{
    if (s->space.total_bytes == 0)
        return INT64_MAX;
    if (p->snapshots.device != p->logs.device)
        return s->space.free_bytes + s->freed_bytes;
    return s->space.free_bytes + p->snapshots.freed_bytes + p->logs.freed_bytes;
}

static bool has_room(const struct purge *p, const struct series *s, int64_t more_bytes)
{
    return free_bytes(p, s) >= LESSER(p->rules->spare_bytes, s->space.total_bytes / 4) + more_bytes;
}

static bool fits(const struct purge *p)
{
    return p->snapshots.counted_bytes + p->logs.counted_bytes <= p->rules->keep_bytes &&
           has_room(p, &p->logs, 0) && has_room(p, &p->snapshots, p->rules->snapshot_spare_bytes);
}

static void select_next(struct series *s)
{
    const struct fs_status *status = &s->statuses[s->end++];
    s->counted_bytes -= counted_bytes(status);
    s->allocated_bytes -= status->allocated_bytes;
    s->freed_bytes += status->allocated_bytes;
}

/* Selects what a start from the snapshot at `zxid` does not need. */
static void select_before(struct purge *p, int64_t zxid)
{
    struct series *snapshots = &p->snapshots, *logs = &p->logs;
    while (snapshots->listing.files[snapshots->end].zxid < zxid)
        select_next(snapshots);
    /* ZooKeeper also keeps a log that ends exactly at the snapshot. A budget has no room for it. */
    int64_t needed_zxid = zxid + (p->rules->spares_inherited && zxid < INT64_MAX);
    const struct listed_file *files = logs->listing.files;
    for (size_t next = logs->end + 1; next < logs->listing.count && files[next].zxid <= needed_zxid;
         next++) {
        while (files[logs->end].zxid < files[next].zxid)
            select_next(logs);
    }
}

static int select_files(struct purge *p)
{
    if (fits(p))
        return 0;
    int64_t kept_zxid;
    if (find_oldest_kept(p, &kept_zxid) < 0)
        return -1;
    const struct listing *snapshots = &p->snapshots.listing;
    for (size_t i = p->snapshots.first;
         i < snapshots->count && snapshots->files[i].zxid <= kept_zxid && !fits(p); i++)
        select_before(p, snapshots->files[i].zxid);
    return 0;
}

static int remove_selected(struct purge *p, const struct series *s, struct purge_report *report)
{
    const struct purge_rules *rules = p->rules;
    for (size_t i = s->first; i < s->end; i++) {
        const char *path = s->listing.files[i].path;
        if (!rules->dry_run && file_remove(p->storage->fs, path, p->error) < 0)
            return -1;
        report->removed_files++;
        report->freed_bytes += s->statuses[i].allocated_bytes;
        if (rules->visit != NULL)
            rules->visit(rules->context, path);
    }
    if (rules->dry_run || s->end == s->first)
        return 0;
    return folder_sync(p->storage->fs, s->directory, p->error);
}

static int run_purge(struct purge *p, struct purge_report *report)
{
    int64_t spared_zxid = -1;
    if (p->rules->spares_inherited &&
        storage_inherited_zxid(p->storage, &spared_zxid, p->error) < 0)
        return -1;
    if (survey(p, FILE_SNAPSHOT, spared_zxid, &p->snapshots) < 0 ||
        survey(p, FILE_LOG, spared_zxid, &p->logs) < 0 || select_files(p) < 0)
        return -1;
    /* Snapshots first: one that outlived its logs would be a false fallback. */
    if (remove_selected(p, &p->snapshots, report) < 0)
        return -1;
    /* A disk that is too full for the note needs the purge most, so that failure stops nothing. */
    struct error why;
    if (spared_zxid >= 0 && p->logs.end > p->logs.first && !p->rules->dry_run &&
        storage_note_purge_gap(p->storage, spared_zxid, &why) < 0)
        log_warn("%s", why.text);
    if (remove_selected(p, &p->logs, report) < 0)
        return -1;
    report->log_free_bytes = free_bytes(p, &p->logs);
    if (report->log_free_bytes != INT64_MAX)
        report->log_room_bytes = report->log_free_bytes + p->logs.allocated_bytes;
    return 0;
}

int purge_files(struct storage *storage, const struct purge_rules *rules,
                struct purge_report *report, struct error *error)
{
    ASSERT(rules->dry_run || !storage->options.read_only);
    *report = (struct purge_report){.log_free_bytes = INT64_MAX, .log_room_bytes = INT64_MAX};
    struct purge p = {
        .storage = storage,
        .rules = rules,
        .error = error,
        .snapshots.directory = storage->snapshot_dir,
        .logs.directory = storage->log_dir,
    };
    int result = run_purge(&p, report);
    listing_free(&p.snapshots.listing);
    listing_free(&p.logs.listing);
    free(p.snapshots.statuses);
    free(p.logs.statuses);
    return result;
}

int storage_purge(struct storage *storage, int retain_count, struct error *error)
{
    const struct purge_rules rules = {.retain_count = retain_count};
    struct purge_report report;
    return purge_files(storage, &rules, &report, error) < 0 ? -1 : report.removed_files;
}
