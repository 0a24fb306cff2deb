#include "storage/subtree/record.h"

enum {
    HAS_NODE = 1,
    HAS_OPERATION = 2,
    HAS_SEQUENCE = 4,
    HAS_RANGE = 8,
    HAS_COUNT = 16,
    HAS_TEXT = 32,
};

static const unsigned fields_of[SUBTREE_RECORD_TYPES] = {
    [SUBTREE_NODE] = HAS_NODE,         [SUBTREE_CHANGE] = HAS_NODE | HAS_OPERATION,
    [SUBTREE_SEQUENCE] = HAS_SEQUENCE, [SUBTREE_GAP] = HAS_RANGE,
    [SUBTREE_PROGRESS] = HAS_COUNT,    [SUBTREE_END] = HAS_RANGE,
    [SUBTREE_NOT_KEPT] = HAS_RANGE,    [SUBTREE_IN_GAP] = HAS_RANGE,
    [SUBTREE_FAILURE] = HAS_TEXT,
};

void put_subtree_node(struct buffer *out, const struct subtree_node *node)
{
    put_slice(out, node->path);
    put_slice(out, node->data);
    put_slice(out, node->acl);
    put_i32(out, node->kind);
    put_i64(out, node->kind == KIND_TTL ? node->ttl_ms : node->owner);
    put_i32(out, node->next_sequence);
    put_i32(out, node->version);
    put_i32(out, node->aversion);
    put_i64(out, node->czxid);
    put_i64(out, node->mzxid);
}

struct subtree_node reader_subtree_node(struct reader *r)
{
    struct subtree_node node = {.path = reader_slice(r)};
    node.data = reader_slice(r);
    node.acl = reader_slice(r);
    uint32_t kind = (uint32_t)reader_i32(r);
    r->failed |= kind > KIND_UNKNOWN;
    node.kind = LESSER(kind, KIND_UNKNOWN);
    *(node.kind == KIND_TTL ? &node.ttl_ms : &node.owner) = reader_i64(r);
    node.next_sequence = reader_i32(r);
    node.version = reader_i32(r);
    node.aversion = reader_i32(r);
    node.czxid = reader_i64(r);
    node.mzxid = reader_i64(r);
    return node;
}

static void put_moment(struct buffer *out, struct moment moment)
{
    put_i64(out, moment.zxid);
    put_i64(out, moment.time_ms);
}

static struct moment reader_moment(struct reader *r)
{
    int64_t zxid = reader_i64(r);
    return (struct moment){zxid, reader_i64(r)};
}

void put_subtree_record(struct buffer *out, const struct subtree_record *record)
{
    unsigned fields = fields_of[record->type];
    put_i32(out, record->type);
    if ((fields & HAS_NODE) != 0)
        put_subtree_node(out, &record->node);
    if ((fields & HAS_OPERATION) != 0) {
        put_i32(out, record->op);
        put_i32(out, record->data_bytes);
        put_i64(out, record->session);
        put_moment(out, record->to);
    }
    if ((fields & HAS_SEQUENCE) != 0) {
        put_slice(out, record->node.path);
        put_i32(out, record->node.next_sequence);
    }
    if ((fields & HAS_RANGE) != 0) {
        put_moment(out, record->from);
        put_moment(out, record->to);
    }
    if ((fields & HAS_COUNT) != 0)
        put_i64(out, record->items_read);
    if ((fields & HAS_TEXT) != 0)
        put_slice(out, record->text);
}

bool subtree_record_decode(struct slice bytes, struct subtree_record *out)
{
    struct reader r = reader_of(bytes);
    uint32_t type = (uint32_t)reader_i32(&r);
    if (type >= SUBTREE_RECORD_TYPES)
        return false;
    unsigned fields = fields_of[type];
    *out = (struct subtree_record){.type = type};
    if ((fields & HAS_NODE) != 0)
        out->node = reader_subtree_node(&r);
    if ((fields & HAS_OPERATION) != 0) {
        out->op = reader_i32(&r);
        out->data_bytes = reader_i32(&r);
        out->session = reader_i64(&r);
        out->to = reader_moment(&r);
    }
    if ((fields & HAS_SEQUENCE) != 0) {
        out->node.path = reader_slice(&r);
        out->node.next_sequence = reader_i32(&r);
    }
    if ((fields & HAS_RANGE) != 0) {
        out->from = reader_moment(&r);
        out->to = reader_moment(&r);
    }
    if ((fields & HAS_COUNT) != 0)
        out->items_read = reader_i64(&r);
    if ((fields & HAS_TEXT) != 0)
        out->text = reader_slice(&r);
    return !r.failed;
}

bool path_is_within(struct slice path, struct slice top)
{
    return slice_starts_with(path, top) &&
           (top.size == 1 || path.size == top.size || path.data[top.size] == '/');
}
