/* run.h: what a workload's script is written with. Each step that returns false has failed the
 * runner or was interrupted, and the script should return.
 *
 * Thread: the main thread. A process makes one run, so workloads keep their state in statics. */
#pragma once

#include "bench/generator/requests.h"
#include "bench/generator/results.h"

struct run {
    const struct options *options;
    struct runner *runner;
    struct results results;
    /* Only then is anything removed. */
    bool owns_root;
    /* Parents before children. */
    struct node_set *node_sets[4];
    size_t node_set_count;
    /* Freed once the threads have ended. */
    void *memory[8];
    size_t memory_count;
};

/* Zeroed memory that lasts for the run. */
void *run_alloc(struct run *run, size_t count, size_t item_bytes);
/* Creates the runner, with its sessions closed. */
void run_prepare(struct run *run, size_t session_count);
/* That, and opens them. */
bool run_connect(struct run *run, size_t session_count);
/* Creates the root, which must be new, with the note as its data. */
bool run_create_root(struct run *run, const char *note);
/* The two above. */
bool run_start(struct run *run, size_t session_count);

/* Has the set's nodes removed at the end. Call it before creating any. */
void run_own(struct run *run, struct node_set *node_set);
/* Owns the set and creates all `count` of its nodes, where every session then sees them. */
bool run_populate(struct run *run, struct node_set *node_set, uint64_t count);
/* Lets every session see every write that has been acknowledged. */
bool run_sync(struct run *run);
/* Calls `send` for each number below `count`, spread over the sessions, `depth` in flight. */
bool run_for_each(struct run *run, const char *name, uint64_t count, int64_t depth,
                  void (*send)(struct session *session, uint64_t number));

/* With --hold, says "holding" on standard error and waits for standard input to end. */
void run_hold(struct run *run);
/* The resident memory of --server-pid. */
double run_server_bytes(struct run *run);

/* Removes the owned nodes, through sessions of its own. Returns 0 or -1. */
int run_clean_up(struct run *run, struct error *error);
