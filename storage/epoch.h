/* epoch.h: the two epoch files as they are on disk. Private to storage/.
 *
 * Calls that take an error block, and return 0, or -1 with the error set. */
#pragma once

#include "storage/folder.h"
#include "storage/watermark.h"

static inline int64_t *epoch_in(struct epochs *epochs, enum epoch_file file)
{
    return file == EPOCH_ACCEPTED ? &epochs->accepted : &epochs->current;
}

const char *epoch_name(enum epoch_file file);
/* `*epoch` is -1 unless the file is sound. */
int epoch_read(struct storage *storage, enum epoch_file file, enum file_state *state,
               int64_t *epoch, struct error *error);
/* Durably, and without a word to the watermark. */
int epoch_write(struct storage *storage, enum epoch_file file, int64_t epoch, struct error *error);
