#include "core/base/hash.h"
#include "core/tree/image.h"
#include "core/txn/txn.h"
#include "storage/compression.h"
#include "storage/folder.h"
#include "storage/format.h"
#include "storage/snapshot.h"
#include "storage/snapshot_pipeline.h"

enum {
    CHUNK_BYTES = 256 << 10,
    LONGEST_ENDING_BYTES = SEAL_BYTES + DIGEST_BLOCK_BYTES + LAST_ZXID_BLOCK_BYTES,
};

struct load {
    struct fs *fs; /* NULL to read `memory` */
    int fd;
    struct slice memory;
    int64_t source_offset;

    struct decompressor decompressor;
    struct buffer packed;
    struct slice packed_left;
    struct buffer plain;
    struct slice left; /* the end of `plain`, not yet parsed */
    uint32_t checksum; /* of all that was */

    struct image_loader *loader;
    struct snapshot_pipeline *pipeline; /* NULL if the thread that reads also builds */
    struct snapshot_report *report;
    struct error *error;
};

/* Keeps the first verdict. */
static bool fail(struct load *l, enum snapshot_verdict verdict, const char *reason)
{
    if (l->report->verdict == SNAPSHOT_WHOLE) {
        l->report->verdict = verdict;
        error_set(l->error, "%s", reason);
    }
    return false;
}

static void drop_all_but(struct buffer *b, struct slice *left)
{
    if (left->size < b->size)
        buffer_consume(b, b->size - left->size);
    *left = buffer_slice(b);
}

/* Adds to `into`, of which `*left` is the unread end. False at the end of the source. */
static bool read_source(struct load *l, struct buffer *into, struct slice *left)
{
    drop_all_but(into, left);
    uint8_t *room = buffer_reserve(into, CHUNK_BYTES);
    int64_t count = LESSER((int64_t)l->memory.size - l->source_offset, CHUNK_BYTES);
    if (l->fs != NULL)
        count = read_fully(l->fs, l->fd, room, CHUNK_BYTES, l->source_offset);
    else if (count > 0)
        memcpy(room, l->memory.data + l->source_offset, count);
    into->size += GREATER(count, 0);
    l->source_offset += GREATER(count, 0);
    *left = buffer_slice(into);
    return count < 0 ? fail(l, SNAPSHOT_UNREADABLE, strerror((int)-count)) : count > 0;
}

/* Adds to `left`. False at the end, or on failure. */
static bool read_more(struct load *l)
{
    struct decompressor *d = &l->decompressor;
    if (d->kind == COMPRESSION_NONE)
        return read_source(l, &l->plain, &l->left);

    drop_all_but(&l->plain, &l->left);
    for (size_t had = l->plain.size;;) {
        size_t offered = l->packed_left.size;
        bool sound = decompressor_unpack(d, &l->packed_left, &l->plain);
        l->left = buffer_slice(&l->plain);
        if (!sound)
            return fail(l, SNAPSHOT_DAMAGED, "it cannot be decompressed");
        if (l->plain.size > had)
            return true;
        if (l->packed_left.size == offered && !read_source(l, &l->packed, &l->packed_left))
            break;
    }
    if (d->kind == COMPRESSION_GZIP ? !d->ended : l->packed_left.size > 0)
        fail(l, SNAPSHOT_UNFINISHED, "it ends early");
    return false;
}

static struct slice take(struct load *l, size_t bytes)
{
    struct slice taken = slice_of(l->left.data, bytes);
    l->left = slice_from(l->left, bytes);
    l->checksum = checksum_adler32(l->checksum, taken);
    l->report->offset += bytes;
    return taken;
}

static bool read_header(struct load *l)
{
    read_source(l, &l->plain, &l->left);
    l->report->compression = compression_of(l->left);
    decompressor_open(&l->decompressor, l->report->compression);
    if (l->report->compression != COMPRESSION_NONE) {
        l->packed = l->plain;
        l->packed_left = l->left;
        l->plain = (struct buffer){0};
        l->left = SLICE_NULL;
    }
    while (l->left.size < FILE_HEADER_BYTES)
        if (!read_more(l))
            return fail(l, SNAPSHOT_UNFINISHED, "it ends early");
    if (load_i32(l->left.data) != SNAPSHOT_MAGIC)
        return fail(l, SNAPSHOT_DAMAGED, "it does not start with a snapshot header");
    take(l, FILE_HEADER_BYTES);
    return true;
}

static bool ends_with_seal(struct slice bytes)
{
    return bytes.size >= SEAL_BYTES &&
           slice_equal(slice_from(bytes, bytes.size - SEAL_MARK_BYTES), SEAL_MARK);
}

static enum image_status load_items(struct load *l, struct error *reason)
{
    struct slice rest = l->left;
    enum image_status status =
        l->pipeline != NULL
            ? image_loader_parse(l->loader, &rest, pipeline_nodes(l->pipeline), reason)
            : image_loader_feed(l->loader, &rest, reason);
    take(l, l->left.size - rest.size);
    if (l->pipeline != NULL)
        pipeline_pass(l->pipeline, &l->plain, &l->left, l->report->offset);
    return status;
}

static bool read_image(struct load *l)
{
    for (;;) {
        struct error reason;
        enum image_status status = load_items(l, &reason);
        if (status == IMAGE_COMPLETE)
            return true;
        if (status == IMAGE_DAMAGED)
            return fail(l, SNAPSHOT_DAMAGED, reason.text);
        if (read_more(l))
            continue;
        if (ends_with_seal(l->left))
            return fail(l, SNAPSHOT_DAMAGED, "an entry runs past the end of the file");
        return fail(l, SNAPSHOT_UNFINISHED, "it ends early");
    }
}

static bool read_seal(struct load *l)
{
    if (l->left.size < SEAL_BYTES)
        return fail(l, SNAPSHOT_UNFINISHED, "it ends early");
    if (load_i64(l->left.data) != l->checksum ||
        !ends_with_seal(slice_of(l->left.data, SEAL_BYTES)))
        return fail(l, SNAPSHOT_DAMAGED, "its checksum is wrong");
    take(l, SEAL_BYTES);
    return true;
}

/* The two optional blocks carry no tag: only their sizes tell them apart. */
static bool read_ending(struct load *l)
{
    struct snapshot_report *report = l->report;
    while (l->left.size <= LONGEST_ENDING_BYTES && read_more(l))
        continue;
    if (report->verdict != SNAPSHOT_WHOLE || !read_seal(l))
        return false;

    bool has_blocks = l->left.size >= LAST_ZXID_BLOCK_BYTES;
    if (l->left.size >= DIGEST_BLOCK_BYTES) {
        struct reader block = reader_of(take(l, DIGEST_BLOCK_BYTES - SEAL_BYTES));
        int64_t zxid = reader_i64(&block);
        bool known_version = reader_i32(&block) == TXN_DIGEST_VERSION;
        report->digest = reader_i64(&block);
        /* An older zxid means that nothing was applied since the tree took its label. */
        report->has_digest = known_version && zxid > 0 && zxid >= report->name_zxid;
        /* An empty block says nothing: the snapshot may be fuzzy all the same. */
        if (zxid != 0 || report->name_zxid <= 0)
            report->reach_zxid = GREATER(zxid, report->name_zxid);
        if (!read_seal(l))
            return false;
    }
    if (l->left.size >= LAST_ZXID_BLOCK_BYTES) {
        int64_t zxid = load_i64(take(l, LAST_ZXID_BLOCK_BYTES - SEAL_BYTES).data);
        if (!report->has_digest)
            report->reach_zxid = GREATER(zxid, report->name_zxid);
        if (!read_seal(l))
            return false;
    }
    if (l->left.size == 0)
        return true;
    if (!has_blocks || l->left.size < LAST_ZXID_BLOCK_BYTES)
        return fail(l, SNAPSHOT_UNFINISHED, "its last block is incomplete");
    return fail(l, SNAPSHOT_DAMAGED, "bytes follow its end");
}

/* Leaves its verdict in the report. */
static void *read_parts(void *context)
{
    struct load *l = context;
    l->checksum = ADLER32_START;
    bool whole = read_header(l) && read_image(l) && read_ending(l);
    ASSERT(whole == (l->report->verdict == SNAPSHOT_WHOLE));
    if (l->pipeline != NULL)
        pipeline_end(l->pipeline);
    return NULL;
}

/* This thread builds, since the tree's memory should come from its arena. */
static void read_parts_beside(struct load *l, thread_starter *start_thread)
{
    struct snapshot_pipeline pipeline;
    pipeline_init(&pipeline);
    l->pipeline = &pipeline;
    struct image_loader *loader = l->loader;
    pthread_t reader = start_thread("snapshot-reader", read_parts, l);
    int64_t offset = 0;
    struct error reason;
    bool fits = pipeline_build(&pipeline, loader, &offset, &reason);
    pthread_join(reader, NULL);
    pipeline_free(&pipeline);
    l->pipeline = NULL;
    if (fits)
        return;
    /* It comes before whatever the reader has found. */
    l->report->verdict = SNAPSHOT_DAMAGED;
    l->report->offset = offset;
    *l->error = reason;
}

static bool read_whole(struct load *l, const char *name, thread_starter *start_thread)
{
    struct snapshot_report *report = l->report;
    if (start_thread != NULL)
        read_parts_beside(l, start_thread);
    else
        read_parts(l);
    decompressor_close(&l->decompressor);
    buffer_free(&l->packed);
    buffer_free(&l->plain);
    if (report->verdict == SNAPSHOT_WHOLE)
        return true;
    if (report->verdict == SNAPSHOT_UNREADABLE)
        error_set(l->error, "cannot read %s: %s", name, l->error->text);
    else
        error_set(l->error, "%s is %s at or before offset %" PRId64 ": %s", name,
                  report->verdict == SNAPSHOT_DAMAGED ? "damaged" : "unfinished", report->offset,
                  l->error->text);
    return false;
}

static struct tree *take_tree(struct image_loader *loader, bool whole,
                              const struct snapshot_report *report)
{
    struct tree *tree = image_loader_close(loader);
    if (!whole) {
        tree_destroy(tree);
        return NULL;
    }
    int64_t zxid = report->name_zxid >= 0 ? report->name_zxid : report->reach_zxid;
    tree_set_zxid(tree, GREATER(zxid, 0));
    return tree;
}

static bool read_file(struct fs *fs, const char *path, struct image_loader *loader,
                      thread_starter *start_thread, struct snapshot_report *report,
                      struct error *error)
{
    const char *slash = strrchr(path, '/');
    *report = (struct snapshot_report){
        .name_zxid = name_zxid(slash != NULL ? slash + 1 : path, FILE_SNAPSHOT),
        .reach_zxid = -1,
    };
    struct load l = {.fs = fs,
                     .fd = fs->open(fs, path, FS_READ),
                     .loader = loader,
                     .report = report,
                     .error = error};
    if (check_call(l.fd, "open", path, error) < 0) {
        report->verdict = SNAPSHOT_UNREADABLE;
        return false;
    }
    bool whole = read_whole(&l, path, start_thread);
    fs->close(fs, l.fd);
    return whole;
}

struct tree *snapshot_load(struct fs *fs, const char *path, struct tree_options options,
                           struct snapshot_report *report, struct error *error)
{
    struct image_loader *loader = image_loader_open(options);
    return take_tree(loader, read_file(fs, path, loader, NULL, report, error), report);
}

struct tree *snapshot_load_pipelined(const struct storage_options *options, const char *path,
                                     struct snapshot_report *report, struct error *error)
{
    struct image_loader *loader = image_loader_open(options->tree);
    bool whole = read_file(options->fs, path, loader, options->start_thread, report, error);
    return take_tree(loader, whole, report);
}

int snapshot_visit(struct fs *fs, const char *path, image_visitor *visit, void *context,
                   struct snapshot_report *report, struct error *error)
{
    struct image_loader *loader = image_loader_open_visiting(visit, context);
    bool whole = read_file(fs, path, loader, NULL, report, error);
    ASSERT(image_loader_close(loader) == NULL);
    return whole ? 0 : -1;
}

struct tree *snapshot_load_bytes(struct slice bytes, struct tree_options options,
                                 struct snapshot_report *report, struct error *error)
{
    *report = (struct snapshot_report){.name_zxid = -1, .reach_zxid = -1};
    struct image_loader *loader = image_loader_open(options);
    struct load l = {.memory = bytes, .loader = loader, .report = report, .error = error};
    return take_tree(loader, read_whole(&l, "the snapshot", NULL), report);
}
