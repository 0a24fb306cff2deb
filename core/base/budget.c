#include "core/base/budget.h"

enum {
    SMALLEST_BUDGET_BYTES = 8 << 20,
    LUMPS_PER_EQUAL_PART = 32,
    MOST_DEFAULT_OUTPUT_BYTES = 384 << 20,
    MOST_DEFAULT_REQUEST_BYTES = 128 << 20,
};

static struct budget budget_of(int64_t setting, uint64_t share_bytes, uint64_t most_default_bytes)
{
    size_t bytes = setting > 0 ? (size_t)setting : LESSER(share_bytes, most_default_bytes);
    return (struct budget){.limit_bytes = GREATER(bytes, (size_t)SMALLEST_BUDGET_BYTES)};
}

struct budgets budgets_of(int64_t output_setting, int64_t request_setting, uint64_t memory_bytes)
{
    return (struct budgets){
        .output = budget_of(output_setting, memory_bytes / 4, MOST_DEFAULT_OUTPUT_BYTES),
        .requests = budget_of(request_setting, memory_bytes / 8, MOST_DEFAULT_REQUEST_BYTES),
    };
}

static size_t tight_at_bytes(const struct budget *budget)
{
    return budget->limit_bytes / 4 * 3;
}

void budget_account_init(struct budget_account *account, struct budget *budget,
                         unsigned shard_count)
{
    *account = (struct budget_account){.budget = budget,
                                       .equal_part_bytes = tight_at_bytes(budget) / shard_count};
}

/* What the others have borrowed, and what this shard really uses. */
static size_t total_bytes(const struct budget_account *account)
{
    return __atomic_load_n(&account->budget->borrowed_bytes, __ATOMIC_RELAXED) -
           account->borrowed_bytes + account->used_bytes;
}

void budget_review(struct budget_account *account)
{
    struct budget *budget = account->budget;
    size_t lump_bytes = account->equal_part_bytes / LUMPS_PER_EQUAL_PART;
    if (account->used_bytes > account->borrowed_bytes ||
        account->borrowed_bytes - account->used_bytes > 2 * lump_bytes) {
        size_t wanted_bytes = account->used_bytes + lump_bytes;
        /* A return wraps around, and so subtracts. */
        __atomic_fetch_add(&budget->borrowed_bytes, wanted_bytes - account->borrowed_bytes,
                           __ATOMIC_RELAXED);
        account->borrowed_bytes = wanted_bytes;
    }
    size_t total = budget_may_be_tight(account) ? total_bytes(account) : 0;
    account->is_tight = total > tight_at_bytes(budget);
    account->is_exceeded = total > budget->limit_bytes;
}

size_t budget_excess_bytes(const struct budget_account *account)
{
    size_t total = total_bytes(account);
    size_t target = tight_at_bytes(account->budget);
    if (!budget_may_be_tight(account) || total <= target)
        return 0;
    return LESSER(total - target, account->used_bytes - account->equal_part_bytes) +
           account->equal_part_bytes / 8;
}
