/* list_batches.h: the connections that ask for a long child list while large sends are waiting.
 *
 * Their replies would wait too, and grow stale, and each might need the list encoded anew. So the
 * requests wait instead, in one batch for each parent, until the sends before them have gone. A
 * batch is then answered in one turn: from one encoding, and with the newest list.
 *
 * Thread: its shard's. */
#pragma once

#include "core/base/list.h"
#include "core/base/slice.h"
#include "core/base/table.h"

struct client_conn;
struct shard;

enum {
    LIST_BATCH_MOST_DELAY_US = 500000
};

/* Zero it and list_init its list. */
struct list_batches {
    struct table by_node;
    struct list by_age;
};

/* The line in which this read must wait, or NULL. */
struct list *list_batches_line_for(struct client_conn *client, int32_t opcode, struct slice body);
/* Lets the oldest go, about `bytes` of replies, if no sends are waiting or they are overdue. */
void list_batches_release(struct shard *shard, size_t bytes);
/* No connection may be waiting. */
void list_batches_free(struct list_batches *batches);
