#include "io/replica/pacing.h"

enum {
    NODE_OVERHEAD_BYTES = 76, /* in a snapshot: two lengths, an ACL key and a Stat */
    REST_PER_WORK = 10,
    LEAST_REST_MS = 5000,
    LONG_REPLAY_TXNS = 2000000,
    LULL_MS = 200,
};

static int64_t half_to_whole(int64_t limit, uint32_t random)
{
    int64_t half = limit / 2;
    return half + (int64_t)((double)half * random / UINT32_MAX);
}

void pacing_restart(struct pacing *pacing, uint32_t random)
{
    int64_t size_limit = pacing->settings->snap_size_limit_bytes;
    pacing->txns = pacing->bytes = 0;
    pacing->txn_limit = half_to_whole(pacing->settings->snap_count, random);
    pacing->byte_limit = size_limit > 0 ? half_to_whole(size_limit, random) : INT64_MAX;
}

void pacing_rest(struct pacing *pacing, int64_t now_ms, int64_t took_ms)
{
    pacing->rested_ms = now_ms + GREATER(took_ms * REST_PER_WORK, LEAST_REST_MS);
}

int64_t pacing_due_ms(const struct pacing *pacing, struct tree_totals tree)
{
    if (pacing->bytes > pacing->byte_limit)
        return 0;
    if (pacing->txns <= pacing->txn_limit)
        return INT64_MAX;
    if (pacing->settings->snap_count_is_set)
        return 0;

    int64_t snapshot_bytes = tree.data_bytes + tree.nodes * NODE_OVERHEAD_BYTES;
    if (pacing->txns >= LONG_REPLAY_TXNS && pacing->txns >= 2 * tree.nodes)
        return 0;
    int64_t rested_ms = pacing->bytes >= snapshot_bytes / 2 ? pacing->rested_ms : INT64_MAX;
    /* In a lull a snapshot takes nothing from writes, and it shortens the next start. */
    int64_t lull_ms = pacing->bytes >= snapshot_bytes / 8 ? pacing->logged_ms + LULL_MS : INT64_MAX;
    return LESSER(rested_ms, lull_ms);
}
