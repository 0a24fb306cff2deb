/* txnlog.h: appends transactions and reports when they are durable, without ever blocking.
 *
 * The owner appends, takes a step with txnlog_next, performs it and reports with txnlog_done.
 * One step is out at a time, so a batch is whatever arrived during the previous one.
 *
 * Thread: one owner; txnlog_perform may run on another while the owner goes on appending.
 * Memory: appended bytes are copied. A step's bytes last until txnlog_done. */
#pragma once

#include "storage/storage.h"

struct txnlog;

enum txnlog_step_kind {
    /* One write of `bytes` at `offset` of `fd`, with RWF_DSYNC if `sync`. */
    TXNLOG_WRITE,
    /* Starts or grows a file: call txnlog_perform on a thread that may block. */
    TXNLOG_BLOCKING,
};

struct txnlog_step {
    enum txnlog_step_kind kind;
    int fd;
    int64_t offset;
    struct slice bytes;
    bool sync;
};

/* Touches no file: the first append starts a new one. `last_zxid` is where the history ends. */
struct txnlog *txnlog_open(struct storage *storage, int64_t last_zxid);
/* Nothing may still be performing a step. Drops what is not yet written. Accepts NULL. */
void txnlog_close(struct txnlog *log);
/* As close and open: call it before history_truncate or history_install, to let go of the file,
 * and again after, with the new end. */
void txnlog_reset(struct txnlog *log, int64_t last_zxid);

/* `txn` starts with a header whose zxid is above the last. */
void txnlog_append(struct txnlog *log, struct slice txn);
/* The next batch starts a new file. Call it when a snapshot begins. */
void txnlog_roll(struct txnlog *log);

/* False if there is nothing to write, a step is out, or one has failed. */
bool txnlog_next(struct txnlog *log, struct txnlog_step *step);
/* Performs the step that is out, of either kind, through the storage's file system. Blocks.
 * Returns the result for txnlog_done. */
int64_t txnlog_perform(struct txnlog *log);
/* `result` is txnlog_perform's or the write's: a count, which may be short, or a negative errno.
 * After EAGAIN or EINTR from the write, txnlog_next gives the same bytes as a blocking step.
 * A step of either kind may raise the durable zxid. Returns 0, or -1 and the log is dead. */
int txnlog_done(struct txnlog *log, int64_t result, struct error *error);
/* Performs steps until everything appended is durable. Blocks. No step may be out. */
int txnlog_flush(struct txnlog *log, struct error *error);

int64_t txnlog_appended_zxid(const struct txnlog *log);
int64_t txnlog_durable_zxid(const struct txnlog *log);
/* Appended but not yet durable. The owner bounds it by admitting no more writes. */
size_t txnlog_backlog_bytes(const struct txnlog *log);
