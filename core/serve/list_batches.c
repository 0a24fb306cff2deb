#include "core/serve/internal.h"

struct list_batch {
    struct table_link by_node;
    struct list by_age;
    struct list clients;
    size_t reply_bytes;
    int64_t since_us;
};

struct list *list_batches_line_for(struct client_conn *client, int32_t opcode, struct slice body)
{
    struct shard *shard = client->shard;
    struct list_batches *batches = &shard->list_batches;
    if ((opcode != OP_GET_CHILDREN && opcode != OP_GET_CHILDREN2) || client->has_batch_turn)
        return NULL;
    struct reader r = reader_of(body);
    struct slice path = reader_slice(&r);
    const struct node *node =
        slice_is_null(path) ? NULL : view_find(shard->tree, shard->view, path);
    size_t bytes = node != NULL ? long_read_unencoded_bytes(shard, node) : 0;
    if (bytes < LARGE_SEND_BYTES)
        return NULL;

    /* The address is only compared. If another node takes it, the two share a batch. */
    uint64_t hash = hash_number((uintptr_t)node);
    struct table_link *link = table_find(&batches->by_node, hash);
    if (link != NULL)
        return &CONTAINER_OF(link, struct list_batch, by_node)->clients;
    struct list_batch *batch = must_alloc(sizeof *batch);
    *batch = (struct list_batch){.reply_bytes = bytes, .since_us = shard->now_us};
    list_init(&batch->clients);
    list_append(&batches->by_age, &batch->by_age);
    table_insert(&batches->by_node, &batch->by_node, hash);
    return &batch->clients;
}

static void free_batch(struct list_batches *batches, struct list_batch *batch)
{
    table_remove(&batches->by_node, &batch->by_node);
    list_remove(&batch->by_age);
    free(batch);
}

void list_batches_release(struct shard *shard, size_t bytes)
{
    size_t released_bytes = 0;
    LIST_EACH (link, &shard->list_batches.by_age) {
        struct list_batch *batch = CONTAINER_OF(link, struct list_batch, by_age);
        bool is_overdue = shard->now_us - batch->since_us >= LIST_BATCH_MOST_DELAY_US;
        if (released_bytes >= bytes || !(list_is_empty(&shard->senders) || is_overdue))
            return;
        LIST_EACH (client_link, &batch->clients) {
            struct client_conn *client = CONTAINER_OF(client_link, struct client_conn, in_line);
            client->has_batch_turn = true;
            turn_release(client);
            released_bytes += batch->reply_bytes;
        }
        free_batch(&shard->list_batches, batch);
    }
}

void list_batches_free(struct list_batches *batches)
{
    LIST_EACH (link, &batches->by_age)
        free_batch(batches, CONTAINER_OF(link, struct list_batch, by_age));
    table_free(&batches->by_node);
}
