#include "core/txn/txn.h"

#include "core/acl/access.h"

enum {
    CXID_AT = 8,
    TIME_AT = 20,
    TYPE_AT = 28
};

static inline struct txn_header read_header(struct reader *r)
{
    const uint8_t *at = reader_take(r, TXN_HEADER_BYTES).data;
    if (at == NULL)
        return (struct txn_header){0};
    return (struct txn_header){.session = load_i64(at),
                               .cxid = load_i32(at + CXID_AT),
                               .zxid = load_i64(at + TXN_ZXID_AT),
                               .time_ms = load_i64(at + TIME_AT),
                               .type = load_i32(at + TYPE_AT)};
}

static struct slice read_path(struct reader *r)
{
    struct slice path = reader_slice(r);
    r->failed |= slice_is_null(path);
    return path;
}

/* All but the items of a multi or a closeSession. */
static inline __attribute__((always_inline)) void read_fields(struct reader *r, struct txn_op *op)
{
    unsigned fields = opcode_info_of(op->type)->txn;
    r->failed |= fields == 0;
    if ((fields & FIELD_PATH) != 0)
        op->path = read_path(r);
    if ((fields & FIELD_DATA) != 0)
        op->data = reader_slice(r);
    if ((fields & FIELD_ACL) != 0)
        op->acl = reader_acl(r);
    if ((fields & FIELD_EPHEMERAL) != 0)
        op->ephemeral = reader_bool(r);
    if ((fields & FIELD_PARENT_CVERSION) != 0)
        op->parent_cversion = op->type == OP_CREATE && r->left_bytes == 0 ? -1 : reader_i32(r);
    if ((fields & FIELD_TTL) != 0)
        op->ttl_ms = reader_i64(r);
    if ((fields & FIELD_VERSION) != 0)
        op->version = reader_i32(r);
    if ((fields & FIELD_TIMEOUT) != 0)
        op->timeout_ms = reader_i32(r);
    if ((fields & FIELD_ERROR) != 0)
        op->error = reader_i32(r);
}

struct txn_op txn_next_part(struct reader *items)
{
    struct txn_op part = {.type = reader_i32(items)};
    struct reader body = reader_of(reader_slice(items));
    read_fields(&body, &part);
    items->failed |= body.failed || !opcode_has(part.type, IN_MULTI_TXN);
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
    read_fields(&r, op);
    unsigned fields = opcode_info_of(op->type)->txn;
    /* With closeSessionTxn.enabled=false there is no list of paths. */
    if ((fields & FIELD_PARTS) != 0 ||
        ((fields & FIELD_PATHS) != 0 && r.left_bytes > 0 && !is_trailer(&r)))
        read_items(&r, op);
    /* A trailer of another version cannot be compared, and so counts as none. */
    out->has_digest = !r.failed && is_trailer(&r);
    if (out->has_digest)
        out->digest = (uint64_t)load_i64(r.next + sizeof(int32_t));
    return !r.failed;
}
