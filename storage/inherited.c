/* The record of which files the default purge leaves alone: one zxid in hexadecimal. An
 * empty file with that zxid in its name says that logs after them have gone. */
#include "storage/folder.h"
#include "storage/purge.h"

#include <errno.h>
#include <stdio.h>

#define FLOOR_NAME "paddock-purge-floor"
#define GAP_NAME "paddock-purge-gap"

enum {
    FLOOR_BYTES = 17
};

static struct path floor_path(const struct storage *storage)
{
    return path_in(storage->snapshot_dir, FLOOR_NAME);
}

static struct path gap_path(const struct storage *storage, int64_t after_zxid)
{
    return path_in(storage->snapshot_dir, GAP_NAME ".%" PRIx64, after_zxid);
}

bool storage_has_purge_gap(const struct storage *storage, int64_t after_zxid)
{
    struct fs_status status;
    return storage->fs->status(storage->fs, gap_path(storage, after_zxid).text, &status) != -ENOENT;
}

int storage_note_purge_gap(struct storage *storage, int64_t after_zxid, struct error *error)
{
    if (storage_has_purge_gap(storage, after_zxid))
        return 0;
    if (file_write(storage->fs, gap_path(storage, after_zxid).text, slice_text(""), error) < 0)
        return -1;
    return folder_sync(storage->fs, storage->snapshot_dir, error);
}

int storage_inherited_zxid(struct storage *storage, int64_t *zxid, struct error *error)
{
    *zxid = INT64_MAX;
    struct path path = floor_path(storage);
    struct fs_status status;
    if (storage->fs->status(storage->fs, path.text, &status) == -ENOENT)
        return 0;
    struct buffer content = {0};
    int result = file_read(storage->fs, path.text, 0, FLOOR_BYTES + 1, &content, error);
    char *text = slice_strdup(buffer_slice(&content));
    /* A damaged record counts as none, which spares every file. */
    if (content.size == FLOOR_BYTES && strspn(text, "0123456789abcdef") == FLOOR_BYTES - 1)
        *zxid = strtoll(text, NULL, 16) ?: -1;
    free(text);
    buffer_free(&content);
    return result;
}

/* Raises `*newest` to the last file of this kind that is named at or below `limit`. */
static int find_newest(struct storage *storage, enum file_kind kind, int64_t limit, int64_t *newest,
                       struct error *error)
{
    struct listing listing;
    int result = list_files(storage, kind, &listing, error);
    for (size_t i = 0; i < listing.count && listing.files[i].zxid <= limit; i++)
        *newest = GREATER(*newest, listing.files[i].zxid);
    listing_free(&listing);
    return result;
}

int storage_note_inherited(struct storage *storage, struct error *error)
{
    /* The floor sinks as files go, or it would cover a new history that starts lower.
     * snapshot.0 with no log is what a new server has just written, so 0 stands for none. */
    int64_t noted, newest = 0;
    if (storage_inherited_zxid(storage, &noted, error) < 0)
        return -1;
    if (noted < 0)
        return 0;
    if (find_newest(storage, FILE_SNAPSHOT, noted, &newest, error) < 0 ||
        find_newest(storage, FILE_LOG, noted, &newest, error) < 0)
        return -1;
    if (newest == noted)
        return 0;
    char text[FLOOR_BYTES + 1];
    snprintf(text, sizeof text, "%016" PRIx64 "\n", newest);
    struct path draft = path_in(storage->snapshot_dir, DRAFT_PREFIX FLOOR_NAME);
    if (file_write(storage->fs, draft.text, slice_text(text), error) < 0)
        return -1;
    return file_rename(storage->fs, storage->snapshot_dir, draft.text, floor_path(storage).text,
                       error);
}

int storage_forget_inherited(struct storage *storage, struct error *error)
{
    return file_remove(storage->fs, floor_path(storage).text, error);
}
