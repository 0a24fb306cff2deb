/* prepare_op.h: checks one operation, in ZooKeeper's order, and writes its transaction's body.
 * For prepare.c only. */
#pragma once

#include "core/txn/overlay.h"
#include "core/txn/prepare.h"
#include "core/txn/write_op.h"

struct preparer {
    struct prepare_options options;
    struct overlay overlay;
    struct buffer scratch_acl;
    struct buffer scratch_path;
    size_t access_cost_bytes; /* of the transaction being prepared */
    int64_t quota_warned_ms;
    int64_t sequence_warned_ms;
};

struct preparation {
    struct preparer *preparer;
    const struct write_request *request;
    const struct prepare_context *context;
    struct buffer *txn;
    size_t start; /* of this transaction in `txn` */
};

/* These return a zk_error. A refusal changes nothing, in the overlay or the transaction. */
typedef int32_t prepare_handler(const struct preparation *job, const struct write_op *op);

prepare_handler prepare_create, prepare_delete, prepare_reaping, prepare_set_data, prepare_set_acl,
    prepare_check;
int32_t prepare_config_change(const struct preparation *job, struct slice membership_text);
int32_t prepare_check_session(const struct preparation *job, bool needs_global_session);

/* Takes a node that exists and has no children out of the overlay. */
void prepare_removal(const struct preparation *job, struct pending_node *node);
