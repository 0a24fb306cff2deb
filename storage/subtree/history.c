/* Finds the snapshot and the logs that a query needs. Each step returns the record that would end
 * the stream, which is SUBTREE_END while all is well. */
#include "storage/subtree/logs.h"
#include "storage/subtree/nodes.h"

enum {
    ATTEMPTS_BESIDE_PURGE = 3
};

struct search {
    const struct subtree_query *query;
    struct kept_files files;
    struct subtree_filter filter;
    struct log_pass pass;
    int64_t target_zxid;
    struct moment found;
    struct moment gap_end; /* of a gap that stopped the pass */
    bool passed_target;
    struct error error;
};

static bool is_live(const struct search *s)
{
    return s->query->present.zxid >= 0;
}

static int64_t committed_zxid(const struct search *s)
{
    return is_live(s) ? s->query->present.zxid : INT64_MAX;
}

static struct subtree_record ending(enum subtree_record_type type, struct moment from,
                                    struct moment to)
{
    return (struct subtree_record){.type = type, .from = from, .to = to};
}

static struct subtree_record failure(const struct search *s)
{
    return (struct subtree_record){.type = SUBTREE_FAILURE, .text = slice_text(s->error.text)};
}

static bool stop_at_gap(void *context, struct moment next)
{
    ((struct search *)context)->gap_end = next;
    return false;
}

static bool cross_gap(void *context, struct moment next)
{
    (void)context, (void)next;
    return true;
}

static bool report_gap(void *context, struct moment next)
{
    struct search *s = context;
    filter_put(&s->filter, ending(SUBTREE_GAP, s->pass.last, next));
    return true;
}

static int read_logs(struct search *s, size_t first_index, int64_t after_zxid,
                     bool (*txn)(void *, const struct txn *), bool (*gap)(void *, struct moment))
{
    s->pass = (struct log_pass){{after_zxid, -1}, committed_zxid(s), txn, gap, s};
    s->found = s->gap_end = NO_MOMENT;
    s->passed_target = false;
    return logs_read(&s->files, first_index, &s->pass, &s->error);
}

static bool skip_txn(void *context, const struct txn *txn)
{
    (void)txn;
    struct subtree_filter *filter = &((struct search *)context)->filter;
    filter->items_read++;
    return filter_send(filter);
}

static bool stop_at_target(void *context, const struct txn *txn)
{
    struct search *s = context;
    if (txn->header.zxid < s->target_zxid)
        return skip_txn(s, txn);
    s->found = (struct moment){s->target_zxid, txn->header.time_ms};
    return false;
}

/* The range starts where the oldest whole snapshot is exact. */
static struct subtree_record not_kept(struct search *s)
{
    const struct listing *snapshots = &s->files.snapshots, *logs = &s->files.logs;
    struct fs *fs = s->files.storage->fs;
    s->filter.output = OUTPUT_NOTHING;
    int result = error_set(&s->error, "%s has no snapshot", s->files.storage->snapshot_dir);
    for (size_t i = 0; i < snapshots->count && result < 0; i++)
        result =
            filter_snapshot(&s->filter, fs, snapshots->files[i].path, &s->target_zxid, &s->error);
    if (result < 0 ||
        read_logs(s, listing_find(logs, s->target_zxid), -1, stop_at_target, cross_gap) < 0)
        return failure(s);
    struct moment first = {s->target_zxid, s->found.time_ms};
    if (is_live(s))
        return ending(SUBTREE_NOT_KEPT, first, s->query->present);
    /* The newest log may be empty. */
    if (read_logs(s, logs->count - LESSER(logs->count, 2), -1, skip_txn, cross_gap) < 0)
        return failure(s);
    return ending(SUBTREE_NOT_KEPT, first, s->pass.last);
}

static bool stop_after_time(void *context, const struct txn *txn)
{
    struct search *s = context;
    s->passed_target = txn->header.time_ms > s->query->at.time_ms;
    return !s->passed_target && skip_txn(s, txn);
}

static bool cross_gap_before_time(void *context, struct moment next)
{
    struct search *s = context;
    return (next.time_ms >= 0 && next.time_ms <= s->query->at.time_ms) || stop_at_gap(s, next);
}

/* Sets the target to the last transaction before the first that is later than the query's time. */
static struct subtree_record find_time(struct search *s)
{
    int64_t time_ms = s->query->at.time_ms;
    ptrdiff_t index;
    if (logs_find_time(&s->files, time_ms, &index, &s->error) < 0)
        return failure(s);
    if (index < 0 || (is_live(s) && time_ms > s->query->present.time_ms))
        return not_kept(s);
    if (read_logs(s, (size_t)index, -1, stop_after_time, cross_gap_before_time) < 0)
        return failure(s);
    if (s->gap_end.zxid >= 0)
        return ending(SUBTREE_IN_GAP, s->pass.last, s->gap_end);
    /* Files that nobody serves do not say what happened after their end. */
    if (!is_live(s) && !s->passed_target && s->pass.last.time_ms < time_ms)
        return not_kept(s);
    s->target_zxid = s->pass.last.zxid;
    return ending(SUBTREE_END, NO_MOMENT, s->pass.last);
}

static bool take_for_state(void *context, const struct txn *txn)
{
    struct search *s = context;
    if (txn->header.zxid > s->target_zxid && !s->passed_target) {
        s->passed_target = true;
        s->found = s->pass.last;
        s->filter.output = OUTPUT_SEQUENCES;
    }
    if (s->passed_target && !s->query->later_sequences)
        return false;
    filter_txn(&s->filter, txn);
    return filter_send(&s->filter);
}

static bool cross_gap_after_target(void *context, struct moment next)
{
    struct search *s = context;
    if (s->pass.last.zxid < s->target_zxid)
        return stop_at_gap(s, next);
    if (!s->passed_target)
        s->found = s->pass.last;
    s->passed_target = true;
    s->filter.output = OUTPUT_SEQUENCES;
    return s->query->later_sequences && report_gap(s, next);
}

/* Sends the newest whole snapshot that shows nothing after the target, and returns its zxid, or -1.
 * Replaying from there makes a fuzzy one exact: each change sets what it touches outright. */
static int64_t send_snapshot(struct search *s, int64_t *reach_zxid, bool *found_damage)
{
    const struct listing *snapshots = &s->files.snapshots;
    for (size_t i = snapshots->count; i-- > 0 && !s->filter.abandoned;) {
        const struct listed_file *file = &snapshots->files[i];
        if (file->zxid > s->target_zxid)
            continue;
        int result =
            filter_snapshot(&s->filter, s->files.storage->fs, file->path, reach_zxid, &s->error);
        if (result == 0 && *reach_zxid <= s->target_zxid)
            return file->zxid;
        *found_damage |= result < 0;
        filter_restart(&s->filter);
    }
    return -1;
}

static struct subtree_record read_state(struct search *s)
{
    const struct subtree_query *query = s->query;
    struct subtree_record at_time = ending(SUBTREE_END, NO_MOMENT, NO_MOMENT);
    s->target_zxid = query->at.zxid >= 0 ? query->at.zxid : committed_zxid(s);
    if (query->at.time_ms >= 0)
        at_time = find_time(s);
    if (at_time.type != SUBTREE_END)
        return at_time;
    if (s->target_zxid > committed_zxid(s))
        return not_kept(s);

    s->filter.output = OUTPUT_STATE;
    int64_t reach_zxid = 0;
    bool found_damage = false;
    int64_t base_zxid = send_snapshot(s, &reach_zxid, &found_damage);
    if (base_zxid < 0)
        return found_damage ? failure(s) : not_kept(s);
    if (read_logs(s, listing_find(&s->files.logs, base_zxid), base_zxid, take_for_state,
                  cross_gap_after_target) < 0)
        return failure(s);
    if (s->gap_end.zxid >= 0)
        return ending(SUBTREE_IN_GAP, s->pass.last, s->gap_end);

    struct moment reached = s->passed_target ? s->found : s->pass.last;
    bool has_later = s->passed_target || is_live(s);
    if (reached.zxid < reach_zxid && zxid_counter(reach_zxid) != 0) {
        error_set(&s->error,
                  "snapshot.%" PRIx64 " shows changes up to zxid 0x%" PRIx64
                  ", which the logs do not hold",
                  base_zxid, reach_zxid);
        return failure(s);
    }
    if (reached.zxid == s->target_zxid || (!has_later && query->at.zxid < 0) ||
        (has_later && zxid_counter(s->target_zxid) == 0))
        return ending(SUBTREE_END, NO_MOMENT, reached);
    if (!has_later)
        return not_kept(s);
    error_set(&s->error,
              "no transaction has zxid 0x%" PRIx64 "; the last one before it is 0x%" PRIx64,
              s->target_zxid, reached.zxid);
    return failure(s);
}

static bool take_change(void *context, const struct txn *txn)
{
    struct search *s = context;
    struct moment now = {txn->header.zxid, txn->header.time_ms};
    if (s->found.zxid < 0 && now.zxid >= s->query->at.zxid && now.time_ms >= s->query->at.time_ms) {
        s->found = now;
        s->filter.output = OUTPUT_CHANGES;
    }
    filter_txn(&s->filter, txn);
    return filter_send(&s->filter);
}

static bool report_gap_in_changes(void *context, struct moment next)
{
    const struct moment *since = &((struct search *)context)->query->at;
    bool is_earlier =
        next.zxid <= since->zxid || (next.time_ms >= 0 && next.time_ms < since->time_ms);
    return is_earlier || report_gap(context, next);
}

static struct subtree_record read_changes(struct search *s)
{
    const struct listing *snapshots = &s->files.snapshots, *logs = &s->files.logs;
    int64_t since_zxid = s->query->at.zxid;
    ptrdiff_t index = -1;
    if (s->query->at.time_ms >= 0 &&
        logs_find_time(&s->files, s->query->at.time_ms - 1, &index, &s->error) < 0)
        return failure(s);
    if (index >= 0)
        since_zxid = logs->files[index].zxid;

    /* The snapshot only says who owns the older ephemeral nodes, so a bad one is no failure. */
    s->filter.output = OUTPUT_NOTHING;
    if (snapshots->count > 0) {
        const struct listed_file *file = &snapshots->files[listing_find(snapshots, since_zxid - 1)];
        int64_t reach_zxid;
        if (filter_snapshot(&s->filter, s->files.storage->fs, file->path, &reach_zxid, &s->error) <
            0)
            filter_restart(&s->filter);
        since_zxid = LESSER(since_zxid, file->zxid + 1);
    }
    if (read_logs(s, listing_find(logs, since_zxid), -1, take_change, report_gap_in_changes) < 0)
        return failure(s);
    return ending(SUBTREE_END, s->found, s->pass.last);
}

static struct subtree_record read_start(struct search *s)
{
    struct moment first = NO_MOMENT;
    if (s->files.logs.count > 0 && logs_first_moment(&s->files, 0, &first, &s->error) < 0)
        return failure(s);
    return ending(SUBTREE_END, first, NO_MOMENT);
}

static void run_search(const struct storage *storage, const struct subtree_query *query,
                       struct subtree_record (*read)(struct search *s))
{
    struct search s = {.query = query,
                       .filter = {.query = query, .options = storage->options.tree}};
    struct subtree_record last;
    for (int attempt = 1;; attempt++) {
        bool listed = kept_files_list(storage, committed_zxid(&s), &s.files, &s.error) == 0;
        last = listed ? read(&s) : failure(&s);
        bool again = last.type != SUBTREE_END && attempt < ATTEMPTS_BESIDE_PURGE &&
                     !s.filter.abandoned && kept_files_were_purged(&s.files);
        kept_files_free(&s.files);
        if (!again)
            break;
        filter_restart(&s.filter);
    }
    filter_end(&s.filter, last);
}

void subtree_read_state(const struct storage *storage, const struct subtree_query *query)
{
    run_search(storage, query, read_state);
}

void subtree_read_changes(const struct storage *storage, const struct subtree_query *query)
{
    run_search(storage, query, read_changes);
}

void subtree_read_start(const struct storage *storage, const struct subtree_query *query)
{
    run_search(storage, query, read_start);
}
