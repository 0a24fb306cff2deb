/* snapshot_file.h: what backup and restore share: judging a snapshot, and writing a file that gets
 * its name only when whole. Functions return 0, or -1 with the error set. */
#pragma once

#include "storage/snapshot.h"
#include "tools/paddock/cli/command.h"

#define FUZZY_OPTION                                                                               \
    {                                                                                              \
        "allow-fuzzy", 0, VALUE_NONE, NULL, "accept a snapshot that spans several zxids"           \
    }
#define QUIET_OPTION                                                                               \
    {                                                                                              \
        "quiet", 'q', VALUE_NONE, NULL, "show no progress"                                         \
    }

struct snapshot_facts {
    int64_t zxid;
    uint64_t digest;
    struct tree_totals totals;
    enum compression compression;
    /* Written while the tree changed, as ZooKeeper does: exact only with the log that follows. */
    bool fuzzy;
    bool has_digest; /* the file ends with one */
};

/* For reading files whose server's settings are unknown. */
struct tree_options offline_tree_options(void);
/* `begun_zxid` is what the source said of the snapshot, or -1. */
struct snapshot_facts snapshot_facts_of(const struct tree *tree,
                                        const struct snapshot_report *report, int64_t begun_zxid);
/* Loads the file whole. Refuses one with no zxid, and a fuzzy one without --allow-fuzzy. */
int snapshot_verify(const struct call *call, const char *path, int64_t begun_zxid,
                    struct snapshot_facts *facts, struct error *error);
/* The same, but returns the tree, or NULL. */
struct tree *snapshot_load_verified(const struct call *call, const char *path, int64_t begun_zxid,
                                    struct snapshot_facts *facts, struct error *error);
/* `removed` is the older backups that made way for it, or NULL. */
void print_snapshot_result(const struct call *call, const char *path, int64_t bytes,
                           const struct snapshot_facts *facts, const struct names *removed);

/* One at a time. A signal that ends the program removes the draft. */
struct draft_file {
    const char *final_path;
    char *path;
    int fd;
    int64_t bytes;
    int64_t expected_bytes; /* for progress; 0 if unknown */
    bool quiet;
    int64_t shown_ms;
};

int draft_open(struct draft_file *draft, const struct call *call, const char *final_path,
               struct error *error);
int draft_write(struct draft_file *draft, struct slice bytes, struct error *error);
/* Shows the last word on progress. */
void draft_end_progress(struct draft_file *draft);
/* Durable on return. */
int draft_publish(struct draft_file *draft, struct error *error);
/* Removes the draft unless it was published. Safe after a failed draft_open. */
void draft_close(struct draft_file *draft);
