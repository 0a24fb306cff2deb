/* disk_names.h: the directories of the faulty disk: the names now, and those that would last. */
#pragma once

#include "storage/fs.h"
#include "tests/disk/disk_file.h"

/* For a buffer used as an array. */
#define ITEMS(type, array) ((type *)(array).data)
#define COUNT(type, array) ((array).size / sizeof(type))

struct inode {
    struct disk_file file;
    uint64_t number;
    bool is_directory;
    bool is_locked;
    size_t references; /* from names, changes and descriptors */
};

struct disk_names {
    struct inode root;
    uint64_t inodes_made;
    struct buffer present;
    struct buffer durable;
    struct buffer changes; /* that lead from the one to the other */
};

struct inode *inode_hold(struct inode *inode);
void inode_release(struct inode *inode);

struct inode *names_find(struct disk_names *disk, struct slice path);
/* NULL if the parent is missing. */
struct inode *names_create(struct disk_names *disk, const char *path, bool is_directory);
/* Either name may be NULL. */
void names_change(struct disk_names *disk, const char *removed, const char *added,
                  struct inode *inode);
void names_list(const struct disk_names *disk, const char *directory, fs_visitor *visit,
                void *context);
void names_sync(struct disk_names *disk, const char *directory);
void names_lose_power(struct disk_names *disk, struct dice *dice);
void disk_names_free(struct disk_names *disk);
