#include "core/txn/prepare.h"

#include "core/txn/close_order.h"
#include "core/txn/prepare_op.h"
#include "core/txn/txn.h"

enum {
    NODE_PREFETCH_DISTANCE = 16
};

struct preparer *preparer_create(struct tree *tree, const struct prepare_options *options)
{
    struct preparer *p = must_zalloc(sizeof *p);
    p->options = *options;
    overlay_init(&p->overlay, tree);
    return p;
}

void preparer_set_max_txn_bytes(struct preparer *p, size_t max_txn_bytes)
{
    p->options.max_txn_bytes = max_txn_bytes;
}

void preparer_destroy(struct preparer *p)
{
    if (p == NULL)
        return;
    overlay_free(&p->overlay);
    buffer_free(&p->scratch_acl);
    buffer_free(&p->scratch_path);
    free(p);
}

/* The nodes have had a whole sync in which to go cold. */
static void prefetch_changes(const struct tree *tree, struct prepared_changes waiting, size_t taken)
{
    for (size_t i = NODE_PREFETCH_DISTANCE;
         i < LESSER(taken + NODE_PREFETCH_DISTANCE, waiting.count); i++) {
        const struct prepared_change *far = &waiting.next[i];
        const struct node *near = waiting.next[i - NODE_PREFETCH_DISTANCE / 2].node;
        if (far->node != NULL)
            prefetch_to_write(far->node, 2 * CACHE_LINE_BYTES + 1);
        else
            index_prefetch(tree->nodes, far->path_hash);
        if (near != NULL)
            prefetch_to_write(near->newest, CACHE_LINE_BYTES + 1);
    }
}

enum apply_status preparer_apply(struct preparer *p, struct slice txn, struct txn_outcome *outcome)
{
    struct overlay *overlay = &p->overlay;
    ASSERT(txn.size >= TXN_HEADER_BYTES);
    int64_t zxid = load_i64(txn.data + TXN_ZXID_AT);
    struct slice front = fifo_front(&overlay->changes);
    struct prepared_changes waiting = {(const struct prepared_change *)front.data,
                                       front.size / sizeof *waiting.next};
    struct prepared_changes own = {waiting.next, 0};
    while (own.count < waiting.count && waiting.next[own.count].zxid == zxid)
        own.count++;
    ASSERT(own.count == waiting.count || waiting.next[own.count].zxid > zxid);
    prefetch_changes(overlay->tree, waiting, own.count);

    enum apply_status status = tree_apply_prepared(overlay->tree, txn, &own, outcome);
    fifo_take(&overlay->changes, own.count * sizeof *own.next);
    overlay_applied(overlay, zxid);
    return status;
}

static void put_header(const struct write_request *request, const struct prepare_context *context,
                       int32_t type, struct buffer *txn)
{
    uint8_t *at = store_i64(buffer_extend(txn, TXN_HEADER_BYTES), request->session);
    at = store_i32(at, request->cxid);
    at = store_i64(at, context->zxid);
    at = store_i64(at, context->time_ms);
    store_i32(at, type);
}

void prepare_refusal(const struct write_request *request, const struct prepare_context *context,
                     int32_t error, struct buffer *txn)
{
    put_header(request, context, OP_ERROR, txn);
    put_i32(txn, error);
}

static void begin(const struct preparation *job, int32_t type)
{
    job->preparer->access_cost_bytes = 0;
    overlay_begin(&job->preparer->overlay, job->context->zxid);
    put_header(job->request, job->context, type, job->txn);
}

static bool fits(const struct preparation *job, size_t more_bytes)
{
    size_t bytes = job->txn->size - job->start + more_bytes + TXN_TRAILER_BYTES;
    return bytes <= job->preparer->options.max_txn_bytes;
}

/* Ends the transaction, or puts a refusal in its place. */
static int32_t finish(const struct preparation *job, int32_t error)
{
    struct preparer *p = job->preparer;
    if (error == ZK_OK && !fits(job, 0))
        error = ZK_BAD_ARGUMENTS;
    if (error != ZK_OK) {
        overlay_undo(&p->overlay);
        job->txn->size = job->start;
        prepare_refusal(job->request, job->context, error, job->txn);
        return error;
    }
    overlay_keep(&p->overlay);
    if (p->options.digests) {
        put_i32(job->txn, TXN_DIGEST_VERSION);
        put_i64(job->txn, (int64_t)p->overlay.digest);
    }
    return ZK_OK;
}

static void remove_owned(const struct preparation *job, struct pending_node *node,
                         struct buffer *removed)
{
    struct closing_node closing = {.node = node, .czxid = node->facts.stat.czxid};
    buffer_append(removed, slice_of(&closing, sizeof closing));
    prepare_removal(job, node);
}

/* Every member also deletes the session's nodes that are not listed, so the list may stop where
 * the transaction would grow too large to be read back. */
static void put_closing_paths(const struct preparation *job, struct closing_node *nodes,
                              size_t count)
{
    close_order_sort(nodes, count);
    size_t count_at = put_placeholder(job->txn), listed = 0;
    while (listed < count && fits(job, sizeof(int32_t) + nodes[listed].node->path_bytes))
        put_slice(job->txn, pending_path(nodes[listed++].node));
    store_i32(job->txn->data + count_at, (int32_t)listed);
}

static int32_t prepare_close_session(const struct preparation *job, const struct write_op *op)
{
    (void)op;
    struct overlay *overlay = &job->preparer->overlay;
    int64_t id = job->request->session;
    struct buffer removed = {0};
    uint64_t view = tree_view(overlay->tree);
    const struct node *session = view_find_session(overlay->tree, view, id);
    for (const struct node *owned = session != NULL ? view_first_owned(session, view) : NULL;
         owned != NULL; owned = view_next_owned(owned, view)) {
        struct pending_node *node = overlay_at(overlay, node_path(owned));
        if (node->facts.exists && node->facts.owner == id)
            remove_owned(job, node, &removed);
    }
    for (struct pending_node *node; (node = overlay_any_owned(overlay, id)) != NULL;)
        remove_owned(job, overlay_at(overlay, pending_path(node)), &removed);
    if (job->preparer->options.close_session_txn)
        put_closing_paths(job, (struct closing_node *)removed.data,
                          removed.size / sizeof(struct closing_node));
    buffer_free(&removed);
    overlay_forget_changes(overlay);
    return ZK_OK;
}

static int32_t prepare_create_session(const struct preparation *job, const struct write_op *op)
{
    put_i32(job->txn, op->timeout_ms);
    return ZK_OK;
}

static prepare_handler *const handlers[OPCODE_SLOTS] = {
#define WRITE_OP(opcode, prepare, ...) [OPCODE_SLOT(opcode)] = (prepare),
#include "core/wire/opcodes.def"
};

static int32_t prepare_op(const struct preparation *job, const struct write_op *op)
{
    prepare_handler *handler = handlers[OPCODE_SLOT(op->type)];
    ASSERT(handler != NULL);
    return handler(job, op);
}

/* Returns an error that refuses the request whole; that of a failing part goes to `failure`. */
static int32_t prepare_multi(const struct preparation *job, int32_t *failure)
{
    struct buffer *txn = job->txn;
    struct reader r = reader_of(job->request->body);
    size_t count_at = put_placeholder(txn);
    int32_t count = 0;
    for (struct write_op op; multi_read_op(&r, &op); count++) {
        size_t type_at = put_placeholder(txn), length_at = put_placeholder(txn);
        /* Whoever reads this history next may be a ZooKeeper before 3.9, which knows no create2
         * inside a multi. */
        int32_t type = op.type == OP_CREATE2 ? OP_CREATE : op.type;
        int32_t error = *failure != ZK_OK ? ZK_RUNTIME_INCONSISTENCY : prepare_op(job, &op);
        if (error == ZK_MARSHALLING_ERROR)
            return error;
        if (error != ZK_OK) {
            overlay_undo(&job->preparer->overlay);
            *failure = *failure != ZK_OK ? *failure : error;
            type = OP_ERROR;
            put_i32(txn, error);
        }
        store_i32(txn->data + type_at, type);
        put_length_at(txn, length_at);
        if (!fits(job, 0))
            return ZK_BAD_ARGUMENTS;
    }
    store_i32(txn->data + count_at, count);
    return r.failed ? ZK_MARSHALLING_ERROR : ZK_OK;
}

static int32_t prepare_single(const struct preparation *job)
{
    int32_t opcode = job->request->opcode;
    if (handlers[OPCODE_SLOT(opcode)] == NULL || opcode_has(opcode, ONLY_IN_MULTI))
        return ZK_UNIMPLEMENTED;
    /* Only the leader's own reaping has no session. */
    if (opcode == OP_DELETE_CONTAINER && job->request->session != 0)
        return ZK_UNIMPLEMENTED;
    struct reader r = reader_of(job->request->body);
    struct write_op op;
    write_op_read(&r, opcode, &op);
    return r.failed ? ZK_MARSHALLING_ERROR : prepare_op(job, &op);
}

int32_t prepare_write(struct preparer *p, const struct write_request *request,
                      const struct prepare_context *context, struct buffer *txn)
{
    struct preparation job = {p, request, context, txn, txn->size};
    begin(&job, request->opcode);
    int32_t failure = ZK_OK;
    int32_t error =
        request->opcode == OP_MULTI ? prepare_multi(&job, &failure) : prepare_single(&job);
    error = finish(&job, error);
    return error != ZK_OK ? error : failure;
}

int32_t prepare_reconfig(struct preparer *p, const struct write_request *request,
                         const struct prepare_context *context, struct slice membership_text,
                         struct buffer *txn)
{
    struct preparation job = {p, request, context, txn, txn->size};
    begin(&job, OP_RECONFIG);
    return finish(&job, prepare_config_change(&job, membership_text));
}

static bool is_due(const struct tree *tree, const struct node *node, int64_t wall_ms,
                   int64_t never_used_ms)
{
    const struct stored_stat stat = node_stat(node);
    if (stat.child_count > 0)
        return false;
    if (owner_kind_of(tree->options, node_owner(node)) == OWNER_TTL)
        return stat.mtime_ms < wall_ms - (node_owner(node) & LONGEST_TTL_MS);
    return stat.cversion > 0 || (never_used_ms != 0 && stat.mtime_ms < wall_ms - never_used_ms);
}

void preparer_find_reapable(struct preparer *p, int64_t wall_ms, int64_t never_used_ms, size_t most,
                            void (*due)(void *context, struct slice path), void *context)
{
    const struct tree *tree = p->overlay.tree;
    for (const struct node *node = view_first_reapable(tree, tree->sequence);
         node != NULL && most > 0; node = view_next_owned(node, tree->sequence)) {
        if (is_due(tree, node, wall_ms, never_used_ms) &&
            !overlay_has(&p->overlay, node_path(node))) {
            due(context, node_path(node));
            most--;
        }
    }
}
