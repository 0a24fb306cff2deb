#include "core/txn/apply.h"

#include "core/tree/acl_table.h"
#include "core/tree/edit.h"
#include "core/tree/path.h"
#include "core/tree/quota.h"
#include "core/txn/prepared_change.h"

/* Every step follows the rules for replay over a fuzzy snapshot, which on an exact tree come to
 * the same thing. `misfit` records that one of their allowances was needed. */
struct application {
    struct tree *tree;
    struct txn_header header;
    struct txn_outcome *outcome;
    struct prepared_changes changes;
    bool misfit;
};

/* NULL unless this member prepared the transaction. */
static const struct prepared_change *take_change(struct application *a)
{
    if (a->changes.count == 0)
        return NULL;
    a->changes.count--;
    return a->changes.next++;
}

static const struct node_sums *sums_in(const struct prepared_change *change)
{
    return change != NULL ? &change->sums : NULL;
}

static inline struct node *find_node(const struct application *a, struct slice path,
                                     const struct prepared_change *change)
{
    if (change == NULL)
        return edit_find(a->tree, path);
    path = path_as_stored(path);
    if (change->node == NULL)
        return edit_find_hash(a->tree, path, change->path_hash);
    ASSERT(slice_equal(node_path(change->node), path));
    return node_if_living(change->node);
}

/* To be filled where it lies: a copy would wait for the stores that made it. */
static struct op_outcome *add_outcome(struct application *a)
{
    return (void *)buffer_extend(&a->outcome->storage, sizeof(struct op_outcome));
}

static void report(struct application *a, int32_t type, int32_t error)
{
    if (a->outcome != NULL)
        *add_outcome(a) = (struct op_outcome){.type = type, .error = error};
}

static void report_change(struct application *a, int32_t type, const struct node *node,
                          const struct node *parent)
{
    if (a->outcome == NULL)
        return;
    struct op_outcome *op = add_outcome(a);
    op->type = type;
    op->error = ZK_OK;
    op->path = path_as_shown(node_path(node));
    op->acl = version_acl(node->newest);
    op->parent_acl = parent != NULL ? version_acl(parent->newest) : SLICE_NULL;
    op->stat = view_stat(node, node->newest);
}

static void report_misfit(struct application *a, int32_t error)
{
    a->misfit = true;
    report(a, OP_ERROR, error);
    if (a->outcome != NULL)
        a->outcome->error = error;
}

static struct node *find_parent(const struct application *a, struct slice path,
                                const struct prepared_change *change)
{
    struct slice parent = path_parent(path);
    bool has_one = !slice_is_null(parent) && parent.size != 1 && path.size > 1;
    return has_one ? find_node(a, parent, change) : NULL;
}

static int64_t owner_of_new_node(const struct application *a, const struct txn_op *op)
{
    if (op->type == OP_CREATE_CONTAINER)
        return CONTAINER_OWNER;
    if (op->type == OP_CREATE_TTL)
        return TTL_OWNER_MARK | (op->ttl_ms & LONGEST_TTL_MS);
    return op->ephemeral ? a->header.session : 0;
}

static void apply_create(struct application *a, const struct txn_op *op)
{
    struct tree *tree = a->tree;
    const struct prepared_change *parent_change = take_change(a), *change = take_change(a);
    struct node *parent = find_parent(a, op->path, parent_change);
    if (parent == NULL) {
        report_misfit(a, ZK_NO_NODE);
        return;
    }
    struct node_place place = change != NULL ? edit_locate_hash(tree, op->path, change->path_hash)
                                             : edit_locate(tree, op->path);
    struct node *node = node_if_living(place.latest);
    struct stored_stat parent_stat = node_stat(parent);
    int32_t cversion =
        op->parent_cversion == -1 ? wrapping_next(parent_stat.cversion) : op->parent_cversion;
    stat_add_child(&parent_stat, cversion, a->header.zxid);
    parent_stat.child_count += node == NULL;
    edit_update(tree, parent, &parent_stat, NULL, NULL, sums_in(parent_change));

    struct acl *acl = acl_intern(tree, op->acl);
    if (node != NULL) {
        struct stored_stat stat = node_stat(node);
        edit_update(tree, node, &stat, NULL, acl, NULL);
        report_misfit(a, ZK_NODE_EXISTS);
    } else {
        struct node_content content = {op->data, acl,
                                       stat_of_new_node(a->header.zxid, a->header.time_ms),
                                       owner_of_new_node(a, op), sums_in(change)};
        node = edit_insert(tree, parent, &place, &content);
        report_change(a, op->type, node, parent);
        quota_node_added(tree, op->path);
        quota_charge(tree, op->path, 1, (int64_t)op->data.size);
    }
    acl_release(tree, acl);
}

static void remove_node(struct tree *tree, struct node *node)
{
    quota_charge(tree, node_path(node), -1, -(int64_t)GREATER(node->newest->data_bytes, 0));
    edit_remove(tree, node);
}

/* Children found under a deleted node belong to a later life of its path. */
static void remove_descendants(struct tree *tree, struct node *top)
{
    for (struct node *node = top;;) {
        struct node *child = (struct node *)view_first_child(node, tree->sequence);
        if (child != NULL) {
            node = child;
            continue;
        }
        if (node == top)
            return;
        struct node *parent = edit_find(tree, path_parent(node_path(node)));
        remove_node(tree, node);
        node = parent;
    }
}

/* Returns whether the node was there. */
static bool delete_path(struct application *a, int32_t type, struct slice path)
{
    struct tree *tree = a->tree;
    const struct prepared_change *parent_change = take_change(a), *change = take_change(a);
    struct node *parent = path_is_special(path) ? NULL : find_parent(a, path, parent_change);
    if (parent == NULL)
        return false;
    struct node *node = find_node(a, path, change);
    struct stored_stat parent_stat = node_stat(parent);
    parent_stat.pzxid = GREATER(parent_stat.pzxid, a->header.zxid);
    parent_stat.child_count -= node != NULL;
    edit_update(tree, parent, &parent_stat, NULL, NULL, sums_in(parent_change));
    if (node == NULL)
        return false;

    if (node_stat(node).child_count > 0) {
        a->misfit = true;
        remove_descendants(tree, node);
    }
    report_change(a, type, node, parent);
    remove_node(tree, node);
    return true;
}

static void apply_delete(struct application *a, const struct txn_op *op)
{
    if (!delete_path(a, op->type, op->path))
        report_misfit(a, ZK_NO_NODE);
}

static struct node *find_target(struct application *a, const struct txn_op *op,
                                const struct prepared_change *change)
{
    struct node *node = find_node(a, op->path, change);
    if (node == NULL)
        report_misfit(a, ZK_NO_NODE);
    return node;
}

static void apply_set_acl(struct application *a, const struct txn_op *op)
{
    const struct prepared_change *change = take_change(a);
    struct node *node = find_target(a, op, change);
    if (node == NULL)
        return;
    struct stored_stat stat = node_stat(node);
    stat.aversion = op->version;
    struct acl *acl = acl_intern(a->tree, op->acl);
    edit_update(a->tree, node, &stat, NULL, acl, sums_in(change));
    acl_release(a->tree, acl);
    report_change(a, op->type, node, NULL);
}

static void apply_set_data(struct application *a, const struct txn_op *op)
{
    struct tree *tree = a->tree;
    const struct prepared_change *change = take_change(a);
    struct node *node = find_target(a, op, change);
    if (node == NULL)
        return;
    struct stored_stat stat = node_stat(node);
    int64_t growth = (int64_t)op->data.size - GREATER(node->newest->data_bytes, 0);
    stat.version = op->version;
    stat.mzxid = a->header.zxid;
    stat.mtime_ms = a->header.time_ms;
    edit_update(tree, node, &stat, &op->data, NULL, sums_in(change));
    report_change(a, op->type, node, NULL);
    quota_charge(tree, op->path, 0, growth);
}

static void apply_close_session(struct application *a, const struct txn_op *op)
{
    struct tree *tree = a->tree;
    struct reader paths = reader_of(op->items);
    for (int32_t i = 0; i < op->item_count; i++)
        delete_path(a, OP_DELETE, reader_slice(&paths));

    const struct node *session = view_find_session(tree, tree->sequence, a->header.session);
    if (session == NULL)
        return;
    /* A shared tree keeps the dead in the list, so go on from the last; any other frees them. */
    for (const struct node *owned = view_first_owned(session, tree->sequence); owned != NULL;) {
        if (!delete_path(a, OP_DELETE, node_path(owned)))
            return;
        owned = tree->shared ? view_next_owned(owned, tree->sequence)
                             : view_first_owned(session, tree->sequence);
    }
    edit_remove(tree, (struct node *)session);
}

static void apply_create_session(struct application *a, const struct txn_op *op)
{
    edit_open_session(a->tree, a->header.session, op->timeout_ms);
}

static void apply_check(struct application *a, const struct txn_op *op)
{
    report(a, op->type, ZK_OK);
}

static void apply_nothing(struct application *a, const struct txn_op *op)
{
    (void)a;
    (void)op;
}

typedef void apply_handler(struct application *a, const struct txn_op *op);

static apply_handler apply_multi;

/* Decoding refuses every other type. */
static apply_handler *const handlers[OPCODE_SLOTS] = {
#define WRITE_OP(opcode, prepare, apply, ...) [OPCODE_SLOT(opcode)] = (apply),
#include "core/wire/opcodes.def"
};

static void apply_op(struct application *a, const struct txn_op *op)
{
    apply_handler *handler = handlers[OPCODE_SLOT(op->type)];
    ASSERT(handler != NULL);
    handler(a, op);
}

static void apply_multi(struct application *a, const struct txn_op *multi)
{
    struct reader parts = reader_of(multi->items);
    for (int32_t i = 0; i < multi->item_count; i++) {
        struct txn_op part = txn_next_part(&parts);
        if (multi->error != ZK_OK)
            report(a, OP_ERROR, part.error);
        else
            apply_op(a, &part);
    }
}

static inline enum apply_status apply(struct tree *tree, struct slice bytes, enum apply_mode mode,
                                      struct prepared_changes changes, struct txn_outcome *outcome)
{
    struct txn txn;
    if (!txn_decode(bytes, &txn))
        return APPLY_MALFORMED;
    if (outcome != NULL) {
        tree_share(tree);
        outcome->storage.size = 0;
        outcome->error = txn.op.error;
    }

    struct application a = {
        .tree = tree, .header = txn.header, .outcome = outcome, .changes = changes};
    tree->sequence++;
    apply_op(&a, &txn.op);
    tree->zxid = GREATER(tree->zxid, txn.header.zxid);

    if (outcome != NULL) {
        outcome->header = txn.header;
        outcome->view = tree->sequence;
        outcome->ops = (const struct op_outcome *)outcome->storage.data;
        outcome->op_count = outcome->storage.size / sizeof *outcome->ops;
    }
    if (mode == APPLY_FUZZY)
        return APPLY_OK;
    if (a.misfit || a.changes.count > 0)
        return APPLY_DOES_NOT_FIT;
    if (!txn.has_digest || txn.digest == tree->digest)
        return APPLY_OK;
    return tree_digest_is_portable(tree) ? APPLY_DIGEST_DIFFERS : APPLY_DIGEST_NOT_PORTABLE;
}

enum apply_status tree_apply(struct tree *tree, struct slice bytes, enum apply_mode mode,
                             struct txn_outcome *outcome)
{
    return apply(tree, bytes, mode, (struct prepared_changes){0}, outcome);
}

enum apply_status tree_apply_prepared(struct tree *tree, struct slice bytes,
                                      const struct prepared_changes *changes,
                                      struct txn_outcome *outcome)
{
    return apply(tree, bytes, APPLY_EXACT, *changes, outcome);
}

void txn_outcome_free(struct txn_outcome *outcome)
{
    buffer_free(&outcome->storage);
    *outcome = (struct txn_outcome){0};
}
