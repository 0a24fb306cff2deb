#include "core/base/hash.h"
#include "core/tree/image.h"
#include "core/txn/txn.h"
#include "core/wire/writer.h"
#include "storage/compression.h"
#include "storage/folder.h"
#include "storage/format.h"
#include "storage/snapshot.h"

enum {
    CHUNK_BYTES = 256 << 10,
    /* A sync of the log may have to wait for whatever else is dirty on its disk. */
    SYNC_EVERY_BYTES = 4 << 20,
};

struct checksummed_output {
    struct buffer plain;
    size_t summed; /* the part of `plain` that is in the checksum */
    uint32_t checksum;
};

static void sum_up(struct checksummed_output *s)
{
    s->checksum = checksum_adler32(s->checksum, slice_from(buffer_slice(&s->plain), s->summed));
    s->summed = s->plain.size;
}

static void put_seal(struct checksummed_output *s)
{
    sum_up(s);
    put_i64(&s->plain, s->checksum);
    buffer_append(&s->plain, SEAL_MARK);
}

static void put_ending(struct checksummed_output *s, const struct pinned_state *state,
                       struct snapshot_format format)
{
    put_seal(s);
    if (format.digest) {
        put_i64(&s->plain, state->zxid);
        put_i32(&s->plain, TXN_DIGEST_VERSION);
        put_i64(&s->plain, (int64_t)state->digest);
        put_seal(s);
    }
    if (format.last_zxid) {
        put_i64(&s->plain, state->zxid);
        put_seal(s);
    }
}

int snapshot_stream(struct tree_pin *pin, struct snapshot_format format, snapshot_sink *sink,
                    void *context, struct error *error)
{
    struct checksummed_output s = {.checksum = ADLER32_START};
    put_i32(&s.plain, SNAPSHOT_MAGIC);
    put_i32(&s.plain, FILE_VERSION);
    put_i64(&s.plain, -1);

    struct compressor compressor;
    compressor_open(&compressor, format.compression);
    struct image_writer *image = image_writer_open(pin);
    int result = 0;
    for (bool more = true; more && result == 0;) {
        more = image_writer_next(image, &s.plain, CHUNK_BYTES);
        if (more)
            sum_up(&s);
        else
            put_ending(&s, tree_pin_state(pin), format);
        result = sink(context, compressor_pack(&compressor, buffer_slice(&s.plain), !more), error);
        s.plain.size = s.summed = 0;
    }
    image_writer_close(image);
    compressor_close(&compressor);
    buffer_free(&s.plain);
    return result;
}

struct draft_file {
    struct fs *fs;
    int fd;
    struct path path;
    const bool *cancel;
    int64_t bytes;
    int64_t synced_bytes;
};

static int write_to_draft(void *context, struct slice bytes, struct error *error)
{
    struct draft_file *file = context;
    if (file->cancel != NULL && LOAD_RELAXED(*file->cancel))
        return error_set(error, "the snapshot was cancelled");
    int result = write_fully(file->fs, file->fd, bytes, file->bytes);
    file->bytes += bytes.size;
    if (result == 0 && file->bytes - file->synced_bytes >= SYNC_EVERY_BYTES) {
        result = file->fs->sync(file->fs, file->fd);
        file->synced_bytes = file->bytes;
    }
    return check_call(result, "write", file->path.text, error);
}

static struct path draft_path(const struct storage *storage, const struct snapshot_draft *draft)
{
    return path_in(storage->snapshot_dir, DRAFT_PREFIX "snapshot-%" PRIu64, draft->serial);
}

struct path snapshot_path(const struct storage *storage, int64_t zxid)
{
    static const char *const suffixes[] = {
        [COMPRESSION_NONE] = "",
        [COMPRESSION_GZIP] = ".gz",
        [COMPRESSION_SNAPPY] = ".snappy",
    };
    return path_in(storage->snapshot_dir, "snapshot.%" PRIx64 "%s", zxid,
                   suffixes[storage->options.format.compression]);
}

int snapshot_write(struct storage *storage, struct tree_pin *pin, const bool *cancel,
                   struct snapshot_draft *draft, struct error *error)
{
    ASSERT(!storage->options.read_only && tree_pin_state(pin)->zxid >= 0);
    struct fs *fs = storage->fs;
    *draft = (struct snapshot_draft){
        .zxid = tree_pin_state(pin)->zxid,
        .serial = __atomic_add_fetch(&storage->drafts_started, 1, __ATOMIC_RELAXED),
    };
    struct draft_file file = {.fs = fs, .path = draft_path(storage, draft), .cancel = cancel};
    file.fd = fs->open(fs, file.path.text, FS_CREATE);
    if (check_call(file.fd, "create", file.path.text, error) < 0)
        return -1;
    int result = snapshot_stream(pin, storage->options.format, write_to_draft, &file, error);
    if (result == 0)
        result = check_call(fs->sync(fs, file.fd), "sync", file.path.text, error);
    fs->close(fs, file.fd);
    draft->bytes = file.bytes;
    if (result < 0)
        snapshot_discard(storage, draft);
    return result;
}

int snapshot_publish(struct storage *storage, const struct snapshot_draft *draft,
                     struct error *error)
{
    if (file_rename(storage->fs, storage->snapshot_dir, draft_path(storage, draft).text,
                    snapshot_path(storage, draft->zxid).text, error) < 0) {
        snapshot_discard(storage, draft);
        return -1;
    }
    STORE_RELAXED(storage->lacks_snapshot, false);
    return 0;
}

void snapshot_discard(struct storage *storage, const struct snapshot_draft *draft)
{
    /* If this fails, the next start removes it. */
    storage->fs->unlink(storage->fs, draft_path(storage, draft).text);
}

int snapshot_store_empty(struct storage *storage, struct error *error)
{
    struct tree *tree = tree_create(storage->options.tree);
    struct tree_pin *pin = tree_pin(tree);
    struct snapshot_draft draft;
    int result = snapshot_write(storage, pin, NULL, &draft, error);
    tree_unpin(pin);
    tree_destroy(tree);
    return result < 0 ? -1 : snapshot_publish(storage, &draft, error);
}
