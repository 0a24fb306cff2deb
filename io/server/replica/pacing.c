#include "io/server/replica/pacing.h"

enum {
    NODE_OVERHEAD_BYTES = 76, /* in a snapshot: two lengths, an ACL key and a Stat */
    REST_PER_WORK = 10,
    LEAST_REST_MS = 5000,
    LONG_REPLAY_TXNS = 2000000,
    IDLE_MS = 200,
    LEAST_EXPECTED_MS = 1000,
    EXPECTED_BYTES_PER_MS = 200000,
};

static int64_t half_to_whole(int64_t limit, uint32_t random)
{
    int64_t half = limit / 2;
    return half + (int64_t)((double)half * random / UINT32_MAX);
}

void pacing_restart(struct pacing *pacing, uint32_t random)
{
    int64_t size_limit = pacing->settings->snap_size_limit_bytes;
    pacing->txns = pacing->bytes = pacing->written_bytes = 0;
    pacing->random = random;
    pacing->txn_limit = half_to_whole(pacing->settings->snap_count, random);
    pacing->byte_limit = size_limit > 0 ? half_to_whole(size_limit, random) : INT64_MAX;
}

void pacing_rest(struct pacing *pacing, int64_t now_ms, int64_t took_ms)
{
    pacing->took_ms = took_ms;
    pacing->rested_ms = now_ms + GREATER(took_ms * REST_PER_WORK, LEAST_REST_MS);
}

static int64_t estimated_bytes(struct tree_totals tree)
{
    return tree.data_bytes + tree.nodes * NODE_OVERHEAD_BYTES;
}

int64_t pacing_due_ms(const struct pacing *pacing, struct tree_totals tree)
{
    if (pacing->interval_bytes > 0 &&
        pacing->written_bytes >= half_to_whole(pacing->interval_bytes, pacing->random))
        return 0;
    if (pacing->bytes > pacing->byte_limit)
        return 0;
    if (pacing->txns <= pacing->txn_limit)
        return INT64_MAX;
    if (pacing->settings->snap_count_is_set)
        return 0;

    int64_t snapshot_bytes = estimated_bytes(tree);
    if (pacing->txns >= LONG_REPLAY_TXNS && pacing->txns >= 2 * tree.nodes)
        return 0;
    int64_t rested_ms = pacing->bytes >= snapshot_bytes / 2 ? pacing->rested_ms : INT64_MAX;
    /* While writes pause, a snapshot takes nothing from writes, and it shortens the next start. */
    int64_t idle_ms = pacing->bytes >= snapshot_bytes / 8 ? pacing->logged_ms + IDLE_MS : INT64_MAX;
    return LESSER(rested_ms, idle_ms);
}

/* Half of the interval may be written at once. Of the rest, half is allowed by the time that the
 * snapshot should end, two thirds by twice that time, and so on: writes slow down gradually. */
int64_t pacing_log_delay_ms(const struct pacing *pacing, struct tree_totals tree)
{
    int64_t paced_bytes = pacing->written_bytes - pacing->interval_bytes / 2;
    int64_t left_bytes = pacing->interval_bytes - pacing->written_bytes;
    if (pacing->interval_bytes == 0 || paced_bytes <= 0)
        return 0;
    if (left_bytes <= 0)
        return INT64_MAX;
    int64_t expected_ms = GREATER(pacing->took_ms, estimated_bytes(tree) / EXPECTED_BYTES_PER_MS);
    expected_ms = GREATER(expected_ms, LEAST_EXPECTED_MS);
    return (int64_t)((double)expected_ms * (double)paced_bytes / (double)left_bytes);
}
