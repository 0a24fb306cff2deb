#include "storage/watermark_file.h"

#include "core/base/hash.h"
#include "core/wire/reader.h"
#include "core/wire/writer.h"

#include <errno.h>

enum {
    MAGIC = 0x5044574D, /* PDWM */
    VERSION = 1,
    SLOTS = 2,
    SLOT_BYTES = 4096, /* a page each, so that writing one never rewrites the other */

    FLAG_MEMBER = 1,
    FLAG_TAG = 2,
    FLAG_MOVING = 4,
};

static void put_slot(struct buffer *out, int64_t sequence, const struct watermark *w)
{
    size_t start = out->size;
    put_i32(out, MAGIC);
    put_i32(out, VERSION);
    const int64_t numbers[] = {
        sequence,          w->zxid,          w->stored.accepted, w->stored.current,
        w->begun.accepted, w->begun.current, w->generation,      w->mark.held_zxid,
        w->first_aside,    w->last_aside,    w->refills,         w->last_refill_ms,
    };
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        put_i64(out, numbers[i]);
    for (size_t i = 0; i < WATERMARK_EPOCH_ENDS; i++)
        put_i64(out, w->epoch_ends[i]);
    put_i32(out, w->is_member * FLAG_MEMBER | w->has_tag * FLAG_TAG | w->is_moving * FLAG_MOVING);
    put_i32(out, w->mark.kind);
    put_slice(out, slice_text(w->reason.text));
    put_i32(out, (int32_t)checksum_crc32(CRC32_START, slice_from(buffer_slice(out), start)));
    size_t padding = start + SLOT_BYTES - out->size;
    memset(buffer_extend(out, padding), 0, padding);
}

/* Returns the slot's sequence number, or -1 if it is not sound. */
static int64_t parse_slot(struct slice slot, struct watermark *w)
{
    struct reader r = reader_of(slot);
    int32_t magic = reader_i32(&r);
    int32_t version = reader_i32(&r);
    if (magic != MAGIC || version != VERSION)
        return -1;
    int64_t sequence;
    int64_t *const numbers[] = {
        &sequence,          &w->zxid,          &w->stored.accepted, &w->stored.current,
        &w->begun.accepted, &w->begun.current, &w->generation,      &w->mark.held_zxid,
        &w->first_aside,    &w->last_aside,    &w->refills,         &w->last_refill_ms,
    };
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        *numbers[i] = reader_i64(&r);
    for (size_t i = 0; i < WATERMARK_EPOCH_ENDS; i++)
        w->epoch_ends[i] = reader_i64(&r);
    int32_t flags = reader_i32(&r);
    int32_t kind = reader_i32(&r);
    struct slice reason = reader_slice(&r);
    uint32_t checksum = checksum_crc32(CRC32_START, slice_of(slot.data, slot.size - r.left_bytes));
    if ((uint32_t)reader_i32(&r) != checksum || r.failed || kind < MARK_NONE ||
        kind > MARK_DAMAGED || reason.size >= sizeof w->reason.text)
        return -1;
    w->is_member = flags & FLAG_MEMBER;
    w->has_tag = flags & FLAG_TAG;
    w->is_moving = flags & FLAG_MOVING;
    w->mark.kind = (enum mark_kind)kind;
    *slice_copy(w->reason.text, reason) = '\0';
    return sequence;
}

static int read_newest(struct watermark_file *file, struct watermark *out, struct error *error)
{
    struct fs_status status;
    int result = file->fs->status(file->fs, file->path.text, &status);
    file->state = FILE_MISSING;
    file->sequence = -1;
    if (result < 0)
        return result == -ENOENT ? 0 : check_call(result, "read", file->path.text, error);

    struct buffer bytes = {0};
    result = file_read(file->fs, file->path.text, 0, (size_t)SLOTS * SLOT_BYTES, &bytes, error);
    for (size_t at = 0; result == 0 && at < bytes.size; at += SLOT_BYTES) {
        struct watermark found;
        int64_t sequence = parse_slot(slice_from(buffer_slice(&bytes), at), &found);
        if (sequence > file->sequence) {
            file->sequence = sequence;
            *out = found;
        }
    }
    buffer_free(&bytes);
    file->state = file->sequence >= 0 ? FILE_SOUND : FILE_DAMAGED;
    return result;
}

int watermark_read(struct fs *fs, const char *path, enum file_state *state, struct watermark *out,
                   struct error *error)
{
    struct watermark_file file = {.fs = fs};
    if (strlen(path) >= sizeof file.path.text)
        return check_call(-ENAMETOOLONG, "read", path, error);
    *slice_copy(file.path.text, slice_text(path)) = '\0';
    int result = read_newest(&file, out, error);
    *state = file.state;
    return result;
}

static int open_for_update(struct watermark_file *file, struct error *error)
{
    file->fd = file->fs->open(file->fs, file->path.text, FS_UPDATE);
    return check_call(file->fd, "write", file->path.text, error);
}

int watermark_file_open(struct watermark_file *file, struct fs *fs, const char *directory,
                        const char *name, struct watermark *out, struct error *error)
{
    *file = (struct watermark_file){
        .fs = fs, .directory = directory, .path = path_in(directory, "%s", name), .fd = -1};
    if (read_newest(file, out, error) < 0)
        return -1;
    if (file->state != FILE_SOUND)
        return 0;
    if (open_for_update(file, error) < 0)
        return -1;
    /* After a kill the newest slot may be in memory only, and the next write is to the other. */
    return check_call(fs->sync(fs, file->fd), "sync", file->path.text, error);
}

void watermark_file_close(struct watermark_file *file)
{
    if (file->fs != NULL && file->fd >= 0)
        file->fs->close(file->fs, file->fd);
    file->fd = -1;
}

int watermark_file_advance(struct watermark_file *file, const struct watermark *value,
                           struct error *error)
{
    int64_t sequence = file->sequence + 1;
    struct buffer slot = {0};
    put_slot(&slot, sequence, value);
    int result =
        write_fully(file->fs, file->fd, buffer_slice(&slot), sequence % SLOTS * SLOT_BYTES);
    buffer_free(&slot);
    if (result == 0)
        result = file->fs->sync(file->fs, file->fd);
    if (result == 0)
        file->sequence = sequence;
    return check_call(result, "write", file->path.text, error);
}

static int create(struct watermark_file *file, const struct watermark *value, struct error *error)
{
    struct buffer slots = {0};
    for (int64_t sequence = 0; sequence < SLOTS; sequence++)
        put_slot(&slots, sequence, value);
    struct path draft = path_in(file->directory, DRAFT_PREFIX "watermark");
    int result = file_write(file->fs, draft.text, buffer_slice(&slots), error);
    buffer_free(&slots);
    if (result < 0 ||
        file_rename(file->fs, file->directory, draft.text, file->path.text, error) < 0)
        return -1;
    file->state = FILE_SOUND;
    file->sequence = SLOTS - 1;
    return open_for_update(file, error);
}

int watermark_file_replace(struct watermark_file *file, const struct watermark *value,
                           struct error *error)
{
    if (file->state != FILE_SOUND)
        return create(file, value, error);
    for (int slot = 0; slot < SLOTS; slot++)
        if (watermark_file_advance(file, value, error) < 0)
            return -1;
    return 0;
}
