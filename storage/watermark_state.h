/* watermark_state.h: the watermark of a running server, and the changes that must precede changes
 * to its other files. Private to storage/.
 *
 * Calls that take an error block, and return 0, or -1 with the error set.
 * Thread: any. Those that take a storage do nothing if storage_start has not loaded it. */
#pragma once

#include "storage/watermark_file.h"

#include <pthread.h>

struct watermark_state {
    pthread_mutex_t lock; /* over the next three, once storage_start has returned */
    struct watermark value;
    struct watermark_file file; /* in dataDir */
    struct watermark_file tag;  /* in dataLogDir: a copy, renewed only for epochs and marks */

    int64_t noted_zxid;                             /* atomic */
    int64_t noted_epoch_ends[WATERMARK_EPOCH_ENDS]; /* each atomic */
    int64_t written_zxid;                           /* atomic */
    bool epochs_changed;                            /* atomic: since the tag was written */
    int64_t first_protected_aside;                  /* atomic: value.first_aside */
};

/* Accepts NULL. */
void watermark_state_free(struct watermark_state *state);

/* Writes the value to every slot of both files. The caller holds the lock, or is storage_start. */
int watermark_store(struct watermark_state *state, struct error *error);

/* Forgets what was noted after `zxid`, and notes that. The log must be idle. */
void watermark_rewind(struct watermark_state *state, int64_t zxid);

/* Whether the watermark claims, or is about to claim, anything after `zxid`. */
bool watermark_exceeds(const struct storage *storage, int64_t zxid);
/* Before a cut, with the log idle. `zxid` is where the history will end at the least. */
int watermark_lower(struct storage *storage, int64_t zxid, struct error *error);
/* After an install. */
int watermark_set(struct storage *storage, int64_t zxid, struct error *error);

/* Around the writing of an epoch file. An epoch above the one that was begun shows that another
 * server wrote the file. */
int watermark_begin_epoch(struct storage *storage, enum epoch_file file, int64_t epoch,
                          struct error *error);
int watermark_end_epoch(struct storage *storage, enum epoch_file file, int64_t epoch,
                        struct error *error);

void watermark_unmark(struct watermark *value);
