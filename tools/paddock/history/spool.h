/* spool.h: a list of records that is written once and read in order. Past a small size it lives in
 * a nameless file in $TMPDIR. If that file fails, the program ends. */
#pragma once

#include "core/base/buffer.h"

/* A zeroed spool is empty and ready. */
struct spool {
    bool has_file;
    int fd;
    int64_t file_bytes;
    struct buffer tail; /* what follows the file */
};

void spool_add(struct spool *spool, struct slice record);
/* Where the next record will start. */
int64_t spool_end(const struct spool *spool);
void spool_free(struct spool *spool);

/* Set the first three and zero the rest. Records may be added while it reads. */
struct spool_cursor {
    const struct spool *spool;
    int64_t offset;
    int64_t end; /* 0 for that of the spool */
    struct buffer window;
    int64_t window_offset;
};

/* The record lasts until the next call. */
bool spool_next(struct spool_cursor *cursor, struct slice *record);
void spool_cursor_free(struct spool_cursor *cursor);
