/* snapshot.h: writes a pinned tree in ZooKeeper's snapshot format, and reads one back.
 *
 * Every call blocks, and returns 0, or -1 with the error set, unless it says otherwise.
 * Thread: any. Memory: a pin is only borrowed. */
#pragma once

#include "core/tree/image.h"
#include "storage/storage.h"

/* A snapshot that is whole and synced, under a name that no server loads. */
struct snapshot_draft {
    int64_t zxid;
    int64_t bytes;
    uint64_t serial;
};

/* Gives up soon after another thread sets `*cancel`, which may be NULL. A failure leaves nothing
 * behind, and the server can go on without this snapshot. */
int snapshot_write(struct storage *storage, struct tree_pin *pin, const bool *cancel,
                   struct snapshot_draft *draft, struct error *error);
/* Names the draft. Call it once the log is durable through its zxid, and never after that history
 * was truncated or replaced. The draft is gone even on failure. */
int snapshot_publish(struct storage *storage, const struct snapshot_draft *draft,
                     struct error *error);
void snapshot_discard(struct storage *storage, const struct snapshot_draft *draft);

/* Takes the next bytes of a snapshot. Returns 0, or -1 with the error set to end it. */
typedef int snapshot_sink(void *context, struct slice bytes, struct error *error);

int snapshot_stream(struct tree_pin *pin, struct snapshot_format format, snapshot_sink *sink,
                    void *context, struct error *error);

enum snapshot_verdict {
    SNAPSHOT_WHOLE,
    SNAPSHOT_UNFINISHED, /* it ends early, as ZooKeeper's do when it is killed */
    SNAPSHOT_DAMAGED,
    SNAPSHOT_UNREADABLE, /* the file system failed */
};

struct snapshot_report {
    enum snapshot_verdict verdict;
    /* Where reading stopped, in uncompressed bytes. A checksum covers all that is before it, so
     * the damage is at this offset or earlier. */
    int64_t offset;
    enum compression compression; /* known by the content, not by the name */
    int64_t name_zxid;            /* -1 unless the file is named as a snapshot */
    /* No later transaction shows in it; -1 if it does not say. Fuzzy if above name_zxid. */
    int64_t reach_zxid;
    bool has_digest;
    uint64_t digest; /* of the tree at reach_zxid */
};

/* These return the tree, at name_zxid or else at reach_zxid, or NULL with the error set. */
struct tree *snapshot_load(struct fs *fs, const char *path, struct tree_options options,
                           struct snapshot_report *report, struct error *error);
/* The same, with a second thread that reads and checks, if the options can start one. */
struct tree *snapshot_load_pipelined(const struct storage_options *options, const char *path,
                                     struct snapshot_report *report, struct error *error);
struct tree *snapshot_load_bytes(struct slice bytes, struct tree_options options,
                                 struct snapshot_report *report, struct error *error);
/* Passes the nodes on without building a tree. They are sound only if the result is 0. */
int snapshot_visit(struct fs *fs, const char *path, image_visitor *visit, void *context,
                   struct snapshot_report *report, struct error *error);
