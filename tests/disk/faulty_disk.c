#include "tests/disk/faulty_disk.h"

#include "tests/disk/disk_file.h"

#include <errno.h>

struct inode {
    struct disk_file file;
    uint64_t number;
    bool is_directory;
    bool is_locked;
    size_t references; /* from names, changes and descriptors */
};

struct name {
    char *path;
    struct inode *inode;
};

/* An unsynced change to a directory: `removed` goes and `added` comes, both or neither. */
struct change {
    char *removed;
    char *added;
    struct inode *inode;
};

struct descriptor {
    struct inode *inode; /* NULL if it is free */
    enum fs_mode mode;
    bool holds_lock;
};

/* The buffers are arrays of the structs above. */
struct faulty_disk {
    struct fs fs;
    struct dice dice;
    struct inode root;
    uint64_t inodes_made;
    struct buffer names;
    struct buffer durable_names;
    struct buffer changes;
    struct buffer descriptors;

    bool is_planned;
    bool has_struck;
    bool has_stopped;
    enum disk_fault fault;
    uint64_t calls_ahead;
};

#define ITEMS(type, array) ((type *)(array).data)
#define COUNT(type, array) ((array).size / sizeof(type))

static struct faulty_disk *disk_of(struct fs *fs)
{
    return CONTAINER_OF(fs, struct faulty_disk, fs);
}

static struct inode *hold(struct inode *inode)
{
    inode->references++;
    return inode;
}

static void let_go(struct inode *inode)
{
    if (--inode->references > 0)
        return;
    disk_file_free(&inode->file);
    free(inode);
}

static struct name *find_name(struct buffer *names, struct slice path)
{
    for (size_t i = 0; i < COUNT(struct name, *names); i++)
        if (slice_is(path, ITEMS(struct name, *names)[i].path))
            return &ITEMS(struct name, *names)[i];
    return NULL;
}

static struct inode *look_up(struct faulty_disk *disk, struct slice path)
{
    if (path.size == 0 || slice_is(path, "/"))
        return &disk->root;
    struct name *name = find_name(&disk->names, path);
    return name != NULL ? name->inode : NULL;
}

static struct slice parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    ASSERT(slash != NULL);
    return slice_of(path, slash == path ? 1 : slash - path);
}

static void remove_name(struct buffer *names, const char *path)
{
    struct name *name = path != NULL ? find_name(names, slice_text(path)) : NULL;
    if (name == NULL)
        return;
    free(name->path);
    let_go(name->inode);
    names->size -= sizeof *name;
    *name = ITEMS(struct name, *names)[COUNT(struct name, *names)];
}

static void add_name(struct buffer *names, const char *path, struct inode *inode)
{
    struct name name = {must_strdup(path), hold(inode)};
    buffer_append(names, slice_of(&name, sizeof name));
}

static void clear_names(struct buffer *names)
{
    while (names->size > 0)
        remove_name(names, ITEMS(struct name, *names)[0].path);
}

static void apply_change(struct buffer *names, const struct change *change)
{
    remove_name(names, change->removed);
    remove_name(names, change->added);
    if (change->added != NULL)
        add_name(names, change->added, change->inode);
}

static void change_names(struct faulty_disk *disk, const char *removed, const char *added,
                         struct inode *inode)
{
    struct change change = {removed != NULL ? must_strdup(removed) : NULL,
                            added != NULL ? must_strdup(added) : NULL, hold(inode)};
    apply_change(&disk->names, &change);
    buffer_append(&disk->changes, slice_of(&change, sizeof change));
}

/* Makes the changes in `directory` durable. Without one, decides each change by chance. */
static void settle_changes(struct faulty_disk *disk, const char *directory)
{
    struct change *changes = ITEMS(struct change, disk->changes);
    size_t waiting = 0;
    for (size_t i = 0; i < COUNT(struct change, disk->changes); i++) {
        struct change change = changes[i];
        const char *path = change.added != NULL ? change.added : change.removed;
        if (directory != NULL && !slice_is(parent_of(path), directory)) {
            changes[waiting++] = change;
            continue;
        }
        if (directory != NULL || dice_keeps(&disk->dice))
            apply_change(&disk->durable_names, &change);
        free(change.removed);
        free(change.added);
        let_go(change.inode);
    }
    disk->changes.size = waiting * sizeof *changes;
}

/* What a planned fault makes of one call. */
struct verdict {
    int result;    /* a negative errno overrides the call's own */
    bool proceeds; /* the call takes effect */
    bool is_partial;
};

static struct verdict begin_call(struct faulty_disk *disk)
{
    if (disk->has_stopped)
        return (struct verdict){.result = -EIO};
    if (!disk->is_planned || disk->calls_ahead-- > 0)
        return (struct verdict){.proceeds = true};
    disk->is_planned = false;
    disk->has_struck = true;
    if (disk->fault == DISK_SHORT_WRITE)
        return (struct verdict){.proceeds = true, .is_partial = true};
    disk->has_stopped = disk->fault == DISK_STOPS;
    bool proceeds = disk->has_stopped && dice_below(&disk->dice, 2) == 0;
    return (struct verdict){disk->fault == DISK_FULL ? -ENOSPC : -EIO, proceeds, !proceeds};
}

static struct descriptor *descriptor_of(struct faulty_disk *disk, int fd)
{
    ASSERT(fd >= 0 && (size_t)fd < COUNT(struct descriptor, disk->descriptors));
    struct descriptor *descriptor = &ITEMS(struct descriptor, disk->descriptors)[fd];
    ASSERT(descriptor->inode != NULL);
    return descriptor;
}

static struct disk_file *file_of(struct fs *fs, int fd)
{
    return &descriptor_of(disk_of(fs), fd)->inode->file;
}

static int add_descriptor(struct faulty_disk *disk, struct descriptor descriptor)
{
    size_t fd = 0;
    while (fd < COUNT(struct descriptor, disk->descriptors) &&
           ITEMS(struct descriptor, disk->descriptors)[fd].inode != NULL)
        fd++;
    if (fd == COUNT(struct descriptor, disk->descriptors))
        buffer_extend(&disk->descriptors, sizeof descriptor);
    hold(descriptor.inode);
    ITEMS(struct descriptor, disk->descriptors)[fd] = descriptor;
    return (int)fd;
}

static struct inode *make_inode(struct faulty_disk *disk, const char *path, bool is_directory)
{
    const struct inode *parent = look_up(disk, parent_of(path));
    if (parent == NULL || !parent->is_directory)
        return NULL;
    struct inode *inode = must_zalloc(sizeof *inode);
    inode->number = ++disk->inodes_made;
    inode->is_directory = is_directory;
    change_names(disk, NULL, path, inode);
    return inode;
}

static int disk_open(struct fs *fs, const char *path, enum fs_mode mode)
{
    struct faulty_disk *disk = disk_of(fs);
    struct verdict verdict = begin_call(disk);
    struct inode *inode = look_up(disk, slice_text(path));
    if (verdict.proceeds && (mode == FS_CREATE || mode == FS_CREATE_DIRECT)) {
        if (inode != NULL)
            disk_file_resize(&inode->file, 0);
        else
            inode = make_inode(disk, path, false);
    }
    if (verdict.result < 0)
        return verdict.result;
    if (inode == NULL || inode->is_directory)
        return inode == NULL ? -ENOENT : -EISDIR;
    return add_descriptor(disk, (struct descriptor){.inode = inode, .mode = mode});
}

static void disk_close(struct fs *fs, int fd)
{
    struct descriptor *descriptor = descriptor_of(disk_of(fs), fd);
    if (descriptor->holds_lock)
        descriptor->inode->is_locked = false;
    let_go(descriptor->inode);
    descriptor->inode = NULL;
}

static int64_t disk_read(struct fs *fs, int fd, void *into, size_t bytes, int64_t offset)
{
    int result = begin_call(disk_of(fs)).result;
    return result < 0 ? result : (int64_t)disk_file_read(file_of(fs, fd), into, bytes, offset);
}

static int64_t disk_write(struct fs *fs, int fd, struct slice bytes, int64_t offset)
{
    struct faulty_disk *disk = disk_of(fs);
    enum fs_mode mode = descriptor_of(disk, fd)->mode;
    ASSERT(mode != FS_READ && mode != FS_READ_SETTLED);
    if (mode == FS_CREATE_DIRECT)
        ASSERT((offset | bytes.size | (uintptr_t)bytes.data) % FS_BLOCK_BYTES == 0);

    struct verdict verdict = begin_call(disk);
    size_t unit = mode == FS_CREATE_DIRECT ? FS_SECTOR_BYTES : 1;
    if (verdict.is_partial && bytes.size > unit)
        bytes.size = unit * (1 + dice_below(&disk->dice, bytes.size / unit - 1));
    if (verdict.proceeds || verdict.is_partial)
        disk_file_write(file_of(fs, fd), bytes, offset);
    return verdict.result < 0 ? verdict.result : (int64_t)bytes.size;
}

static int64_t disk_skip_hole(struct fs *fs, int fd, int64_t offset)
{
    int result = begin_call(disk_of(fs)).result;
    if (result < 0)
        return result;
    return (size_t)offset < file_of(fs, fd)->content.size ? offset : -ENXIO;
}

static int disk_resize(struct fs *fs, int fd, int64_t bytes)
{
    struct verdict verdict = begin_call(disk_of(fs));
    if (verdict.proceeds)
        disk_file_resize(file_of(fs, fd), bytes);
    return verdict.result;
}

static int disk_sync(struct fs *fs, int fd)
{
    struct verdict verdict = begin_call(disk_of(fs));
    if (verdict.proceeds)
        disk_file_sync(file_of(fs, fd));
    return verdict.result;
}

static int disk_status(struct fs *fs, const char *path, struct fs_status *out)
{
    int result = begin_call(disk_of(fs)).result;
    const struct inode *inode = look_up(disk_of(fs), slice_text(path));
    if (result < 0 || inode == NULL)
        return result < 0 ? result : -ENOENT;
    *out = (struct fs_status){inode->is_directory, inode->file.size, 1, inode->number};
    return 0;
}

static int disk_rename(struct fs *fs, const char *from, const char *to)
{
    struct faulty_disk *disk = disk_of(fs);
    ASSERT(to == NULL || slice_equal(parent_of(from), parent_of(to)));
    struct verdict verdict = begin_call(disk);
    struct inode *inode = look_up(disk, slice_text(from));
    if (verdict.proceeds && inode != NULL)
        change_names(disk, from, to, inode);
    return verdict.result == 0 && inode == NULL ? -ENOENT : verdict.result;
}

static int disk_unlink(struct fs *fs, const char *path)
{
    return disk_rename(fs, path, NULL);
}

static int disk_make_directory(struct fs *fs, const char *path)
{
    struct faulty_disk *disk = disk_of(fs);
    struct verdict verdict = begin_call(disk);
    int result = -EEXIST;
    if (verdict.proceeds && look_up(disk, slice_text(path)) == NULL)
        result = make_inode(disk, path, true) != NULL ? 0 : -ENOENT;
    return verdict.result < 0 ? verdict.result : result;
}

static int disk_list(struct fs *fs, const char *directory, fs_visitor *visit, void *context)
{
    struct faulty_disk *disk = disk_of(fs);
    int result = begin_call(disk).result;
    if (result < 0 || look_up(disk, slice_text(directory)) == NULL)
        return result < 0 ? result : -ENOENT;
    for (size_t i = 0; i < COUNT(struct name, disk->names); i++) {
        const char *path = ITEMS(struct name, disk->names)[i].path;
        if (slice_is(parent_of(path), directory))
            visit(context, strrchr(path, '/') + 1);
    }
    return 0;
}

static int disk_sync_directory(struct fs *fs, const char *directory)
{
    struct verdict verdict = begin_call(disk_of(fs));
    if (verdict.proceeds)
        settle_changes(disk_of(fs), directory);
    return verdict.result;
}

static int disk_lock(struct fs *fs, const char *directory)
{
    struct faulty_disk *disk = disk_of(fs);
    int result = begin_call(disk).result;
    struct inode *inode = look_up(disk, slice_text(directory));
    if (result < 0 || inode == NULL)
        return result < 0 ? result : -ENOENT;
    if (inode->is_locked)
        return -EWOULDBLOCK;
    inode->is_locked = true;
    return add_descriptor(disk, (struct descriptor){.inode = inode, .holds_lock = true});
}

struct faulty_disk *faulty_disk_create(uint64_t seed)
{
    struct faulty_disk *disk = must_zalloc(sizeof *disk);
    disk->fs = (struct fs){disk_open,           disk_close,  disk_read,           disk_write,
                           disk_skip_hole,      disk_resize, disk_sync,           disk_status,
                           disk_rename,         disk_unlink, disk_make_directory, disk_list,
                           disk_sync_directory, disk_lock};
    disk->dice.state = hash_number(seed);
    disk->root = (struct inode){.is_directory = true, .references = 1};
    return disk;
}

void faulty_disk_destroy(struct faulty_disk *disk)
{
    faulty_disk_kill(disk);
    settle_changes(disk, NULL);
    clear_names(&disk->names);
    clear_names(&disk->durable_names);
    buffer_free(&disk->names);
    buffer_free(&disk->durable_names);
    buffer_free(&disk->changes);
    buffer_free(&disk->descriptors);
    free(disk);
}

struct fs *faulty_disk_fs(struct faulty_disk *disk)
{
    return &disk->fs;
}

void faulty_disk_kill(struct faulty_disk *disk)
{
    for (size_t fd = 0; fd < COUNT(struct descriptor, disk->descriptors); fd++)
        if (ITEMS(struct descriptor, disk->descriptors)[fd].inode != NULL)
            disk_close(&disk->fs, (int)fd);
    disk->is_planned = false;
    disk->has_stopped = false;
}

/* Drops whatever was in a directory that did not last. */
static void drop_orphans(struct buffer *names)
{
    for (size_t i = 0; i < COUNT(struct name, *names);) {
        const char *path = ITEMS(struct name, *names)[i].path;
        struct slice parent = parent_of(path);
        if (slice_is(parent, "/") || find_name(names, parent) != NULL) {
            i++;
        } else {
            remove_name(names, path);
            i = 0;
        }
    }
}

void faulty_disk_power_cut(struct faulty_disk *disk)
{
    static const uint64_t odds[] = {0, 2, 4, 4, 7, 8};
    faulty_disk_kill(disk);
    disk->dice.keep_in_eight = odds[dice_below(&disk->dice, ARRAY_COUNT(odds))];
    settle_changes(disk, NULL);
    drop_orphans(&disk->durable_names);
    clear_names(&disk->names);
    for (size_t i = 0; i < COUNT(struct name, disk->durable_names); i++) {
        const struct name *name = &ITEMS(struct name, disk->durable_names)[i];
        add_name(&disk->names, name->path, name->inode);
        disk_file_lose_power(&name->inode->file, &disk->dice);
    }
}

void faulty_disk_plan(struct faulty_disk *disk, enum disk_fault fault, uint64_t calls_ahead)
{
    disk->is_planned = true;
    disk->has_struck = false;
    disk->fault = fault;
    disk->calls_ahead = calls_ahead;
}

bool faulty_disk_struck(const struct faulty_disk *disk)
{
    return disk->has_struck;
}
