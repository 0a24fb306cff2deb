#include "core/txn/lookahead.h"

#include "core/tree/node.h"
#include "core/txn/txn.h"
#include "core/txn/write_op.h"

/* Returns the hash of the path that the body starts with. */
static uint64_t fetch_slot(const struct tree *tree, struct slice body)
{
    struct reader r = reader_of(body);
    uint64_t hash = index_hash(reader_slice(&r));
    index_prefetch(tree->nodes, hash);
    return hash;
}

static void add_change(struct lookahead *group, const struct tree *tree, int32_t opcode,
                       struct slice body)
{
    if (opcode_creates(opcode))
        fetch_slot(tree, body);
    else if (opcode == OP_SET_DATA || opcode == OP_DELETE)
        group->hashes[group->count++] = fetch_slot(tree, body);
}

void lookahead_add_write(struct lookahead *group, const struct tree *tree,
                         const struct write_request *request)
{
    if (!request->preview.is_known) {
        add_change(group, tree, request->opcode, request->body);
        return;
    }
    index_prefetch(tree->nodes, request->preview.path_hash);
    if (request->opcode == OP_SET_DATA)
        group->hashes[group->count++] = request->preview.path_hash;
}

void lookahead_add_read(struct lookahead *group, const struct tree *tree, int32_t opcode,
                        struct slice body)
{
    if (opcode == OP_GET_DATA || opcode == OP_EXISTS || opcode == OP_GET_CHILDREN ||
        opcode == OP_GET_CHILDREN2)
        group->hashes[group->count++] = fetch_slot(tree, body);
}

void lookahead_add_txn(struct lookahead *group, const struct tree *tree, struct slice txn)
{
    struct txn_header header;
    if (txn_decode_header(txn, &header))
        add_change(group, tree, header.type, slice_from(txn, TXN_HEADER_BYTES));
}

void lookahead_fetch(const struct lookahead *group, const struct tree *tree)
{
    const struct node *nodes[LOOKAHEAD_REQUESTS];
    size_t found = 0;
    for (size_t i = 0; i < group->count; i++) {
        const struct node *node = index_guess(tree->nodes, group->hashes[i]);
        if (node == NULL)
            continue;
        __builtin_prefetch(node);
        __builtin_prefetch(node->path);
        nodes[found++] = node;
    }
    for (size_t i = 0; i < found; i++) {
        const struct node_version *version = LOAD_ACQUIRE(nodes[i]->newest);
        version_prefetch(version);
        __builtin_prefetch((const char *)version + 2 * CACHE_LINE_BYTES);
    }
}
