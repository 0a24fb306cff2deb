#include "storage/give_up.h"

#include "core/base/log.h"
#include "core/wire/protocol.h"
#include "storage/aside.h"
#include "storage/epoch.h"
#include "storage/purge.h"
#include "storage/recover.h"

enum {
    REFILL_WINDOW_MS = 24 * 3600 * 1000
};

static int count_refill(struct evidence *e, const struct error *reason, struct error *error)
{
    struct storage *storage = e->storage;
    struct watermark *value = &e->state->value;
    bool any_left;
    if (aside_has_damaged(storage, 1, INT64_MAX, &any_left, error) < 0)
        return -1;
    bool is_long_ago = storage->options.now_ms - value->last_refill_ms > REFILL_WINDOW_MS;
    if (!any_left || (is_long_ago && value->mark.kind == MARK_NONE))
        value->refills = 0;
    if (value->refills >= storage->options.refill_limit)
        return error_set(error,
                         "this member's files are damaged again after %" PRId64
                         " refills in a row, so suspect the disk under %s and %s. Replace it, or "
                         "move the folders paddock-aside.*.damaged out of there to allow more "
                         "refills. The damage: %s",
                         value->refills, storage->snapshot_dir, storage->log_dir, reason->text);
    value->refills++;
    value->last_refill_ms = storage->options.now_ms;
    return 0;
}

static int keep_watermark(struct storage *storage, int64_t aside_number,
                          const struct watermark *value, struct error *error)
{
    struct path folder =
        aside_path(&(struct aside){storage, ASIDE_DAMAGED, aside_number}, storage->snapshot_dir);
    struct watermark_file file;
    struct watermark unused;
    int result =
        watermark_file_open(&file, storage->fs, folder.text, WATERMARK_NAME, &unused, error);
    if (result == 0)
        result = watermark_file_replace(&file, value, error);
    watermark_file_close(&file);
    return result;
}

int give_up_history(struct evidence *e, const struct error *reason, struct error *error)
{
    struct watermark_state *state = e->state;
    struct watermark *value = &state->value;
    const struct watermark before = *value;
    /* The log's disk may only be unmounted, or dataLogDir mistyped. */
    bool may_undo = e->has_snapshots && !e->has_logs && before.mark.kind == MARK_NONE &&
                    state->file.state == FILE_SOUND && !e->is_outdated;
    int64_t held_zxid = 0;
    if (evidence_held_zxid(e, &held_zxid, error) < 0)
        return -1;
    if (e->has_logs || e->has_snapshots) {
        struct aside aside = {e->storage, ASIDE_DAMAGED, 0};
        if (count_refill(e, reason, error) < 0 || aside_take_number(&aside, error) < 0)
            return -1;
        value->last_aside = GREATER(aside.number, value->last_aside + 1);
        if (value->first_aside == 0)
            value->first_aside = value->last_aside;
        value->mark = (struct mark){MARK_DAMAGED, GREATER(value->mark.held_zxid, held_zxid)};
    } else if (value->mark.kind == MARK_NONE) {
        value->mark.kind = MARK_BLANK;
    }

    int64_t promised =
        GREATER(GREATER(e->epochs.accepted, e->epochs.current), zxid_epoch(held_zxid));
    promised = GREATER(promised, e->tag.begun.accepted);
    value->begun.accepted = GREATER(value->begun.accepted, promised);
    value->begun.current = GREATER(value->begun.current, e->epochs.current);
    value->stored = (struct epochs){-1, -1};
    value->generation = GREATER(value->generation, e->tag.generation) + 1;
    value->is_member = value->is_moving = true;
    value->has_tag = false;
    value->reason = *reason;
    watermark_rewind(state, 0);
    e->is_outdated = false;
    if (watermark_store(state, error) < 0 || give_up_finish(e, error) < 0)
        return -1;
    return may_undo ? keep_watermark(e->storage, value->last_aside, &before, error) : 0;
}

static bool is_history(const char *name)
{
    return name_zxid(name, FILE_SNAPSHOT) >= 0 || name_zxid(name, FILE_LOG) >= 0 ||
           slice_starts_with(slice_text(name), slice_text(UNUSABLE_PREFIX)) ||
           slice_starts_with(slice_text(name), slice_text(TORN_PREFIX));
}

static bool is_epoch(const char *name)
{
    return strcmp(name, epoch_name(EPOCH_ACCEPTED)) == 0 ||
           strcmp(name, epoch_name(EPOCH_CURRENT)) == 0;
}

static int clear_folder(struct aside *aside, const char *directory, struct error *error)
{
    struct fs *fs = aside->storage->fs;
    struct buffer names = {0};
    int result = list_names(fs, directory, &names, error);
    for (size_t at = 0; result == 0 && at < names.size;) {
        const char *name = (const char *)names.data + at;
        at += strlen(name) + 1;
        if (aside->number > 0 && (is_history(name) || is_epoch(name)))
            result = aside_move(aside, directory, name, error);
        else if (is_epoch(name))
            result = file_remove(fs, path_in(directory, "%s", name).text, error);
    }
    buffer_free(&names);
    return result < 0 ? -1 : folder_sync(fs, directory, error);
}

int give_up_finish(struct evidence *e, struct error *error)
{
    struct storage *storage = e->storage;
    struct watermark *value = &e->state->value;
    struct aside aside = {storage, ASIDE_DAMAGED, value->last_aside};
    for (size_t i = 0; i < folder_count(storage); i++)
        if (clear_folder(&aside, folder_at(storage, i), error) < 0)
            return -1;
    if (aside.number > 0)
        log_warn(
            "Set this member's files aside in %s%s: %s",
            aside_path(&aside, e->has_snapshots ? storage->snapshot_dir : storage->log_dir).text,
            e->has_snapshots && e->has_logs && folder_count(storage) > 1
                ? " and its like in dataLogDir"
                : "",
            value->reason.text);
    e->epochs = (struct epochs){-1, -1};
    e->has_logs = e->has_snapshots = false;
    value->begun.current = 0;
    value->is_moving = false;
    watermark_rewind(e->state, 0);
    return watermark_store(e->state, error);
}

static int move_back(struct storage *storage, const char *folder, const char *name,
                     struct error *error)
{
    return file_rename(storage->fs, storage->snapshot_dir, path_in(folder, "%s", name).text,
                       path_in(storage->snapshot_dir, "%s", name).text, error);
}

/* The watermark comes last, so a crash leaves the member marked. */
static int take_back(struct storage *storage, const char *folder, struct error *error)
{
    struct buffer names = {0};
    /* The purge floor sank while the files were away. */
    int result = storage_forget_inherited(storage, error);
    if (result == 0)
        result = list_names(storage->fs, folder, &names, error);
    for (size_t at = 0; result == 0 && at < names.size;) {
        const char *name = (const char *)names.data + at;
        at += strlen(name) + 1;
        if (is_history(name) || is_epoch(name))
            result = move_back(storage, folder, name, error);
    }
    buffer_free(&names);
    if (result < 0 || move_back(storage, folder, WATERMARK_NAME, error) < 0)
        return -1;
    /* It stays if the operator has added to it. */
    storage->fs->remove_directory(storage->fs, folder);
    log_info("%s is back, so the files in %s are in use again", storage->log_dir, folder);
    return 0;
}

int give_up_undo(const struct evidence *e, bool *undone, struct error *error)
{
    struct storage *storage = e->storage;
    const struct watermark *value = &e->state->value;
    *undone = false;
    /* A refill stores a snapshot before any log. */
    if (value->mark.kind != MARK_DAMAGED || value->first_aside != value->last_aside ||
        e->has_snapshots || e->state->tag.state != FILE_SOUND ||
        e->tag.generation == value->generation)
        return 0;
    struct path folder = aside_path(&(struct aside){storage, ASIDE_DAMAGED, value->last_aside},
                                    storage->snapshot_dir);
    enum file_state state;
    struct watermark before;
    if (watermark_read(storage->fs, path_in(folder.text, WATERMARK_NAME).text, &state, &before,
                       error) < 0)
        return -1;
    *undone = state == FILE_SOUND && before.generation == e->tag.generation &&
              before.begun.accepted == value->begun.accepted;
    return *undone ? take_back(storage, folder.text, error) : 0;
}
