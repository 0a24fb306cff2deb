/* fs.h: the file system under every storage call, so that tests can put a faulty one there.
 *
 * Each call blocks, and returns a negative errno on failure.
 * Thread: the real one serves any. */
#pragma once

#include "core/base/slice.h"

enum {
    FS_SECTOR_BYTES = 512, /* a power cut keeps or loses this much as a whole */
    /* The range of the alignment that direct reads and writes need. */
    FS_BLOCK_BYTES = 4096,
    FS_LARGEST_BLOCK_BYTES = 64 << 10,
};

enum fs_mode {
    FS_READ,
    FS_READ_DIRECT,    /* whole, aligned blocks, which may bypass the page cache */
    FS_READ_SETTLED,   /* first waits out writes that a killed process left in flight */
    FS_UPDATE,         /* reads and writes a file that exists */
    FS_CREATE,         /* makes a file, or empties it */
    FS_CREATE_PRIVATE, /* the same, and a new file is for its owner alone */
    FS_CREATE_DIRECT, /* as FS_CREATE, for whole, aligned blocks, which may bypass the page cache */
};

struct fs_status {
    bool is_directory;
    int64_t bytes;
    uint64_t device;
    uint64_t inode;
    int64_t allocated_bytes;
};

struct fs_space {
    int64_t total_bytes;
    int64_t free_bytes; /* for a user other than root */
};

typedef void fs_visitor(void *context, const char *name);

struct fs {
    /* Returns a descriptor. */
    int (*open)(struct fs *fs, const char *path, enum fs_mode mode);
    void (*close)(struct fs *fs, int fd);
    /* These two return a count, which may be short. */
    int64_t (*read)(struct fs *fs, int fd, void *into, size_t bytes, int64_t offset);
    int64_t (*write)(struct fs *fs, int fd, struct slice bytes, int64_t offset);
    /* Skips what is known to be zeros. Returns -ENXIO if nothing else follows `offset`. */
    int64_t (*skip_hole)(struct fs *fs, int fd, int64_t offset);
    int (*resize)(struct fs *fs, int fd, int64_t bytes);
    /* A hint that these bytes will be written. Changes neither content nor size. */
    void (*reserve)(struct fs *fs, int fd, int64_t offset, int64_t bytes);
    /* Makes the content and the size durable, but not the name. */
    int (*sync)(struct fs *fs, int fd);

    int (*status)(struct fs *fs, const char *path, struct fs_status *out);
    int (*rename)(struct fs *fs, const char *from, const char *to);
    int (*unlink)(struct fs *fs, const char *path);
    int (*make_directory)(struct fs *fs, const char *path);
    int (*remove_directory)(struct fs *fs, const char *path);
    int (*list)(struct fs *fs, const char *directory, fs_visitor *visit, void *context);
    int (*sync_directory)(struct fs *fs, const char *directory);
    /* Returns a descriptor that holds the lock until it is closed, or -EWOULDBLOCK. */
    int (*lock)(struct fs *fs, const char *directory);

    /* What the offsets, sizes and addresses of direct access to this file must be multiples of. */
    int64_t (*alignment)(struct fs *fs, int fd);
    /* Of the file system that holds `path`. */
    int (*space)(struct fs *fs, const char *path, struct fs_space *out);
};

/* The kernel's. Its descriptors are real ones, fit for io_uring. */
struct fs *fs_real(void);
