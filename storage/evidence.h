/* evidence.h: what the watermark, the log tag and the epoch files say at start, and whether they
 * show a loss. Changes no file. Private to storage/.
 *
 * Calls that take an error block, and return 0, or -1 with the error set. */
#pragma once

#include "storage/watermark_state.h"

struct evidence {
    struct storage *storage;
    struct watermark_state *state; /* its value is the watermark, or else the tag, or else new */
    struct watermark tag;          /* if state->tag is sound */
    struct epochs epochs;          /* in the files; -1 where there is no sound one */
    enum file_state epoch_states[2];
    bool has_logs;
    bool has_snapshots;
    /* A server that keeps no watermark has run here since, and may have cut the history. */
    bool is_outdated;
};

/* Free `e->state` even after a failure. */
int evidence_gather(struct storage *storage, struct evidence *e, struct error *error);

/* Whether a server that keeps a watermark has ever run on either folder. */
bool evidence_of_watermark(const struct evidence *e);
/* How far the history must reach. */
int64_t evidence_needed_zxid(const struct evidence *e);

/* These two return true with the reason set. The second is for a member whose history has loaded.
 */
bool evidence_shows_loss(const struct evidence *e, struct error *reason);
int evidence_contradicts(const struct evidence *e, int64_t last_zxid, bool *does,
                         struct error *reason);

/* How far the files reach, damaged or not. */
int evidence_held_zxid(const struct evidence *e, int64_t *zxid, struct error *error);
