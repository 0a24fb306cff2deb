/* queue_pair.h: one reactor's end of the gateway.
 *
 * Thread: that reactor's, unless a function says otherwise. */
#pragma once

#include "core/serve/shard.h"

struct gateway;
struct queue_pair;

/* All that the gateway needs of the world. */
struct gateway_host {
    /* Called on any thread, with `consensus_thread` or the `reactor_thread` of a queue pair. */
    void (*wake)(void *thread);
    void *consensus_thread;

    /* With a NULL `audit` these two are not called. They run on the consensus thread. */
    void *audit;
    /* A write by one of this member's own clients. */
    void (*audit_write)(void *audit, const struct write_request *request,
                        const struct txn_outcome *outcome);
    /* The close of any session. */
    void (*audit_session_end)(void *audit, const struct txn_outcome *outcome);
};

/* These four are for the thread that starts and stops the reactors. `host` is copied. */
struct gateway *gateway_create(const struct settings *settings, const struct gateway_host *host,
                               unsigned queue_pair_count);
struct queue_pair *gateway_open_queue_pair(struct gateway *gateway, unsigned index,
                                           void *reactor_thread);
/* For the shards. They are those of a machine with ample memory until they are assigned. */
struct budgets *gateway_budgets(struct gateway *gateway);
void gateway_destroy(struct gateway *gateway);

void queue_pair_submit(struct queue_pair *queue_pair, struct request *request);
/* Hands over the shard's touches, unless earlier ones are still waiting. */
void queue_pair_send_touches(struct queue_pair *queue_pair, struct shard *shard);
/* Gives the shard the entries published so far, or as many as fit its turn. */
void queue_pair_catch_up(struct queue_pair *queue_pair, struct shard *shard);
/* Says how far the shard has come, and wakes consensus if it has been given work. */
void queue_pair_end_turn(struct queue_pair *queue_pair, const struct shard *shard);
bool queue_pair_has_entries(const struct queue_pair *queue_pair);
