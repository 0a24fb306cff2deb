#include "storage/aside.h"

#include "core/base/log.h"
#include "storage/watermark_state.h"

#include <errno.h>

#define ASIDE_PREFIX "paddock-aside."

enum {
    COPY_BYTES = 1 << 20
};

static const struct {
    const char *name;
    size_t kept;
} kinds[] = {
    [ASIDE_DAMAGED] = {"damaged", 2},
    [ASIDE_REPLACED] = {"replaced", 2},
    [ASIDE_TRUNCATED] = {"truncated", 8},
};

/* Oldest first, each once. */
struct asides {
    struct aside *items;
    size_t count;
};

struct path aside_path(const struct aside *aside, const char *directory)
{
    return path_in(directory, ASIDE_PREFIX "%" PRId64 ".%s", aside->number,
                   kinds[aside->kind].name);
}

static void note_aside(void *context, const char *name)
{
    struct asides *all = context;
    if (!slice_starts_with(slice_text(name), slice_text(ASIDE_PREFIX)))
        return;
    char *end;
    struct aside found = {.number = strtoll(name + strlen(ASIDE_PREFIX), &end, 10)};
    if (found.number <= 0 || found.number > INT32_MAX || *end != '.')
        return;
    while (strcmp(end + 1, kinds[found.kind].name) != 0)
        if (++found.kind == ARRAY_COUNT(kinds))
            return;
    size_t at = 0;
    for (; at < all->count && all->items[at].number <= found.number; at++)
        if (all->items[at].number == found.number && all->items[at].kind == found.kind)
            return;
    all->items = must_realloc(all->items, ++all->count * sizeof found);
    memmove(all->items + at + 1, all->items + at, (all->count - 1 - at) * sizeof found);
    all->items[at] = found;
}

/* Free the items even after a failure. */
static int list_asides(struct storage *storage, struct asides *all, struct error *error)
{
    *all = (struct asides){0};
    for (size_t i = 0; i < folder_count(storage); i++) {
        const char *directory = folder_at(storage, i);
        int result = storage->fs->list(storage->fs, directory, note_aside, all);
        if (check_call(result, "list", directory, error) < 0)
            return -1;
    }
    return 0;
}

int aside_take_number(struct aside *aside, struct error *error)
{
    struct asides all;
    int result = list_asides(aside->storage, &all, error);
    if (result == 0)
        aside->number = all.count > 0 ? all.items[all.count - 1].number + 1 : 1;
    free(all.items);
    return result;
}

static int make_folder(struct aside *aside, const char *directory, struct path *folder,
                       struct error *error)
{
    struct fs *fs = aside->storage->fs;
    if (aside->number == 0 && aside_take_number(aside, error) < 0)
        return -1;
    *folder = aside_path(aside, directory);
    int result = fs->make_directory(fs, folder->text);
    /* Whoever made it synced it, or else storage_open has since. */
    if (result == -EEXIST)
        return 0;
    if (check_call(result, "create the folder", folder->text, error) < 0)
        return -1;
    return folder_sync(fs, directory, error);
}

int aside_move(struct aside *aside, const char *directory, const char *name, struct error *error)
{
    struct fs *fs = aside->storage->fs;
    struct path folder;
    if (make_folder(aside, directory, &folder, error) < 0 ||
        file_rename(fs, folder.text, path_in(directory, "%s", name).text,
                    path_in(folder.text, "%s", name).text, error) < 0)
        return -1;
    return folder_sync(fs, directory, error);
}

int aside_copy(struct aside *aside, const char *directory, const char *name, const char *copy_name,
               struct slice prefix, int64_t from, int64_t to, struct error *error)
{
    struct fs *fs = aside->storage->fs;
    struct path folder;
    if (make_folder(aside, directory, &folder, error) < 0)
        return -1;
    struct path source = path_in(directory, "%s", name);
    struct path copy = path_in(folder.text, "%s", copy_name);
    int fd = fs->open(fs, copy.text, FS_CREATE);
    if (check_call(fd, "create", copy.text, error) < 0)
        return -1;

    struct buffer chunk = {0};
    int result = check_call(write_fully(fs, fd, prefix, 0), "write", copy.text, error);
    for (int64_t at = from; result == 0 && at < to; at += COPY_BYTES) {
        chunk.size = 0;
        result = file_read(fs, source.text, at, LESSER(to - at, COPY_BYTES), &chunk, error);
        int64_t offset = (int64_t)prefix.size + at - from;
        if (result == 0)
            result = check_call(write_fully(fs, fd, buffer_slice(&chunk), offset), "write",
                                copy.text, error);
    }
    if (result == 0)
        result = check_call(fs->sync(fs, fd), "sync", copy.text, error);
    buffer_free(&chunk);
    fs->close(fs, fd);
    return result < 0 ? -1 : folder_sync(fs, folder.text, error);
}

int aside_has_damaged(struct storage *storage, int64_t first, int64_t last, bool *found,
                      struct error *error)
{
    struct asides all;
    int result = list_asides(storage, &all, error);
    *found = false;
    for (size_t i = 0; i < all.count; i++)
        *found |= all.items[i].kind == ASIDE_DAMAGED && all.items[i].number >= first &&
                  all.items[i].number <= last;
    free(all.items);
    return result;
}

static int remove_folder(struct fs *fs, const char *folder, struct error *error)
{
    struct fs_status status;
    if (fs->status(fs, folder, &status) == -ENOENT)
        return 0;
    if (remove_with_prefix(fs, folder, "", error) < 0 ||
        check_call(fs->remove_directory(fs, folder), "remove", folder, error) < 0)
        return -1;
    log_info("Removed %s, since newer files have been set aside", folder);
    return 0;
}

int aside_prune(struct storage *storage, struct error *error)
{
    int64_t protected_from =
        storage->watermark != NULL ? LOAD_RELAXED(storage->watermark->first_protected_aside) : 0;
    size_t newer[ARRAY_COUNT(kinds)] = {0};
    struct asides all;
    int result = list_asides(storage, &all, error);
    for (size_t i = all.count; result == 0 && i-- > 0;) {
        const struct aside *aside = &all.items[i];
        bool is_protected =
            aside->kind == ASIDE_DAMAGED && protected_from > 0 && aside->number >= protected_from;
        if (newer[aside->kind]++ < kinds[aside->kind].kept || is_protected)
            continue;
        for (size_t f = 0; f < folder_count(storage); f++) {
            struct error why;
            /* A folder that the operator has added to must not stop the server. */
            if (remove_folder(storage->fs, aside_path(aside, folder_at(storage, f)).text, &why) < 0)
                log_warn("%s", why.text);
        }
    }
    free(all.items);
    return result;
}

struct measurement {
    struct fs *fs;
    struct path folder;
    int64_t bytes;
};

static void measure_file(void *context, const char *name)
{
    struct measurement *m = context;
    struct fs_status status;
    if (m->fs->status(m->fs, path_in(m->folder.text, "%s", name).text, &status) == 0)
        m->bytes += status.bytes;
}

int storage_measure_aside(struct storage *storage, struct aside_sizes *out, struct error *error)
{
    *out = (struct aside_sizes){0};
    struct asides all;
    int result = list_asides(storage, &all, error);
    for (size_t i = 0; result == 0 && i < all.count; i++) {
        out->count++;
        out->damaged_count += all.items[i].kind == ASIDE_DAMAGED;
        for (size_t f = folder_count(storage); f-- > 0;) {
            struct measurement m = {storage->fs, aside_path(&all.items[i], folder_at(storage, f)),
                                    0};
            /* Only one of the two may be there, and either may go while we look. */
            if (m.fs->list(m.fs, m.folder.text, measure_file, &m) < 0)
                continue;
            out->bytes += m.bytes;
            memcpy(out->newest_folder, m.folder.text, sizeof out->newest_folder);
        }
    }
    free(all.items);
    return result;
}
