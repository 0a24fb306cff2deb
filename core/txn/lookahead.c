#include "core/txn/lookahead.h"

#include "core/tree/node.h"
#include "core/txn/txn.h"
#include "core/txn/write_op.h"

void lookahead_add_request(struct lookahead *group, const struct tree *tree, int32_t opcode,
                           struct slice body)
{
    if (!opcode_creates(opcode) && opcode != OP_SET_DATA && opcode != OP_DELETE)
        return;
    struct reader r = reader_of(body);
    uint64_t hash = hash_bytes(reader_slice(&r));
    index_prefetch(tree->nodes, hash);
    group->hashes[group->count++] = hash;
}

void lookahead_add_txn(struct lookahead *group, const struct tree *tree, struct slice txn)
{
    struct txn_header header;
    if (txn_decode_header(txn, &header))
        lookahead_add_request(group, tree, header.type, slice_from(txn, TXN_HEADER_BYTES));
}

void lookahead_fetch(const struct lookahead *group, const struct tree *tree)
{
    const struct node *nodes[LOOKAHEAD_WRITES];
    size_t found = 0;
    for (size_t i = 0; i < group->count; i++) {
        const struct node *node = index_guess(tree->nodes, group->hashes[i]);
        if (node == NULL)
            continue;
        __builtin_prefetch(node);
        __builtin_prefetch(node->path);
        nodes[found++] = node;
    }
    for (size_t i = 0; i < found; i++)
        version_prefetch(nodes[i]->newest);
}
