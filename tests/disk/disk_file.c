#include "tests/disk/disk_file.h"

#include "storage/fs.h"

struct undo_entry {
    size_t offset;
    bool is_cut; /* the sector went with a shrinking of the file, and comes back with its size */
    uint8_t bytes[FS_SECTOR_BYTES];
};

static void copy_out(const struct disk_file *file, uint8_t *into, size_t bytes, size_t offset)
{
    size_t stored = offset < file->content.size ? LESSER(bytes, file->content.size - offset) : 0;
    if (stored > 0)
        memcpy(into, file->content.data + offset, stored);
    memset(into + stored, 0, bytes - stored);
}

static void copy_in(struct disk_file *file, struct slice bytes, size_t offset)
{
    if (offset + bytes.size > file->content.size) {
        size_t extra = offset + bytes.size - file->content.size;
        memset(buffer_extend(&file->content, extra), 0, extra);
    }
    slice_copy(file->content.data + offset, bytes);
}

static void remember(struct disk_file *file, size_t sector_offset, bool is_cut)
{
    struct undo_entry *entry = (struct undo_entry *)buffer_extend(&file->undo, sizeof *entry);
    entry->offset = sector_offset;
    entry->is_cut = is_cut;
    copy_out(file, entry->bytes, FS_SECTOR_BYTES, sector_offset);
}

size_t disk_file_read(const struct disk_file *file, void *into, size_t bytes, size_t offset)
{
    size_t count = offset < file->size ? LESSER(bytes, file->size - offset) : 0;
    copy_out(file, into, count, offset);
    return count;
}

void disk_file_write(struct disk_file *file, struct slice bytes, size_t offset)
{
    file->size = GREATER(file->size, offset + bytes.size);
    while (bytes.size > 0) {
        size_t within = offset % FS_SECTOR_BYTES;
        struct slice part = slice_of(bytes.data, LESSER(bytes.size, FS_SECTOR_BYTES - within));
        uint8_t before[FS_SECTOR_BYTES];
        copy_out(file, before, part.size, offset);
        if (memcmp(before, part.data, part.size) != 0) {
            remember(file, offset - within, false);
            copy_in(file, part, offset);
        }
        offset += part.size;
        bytes = slice_from(bytes, part.size);
    }
}

void disk_file_resize(struct disk_file *file, size_t size)
{
    /* The sector with the new end is zeroed like any write, whatever becomes of the size. */
    for (size_t at = size - size % FS_SECTOR_BYTES;
         size < file->content.size && at < file->content.size; at += FS_SECTOR_BYTES)
        remember(file, at, at >= size);
    file->content.size = LESSER(file->content.size, size);
    file->size = size;
}

void disk_file_sync(struct disk_file *file)
{
    file->synced_size = file->size;
    file->undo.size = 0;
}

void disk_file_lose_power(struct disk_file *file, struct dice *dice)
{
    bool keeps_size = dice_keeps(dice);
    const struct undo_entry *entries = (const struct undo_entry *)file->undo.data;
    /* Going backwards leaves each sector as it was before one of its writes, or as it is now. */
    for (size_t i = file->undo.size / sizeof *entries; i-- > 0;)
        if (entries[i].is_cut ? !keeps_size : !dice_keeps(dice))
            copy_in(file, slice_of(entries[i].bytes, FS_SECTOR_BYTES), entries[i].offset);
    if (!keeps_size)
        file->size = file->synced_size;
    file->content.size = LESSER(file->content.size, file->size);
    disk_file_sync(file);
}

void disk_file_free(struct disk_file *file)
{
    buffer_free(&file->content);
    buffer_free(&file->undo);
}
