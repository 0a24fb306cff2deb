#include "storage/epoch.h"

#include "storage/watermark_state.h"

#include <errno.h>
#include <stdio.h>

enum {
    EPOCH_TEXT_MAX_BYTES = 64
};

static const char *const epoch_names[] = {
    [EPOCH_ACCEPTED] = "acceptedEpoch",
    [EPOCH_CURRENT] = "currentEpoch",
};

const char *epoch_name(enum epoch_file file)
{
    return epoch_names[file];
}

int epoch_write(struct storage *storage, enum epoch_file file, int64_t epoch, struct error *error)
{
    ASSERT(!storage->options.read_only);
    char text[EPOCH_TEXT_MAX_BYTES];
    snprintf(text, sizeof text, "%" PRId64, epoch);
    struct path path = path_in(storage->snapshot_dir, "%s", epoch_names[file]);
    struct path draft = path_in(storage->snapshot_dir, "%s.tmp", epoch_names[file]);
    if (file_write(storage->fs, draft.text, slice_text(text), error) < 0)
        return -1;
    return file_rename(storage->fs, storage->snapshot_dir, draft.text, path.text, error);
}

int storage_store_epoch(struct storage *storage, enum epoch_file file, int64_t epoch,
                        struct error *error)
{
    if (watermark_begin_epoch(storage, file, epoch, error) < 0 ||
        epoch_write(storage, file, epoch, error) < 0)
        return -1;
    return watermark_end_epoch(storage, file, epoch, error);
}

/* Allows what an editor adds: a byte order mark, blanks and a line end. */
static bool parse_epoch(const char *text, int64_t *epoch)
{
    static const char blanks[] = " \t\r\n";
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (slice_starts_with(slice_text(text), slice_text(byte_order_mark)))
        text += strlen(byte_order_mark);
    char *end = NULL;
    *epoch = strtoll(text, &end, 10);
    return end != text && end[strspn(end, blanks)] == '\0' && *epoch >= 0 && *epoch <= INT32_MAX;
}

int epoch_read(struct storage *storage, enum epoch_file file, enum file_state *state,
               int64_t *epoch, struct error *error)
{
    struct path path = path_in(storage->snapshot_dir, "%s", epoch_names[file]);
    struct fs_status status;
    int result = storage->fs->status(storage->fs, path.text, &status);
    *state = FILE_MISSING;
    *epoch = -1;
    if (result < 0)
        return result == -ENOENT ? 0 : check_call(result, "read", path.text, error);

    struct buffer text = {0};
    result = file_read(storage->fs, path.text, 0, EPOCH_TEXT_MAX_BYTES, &text, error);
    *buffer_extend(&text, 1) = '\0';
    *state = parse_epoch((const char *)text.data, epoch) ? FILE_SOUND : FILE_DAMAGED;
    if (*state != FILE_SOUND)
        *epoch = -1;
    buffer_free(&text);
    return result;
}

int storage_read_accepted_epoch(struct storage *storage, int64_t *epoch, struct error *error)
{
    enum file_state state;
    if (epoch_read(storage, EPOCH_ACCEPTED, &state, epoch, error) < 0)
        return -1;
    if (state == FILE_DAMAGED)
        return error_set(error, "%s/acceptedEpoch does not hold an epoch number",
                         storage->snapshot_dir);
    *epoch = GREATER(*epoch, 0);
    return 0;
}
