#include "core/txn/prepare_op.h"

#include "core/base/log.h"
#include "core/tree/acl_table.h"
#include "core/tree/digest.h"
#include "core/tree/edit.h"
#include "core/tree/quota.h"
#include "core/wire/limits.h"

#include <inttypes.h>

enum {
    WARNING_INTERVAL_MS = 1000
};

#define REQUIRE(condition, refusal)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return refusal;                                                                        \
    } while (0)

#define REQUIRE_OK(check)                                                                          \
    do {                                                                                           \
        int32_t verdict = check;                                                                   \
        REQUIRE(verdict == ZK_OK, verdict);                                                        \
    } while (0)

static struct overlay *overlay_of(const struct preparation *job)
{
    return &job->preparer->overlay;
}

static enum owner_kind kind_of(const struct preparation *job, const struct pending_node *node)
{
    return owner_kind_of(overlay_of(job)->tree->options, node->facts.owner);
}

int32_t prepare_check_session(const struct preparation *job, bool needs_global_session)
{
    if (job->context->session_error != ZK_UNKNOWN_SESSION)
        return job->context->session_error;
    bool is_local = job->preparer->options.local_sessions && job->context->foreign_session;
    return is_local && !needs_global_session ? ZK_OK : ZK_SESSION_EXPIRED;
}

static int32_t check_access(const struct preparation *job, const struct pending_node *node,
                            int32_t opcode)
{
    int32_t perms = opcode_info_of(opcode)->permission;
    REQUIRE(node->facts.exists, ZK_NO_NODE);
    struct preparer *p = job->preparer;
    struct slice acl = acl_bytes(node->facts.acl), identities = job->request->identities;
    REQUIRE(p->access_cost_bytes <= LIMIT_ACCESS_COST_BYTES, ZK_BAD_ARGUMENTS);
    p->access_cost_bytes += access_cost_bytes(&p->options.access, acl, identities);
    REQUIRE(access_granted(&p->options.access, acl, perms, identities), ZK_NO_AUTH);
    return ZK_OK;
}

static bool version_matches(int32_t expected, int32_t actual)
{
    return expected == ANY_VERSION || expected == actual;
}

/* Skips -1, with which no client could ask for this version alone. */
static int32_t next_version(int32_t version)
{
    int32_t next = wrapping_next(version);
    return next == ANY_VERSION ? 0 : next;
}

static bool warning_is_due(const struct preparation *job, int64_t *warned_ms)
{
    if (llabs(job->context->time_ms - *warned_ms) < WARNING_INTERVAL_MS)
        return false;
    *warned_ms = job->context->time_ms;
    return true;
}

static int32_t check_quota(const struct preparation *job, struct slice path, int64_t nodes,
                           int64_t bytes)
{
    struct preparer *p = job->preparer;
    enum quota_verdict verdict =
        p->options.enforce_quota ? quota_judge(p->overlay.tree, path, nodes, bytes) : QUOTA_FITS;
    if (verdict == QUOTA_FITS)
        return ZK_OK;
    if (warning_is_due(job, &p->quota_warned_ms))
        log_warn("Quota exceeded: a write to %.*s passes a %s limit", SLICE_ARGS(path),
                 verdict == QUOTA_PAST_HARD_LIMIT ? "hard" : "soft");
    if (verdict != QUOTA_PAST_HARD_LIMIT)
        return ZK_OK;
    quota_count_refusal(p->overlay.tree, path);
    return ZK_QUOTA_EXCEEDED;
}

/* Leaves the list in scratch_acl. */
static int32_t fix_up_acl(const struct preparation *job, struct slice acl)
{
    struct preparer *p = job->preparer;
    p->scratch_acl.size = 0;
    return acl_fix_up(&p->options.access, acl, job->request->identities, p->options.max_txn_bytes,
                      &p->scratch_acl);
}

static void take_fixed_acl(const struct preparation *job, struct node_facts *facts)
{
    struct tree *tree = overlay_of(job)->tree;
    acl_release(tree, facts->acl);
    facts->acl = acl_intern(tree, buffer_slice(&job->preparer->scratch_acl));
}

/* These three take the path and data of the operation itself, which a preview may have seen. */

static bool own_path_is_valid(const struct preparation *job, struct slice path)
{
    return job->request->preview.is_known || path_is_valid(path);
}

static struct pending_node *own_node(const struct preparation *job, struct slice path)
{
    const struct write_preview *preview = &job->request->preview;
    return preview->is_known ? overlay_at_hash(overlay_of(job), path, preview->path_hash)
                             : overlay_at(overlay_of(job), path);
}

static uint32_t own_content_crc(const struct preparation *job, struct slice path, struct slice data)
{
    const struct write_preview *preview = &job->request->preview;
    return preview->is_known ? preview->content_crc : digest_content(path, data);
}

static int32_t check_session_and_path(const struct preparation *job, struct slice path)
{
    REQUIRE_OK(prepare_check_session(job, false));
    REQUIRE(own_path_is_valid(job, path), ZK_BAD_ARGUMENTS);
    return ZK_OK;
}

static int32_t check_has_parent(struct slice path)
{
    REQUIRE(!slice_is_null(path), ZK_MARSHALLING_ERROR);
    REQUIRE(!slice_is_null(path_parent(path)) && !path_has_nul(path), ZK_BAD_ARGUMENTS);
    return ZK_OK;
}

/* The count of creations sticks at INT32_MAX, so that number would be given out again and again. */
static int32_t check_sequence_left(const struct preparation *job, const struct pending_node *parent)
{
    if (parent->facts.stat.cversion >= 0 && parent->facts.stat.cversion < INT32_MAX)
        return ZK_OK;
    if (warning_is_due(job, &job->preparer->sequence_warned_ms))
        log_warn("Refusing a sequential create under %.*s: its sequence numbers are used up. "
                 "Delete that node and create it again, or use another",
                 SLICE_ARGS(path_as_shown(pending_path(parent))));
    return ZK_BAD_ARGUMENTS;
}

static struct slice path_to_create(const struct preparation *job, const struct write_op *op,
                                   const struct pending_node *parent)
{
    if (!mode_is_sequential(op->mode))
        return op->path;
    struct buffer *path = &job->preparer->scratch_path;
    path->size = 0;
    buffer_append(path, op->path);
    buffer_printf(path, "%010" PRId32, parent->facts.stat.cversion);
    return buffer_slice(path);
}

static int64_t owner_to_create(const struct preparation *job, const struct write_op *op)
{
    if (op->type == OP_CREATE_CONTAINER)
        return CONTAINER_OWNER;
    if (op->type == OP_CREATE_TTL)
        return TTL_OWNER_MARK | op->ttl_ms;
    return mode_is_ephemeral(op->mode) ? job->request->session : 0;
}

int32_t prepare_create(const struct preparation *job, const struct write_op *op)
{
    struct overlay *overlay = overlay_of(job);
    REQUIRE_OK(create_check_form(op, overlay->tree->options.extended_types));
    REQUIRE_OK(prepare_check_session(job, mode_is_ephemeral(op->mode)));
    if (!job->request->preview.is_known)
        REQUIRE_OK(check_has_parent(op->path));
    REQUIRE_OK(fix_up_acl(job, op->acl));
    struct pending_node *parent = overlay_at(overlay, path_parent(op->path));
    REQUIRE_OK(check_access(job, parent, op->type));
    if (mode_is_sequential(op->mode))
        REQUIRE_OK(check_sequence_left(job, parent));
    struct slice path = path_to_create(job, op, parent);
    REQUIRE(own_path_is_valid(job, path), ZK_BAD_ARGUMENTS);
    struct pending_node *node = own_node(job, path);
    REQUIRE(!node->facts.exists, ZK_NODE_EXISTS);
    REQUIRE(kind_of(job, parent) != OWNER_SESSION, ZK_NO_CHILDREN_FOR_EPHEMERALS);
    REQUIRE_OK(check_quota(job, path, 1, (int64_t)op->data.size));

    struct node_facts *above = overlay_open(overlay, parent);
    int32_t creations = above->stat.cversion + (above->stat.cversion < INT32_MAX);
    above->stat.child_count++;
    stat_add_child(&above->stat, creations, job->context->zxid);
    overlay_close(overlay, parent);

    struct node_facts *facts = overlay_open(overlay, node);
    facts->exists = true;
    facts->stat = stat_of_new_node(job->context->zxid, job->context->time_ms);
    facts->data_bytes = (int32_t)op->data.size;
    facts->sums.content_crc = own_content_crc(job, path, op->data);
    facts->owner = owner_to_create(job, op);
    take_fixed_acl(job, facts);
    overlay_close(overlay, node);

    put_slice(job->txn, path);
    put_slice(job->txn, op->data);
    buffer_append(job->txn, buffer_slice(&job->preparer->scratch_acl));
    unsigned fields = opcode_info_of(op->type)->txn;
    if ((fields & FIELD_EPHEMERAL) != 0)
        put_bool(job->txn, mode_is_ephemeral(op->mode));
    put_i32(job->txn, creations);
    if ((fields & FIELD_TTL) != 0)
        put_i64(job->txn, op->ttl_ms);
    return ZK_OK;
}

void prepare_removal(const struct preparation *job, struct pending_node *node)
{
    struct overlay *overlay = overlay_of(job);
    struct pending_node *parent = overlay_at(overlay, path_parent(pending_path(node)));
    struct node_facts *above = overlay_open(overlay, parent);
    above->stat.child_count--;
    above->stat.pzxid = GREATER(above->stat.pzxid, job->context->zxid);
    overlay_close(overlay, parent);

    struct node_facts *facts = overlay_open(overlay, node);
    acl_release(overlay->tree, facts->acl);
    *facts = (struct node_facts){.exists = false};
    overlay_close(overlay, node);
}

static int32_t remove_if_childless(const struct preparation *job, struct pending_node *node)
{
    REQUIRE(node->facts.stat.child_count == 0, ZK_NOT_EMPTY);
    prepare_removal(job, node);
    put_slice(job->txn, pending_path(node));
    return ZK_OK;
}

int32_t prepare_delete(const struct preparation *job, const struct write_op *op)
{
    REQUIRE_OK(prepare_check_session(job, false));
    REQUIRE_OK(check_has_parent(op->path));
    REQUIRE(!path_is_special(op->path), ZK_BAD_ARGUMENTS);
    REQUIRE_OK(check_access(job, overlay_at(overlay_of(job), path_parent(op->path)), op->type));
    struct pending_node *node = overlay_at(overlay_of(job), op->path);
    REQUIRE(node->facts.exists, ZK_NO_NODE);
    REQUIRE(version_matches(op->version, node->facts.stat.version), ZK_BAD_VERSION);
    return remove_if_childless(job, node);
}

int32_t prepare_reaping(const struct preparation *job, const struct write_op *op)
{
    REQUIRE_OK(check_has_parent(op->path));
    struct pending_node *node = overlay_at(overlay_of(job), op->path);
    REQUIRE(node->facts.exists, ZK_NO_NODE);
    REQUIRE(kind_of(job, node) == OWNER_CONTAINER || kind_of(job, node) == OWNER_TTL,
            ZK_BAD_VERSION);
    return remove_if_childless(job, node);
}

static void replace_data(const struct preparation *job, struct pending_node *node,
                         struct slice data, int32_t version)
{
    struct node_facts *facts = overlay_open(overlay_of(job), node);
    facts->stat.version = version;
    facts->stat.mzxid = job->context->zxid;
    facts->stat.mtime_ms = job->context->time_ms;
    facts->data_bytes = (int32_t)data.size;
    facts->sums.content_crc = own_content_crc(job, pending_path(node), data);
    overlay_close(overlay_of(job), node);
    put_slice(job->txn, path_as_shown(pending_path(node)));
    put_slice(job->txn, data);
    put_i32(job->txn, version);
}

int32_t prepare_set_data(const struct preparation *job, const struct write_op *op)
{
    REQUIRE_OK(check_session_and_path(job, op->path));
    struct pending_node *node = own_node(job, op->path);
    REQUIRE_OK(check_access(job, node, op->type));
    REQUIRE_OK(check_quota(job, op->path, 0, (int64_t)op->data.size - node->facts.data_bytes));
    REQUIRE(version_matches(op->version, node->facts.stat.version), ZK_BAD_VERSION);
    replace_data(job, node, op->data, next_version(node->facts.stat.version));
    return ZK_OK;
}

int32_t prepare_config_change(const struct preparation *job, struct slice membership_text)
{
    struct pending_node *node = overlay_at(overlay_of(job), slice_text(CONFIG_PATH));
    REQUIRE_OK(check_access(job, node, OP_RECONFIG));
    replace_data(job, node, membership_text, -1);
    return ZK_OK;
}

int32_t prepare_set_acl(const struct preparation *job, const struct write_op *op)
{
    REQUIRE_OK(check_session_and_path(job, op->path));
    REQUIRE_OK(fix_up_acl(job, op->acl));
    struct pending_node *node = overlay_at(overlay_of(job), op->path);
    REQUIRE_OK(check_access(job, node, op->type));
    REQUIRE(version_matches(op->version, node->facts.stat.aversion), ZK_BAD_VERSION);
    struct node_facts *facts = overlay_open(overlay_of(job), node);
    facts->stat.aversion = next_version(facts->stat.aversion);
    take_fixed_acl(job, facts);
    overlay_close(overlay_of(job), node);
    put_slice(job->txn, op->path);
    buffer_append(job->txn, buffer_slice(&job->preparer->scratch_acl));
    put_i32(job->txn, facts->stat.aversion);
    return ZK_OK;
}

int32_t prepare_check(const struct preparation *job, const struct write_op *op)
{
    REQUIRE_OK(check_session_and_path(job, op->path));
    struct pending_node *node = overlay_at(overlay_of(job), op->path);
    REQUIRE_OK(check_access(job, node, op->type));
    REQUIRE(version_matches(op->version, node->facts.stat.version), ZK_BAD_VERSION);
    put_slice(job->txn, op->path);
    put_i32(job->txn, next_version(node->facts.stat.version));
    return ZK_OK;
}
