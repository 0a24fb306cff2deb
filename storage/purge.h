/* purge.h: removes the oldest snapshots and logs, and no other file.
 *
 * Every call blocks, and returns 0, or -1 with the error set.
 * Thread: any, one call at a time, and none during a call of history.h. */
#pragma once

#include "storage/storage.h"

struct purge_rules {
    /* This many whole snapshots, three at least, always stay, with the logs that they need. */
    int retain_count;
    /* Older files stay while all that are not spared fit in this many bytes, */
    int64_t keep_bytes;
    /* and each disk has this much free, or a quarter of its size if that is less, */
    int64_t spare_bytes;
    /* and the snapshots' disk has this much more. */
    int64_t snapshot_spare_bytes;
    bool spares_inherited;
    /* Proves a snapshot whole by loading it, for when no recovery has loaded the newest. */
    bool loads_snapshots;
    bool dry_run;
    /* Told the path of each file that goes. May be NULL. */
    fs_visitor *visit;
    void *context;
};

struct purge_report {
    int removed_files;
    int64_t freed_bytes;
    /* These two are of the log's disk afterwards, and INT64_MAX if that does not say. */
    int64_t log_free_bytes;
    int64_t log_room_bytes; /* free, or taken by logs that are not spared */
};

int purge_files(struct storage *storage, const struct purge_rules *rules,
                struct purge_report *report, struct error *error);

/* Inherited files are the snapshots and logs that were there before the first call of this.
 * Later calls forget those that have gone. */
int storage_note_inherited(struct storage *storage, struct error *error);
/* Makes the next storage_note_inherited count as the first. */
int storage_forget_inherited(struct storage *storage, struct error *error);
/* Files named at or below `*zxid` are inherited, so the history may have a gap after them.
 * It is -1 if none is, and INT64_MAX if nothing has been noted. */
int storage_inherited_zxid(struct storage *storage, int64_t *zxid, struct error *error);
/* That a purge has removed logs after the file named `after_zxid`, which it spared. Zxids cannot
 * show that if an epoch starts there. */
int storage_note_purge_gap(struct storage *storage, int64_t after_zxid, struct error *error);
bool storage_has_purge_gap(const struct storage *storage, int64_t after_zxid);
