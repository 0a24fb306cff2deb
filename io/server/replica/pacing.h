/* pacing.h: decides when a snapshot is due.
 *
 * A snapCount that the operator has set is followed as in ZooKeeper. The default of 100,000 would
 * mean several snapshots a second at our write rates, so then a snapshot must also be worth its
 * cost.
 *
 * A purge keeps three snapshots and the log since the oldest, so the disk is bounded only if the
 * log between two snapshots is. That limit starts a snapshot whatever its cost, and slows the log
 * while the one before is unfinished. */
#pragma once

#include "core/settings/settings.h"

struct pacing {
    const struct storage_settings *settings;
    int64_t txns; /* logged since the last snapshot began */
    int64_t bytes;
    int64_t logged_ms; /* when the last of them was */
    int64_t txn_limit;
    int64_t byte_limit;
    int64_t rested_ms; /* when the pause after the last snapshot ends */
    int64_t took_ms;   /* by the last snapshot */
    uint32_t random;

    int64_t written_bytes;  /* to log files since the roll for the last snapshot */
    int64_t interval_bytes; /* the limit on those; 0 for none */
};

/* For when a snapshot begins. `random` keeps the members from all taking theirs together. */
void pacing_restart(struct pacing *pacing, uint32_t random);
/* For when one ends, well or badly. */
void pacing_rest(struct pacing *pacing, int64_t now_ms, int64_t took_ms);

/* When the next is due if nothing more is logged: 0 for at once, INT64_MAX for never. */
int64_t pacing_due_ms(const struct pacing *pacing, struct tree_totals tree);
/* While a snapshot is under way: how long after its start the log may next be written.
 * INT64_MAX for not until it has ended. */
int64_t pacing_log_delay_ms(const struct pacing *pacing, struct tree_totals tree);
