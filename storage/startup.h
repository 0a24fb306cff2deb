/* startup.h: what a server does with its folders before anything else. It loads the history; a
 * member that may have forgotten something is marked, and its damaged files are set aside.
 *
 * Both calls block, and return 0, or -1 with an error that names the file and what to do.
 * Thread: storage_start runs alone; storage_clear_mark on any, one at a time with epoch stores. */
#pragma once

#include "core/membership/mark.h"
#include "storage/history.h"

struct startup {
    struct recovery recovery; /* its last_zxid is 0 for an empty history, never -1 */
    struct epochs epochs;     /* zeros for a standalone server */
    struct mark mark;
    struct error mark_reason; /* empty without a mark */
    int64_t refills;          /* for damage, in a row: see storage_options.refill_limit */
};

/* Call it once, after storage_open. `observer` may be NULL. A standalone server is never marked:
 * it is refused instead. */
int storage_start(struct storage *storage, const struct replay_observer *observer,
                  struct startup *out, struct error *error);

/* Call it once the history and both epochs are durable, or to found an ensemble on an empty
 * history. Durable on return. Does nothing without a mark. */
int storage_clear_mark(struct storage *storage, struct error *error);
