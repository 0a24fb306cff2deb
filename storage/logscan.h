/* logscan.h: reads one log file and judges how it ends. Changes nothing.
 *
 * Thread: any. Blocks. */
#pragma once

#include "core/base/error.h"
#include "storage/fs.h"

struct log_record {
    int64_t offset; /* of its checksum */
    int64_t zxid;
    struct slice txn;   /* checksummed, at least a header long; lasts for the call */
    struct slice ahead; /* what is at hand of the file behind it, unchecked */
};

/* Returns false to stop. */
typedef bool log_visitor(void *context, const struct log_record *record);

enum log_ending {
    LOG_CLEAN,   /* only zeros follow the last record */
    LOG_STOPPED, /* by the visitor, at end_offset */
    LOG_TORN,    /* as an interrupted write leaves it; normal in the newest log only */
    LOG_DAMAGED,
};

struct log_report {
    enum log_ending ending;
    const char *fault; /* static words for what is wrong at end_offset, if torn or damaged */
    /* Torn, and the tail is no more than the start of one record. ZooKeeper leaves such a tail in
     * place when it goes on to a new file. */
    bool unfinished;
    int64_t records;
    int64_t first_zxid; /* both -1 without a record */
    int64_t last_zxid;
    int64_t end_offset;  /* the first byte that is not part of a good header or record */
    int64_t used_bytes;  /* up to the last byte that is not zero, if torn or damaged */
    int64_t next_offset; /* of the next whole record after the bad one; -1 if none was found */
};

/* `unsynced_limit_bytes` is W, STORAGE_UNSYNCED_LIMIT_BYTES. `visit` may be NULL. Returns 0 with
 * the report filled, whatever the ending, or -1 if the file cannot be read. */
int log_scan(struct fs *fs, const char *path, int64_t unsynced_limit_bytes, log_visitor *visit,
             void *context, struct log_report *report, struct error *error);
