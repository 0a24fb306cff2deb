/* budget.h: a server-wide bound on memory, which shards borrow from in lumps.
 *
 * Only a shard that holds more than an equal part of a budget is ever held to it, so the others
 * need not look at what is shared.
 *
 * Thread: any for a budget; its shard's for an account. */
#pragma once

#include "core/base/check.h"

struct budget {
    size_t limit_bytes;
    size_t borrowed_bytes; /* atomic */
};

struct budgets {
    struct budget output;   /* replies and events that are not yet sent */
    struct budget requests; /* from their first byte to their answer */
    size_t busy_shards; /* atomic: those with more than an equal part of globalOutstandingLimit */
};

struct budget_account {
    struct budget *budget;
    size_t equal_part_bytes;
    size_t used_bytes;
    size_t borrowed_bytes;
    bool is_tight;    /* three quarters are gone: those who want much have to wait */
    bool is_exceeded; /* connections have to close */
};

/* A setting of 0 means the default for a process that may use `memory_bytes`. */
struct budgets budgets_of(int64_t output_setting, int64_t request_setting, uint64_t memory_bytes);

void budget_account_init(struct budget_account *account, struct budget *budget,
                         unsigned shard_count);
/* Borrows what is missing or returns what is spare, and sets the two flags. */
void budget_review(struct budget_account *account);
/* How much this shard has to free for the budget to be tight no longer, with some room. */
size_t budget_excess_bytes(const struct budget_account *account);

/* Whether what other shards borrow can make this account tight. */
static inline bool budget_may_be_tight(const struct budget_account *account)
{
    return account->used_bytes > account->equal_part_bytes;
}

static inline void budget_charge(struct budget_account *account, size_t bytes)
{
    account->used_bytes += bytes;
    if (UNLIKELY(account->used_bytes > account->borrowed_bytes))
        budget_review(account);
}

static inline void budget_refund(struct budget_account *account, size_t bytes)
{
    account->used_bytes -= bytes;
}

/* For a holder whose charge so far is `*charged_bytes`. */
static inline void budget_recharge(struct budget_account *account, size_t *charged_bytes,
                                   size_t bytes)
{
    budget_refund(account, *charged_bytes);
    *charged_bytes = bytes;
    budget_charge(account, bytes);
}
