#include "tests/disk/disk_names.h"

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

struct inode *inode_hold(struct inode *inode)
{
    inode->references++;
    return inode;
}

void inode_release(struct inode *inode)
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

struct inode *names_find(struct disk_names *disk, struct slice path)
{
    if (path.size == 0 || slice_is(path, "/"))
        return &disk->root;
    struct name *name = find_name(&disk->present, path);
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
    inode_release(name->inode);
    names->size -= sizeof *name;
    *name = ITEMS(struct name, *names)[COUNT(struct name, *names)];
}

static void add_name(struct buffer *names, const char *path, struct inode *inode)
{
    struct name name = {must_strdup(path), inode_hold(inode)};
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

void names_change(struct disk_names *disk, const char *removed, const char *added,
                  struct inode *inode)
{
    struct change change = {removed != NULL ? must_strdup(removed) : NULL,
                            added != NULL ? must_strdup(added) : NULL, inode_hold(inode)};
    apply_change(&disk->present, &change);
    buffer_append(&disk->changes, slice_of(&change, sizeof change));
}

static bool is_in(const char *path, const char *directory)
{
    return path != NULL && slice_is(parent_of(path), directory);
}

/* Makes the changes in `directory` durable. Without one, decides each change by chance. */
static void settle_changes(struct disk_names *disk, const char *directory, struct dice *dice)
{
    struct change *changes = ITEMS(struct change, disk->changes);
    size_t waiting = 0;
    for (size_t i = 0; i < COUNT(struct change, disk->changes); i++) {
        struct change change = changes[i];
        if (directory != NULL && !is_in(change.added, directory) &&
            !is_in(change.removed, directory)) {
            changes[waiting++] = change;
            continue;
        }
        if (directory != NULL || dice_keeps(dice))
            apply_change(&disk->durable, &change);
        free(change.removed);
        free(change.added);
        inode_release(change.inode);
    }
    disk->changes.size = waiting * sizeof *changes;
}

struct inode *names_create(struct disk_names *disk, const char *path, bool is_directory)
{
    const struct inode *parent = names_find(disk, parent_of(path));
    if (parent == NULL || !parent->is_directory)
        return NULL;
    struct inode *inode = must_zalloc(sizeof *inode);
    inode->number = ++disk->inodes_made;
    inode->is_directory = is_directory;
    names_change(disk, NULL, path, inode);
    return inode;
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

void names_list(const struct disk_names *disk, const char *directory, fs_visitor *visit,
                void *context)
{
    for (size_t i = 0; i < COUNT(struct name, disk->present); i++) {
        const char *path = ITEMS(struct name, disk->present)[i].path;
        if (slice_is(parent_of(path), directory))
            visit(context, strrchr(path, '/') + 1);
    }
}

void names_sync(struct disk_names *disk, const char *directory)
{
    settle_changes(disk, directory, NULL);
}

void names_lose_power(struct disk_names *disk, struct dice *dice)
{
    settle_changes(disk, NULL, dice);
    drop_orphans(&disk->durable);
    clear_names(&disk->present);
    for (size_t i = 0; i < COUNT(struct name, disk->durable); i++) {
        const struct name *name = &ITEMS(struct name, disk->durable)[i];
        add_name(&disk->present, name->path, name->inode);
        disk_file_lose_power(&name->inode->file, dice);
    }
}

void disk_names_free(struct disk_names *disk)
{
    struct dice keeps_nothing = {0};
    settle_changes(disk, NULL, &keeps_nothing);
    clear_names(&disk->present);
    clear_names(&disk->durable);
    buffer_free(&disk->present);
    buffer_free(&disk->durable);
    buffer_free(&disk->changes);
}
