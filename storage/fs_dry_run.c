#include "storage/fs_dry_run.h"

#include "core/base/buffer.h"
#include "core/base/memory.h"

#include <errno.h>
#include <libgen.h>
#include <pthread.h>
#include <unistd.h>

enum {
    /* Above any real descriptor. Files that are only read and have not changed get real ones. */
    FIRST_DESCRIPTOR = 1 << 30
};

/* A file or folder that has changed, or the absence of one. */
struct entry {
    char *path; /* NULL once another entry has that path; descriptors may still refer to this one */
    bool exists;
    struct fs_status status;
    char *real_path;       /* where the rest of it is; NULL if it is new */
    int64_t real_bytes;    /* how much of that file still shows */
    int64_t changed_from;  /* the offset of `changed`, which covers the real bytes there */
    struct buffer changed; /* from the first byte written to the last */
};

struct dry_run {
    struct fs fs;
    struct fs *real;
    pthread_mutex_t lock;
    struct entry **entries;
    size_t count;
};

static struct dry_run *enter(struct fs *fs)
{
    struct dry_run *d = CONTAINER_OF(fs, struct dry_run, fs);
    pthread_mutex_lock(&d->lock);
    return d;
}

static int leave(struct dry_run *d, int result)
{
    pthread_mutex_unlock(&d->lock);
    return result;
}

/* Without doubled or final slashes. Free it. */
static char *tidy(const char *path)
{
    char *copy = must_strdup(path), *end = copy;
    for (const char *c = path; *c != 0; c++) {
        if (*c != '/' || c == path || (c[1] != '/' && c[1] != 0))
            *end++ = *c;
    }
    *end = 0;
    return copy;
}

static bool lies_in(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == 0);
}

/* What is at a path: an entry, or else something real and unchanged, or nothing. */
struct place {
    char *path;
    struct entry *entry;
    char *real_path; /* NULL if nothing real shows there */
    struct fs_status status;
    int result; /* as of fs->status */
};

static struct place find(struct dry_run *d, const char *path)
{
    struct place place = {.path = tidy(path), .result = -ENOENT};
    struct entry *nearest = NULL;
    for (size_t i = 0; i < d->count; i++) {
        struct entry *e = d->entries[i];
        if (e->path != NULL && lies_in(place.path, e->path) &&
            (nearest == NULL || strlen(e->path) > strlen(nearest->path)))
            nearest = e;
    }
    const char *rest = place.path + (nearest != NULL ? strlen(nearest->path) : 0);
    if (nearest == NULL || nearest->real_path != NULL)
        place.real_path = must_format("%s%s", nearest != NULL ? nearest->real_path : "", rest);
    if (nearest != NULL && *rest == 0 && nearest->exists) {
        place.entry = nearest;
        place.status = nearest->status;
        place.result = 0;
    } else if (place.real_path != NULL) {
        place.result = d->real->status(d->real, place.real_path, &place.status);
    }
    return place;
}

static int release(struct place *place, int result)
{
    free(place->path);
    free(place->real_path);
    return result;
}

static int may_access(const struct place *place, int how)
{
    if (place->result < 0 || place->real_path == NULL)
        return place->result;
    return eaccess(place->real_path, how) == 0 ? 0 : -errno;
}

static int may_change_name(struct dry_run *d, const struct place *place)
{
    char *copy = must_strdup(place->path);
    struct place folder = find(d, dirname(copy));
    free(copy);
    bool is_file = folder.result == 0 && !folder.status.is_directory;
    return release(&folder, is_file ? -ENOTDIR : may_access(&folder, W_OK | X_OK));
}

/* Takes the place of whatever was at or below the path. */
static struct entry *put(struct dry_run *d, const char *path, bool exists, bool is_directory)
{
    for (size_t i = 0; i < d->count; i++) {
        if (d->entries[i]->path != NULL && lies_in(d->entries[i]->path, path)) {
            free(d->entries[i]->path);
            d->entries[i]->path = NULL;
        }
    }
    struct entry *e = must_alloc(sizeof *e);
    *e = (struct entry){.path = must_strdup(path),
                        .exists = exists,
                        .status = {.is_directory = is_directory, .inode = d->count}};
    d->entries = must_realloc(d->entries, (d->count + 1) * sizeof(struct entry *));
    return d->entries[d->count++] = e;
}

/* Gives what is at `place` an entry named `path`. */
static struct entry *adopt(struct dry_run *d, const struct place *place, const char *path)
{
    struct entry *e = put(d, path, true, false);
    e->status = place->status;
    e->real_path = must_strdup(place->real_path);
    e->real_bytes = place->status.bytes;
    return e;
}

static int descriptor_of(const struct dry_run *d, const struct entry *e)
{
    int index = 0;
    while (d->entries[index] != e)
        index++;
    return FIRST_DESCRIPTOR + index;
}

static int open_at(struct dry_run *d, const struct place *place, enum fs_mode mode)
{
    bool reads = mode == FS_READ || mode == FS_READ_DIRECT || mode == FS_READ_SETTLED;
    if (reads && place->entry == NULL && place->result == 0)
        return d->real->open(d->real, place->real_path, FS_READ);
    bool creates = !reads && mode != FS_UPDATE;
    int result = creates && place->result == -ENOENT ? may_change_name(d, place)
                                                     : may_access(place, reads ? R_OK : W_OK);
    if (result < 0 || place->status.is_directory)
        return result < 0 ? result : -EISDIR;
    if (creates)
        return descriptor_of(d, put(d, place->path, true, false));
    return descriptor_of(d, place->entry != NULL ? place->entry : adopt(d, place, place->path));
}

static int dry_open(struct fs *fs, const char *path, enum fs_mode mode)
{
    struct dry_run *d = enter(fs);
    struct place place = find(d, path);
    return leave(d, release(&place, open_at(d, &place, mode)));
}

static void dry_close(struct fs *fs, int fd)
{
    (void)fs;
    if (fd < FIRST_DESCRIPTOR)
        fs_real()->close(fs_real(), fd);
}

/* Fills the whole range, with zeros where nothing was ever written. Returns 0 or an error. */
static int read_range(struct dry_run *d, const struct entry *e, uint8_t *into, int64_t from,
                      int64_t to)
{
    memset(into, 0, (size_t)(to - from));
    if (from < e->real_bytes) {
        int fd = d->real->open(d->real, e->real_path, FS_READ);
        if (fd < 0)
            return fd;
        int64_t end = LESSER(to, e->real_bytes), got = 1;
        for (int64_t at = from; at < end && got > 0; at += got)
            got = d->real->read(d->real, fd, into + (at - from), (size_t)(end - at), at);
        d->real->close(d->real, fd);
        if (got < 0)
            return (int)got;
    }
    int64_t first = GREATER(from, e->changed_from);
    int64_t end = LESSER(to, e->changed_from + (int64_t)e->changed.size);
    if (first < end)
        memcpy(into + (first - from), e->changed.data + (first - e->changed_from),
               (size_t)(end - first));
    return 0;
}

static int64_t dry_read(struct fs *fs, int fd, void *into, size_t bytes, int64_t offset)
{
    if (fd < FIRST_DESCRIPTOR)
        return fs_real()->read(fs_real(), fd, into, bytes, offset);
    struct dry_run *d = enter(fs);
    const struct entry *e = d->entries[fd - FIRST_DESCRIPTOR];
    int64_t end = GREATER(offset, LESSER(offset + (int64_t)bytes, e->status.bytes));
    int result = leave(d, read_range(d, e, into, offset, end));
    return result < 0 ? result : end - offset;
}

/* Widens `changed` to cover the range. Returns 0 or an error. */
static int cover(struct dry_run *d, struct entry *e, int64_t from, int64_t to)
{
    if (e->changed.size == 0)
        e->changed_from = from;
    int64_t end = e->changed_from + (int64_t)e->changed.size;
    if (from >= e->changed_from) {
        size_t more = (size_t)GREATER(to - end, 0);
        int result = more > 0 ? read_range(d, e, buffer_reserve(&e->changed, more), end, to) : 0;
        e->changed.size += more;
        return result;
    }
    struct buffer wider = {0};
    to = GREATER(to, end);
    int result = read_range(d, e, buffer_extend(&wider, (size_t)(to - from)), from, to);
    buffer_free(&e->changed);
    e->changed = wider;
    e->changed_from = from;
    return result;
}

static int64_t dry_write(struct fs *fs, int fd, struct slice bytes, int64_t offset)
{
    if (fd < FIRST_DESCRIPTOR || bytes.size == 0)
        return fd < FIRST_DESCRIPTOR ? -EBADF : 0;
    struct dry_run *d = enter(fs);
    struct entry *e = d->entries[fd - FIRST_DESCRIPTOR];
    int64_t end = offset + (int64_t)bytes.size;
    int result = cover(d, e, offset, end);
    slice_copy(e->changed.data + (offset - e->changed_from), bytes);
    e->status.bytes = GREATER(e->status.bytes, end);
    return leave(d, result) < 0 ? result : (int64_t)bytes.size;
}

static int64_t dry_skip_hole(struct fs *fs, int fd, int64_t offset)
{
    if (fd < FIRST_DESCRIPTOR)
        return fs_real()->skip_hole(fs_real(), fd, offset);
    struct dry_run *d = enter(fs);
    int result = leave(d, offset < d->entries[fd - FIRST_DESCRIPTOR]->status.bytes ? 0 : -ENXIO);
    return result < 0 ? result : offset;
}

static int dry_resize(struct fs *fs, int fd, int64_t bytes)
{
    if (fd < FIRST_DESCRIPTOR)
        return -EBADF;
    struct dry_run *d = enter(fs);
    struct entry *e = d->entries[fd - FIRST_DESCRIPTOR];
    e->status.bytes = bytes;
    e->real_bytes = LESSER(e->real_bytes, bytes);
    e->changed.size = LESSER(e->changed.size, (size_t)GREATER(bytes - e->changed_from, 0));
    return leave(d, 0);
}

static void dry_reserve(struct fs *fs, int fd, int64_t offset, int64_t bytes)
{
    (void)fs, (void)fd, (void)offset, (void)bytes;
}

static int dry_sync(struct fs *fs, int fd)
{
    (void)fs, (void)fd;
    return 0;
}

static int dry_status(struct fs *fs, const char *path, struct fs_status *out)
{
    struct dry_run *d = enter(fs);
    struct place place = find(d, path);
    *out = place.status;
    return leave(d, release(&place, place.result));
}

static void move(struct dry_run *d, const struct place *from, const char *to)
{
    if (from->entry == NULL) {
        adopt(d, from, to);
    } else {
        struct entry *replaced = put(d, to, false, false);
        free(replaced->path);
        replaced->path = NULL;
    }
    for (size_t i = 0; i < d->count; i++) {
        char *old = d->entries[i]->path;
        if (old != NULL && lies_in(old, from->path)) {
            d->entries[i]->path = must_format("%s%s", to, old + strlen(from->path));
            free(old);
        }
    }
    put(d, from->path, false, false);
}

static int dry_rename(struct fs *fs, const char *from, const char *to)
{
    struct dry_run *d = enter(fs);
    struct place source = find(d, from), target = find(d, to);
    int result = source.result < 0 ? source.result : may_change_name(d, &source);
    if (result == 0)
        result = may_change_name(d, &target);
    if (result == 0 && strcmp(source.path, target.path) != 0)
        move(d, &source, target.path);
    return leave(d, release(&source, release(&target, result)));
}

static int dry_remove(struct fs *fs, const char *path)
{
    struct dry_run *d = enter(fs);
    struct place place = find(d, path);
    int result = place.result < 0 ? place.result : may_change_name(d, &place);
    if (result == 0)
        put(d, place.path, false, false);
    return leave(d, release(&place, result));
}

static int dry_make_directory(struct fs *fs, const char *path)
{
    struct dry_run *d = enter(fs);
    struct place place = find(d, path);
    int result = place.result == 0 ? -EEXIST : may_change_name(d, &place);
    if (result == 0)
        put(d, place.path, true, true);
    return leave(d, release(&place, result));
}

struct listing {
    const struct dry_run *d;
    const char *folder;
    struct buffer names; /* each with its NUL */
};

/* The name of an entry that lies directly in the folder, or NULL. */
static const char *name_in(const struct entry *e, const char *folder)
{
    if (e->path == NULL || !lies_in(e->path, folder) || strcmp(e->path, folder) == 0)
        return NULL;
    const char *name = e->path + strlen(folder) + 1;
    return strchr(name, '/') == NULL ? name : NULL;
}

static void note_unchanged(void *context, const char *name)
{
    struct listing *listing = context;
    for (size_t i = 0; i < listing->d->count; i++) {
        const char *changed = name_in(listing->d->entries[i], listing->folder);
        if (changed != NULL && strcmp(changed, name) == 0)
            return;
    }
    buffer_append(&listing->names, slice_of(name, strlen(name) + 1));
}

static int dry_list(struct fs *fs, const char *directory, fs_visitor *visit, void *context)
{
    struct dry_run *d = enter(fs);
    struct place place = find(d, directory);
    struct listing listing = {.d = d, .folder = place.path};
    int result = place.result;
    if (result == 0 && place.real_path != NULL)
        result = d->real->list(d->real, place.real_path, note_unchanged, &listing);
    for (size_t i = 0; result == 0 && i < d->count; i++) {
        const char *name = name_in(d->entries[i], place.path);
        if (name != NULL && d->entries[i]->exists)
            buffer_append(&listing.names, slice_of(name, strlen(name) + 1));
    }
    /* The visitor may call this file system. */
    leave(d, release(&place, 0));
    for (size_t at = 0; at < listing.names.size; at += strlen((char *)listing.names.data + at) + 1)
        visit(context, (char *)listing.names.data + at);
    buffer_free(&listing.names);
    return result;
}

static int dry_sync_directory(struct fs *fs, const char *directory)
{
    struct dry_run *d = enter(fs);
    struct place place = find(d, directory);
    return leave(d, release(&place, may_access(&place, R_OK)));
}

/* A real lock would keep out a server that starts meanwhile. */
static int dry_lock(struct fs *fs, const char *directory)
{
    int result = dry_sync_directory(fs, directory);
    return result < 0 ? result : INT32_MAX;
}

static int64_t dry_alignment(struct fs *fs, int fd)
{
    (void)fs;
    return fd < FIRST_DESCRIPTOR ? fs_real()->alignment(fs_real(), fd) : FS_BLOCK_BYTES;
}

/* A new folder is on the file system of the nearest real one above it. */
static int dry_space(struct fs *fs, const char *path, struct fs_space *out)
{
    (void)fs;
    char *copy = must_strdup(path), *folder = copy;
    int result;
    while ((result = fs_real()->space(fs_real(), folder, out)) == -ENOENT &&
           strcmp(folder, ".") != 0)
        folder = dirname(folder);
    free(copy);
    return result;
}

struct fs *fs_dry_run_create(void)
{
    struct dry_run *d = must_zalloc(sizeof *d);
    /* By position, so that the build stops when struct fs gains a call. */
    d->fs = (struct fs){dry_open,   dry_close,          dry_read,   dry_write,  dry_skip_hole,
                        dry_resize, dry_reserve,        dry_sync,   dry_status, dry_rename,
                        dry_remove, dry_make_directory, dry_remove, dry_list,   dry_sync_directory,
                        dry_lock,   dry_alignment,      dry_space};
    d->real = fs_real();
    pthread_mutex_init(&d->lock, NULL);
    return &d->fs;
}

void fs_dry_run_free(struct fs *fs)
{
    if (fs == NULL)
        return;
    struct dry_run *d = CONTAINER_OF(fs, struct dry_run, fs);
    for (size_t i = 0; i < d->count; i++) {
        free(d->entries[i]->path);
        free(d->entries[i]->real_path);
        buffer_free(&d->entries[i]->changed);
        free(d->entries[i]);
    }
    free(d->entries);
    pthread_mutex_destroy(&d->lock);
    free(d);
}
