#include "storage/txnlog.h"

#include "core/base/hash.h"
#include "core/txn/txn.h"
#include "core/wire/protocol.h"
#include "core/wire/writer.h"
#include "storage/folder.h"
#include "storage/format.h"
#include "storage/staging.h"
#include "storage/watermark.h"

#include <errno.h>

/* Syncing a write to new blocks costs a metadata update as well. Small batches avoid that by
 * carrying zeros ahead now and then; for large ones the extra bytes would cost more.
 * A write to blocks that are not even reserved cannot start from the ring: it waits for a kernel
 * thread, which waits for a CPU. */
enum {
    SMALL_BATCH_BYTES = 32 << 10,
    ZERO_AHEAD_BYTES = 256 << 10,
    LEAST_RESERVE_BYTES = 1 << 20,
    MOST_RESERVE_BYTES = 16 << 20,
    QUEUE_KEPT_BYTES = 16 << 20,
    UNKNOWN_ZXID = -1,
};

/* Everything that txnlog_perform touches. The owner leaves it alone while a step is out. */
struct log_file {
    int fd;
    size_t alignment;
    int64_t first_zxid;
    int64_t length; /* with the preallocated zeros */
    int64_t reserved;
    struct txnlog_step step;
    bool starts; /* the step makes a new file */
    bool grows;
    bool reserves;
    int64_t trim_bytes; /* the length to give the file before it; 0 to leave that alone */
    struct error failure;
};

struct txnlog {
    struct storage *storage;

    struct buffer queue; /* framed records */
    size_t head;         /* the first that is not durable */
    size_t head_written; /* how much of that one is */
    int64_t appended_zxid;
    int64_t durable_zxid;

    /* Starts with the bytes of the file's last, partial block: a direct write repeats them. */
    struct staging staging;
    int64_t position;  /* the end of what is durable */
    int64_t zeroed;    /* the end of what was ever written */
    size_t step_start; /* where in the staging the step's part of the queue is, */
    size_t step_bytes; /* and its size */
    int64_t step_zxid; /* of its last record, if it takes all that was waiting */

    bool wants_roll;
    bool step_is_out;
    bool repeats_step;
    bool dead;
    struct log_file file;
};

static size_t record_bytes(const uint8_t *record)
{
    return RECORD_FRAME_BYTES + (size_t)load_i32(record + RECORD_LENGTH_AT);
}

static int64_t record_zxid(const uint8_t *record)
{
    return load_i64(record + RECORD_PREFIX_BYTES + TXN_ZXID_AT);
}

static void start_empty(struct txnlog *log, struct storage *storage, int64_t last_zxid)
{
    *log = (struct txnlog){
        .storage = storage,
        .appended_zxid = last_zxid,
        .durable_zxid = last_zxid,
        .wants_roll = true,
        .file.fd = -1,
        .file.alignment = storage->options.force_sync ? FS_BLOCK_BYTES : 1,
    };
}

static void release(struct txnlog *log)
{
    if (log->file.fd >= 0)
        log->storage->fs->close(log->storage->fs, log->file.fd);
    buffer_free(&log->queue);
    staging_free(&log->staging);
}

struct txnlog *txnlog_open(struct storage *storage, int64_t last_zxid)
{
    ASSERT(!storage->options.read_only);
    struct txnlog *log = must_alloc(sizeof *log);
    start_empty(log, storage, last_zxid);
    return log;
}

void txnlog_close(struct txnlog *log)
{
    if (log == NULL)
        return;
    release(log);
    free(log);
}

void txnlog_reset(struct txnlog *log, int64_t last_zxid)
{
    ASSERT(!log->step_is_out);
    release(log);
    start_empty(log, log->storage, last_zxid);
}

void txnlog_append(struct txnlog *log, struct slice txn)
{
    ASSERT(txn.size >= TXN_HEADER_BYTES && txn.size <= INT32_MAX);
    int64_t zxid = load_i64(txn.data + TXN_ZXID_AT);
    ASSERT(zxid > log->appended_zxid);
    if (UNLIKELY(zxid_epoch(zxid) != zxid_epoch(log->appended_zxid)))
        watermark_note_epoch_end(log->storage, log->appended_zxid);
    log->appended_zxid = zxid;
    uint8_t *at = buffer_extend(&log->queue, RECORD_FRAME_BYTES + txn.size);
    prefetch_to_write(at + APPEND_PREFETCH_DISTANCE_BYTES, APPEND_PREFETCH_BYTES);
    at = store_i64(at, checksum_adler32(ADLER32_START, txn));
    *store_slice(at, txn) = RECORD_END_MARK;
}

void txnlog_roll(struct txnlog *log)
{
    log->wants_roll = true;
    /* The next file repeats nothing of this one, and an idle server needs no huge page. */
    if (log->head == log->queue.size)
        staging_free(&log->staging);
}

/* Whole records up to W. A longer record, or the rest of one, is written with nothing behind it:
 * recovery can then tell its torn remains from damage. */
static size_t next_batch_bytes(const struct txnlog *log)
{
    size_t limit = log->storage->options.unsynced_limit_bytes;
    const uint8_t *first = log->queue.data + log->head;
    size_t bytes = record_bytes(first);
    if (log->head_written > 0 || bytes > limit)
        return LESSER(bytes - log->head_written, limit);
    size_t waiting = log->queue.size - log->head;
    if (waiting <= limit)
        return waiting;
    while (bytes + record_bytes(first + bytes) <= limit)
        bytes += record_bytes(first + bytes);
    return bytes;
}

/* Where the write of a batch that ends at `batch_end` ends, padding included. */
static int64_t padded_end(const struct txnlog *log, int64_t batch_end)
{
    const struct storage_options *options = &log->storage->options;
    int64_t end = round_up(batch_end, log->file.alignment);
    if (!options->force_sync || end <= log->zeroed || log->step_bytes > SMALL_BATCH_BYTES)
        return end;
    /* In step with the file's size, so that short logs stay cheap. */
    int64_t ahead = LESSER(GREATER(batch_end, FS_BLOCK_BYTES), ZERO_AHEAD_BYTES);
    return round_up(batch_end + ahead, log->file.alignment);
}

static bool should_roll(const struct txnlog *log)
{
    int64_t limit = log->storage->options.log_limit_bytes;
    return log->head_written == 0 && (log->wants_roll || (limit > 0 && log->position > limit));
}

static void plan_step(struct txnlog *log)
{
    const struct storage_options *options = &log->storage->options;
    struct log_file *file = &log->file;
    const uint8_t *first = log->queue.data + log->head;

    file->starts = should_roll(log);
    if (file->starts) {
        log->wants_roll = false;
        file->trim_bytes = file->length > log->zeroed ? log->zeroed : 0;
        log->position = FILE_HEADER_BYTES;
        log->zeroed = 0;
        file->first_zxid = record_zxid(first);
        file->length = file->reserved = 0;
    }
    log->step_start = file->starts ? FILE_HEADER_BYTES : log->position % log->file.alignment;
    log->step_bytes = next_batch_bytes(log);
    bool takes_all = log->head + log->head_written + log->step_bytes == log->queue.size;
    log->step_zxid = takes_all ? log->appended_zxid : UNKNOWN_ZXID;
    int64_t offset = log->position - log->step_start;
    int64_t end = padded_end(log, log->position + log->step_bytes);

    staging_reserve(&log->staging, end - offset, file->starts ? 0 : log->step_start,
                    options->force_sync && log->step_bytes > SMALL_BATCH_BYTES);
    if (file->starts)
        store_i64(store_i32(store_i32(log->staging.bytes, LOG_MAGIC), FILE_VERSION), 0);
    uint8_t *padding = slice_copy(log->staging.bytes + log->step_start,
                                  slice_of(first + log->head_written, log->step_bytes));
    memset(padding, 0, log->staging.bytes + (end - offset) - padding);

    file->grows = options->preallocate_bytes > 0 && end > file->length;
    if (file->grows)
        file->length = round_up(end, options->preallocate_bytes);
    file->reserves = options->force_sync && end > file->reserved && end <= file->length;
    if (file->reserves) {
        int64_t ahead = LESSER(GREATER(end, LEAST_RESERVE_BYTES), MOST_RESERVE_BYTES);
        file->reserved = LESSER(end + ahead, file->length);
    }
    file->step = (struct txnlog_step){
        .kind = file->starts || file->grows || file->reserves ? TXNLOG_BLOCKING : TXNLOG_WRITE,
        .fd = file->fd,
        .offset = offset,
        .bytes = slice_of(log->staging.bytes, end - offset),
        .sync = options->force_sync,
    };
}

bool txnlog_next(struct txnlog *log, struct txnlog_step *step)
{
    if (log->step_is_out || log->dead || log->head == log->queue.size)
        return false;
    if (!log->repeats_step)
        plan_step(log);
    log->step_is_out = true;
    *step = log->file.step;
    return true;
}

static struct path log_path(const struct txnlog *log)
{
    return path_in(log->storage->log_dir, "log.%" PRIx64, log->file.first_zxid);
}

static int64_t write_step(struct txnlog *log)
{
    struct fs *fs = log->storage->fs;
    struct log_file *file = &log->file;
    int64_t result = file->grows ? fs->resize(fs, file->fd, file->length) : 0;
    if (result == 0 && file->reserves)
        fs->reserve(fs, file->fd, file->step.offset, file->reserved - file->step.offset);
    if (result == 0)
        result = fs->write(fs, file->fd, file->step.bytes, file->step.offset);
    int synced = result > 0 && (file->step.sync || file->starts) ? fs->sync(fs, file->fd) : 0;
    if (synced == 0)
        return result;
    /* Whatever its cause, a failed sync must not pass for a write that may be repeated. */
    check_call(synced, "sync", log_path(log).text, &file->failure);
    return -EIO;
}

/* A file's first step is planned before the file exists and can say what alignment it needs. */
static void align_first_step(struct txnlog *log)
{
    struct log_file *file = &log->file;
    file->alignment = log->storage->fs->alignment(log->storage->fs, file->fd);
    size_t planned_bytes = file->step.bytes.size;
    file->step.bytes.size = round_up(planned_bytes, file->alignment);
    memset(log->staging.bytes + planned_bytes, 0, file->step.bytes.size - planned_bytes);
}

/* The file gets its name only with its header and first batch on disk. */
static int64_t start_file(struct txnlog *log)
{
    struct storage *storage = log->storage;
    struct fs *fs = storage->fs;
    struct log_file *file = &log->file;
    if (LOAD_RELAXED(storage->lacks_snapshot) && snapshot_store_empty(storage, &file->failure) < 0)
        return -EIO;

    /* The finished file gives back its unused length and the blocks reserved in it. Only zeros
     * go, so that needs no sync. */
    int trimmed = file->trim_bytes > 0 ? fs->resize(fs, file->fd, file->trim_bytes) : 0;
    if (check_call(trimmed, "shorten the last log in", storage->log_dir, &file->failure) < 0)
        return -EIO;
    file->trim_bytes = 0;
    if (file->fd >= 0)
        fs->close(fs, file->fd);
    struct path draft = path_in(storage->log_dir, DRAFT_PREFIX "log");
    file->fd = fs->open(fs, draft.text, file->step.sync ? FS_CREATE_DIRECT : FS_CREATE);
    if (check_call(file->fd, "create", draft.text, &file->failure) < 0)
        return -EIO;
    if (file->step.sync)
        align_first_step(log);
    int64_t written = write_step(log);
    if (written <= FILE_HEADER_BYTES)
        return LESSER(written, 0);
    if (file_rename(fs, storage->log_dir, draft.text, log_path(log).text, &file->failure) < 0)
        return -EIO;
    return written;
}

int64_t txnlog_perform(struct txnlog *log)
{
    return log->file.starts ? start_file(log) : write_step(log);
}

static void retire_records(struct txnlog *log, size_t written_bytes)
{
    log->head_written += written_bytes;
    /* Most often the whole batch is written, and its records need not be walked. */
    if (written_bytes == log->step_bytes && log->step_zxid != UNKNOWN_ZXID) {
        log->durable_zxid = log->step_zxid;
        log->head += log->head_written;
        log->head_written = 0;
    }
    while (log->head_written > 0) {
        const uint8_t *record = log->queue.data + log->head;
        size_t bytes = record_bytes(record);
        if (bytes > log->head_written)
            break;
        log->durable_zxid = record_zxid(record);
        log->head += bytes;
        log->head_written -= bytes;
    }
    if (log->head >= log->queue.size - log->head) {
        buffer_consume(&log->queue, log->head);
        log->head = 0;
    }
    if (log->queue.size == 0 && log->queue.capacity > QUEUE_KEPT_BYTES)
        buffer_free(&log->queue);
}

int txnlog_done(struct txnlog *log, int64_t result, struct error *error)
{
    ASSERT(log->step_is_out && result <= (int64_t)log->file.step.bytes.size);
    log->step_is_out = false;
    log->repeats_step = result == -EAGAIN || result == -EINTR;
    if (log->repeats_step) {
        /* The same bytes go to the same place, from a thread that can wait for the disk. */
        log->file.step.kind = TXNLOG_BLOCKING;
        return 0;
    }
    if (result <= 0) {
        /* No retry: the kernel may have dropped what failed, and a second sync would succeed. */
        log->dead = true;
        if (log->file.failure.text[0] != '\0')
            return error_set(error, "%s", log->file.failure.text);
        return check_call(result < 0 ? result : -ENOSPC, "write", log_path(log).text, error);
    }

    size_t written =
        LESSER(GREATER(result - (int64_t)log->step_start, 0), (int64_t)log->step_bytes);
    log->position += written;
    log->zeroed = GREATER(log->zeroed, log->file.step.offset + result);
    size_t partial = log->position % log->file.alignment;
    memmove(log->staging.bytes, log->staging.bytes + log->step_start + written - partial, partial);
    int64_t durable_before = log->durable_zxid;
    retire_records(log, written);
    if (log->durable_zxid != durable_before)
        watermark_note(log->storage, log->durable_zxid);
    return 0;
}

int txnlog_flush(struct txnlog *log, struct error *error)
{
    ASSERT(!log->step_is_out);
    if (log->dead)
        return error_set(error, "an earlier write to %s failed", log_path(log).text);
    for (struct txnlog_step step; txnlog_next(log, &step);)
        if (txnlog_done(log, txnlog_perform(log), error) < 0)
            return -1;
    return 0;
}

int64_t txnlog_appended_zxid(const struct txnlog *log)
{
    return log->appended_zxid;
}

int64_t txnlog_durable_zxid(const struct txnlog *log)
{
    return log->durable_zxid;
}

size_t txnlog_backlog_bytes(const struct txnlog *log)
{
    return log->queue.size - log->head;
}
