/* read.h: reads a subtree, or the changes to it, out of a tree or a server's files. It changes
 * nothing, and its memory grows only with the subtree's ephemeral nodes and the number of distinct
 * ACLs. A state leaves out /zookeeper, which servers fill without transactions.
 *
 * Each call ends its stream with a record that says how it went.
 * Thread: any. Blocks. A server may append to the files and purge them meanwhile. */
#pragma once

#include "storage/storage.h"
#include "storage/subtree/record.h"

struct subtree_query {
    struct slice top;
    /* One half is given, or neither: for the newest state, or for all the changes that are kept. */
    struct moment at;
    /* For a running server: its last committed zxid, which the log holds, and its clock.
     * NO_MOMENT for files that nobody serves. */
    struct moment present;
    /* Also send the sequence numbers that were given out after `at`. */
    bool later_sequences;
    /* Takes whole records, each after an i32 length. Returns false to end the reading. */
    bool (*sink)(void *context, struct slice records);
    void *context;
};

/* The state at the pin. */
void subtree_read_pinned(struct tree_pin *pin, struct tree_options options,
                         const struct subtree_query *query);
/* The state in one snapshot file. */
void subtree_read_snapshot(struct fs *fs, const char *path, struct tree_options options,
                           bool allow_fuzzy, const struct subtree_query *query);
/* The state after the transaction `at`, or before the first one that is later than that time. */
void subtree_read_state(const struct storage *storage, const struct subtree_query *query);
/* The changes from `at` on, without their data and ACLs. */
void subtree_read_changes(const struct storage *storage, const struct subtree_query *query);
/* Nothing but the end, whose `from` is the first transaction in the logs. */
void subtree_read_start(const struct storage *storage, const struct subtree_query *query);
