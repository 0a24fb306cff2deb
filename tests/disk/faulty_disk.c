#include "tests/disk/faulty_disk.h"

#include "tests/disk/disk_names.h"

#include <errno.h>

struct descriptor {
    struct inode *inode; /* NULL if it is free */
    enum fs_mode mode;
    bool holds_lock;
};

struct faulty_disk {
    struct fs fs;
    struct dice dice;
    struct disk_names names;
    struct buffer descriptors;
    int64_t alignment;
    struct fs_space space;

    bool is_planned;
    bool has_struck;
    bool has_stopped;
    enum disk_fault fault;
    uint64_t calls_ahead;
};

static struct faulty_disk *disk_of(struct fs *fs)
{
    return CONTAINER_OF(fs, struct faulty_disk, fs);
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
    inode_hold(descriptor.inode);
    ITEMS(struct descriptor, disk->descriptors)[fd] = descriptor;
    return (int)fd;
}

static int disk_open(struct fs *fs, const char *path, enum fs_mode mode)
{
    struct faulty_disk *disk = disk_of(fs);
    struct verdict verdict = begin_call(disk);
    struct inode *inode = names_find(&disk->names, slice_text(path));
    if (verdict.proceeds &&
        (mode == FS_CREATE || mode == FS_CREATE_PRIVATE || mode == FS_CREATE_DIRECT)) {
        if (inode != NULL)
            disk_file_resize(&inode->file, 0);
        else
            inode = names_create(&disk->names, path, false);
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
    inode_release(descriptor->inode);
    descriptor->inode = NULL;
}

static int64_t disk_read(struct fs *fs, int fd, void *into, size_t bytes, int64_t offset)
{
    if (descriptor_of(disk_of(fs), fd)->mode == FS_READ_DIRECT)
        ASSERT((offset | bytes | (uintptr_t)into) % disk_of(fs)->alignment == 0);
    int result = begin_call(disk_of(fs)).result;
    return result < 0 ? result : (int64_t)disk_file_read(file_of(fs, fd), into, bytes, offset);
}

static int64_t disk_write(struct fs *fs, int fd, struct slice bytes, int64_t offset)
{
    struct faulty_disk *disk = disk_of(fs);
    enum fs_mode mode = descriptor_of(disk, fd)->mode;
    ASSERT(mode != FS_READ && mode != FS_READ_DIRECT && mode != FS_READ_SETTLED);
    if (mode == FS_CREATE_DIRECT)
        ASSERT((offset | bytes.size | (uintptr_t)bytes.data) % disk->alignment == 0);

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

static void disk_reserve(struct fs *fs, int fd, int64_t offset, int64_t bytes)
{
    (void)fs, (void)fd;
    ASSERT(offset >= 0 && bytes > 0);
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
    const struct inode *inode = names_find(&disk_of(fs)->names, slice_text(path));
    if (result < 0 || inode == NULL)
        return result < 0 ? result : -ENOENT;
    *out = (struct fs_status){inode->is_directory, inode->file.size, 1, inode->number,
                              inode->file.content.size};
    return 0;
}

static int disk_rename(struct fs *fs, const char *from, const char *to)
{
    struct faulty_disk *disk = disk_of(fs);
    struct verdict verdict = begin_call(disk);
    struct inode *inode = names_find(&disk->names, slice_text(from));
    if (verdict.proceeds && inode != NULL)
        names_change(&disk->names, from, to, inode);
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
    if (verdict.proceeds && names_find(&disk->names, slice_text(path)) == NULL)
        result = names_create(&disk->names, path, true) != NULL ? 0 : -ENOENT;
    return verdict.result < 0 ? verdict.result : result;
}

static void note_entry(void *has_entries, const char *name)
{
    (void)name;
    *(bool *)has_entries = true;
}

static int disk_remove_directory(struct fs *fs, const char *path)
{
    bool has_entries = false;
    names_list(&disk_of(fs)->names, path, note_entry, &has_entries);
    return has_entries ? -ENOTEMPTY : disk_unlink(fs, path);
}

static int disk_list(struct fs *fs, const char *directory, fs_visitor *visit, void *context)
{
    struct faulty_disk *disk = disk_of(fs);
    int result = begin_call(disk).result;
    if (result < 0 || names_find(&disk->names, slice_text(directory)) == NULL)
        return result < 0 ? result : -ENOENT;
    names_list(&disk->names, directory, visit, context);
    return 0;
}

static int disk_sync_directory(struct fs *fs, const char *directory)
{
    struct verdict verdict = begin_call(disk_of(fs));
    if (verdict.proceeds)
        names_sync(&disk_of(fs)->names, directory);
    return verdict.result;
}

static int disk_lock(struct fs *fs, const char *directory)
{
    struct faulty_disk *disk = disk_of(fs);
    int result = begin_call(disk).result;
    struct inode *inode = names_find(&disk->names, slice_text(directory));
    if (result < 0 || inode == NULL)
        return result < 0 ? result : -ENOENT;
    if (inode->is_locked)
        return -EWOULDBLOCK;
    inode->is_locked = true;
    return add_descriptor(disk, (struct descriptor){.inode = inode, .holds_lock = true});
}

static int64_t disk_alignment(struct fs *fs, int fd)
{
    (void)fd;
    return disk_of(fs)->alignment;
}

static int disk_space(struct fs *fs, const char *path, struct fs_space *out)
{
    (void)path;
    *out = disk_of(fs)->space;
    return begin_call(disk_of(fs)).result;
}

struct faulty_disk *faulty_disk_create(uint64_t seed)
{
    struct faulty_disk *disk = must_zalloc(sizeof *disk);
    disk->fs = (struct fs){disk_open,
                           disk_close,
                           disk_read,
                           disk_write,
                           disk_skip_hole,
                           disk_resize,
                           disk_reserve,
                           disk_sync,
                           disk_status,
                           disk_rename,
                           disk_unlink,
                           disk_make_directory,
                           disk_remove_directory,
                           disk_list,
                           disk_sync_directory,
                           disk_lock,
                           disk_alignment,
                           disk_space};
    disk->alignment = FS_BLOCK_BYTES;
    disk->space = (struct fs_space){INT64_C(1) << 40, INT64_C(1) << 40};
    disk->dice.state = hash_number(seed);
    disk->names.root = (struct inode){.is_directory = true, .references = 1};
    return disk;
}

void faulty_disk_destroy(struct faulty_disk *disk)
{
    faulty_disk_kill(disk);
    disk_names_free(&disk->names);
    buffer_free(&disk->descriptors);
    free(disk);
}

struct fs *faulty_disk_fs(struct faulty_disk *disk)
{
    return &disk->fs;
}

void faulty_disk_set_alignment(struct faulty_disk *disk, int64_t bytes)
{
    disk->alignment = bytes;
}

void faulty_disk_set_space(struct faulty_disk *disk, struct fs_space space)
{
    disk->space = space;
}

void faulty_disk_kill(struct faulty_disk *disk)
{
    for (size_t fd = 0; fd < COUNT(struct descriptor, disk->descriptors); fd++)
        if (ITEMS(struct descriptor, disk->descriptors)[fd].inode != NULL)
            disk_close(&disk->fs, (int)fd);
    disk->is_planned = false;
    disk->has_stopped = false;
}

void faulty_disk_power_cut(struct faulty_disk *disk)
{
    static const uint64_t odds[] = {0, 2, 4, 4, 7, 8};
    faulty_disk_kill(disk);
    disk->dice.keep_in_eight = odds[dice_below(&disk->dice, ARRAY_COUNT(odds))];
    names_lose_power(&disk->names, &disk->dice);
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
