/* disk_file.h: one file of the faulty disk: what a reader sees, and what a power cut would leave.
 * A zeroed one is empty. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/hash.h"

struct dice {
    uint64_t state;
    uint64_t keep_in_eight; /* how much of what is unsynced the present power cut spares */
};

static inline uint64_t dice_below(struct dice *dice, uint64_t bound)
{
    return hash_number(hash_number(++dice->state)) % bound;
}

static inline bool dice_keeps(struct dice *dice)
{
    return dice_below(dice, 8) < dice->keep_in_eight;
}

/* Zeros at the end are not stored, so a preallocated file costs nothing. */
struct disk_file {
    struct buffer content;
    size_t size;
    size_t synced_size;
    struct buffer undo; /* the earlier content of each sector changed since the last sync */
};

size_t disk_file_read(const struct disk_file *file, void *into, size_t bytes, size_t offset);
void disk_file_write(struct disk_file *file, struct slice bytes, size_t offset);
void disk_file_resize(struct disk_file *file, size_t size);
void disk_file_sync(struct disk_file *file);
void disk_file_lose_power(struct disk_file *file, struct dice *dice);
void disk_file_free(struct disk_file *file);
