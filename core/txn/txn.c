#include "core/txn/txn.h"

#include "core/acl/access.h"

static struct txn_header read_header(struct reader *r)
{
    struct txn_header header;
    header.session = reader_i64(r);
    header.cxid = reader_i32(r);
    header.zxid = reader_i64(r);
    header.time_ms = reader_i64(r);
    header.type = reader_i32(r);
    return header;
}

static struct slice read_path(struct reader *r)
{
    struct slice path = reader_slice(r);
    r->failed |= slice_is_null(path);
    return path;
}

static void read_create(struct reader *r, struct txn_op *op)
{
    op->path = read_path(r);
    op->data = reader_slice(r);
    op->acl = reader_acl(r);
    bool plain = op->type == OP_CREATE || op->type == OP_CREATE2;
    op->ephemeral = plain && reader_bool(r);
    op->parent_cversion = op->type == OP_CREATE && r->left_bytes == 0 ? -1 : reader_i32(r);
    if (op->type == OP_CREATE_TTL)
        op->ttl_ms = reader_i64(r);
}

/* The types that may also be part of a multi. */
static void read_simple_op(struct reader *r, struct txn_op *op)
{
    switch (op->type) {
    case OP_CREATE:
    case OP_CREATE2:
    case OP_CREATE_CONTAINER:
    case OP_CREATE_TTL:
        read_create(r, op);
        break;
    case OP_DELETE:
    case OP_DELETE_CONTAINER:
        op->path = read_path(r);
        break;
    case OP_SET_DATA:
    case OP_RECONFIG:
        op->path = read_path(r);
        op->data = reader_slice(r);
        op->version = reader_i32(r);
        break;
    case OP_CHECK:
        op->path = read_path(r);
        op->version = reader_i32(r);
        break;
    case OP_ERROR:
        op->error = reader_i32(r);
        break;
    default:
        r->failed = true;
    }
}

struct txn_op txn_next_part(struct reader *items)
{
    struct txn_op part = {.type = reader_i32(items)};
    struct reader body = reader_of(reader_slice(items));
    read_simple_op(&body, &part);
    items->failed |= body.failed || part.type == OP_RECONFIG;
    return part;
}

static void read_items(struct reader *r, struct txn_op *op)
{
    int32_t count = reader_i32(r);
    op->item_count = GREATER(count, 0);
    const uint8_t *start = r->next;
    for (int32_t i = 0; i < op->item_count && !r->failed; i++) {
        if (op->type == OP_CLOSE_SESSION) {
            read_path(r);
            continue;
        }
        struct txn_op part = txn_next_part(r);
        if (part.type == OP_ERROR && op->error == ZK_OK)
            op->error = part.error != ZK_OK ? part.error : ZK_RUNTIME_INCONSISTENCY;
    }
    op->items = reader_since(r, start);
}

static bool is_trailer(const struct reader *r)
{
    return r->left_bytes == TXN_TRAILER_BYTES && load_i32(r->next) == TXN_DIGEST_VERSION;
}

bool txn_decode_header(struct slice bytes, struct txn_header *out)
{
    struct reader r = reader_of(bytes);
    *out = read_header(&r);
    return !r.failed;
}

bool txn_decode(struct slice bytes, struct txn *out)
{
    struct reader r = reader_of(bytes);
    *out = (struct txn){.header = read_header(&r)};
    struct txn_op *op = &out->op;
    op->type = out->header.type;
    switch (op->type) {
    case OP_SET_ACL:
        op->path = read_path(&r);
        op->acl = reader_acl(&r);
        op->version = reader_i32(&r);
        break;
    case OP_CREATE_SESSION:
        op->timeout_ms = reader_i32(&r);
        break;
    case OP_CLOSE_SESSION:
        if (r.left_bytes > 0 && !is_trailer(&r))
            read_items(&r, op);
        break;
    case OP_MULTI:
        read_items(&r, op);
        break;
    default:
        read_simple_op(&r, op);
    }
    /* A trailer of another version cannot be compared, and so counts as none. */
    out->has_digest = !r.failed && is_trailer(&r);
    if (out->has_digest)
        out->digest = (uint64_t)load_i64(r.next + sizeof(int32_t));
    return !r.failed;
}
