/* long_reads.c: child lists and counts of descendants. One that does not fit what is left of a turn
 * goes on in later turns, at the view at which it began, which the shard keeps readable. Its reply
 * keeps its place in the output with a gap, and that output is not sent until the gap is filled. */
#include "core/serve/internal.h"

#include "core/tree/path.h"

enum {
    FEWEST_SHARED_CHILDREN = 8,
    /* Those who ask for the same arrive together, so only the newest walks are compared. */
    COMPARED_WALKS = 16,
    MOST_RESERVED_BYTES = 2 << 20,
};

struct walk {
    struct list in_shard;
    struct reply_key key;
    uint64_t view;
    const struct node *next;
    size_t children_left;
    int32_t count;
    struct buffer encoded;
    struct shared_bytes *result; /* empty until the end */
    struct list gaps;
};

struct gap {
    struct list in_walk;
    struct list in_client;
    struct client_conn *client;
    size_t header_at;
    size_t splice;
};

static size_t child_count(const struct node *node, uint64_t view)
{
    return (size_t)view_stat(node, view_version(node, view)).child_count;
}

static struct walk walk_of(const struct reply_key *key, uint64_t view)
{
    size_t children = child_count(key->node, view);
    return (struct walk){.key = *key,
                         .view = view,
                         .next = children > 0 ? view_first_child(key->node, view) : NULL,
                         .children_left = children};
}

/* A list ends at its last child, since any number of deleted ones may follow. */
static const struct node *next_child(const struct node *child, uint64_t view, size_t *left)
{
    return --*left > 0 ? view_next_sibling(child, view) : NULL;
}

/* Siblings' names are mostly alike, so it goes by the first. */
static size_t estimate_list_bytes(const struct walk *walk)
{
    size_t name_bytes = walk->next != NULL ? node_name(walk->next).size : 0;
    return sizeof(int32_t) + walk->children_left * (sizeof(int32_t) + name_bytes);
}

/* The reply cache and the output budget count a buffer's room, used or not. */
static void trim(struct buffer *encoded)
{
    if (encoded->capacity - encoded->size > encoded->size / 8) {
        encoded->data = must_realloc(encoded->data, encoded->size);
        encoded->capacity = encoded->size;
    }
}

/* Returns how many nodes it visited. */
static size_t advance(const struct tree *tree, struct walk *walk, size_t most)
{
    bool lists = walk->key.part == PART_CHILDREN;
    if (walk->encoded.size == 0) {
        size_t bytes = lists ? LESSER(estimate_list_bytes(walk), (size_t)MOST_RESERVED_BYTES) : 0;
        buffer_reserve(&walk->encoded, bytes + bytes / 16);
        put_placeholder(&walk->encoded);
    }
    size_t name_at = node_path(walk->key.node).size + 1;
    size_t visits = 0;
    for (; walk->next != NULL && visits < most; visits++) {
        if (lists)
            put_slice(&walk->encoded, slice_from(node_path(walk->next), name_at));
        walk->next = lists ? next_child(walk->next, walk->view, &walk->children_left)
                           : view_next_below(tree, walk->view, walk->key.node, walk->next);
    }
    if (walk->next == NULL)
        trim(&walk->encoded);
    walk->count += (int32_t)visits;
    store_i32(walk->encoded.data, walk->count);
    return visits;
}

static void count_listing(struct shard *shard, const struct node *node, size_t encoded_bytes,
                          int32_t count)
{
    statistics_count_access(&shard->statistics, path_as_shown(node_path(node)),
                            encoded_bytes - (1 + (size_t)count) * sizeof(int32_t), false);
}

static void share(struct client_conn *client, const struct reply_key *key,
                  struct shared_bytes *encoded)
{
    output_share(&client->output, encoded);
    if (key->part == PART_CHILDREN)
        count_listing(client->shard, key->node, encoded->bytes.size, load_i32(encoded->bytes.data));
}

static struct walk *find_walk(struct shard *shard, const struct reply_key *key)
{
    struct list *link = shard->walks.previous;
    for (int i = 0; i < COMPARED_WALKS && link != &shard->walks; i++, link = link->previous) {
        struct walk *walk = CONTAINER_OF(link, struct walk, in_shard);
        if (reply_keys_equal(&walk->key, key))
            return walk;
    }
    return NULL;
}

static struct walk *put_off(struct shard *shard, const struct walk *begun)
{
    struct walk *walk = must_alloc(sizeof *walk);
    *walk = *begun;
    walk->result = shared_bytes_of(&(struct buffer){0}, &shard->output_account);
    list_init(&walk->gaps);
    list_append(&shard->walks, &walk->in_shard);
    return walk;
}

static void leave_gap(const struct read *read, struct walk *walk)
{
    struct gap *gap = must_alloc(sizeof *gap);
    *gap = (struct gap){.client = read->client,
                        .header_at = read->header_at,
                        .splice = output_leave_gap(&read->client->output, walk->result)};
    list_append(&walk->gaps, &gap->in_walk);
    list_append(&read->client->gaps, &gap->in_client);
}

static void put_few_children(const struct read *read, const struct node *node, int32_t count)
{
    struct shard *shard = read->client->shard;
    struct buffer *out = &read->client->output.own;
    size_t before = out->size;
    put_i32(out, count);
    size_t left = (size_t)count;
    for (const struct node *child = left > 0 ? view_first_child(node, shard->view) : NULL;
         child != NULL; child = next_child(child, shard->view, &left))
        put_slice(out, node_name(child));
    shard->work += (size_t)count;
    count_listing(shard, node, out->size - before, count);
}

void long_read_put(const struct read *read, const struct node *node, enum reply_part part)
{
    struct shard *shard = read->client->shard;
    size_t children = child_count(node, shard->view);
    if (part == PART_CHILDREN && children < FEWEST_SHARED_CHILDREN) {
        put_few_children(read, node, (int32_t)children);
        return;
    }
    struct reply_key key = reply_key_of(node, part, shard->view);
    struct shared_bytes *encoded = reply_cache_find(&shard->replies, &key);
    if (encoded != NULL) {
        share(read->client, &key, encoded);
        return;
    }
    struct walk *earlier = find_walk(shard, &key);
    if (earlier != NULL) {
        leave_gap(read, earlier);
        return;
    }

    struct walk walk = walk_of(&key, shard->view);
    size_t most = shard->output_account.is_tight ? SMALL_WORK : turn_work_left(shard);
    /* A list that cannot be finished is not begun, so that only one is half made at a time. */
    if (children <= most)
        shard->work += advance(shard->tree, &walk, most);
    if (walk.next != NULL) {
        leave_gap(read, put_off(shard, &walk));
        return;
    }
    encoded = shared_bytes_of(&walk.encoded, &shard->output_account);
    reply_cache_add(&shard->replies, &key, encoded);
    share(read->client, &key, encoded);
}

bool long_read_is_costly(struct shard *shard, const struct node *node, enum reply_part part)
{
    size_t children = child_count(node, shard->view);
    if (part == PART_CHILDREN && children <= SMALL_WORK)
        return false;
    struct reply_key key = reply_key_of(node, part, shard->view);
    if (reply_cache_find(&shard->replies, &key) != NULL || find_walk(shard, &key) != NULL)
        return false;
    if (children > SMALL_WORK)
        return true;
    struct walk trial = walk_of(&key, shard->view);
    shard->work += advance(shard->tree, &trial, SMALL_WORK);
    buffer_free(&trial.encoded);
    return trial.next != NULL;
}

size_t long_read_unencoded_bytes(struct shard *shard, const struct node *node)
{
    struct reply_key key = reply_key_of(node, PART_CHILDREN, shard->view);
    if (reply_cache_find(&shard->replies, &key) != NULL || find_walk(shard, &key) != NULL)
        return 0;
    struct walk walk = walk_of(&key, shard->view);
    return estimate_list_bytes(&walk);
}

static void free_gap(struct gap *gap)
{
    list_remove(&gap->in_walk);
    list_remove(&gap->in_client);
    free(gap);
}

static void free_walk(struct walk *walk)
{
    list_remove(&walk->in_shard);
    buffer_free(&walk->encoded);
    shared_bytes_release(walk->result);
    free(walk);
}

static void fill(const struct walk *walk, const struct gap *gap)
{
    struct client_conn *client = gap->client;
    size_t bytes = walk->result->bytes.size;
    client_conn_set_ready(client);
    if (client_conn_backlog_bytes(client) > LIMIT_OUTPUT_BYTES) {
        reply_has_room(client);
        client_conn_close(client, CONN_DROPPED);
        return;
    }
    output_fill_gap(&client->output, gap->splice);
    uint8_t *length = client->output.own.data + gap->header_at;
    store_i32(length, (int32_t)((size_t)load_i32(length) + bytes));
    count_response_size(client->shard, (size_t)load_i32(length));
    if (walk->key.part == PART_CHILDREN)
        count_listing(client->shard, walk->key.node, bytes, walk->count);
}

static void finish(struct shard *shard, struct walk *walk)
{
    shared_bytes_set(walk->result, &walk->encoded);
    LIST_EACH (link, &walk->gaps) {
        struct gap *gap = CONTAINER_OF(link, struct gap, in_walk);
        fill(walk, gap);
        free_gap(gap);
    }
    reply_cache_add(&shard->replies, &walk->key, walk->result);
    walk->result = NULL;
}

bool long_reads_await_budget(const struct shard *shard)
{
    if (!shard->output_account.is_tight)
        return false;
    /* Output with a gap cannot be sent, so where there is much of it waiting would make no room. */
    size_t held_bytes = 0;
    LIST_EACH (link, &shard->walks) {
        LIST_EACH (gap_link, &CONTAINER_OF(link, struct walk, in_shard)->gaps) {
            held_bytes +=
                client_conn_backlog_bytes(CONTAINER_OF(gap_link, struct gap, in_walk)->client);
            if (held_bytes >= shard->output_account.equal_part_bytes / 4)
                return false;
        }
    }
    return true;
}

void long_reads_advance(struct shard *shard)
{
    size_t left = TURN_WORK;
    bool ignores_budget = shard->output_account.is_tight && !long_reads_await_budget(shard);
    LIST_EACH (link, &shard->walks) {
        struct walk *walk = CONTAINER_OF(link, struct walk, in_shard);
        if (!list_is_empty(&walk->gaps)) {
            if (shard->output_account.is_tight && !ignores_budget)
                return;
            size_t visits = advance(shard->tree, walk, left);
            shard->work += visits;
            left -= visits;
            if (walk->next != NULL)
                return;
            finish(shard, walk);
        }
        free_walk(walk);
    }
}

void long_reads_forget(struct client_conn *client)
{
    LIST_EACH (link, &client->gaps)
        free_gap(CONTAINER_OF(link, struct gap, in_client));
}

void long_reads_cancel(struct shard *shard)
{
    LIST_EACH (link, &shard->walks) {
        struct walk *walk = CONTAINER_OF(link, struct walk, in_shard);
        LIST_EACH (gap_link, &walk->gaps) {
            struct gap *gap = CONTAINER_OF(gap_link, struct gap, in_walk);
            client_conn_close(gap->client, CONN_DROPPED);
            free_gap(gap);
        }
        free_walk(walk);
    }
}

uint64_t shard_oldest_view(const struct shard *shard)
{
    if (LIKELY(list_is_empty(&shard->walks)))
        return shard->view;
    return CONTAINER_OF(shard->walks.next, struct walk, in_shard)->view;
}
