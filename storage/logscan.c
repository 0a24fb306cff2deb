#include "storage/logscan.h"

#include "core/base/hash.h"
#include "core/txn/txn.h"
#include "storage/folder.h"
#include "storage/format.h"

#include <errno.h>

enum {
    CHUNK_BYTES = 1 << 20,
    SMALLEST_RECORD_BYTES = RECORD_FRAME_BYTES + TXN_HEADER_BYTES,
};

/* A window that moves over the file. A failed read sticks, and looks like the end of the file.
 * A log is written past the page cache and read once, so it is read past the cache too. */
struct window {
    struct fs *fs;
    int fd;
    int64_t alignment;
    int64_t file_bytes;
    int64_t start;
    struct slice bytes;
    uint8_t *room;
    int64_t room_bytes;
    int failure;
};

static void slide(struct window *w, int64_t offset, int64_t bytes)
{
    w->start = offset / w->alignment * w->alignment;
    int64_t wanted = LESSER(offset + GREATER(bytes, CHUNK_BYTES), w->file_bytes) - w->start;
    int64_t whole_blocks = round_up(wanted, w->alignment);
    if (w->room == NULL || whole_blocks > w->room_bytes) {
        free(w->room);
        w->room_bytes = whole_blocks + w->alignment;
        w->room = aligned_alloc(w->alignment, w->room_bytes);
        ASSERT(w->room != NULL);
    }
    int64_t got = 0, count = 0;
    do {
        count = w->fs->read(w->fs, w->fd, w->room + got, whole_blocks - got, w->start + got);
        got += GREATER(count, 0);
    } while (count > 0 && got < wanted);
    if (count < 0)
        w->failure = count;
    if (got < wanted)
        w->file_bytes = GREATER(w->start + got, offset);
    w->bytes = slice_of(w->room, LESSER(got, wanted));
}

/* Fewer than `bytes` only at the end of the file. They last until the next call. */
static inline struct slice window_at(struct window *w, int64_t offset, int64_t bytes)
{
    bytes = LESSER(bytes, w->file_bytes - offset);
    if (bytes <= 0)
        return slice_of("", 0);
    if (UNLIKELY(offset < w->start || offset + bytes > w->start + (int64_t)w->bytes.size))
        slide(w, offset, bytes);
    return slice_of(w->bytes.data + (offset - w->start), LESSER(bytes, w->file_bytes - offset));
}

static bool all_zeros(struct slice bytes)
{
    return bytes.size == 0 ||
           (bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}

static bool checksum_fits(const uint8_t *record, size_t txn_bytes)
{
    struct slice txn = slice_of(record + RECORD_PREFIX_BYTES, txn_bytes);
    return load_i64(record) == checksum_adler32(ADLER32_START, txn);
}

/* Returns what is wrong with the record at the front of `bytes`, or NULL. */
static inline const char *check_record(struct slice bytes)
{
    if (bytes.size < RECORD_PREFIX_BYTES)
        return "the file ends inside a record";
    int32_t length = load_i32(bytes.data + RECORD_LENGTH_AT);
    if (length < TXN_HEADER_BYTES)
        return "a record has an impossible length";
    if (bytes.size < RECORD_FRAME_BYTES + (size_t)length)
        return "a record runs past the end of the file";
    if (bytes.data[RECORD_PREFIX_BYTES + (size_t)length] != RECORD_END_MARK)
        return "a record lacks its end mark";
    return checksum_fits(bytes.data, length) ? NULL : "a record has a wrong checksum";
}

/* The record at `offset` as long as it claims to be, or only its prefix if it cannot be. */
static inline struct slice claimed_record(struct window *w, int64_t offset)
{
    struct slice prefix = window_at(w, offset, RECORD_PREFIX_BYTES);
    if (prefix.size < RECORD_PREFIX_BYTES)
        return prefix;
    int64_t bytes = RECORD_FRAME_BYTES + (int64_t)load_i32(prefix.data + RECORD_LENGTH_AT);
    if (bytes < SMALLEST_RECORD_BYTES || offset + bytes > w->file_bytes)
        return prefix;
    return window_at(w, offset, bytes);
}

/* The end of the last byte that is not zero, or `offset` if none follows it. */
static int64_t find_used_end(struct window *w, int64_t offset)
{
    int64_t used = offset;
    while (offset < w->file_bytes) {
        int64_t data = w->fs->skip_hole(w->fs, w->fd, offset);
        if (data == -ENXIO)
            break;
        offset = GREATER(offset, data); /* on failure, reading on is merely slower */
        struct slice chunk = window_at(w, offset, CHUNK_BYTES);
        if (!all_zeros(chunk)) {
            size_t end = chunk.size;
            while (chunk.data[end - 1] == 0)
                end--;
            used = offset + end;
        }
        offset += chunk.size;
    }
    return used;
}

/* Searches byte by byte, as the bad record's length is not to be trusted. Returns 0 for none. */
static size_t find_later_record(struct slice tail, int64_t last_zxid)
{
    for (size_t at = 1; at + SMALLEST_RECORD_BYTES <= tail.size; at++)
        if (load_i32(tail.data + at) == 0 &&
            load_i64(tail.data + at + RECORD_PREFIX_BYTES + TXN_ZXID_AT) > last_zxid &&
            check_record(slice_from(tail, at)) == NULL)
            return at;
    return 0;
}

/* Whether a sector of `bytes`, which are at `offset`, never reached the disk. Records start with
 * zeros, so one that starts before `next` counts though the record there is whole. The first may
 * begin with synced records: there only our share counts, if it is more than those zeros. */
static bool has_lost_sector(struct slice bytes, int64_t offset, size_t next)
{
    size_t share = FS_SECTOR_BYTES - offset % FS_SECTOR_BYTES;
    for (size_t at = 0; at < next && at + share <= bytes.size; at += share, share = FS_SECTOR_BYTES)
        if (share > sizeof(int32_t) && all_zeros(slice_of(bytes.data + at, share)))
            return true;
    return false;
}

/* The size that the record at the front of `tail` claims; 0 if its length is cut off. */
static int64_t claimed_bytes(struct slice tail)
{
    if (tail.size < RECORD_PREFIX_BYTES)
        return 0;
    return RECORD_FRAME_BYTES + (int64_t)load_i32(tail.data + RECORD_LENGTH_AT);
}

/* Whether `tail` is only the start of a record, and not a whole one with a damaged frame. */
static bool is_unfinished(struct slice tail)
{
    if (tail.size <= RECORD_PREFIX_BYTES)
        return true;
    size_t body = tail.size - RECORD_PREFIX_BYTES;
    int64_t claimed = claimed_bytes(tail);
    bool only_length_is_wrong =
        tail.data[tail.size - 1] == RECORD_END_MARK && checksum_fits(tail.data, body - 1);
    return claimed > (int64_t)tail.size && !only_length_is_wrong;
}

/* Called at the first thing that is not a good record. */
static void judge_tail(struct window *w, int64_t limit_bytes, struct log_report *report)
{
    int64_t bad = report->end_offset;
    report->used_bytes = find_used_end(w, bad);
    int64_t span = report->used_bytes - bad;
    if (span == 0) {
        report->ending = LOG_CLEAN;
        report->fault = NULL;
        return;
    }

    /* A record longer than W is written in pieces, and nothing behind it until it is whole. */
    bool is_one_long_record =
        span > limit_bytes && claimed_bytes(window_at(w, bad, RECORD_PREFIX_BYTES)) >= span;
    struct slice tail = window_at(w, bad, is_one_long_record ? span : LESSER(span, limit_bytes));
    size_t next = find_later_record(tail, report->last_zxid);
    report->next_offset = next > 0 ? bad + (int64_t)next : -1;

    bool torn = next == 0 && (span <= limit_bytes || is_one_long_record);
    if (next > 0 && span <= limit_bytes)
        torn = has_lost_sector(tail, bad, next);
    report->ending = torn ? LOG_TORN : LOG_DAMAGED;
    if (!torn || next > 0 || !is_unfinished(tail))
        return;

    /* Zeros at the end of the body, and an end mark damaged to zero, hide a whole record too. */
    struct slice record = claimed_record(w, bad);
    report->unfinished = record.size < SMALLEST_RECORD_BYTES ||
                         !checksum_fits(record.data, record.size - RECORD_FRAME_BYTES);
}

/* ZooKeeper creates a log before it writes the header. */
static void judge_header(struct window *w, struct log_report *report)
{
    static const uint8_t header[] = {'Z', 'K', 'L', 'G', 0, 0, 0, FILE_VERSION};
    report->used_bytes = find_used_end(w, 0);
    struct slice used = window_at(w, 0, LESSER(report->used_bytes, FILE_HEADER_BYTES));
    report->unfinished = slice_starts_with(slice_of(header, sizeof header), used);
    report->ending = report->unfinished ? LOG_TORN : LOG_DAMAGED;
    report->fault = "the file does not start with a log header";
}

static void scan_records(struct window *w, int64_t limit_bytes, log_visitor *visit, void *context,
                         struct log_report *report)
{
    for (;;) {
        struct slice bytes = claimed_record(w, report->end_offset);
        report->fault = check_record(bytes);
        if (report->fault != NULL)
            break;
        struct log_record record = {
            .offset = report->end_offset,
            .zxid = load_i64(bytes.data + RECORD_PREFIX_BYTES + TXN_ZXID_AT),
            .txn = slice_of(bytes.data + RECORD_PREFIX_BYTES, bytes.size - RECORD_FRAME_BYTES),
        };
        record.ahead = slice_from(w->bytes, bytes.data + bytes.size - w->bytes.data);
        if (visit != NULL && !visit(context, &record)) {
            report->ending = LOG_STOPPED;
            return;
        }
        if (report->records++ == 0)
            report->first_zxid = record.zxid;
        report->last_zxid = record.zxid;
        report->end_offset += bytes.size;
    }
    judge_tail(w, limit_bytes, report);
}

int log_scan(struct fs *fs, const char *path, int64_t unsynced_limit_bytes, log_visitor *visit,
             void *context, struct log_report *report, struct error *error)
{
    *report = (struct log_report){.first_zxid = -1, .last_zxid = -1, .next_offset = -1};
    struct fs_status status;
    if (check_call(fs->status(fs, path, &status), "read", path, error) < 0)
        return -1;
    struct window w = {
        .fs = fs, .fd = fs->open(fs, path, FS_READ_DIRECT), .file_bytes = status.bytes};
    if (check_call(w.fd, "open", path, error) < 0)
        return -1;
    w.alignment = fs->alignment(fs, w.fd);

    struct slice header = window_at(&w, 0, FILE_HEADER_BYTES);
    if (header.size == FILE_HEADER_BYTES && load_i32(header.data) == LOG_MAGIC) {
        report->end_offset = FILE_HEADER_BYTES;
        scan_records(&w, unsynced_limit_bytes, visit, context, report);
    } else {
        judge_header(&w, report);
    }
    fs->close(fs, w.fd);
    free(w.room);
    return check_call(w.failure, "read", path, error);
}
