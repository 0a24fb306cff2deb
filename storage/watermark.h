/* watermark.h: how far the history and the promises are known to have reached, so that a later
 * start can tell loss from a crash. The same record holds the member's mark.
 *
 * Thread: any. The first four calls do nothing on a storage that storage_start has not loaded. */
#pragma once

#include "core/membership/mark.h"
#include "storage/storage.h"

enum {
    WATERMARK_PERIOD_MS = 100,
    WATERMARK_EPOCH_ENDS = 32,
};

/* The log has just been synced through this transaction; txnlog_done calls it. Does not block. */
void watermark_note(struct storage *storage, int64_t zxid);
/* The log goes on from this transaction to another epoch. Does not block. */
void watermark_note_epoch_end(struct storage *storage, int64_t zxid);
/* Whether watermark_raise has anything to write. Does not block. */
bool watermark_is_behind(const struct storage *storage);
/* Makes what was noted durable. It takes no zxid, so a call that was queued before a truncation
 * and runs after it cannot claim what is gone. Blocks. Returns 0 or -1. */
int watermark_raise(struct storage *storage, struct error *error);

struct watermark {
    int64_t zxid;
    /* The last zxids of recent epochs, in any order; 0 for none. Zxids alone cannot show that an
     * older log has lost its end. */
    int64_t epoch_ends[WATERMARK_EPOCH_ENDS];
    /* The epoch files hold at least `stored`, and no Paddock that keeps a watermark has put more
     * than `begun` in them. -1 stands for no file. */
    struct epochs stored;
    struct epochs begun;
    bool is_member;     /* the last start was not a standalone one */
    bool has_tag;       /* the log folder has a copy with this generation */
    bool is_moving;     /* the files are not all set aside yet */
    int64_t generation; /* rises whenever the history is given up */

    struct mark mark;
    int64_t first_aside; /* the numbers of the folders set aside under this mark; 0 for none */
    int64_t last_aside;
    int64_t refills; /* in a row, as storage_options.refill_limit counts them */
    int64_t last_refill_ms;
    struct error reason; /* for the mark */
};

enum file_state {
    FILE_SOUND,
    FILE_MISSING,
    FILE_DAMAGED,
};

#define WATERMARK_NAME "paddock-watermark"
#define LOG_TAG_NAME "paddock-log-tag"

/* Reads a watermark or a log tag; `*out` is set only if it is sound. Blocks. Returns 0 or -1. */
int watermark_read(struct fs *fs, const char *path, enum file_state *state, struct watermark *out,
                   struct error *error);
