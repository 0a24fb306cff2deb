/* watermark_file.h: a watermark in two checksummed slots that are written in turn, so that a torn
 * write leaves the other. Private to storage/.
 *
 * Every call blocks, and returns 0, or -1 with the error set. */
#pragma once

#include "storage/folder.h"
#include "storage/watermark.h"

struct watermark_file {
    struct fs *fs;
    const char *directory;
    struct path path;
    enum file_state state;
    int fd; /* kept, so that running out of descriptors cannot fail a write; -1 unless sound */
    int64_t sequence; /* of the newest slot */
};

/* Sets `*out` only if the file is sound. Close it even after a failure. */
int watermark_file_open(struct watermark_file *file, struct fs *fs, const char *directory,
                        const char *name, struct watermark *out, struct error *error);
void watermark_file_close(struct watermark_file *file);

/* Writes one slot: for a change after which the other still holds a true value. */
int watermark_file_advance(struct watermark_file *file, const struct watermark *value,
                           struct error *error);
/* Writes both slots, or a new file if there is no sound one. */
int watermark_file_replace(struct watermark_file *file, const struct watermark *value,
                           struct error *error);
