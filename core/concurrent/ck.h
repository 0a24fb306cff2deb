/* ck.h: the two things Paddock takes from Concurrency Kit. Only ck.c includes its headers: they
 * are not C++, and ThreadSanitizer has to be told what their assembly orders. */
#pragma once

#include "core/base/slice.h"

/* Deferred freeing. Thread: one writer, and any number of readers with a handle each. */
struct rcu;
struct rcu_reader;

struct rcu *rcu_create(void);
/* Frees all that is retired. Every reader must be closed. */
void rcu_destroy(struct rcu *rcu);
/* Frees `memory` once no section that could have reached it is open. */
void rcu_retire(struct rcu *rcu, void *memory);

enum rcu_state {
    RCU_EMPTY,
    RCU_RECLAIMABLE,
    RCU_WAITING
};
/* Frees a bounded amount, and says what is left. */
enum rcu_state rcu_poll(struct rcu *rcu);

struct rcu_reader *rcu_reader_open(struct rcu *rcu);
void rcu_reader_close(struct rcu_reader *reader);
void rcu_read_lock(struct rcu_reader *reader);
void rcu_read_unlock(struct rcu_reader *reader);

/* A bounded queue of pointers. Thread: one producer and one consumer. */
struct spsc_ring;

/* `slots` is a power of two, and one of them stays free. */
struct spsc_ring *spsc_ring_create(unsigned slots);
void spsc_ring_destroy(struct spsc_ring *queue);
bool spsc_ring_put(struct spsc_ring *queue, void *item);
/* NULL if empty. */
void *spsc_ring_take(struct spsc_ring *queue);
/* For the taker to prefetch, and not to read. NULL if there are no more than `skipped`. */
const void *spsc_ring_peek(struct spsc_ring *queue, unsigned skipped);
bool spsc_ring_is_empty(struct spsc_ring *queue);
