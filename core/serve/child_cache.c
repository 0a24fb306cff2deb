#include "core/serve/child_cache.h"

enum {
    FEWEST_CACHED_CHILDREN = 8,
    CACHE_BYTES = 32 << 20
};

/* `node` may be gone: it is only compared. Any change of children moves one of the figures. */
struct cached_list {
    struct table_link by_node;
    struct list by_use;
    uint64_t birth;
    int64_t pzxid;
    int32_t cversion;
    struct shared_bytes *encoded;
};

static void put_children(const struct node *node, int32_t count, uint64_t view, struct buffer *out)
{
    put_i32(out, count);
    for (const struct node *child = view_first_child(node, view); child != NULL;
         child = view_next_sibling(child, view), count--)
        put_slice(out, node_name(child));
    ASSERT(count == 0);
}

static void evict(struct child_cache *cache, struct cached_list *list)
{
    cache->bytes -= sizeof *list + list->encoded->bytes.capacity;
    table_remove(&cache->lists, &list->by_node);
    list_remove(&list->by_use);
    shared_bytes_release(list->encoded);
    free(list);
}

static void evict_down_to(struct child_cache *cache, size_t bytes)
{
    while (cache->bytes > bytes)
        evict(cache, CONTAINER_OF(list_take_first(&cache->by_use), struct cached_list, by_use));
}

size_t child_cache_put(struct child_cache *cache, const struct node *node,
                       const struct zk_stat *stat, uint64_t view, struct output *out)
{
    if (stat->child_count < FEWEST_CACHED_CHILDREN) {
        put_children(node, stat->child_count, view, &out->own);
        return (size_t)stat->child_count;
    }
    uint64_t hash = hash_number((uintptr_t)node);
    struct table_link *link = table_find(&cache->lists, hash);
    struct cached_list *list =
        link != NULL ? CONTAINER_OF(link, struct cached_list, by_node) : NULL;
    if (list != NULL && list->birth == node_birth(node) && list->pzxid == stat->pzxid &&
        list->cversion == stat->cversion) {
        list_remove(&list->by_use);
        list_append(&cache->by_use, &list->by_use);
        output_share(out, list->encoded);
        return 0;
    }

    struct buffer encoded = {0};
    if (list != NULL) {
        buffer_reserve(&encoded, list->encoded->bytes.size + list->encoded->bytes.size / 8);
        evict(cache, list);
    }
    /* Before adding, so that the newest list stays however large it is. */
    evict_down_to(cache, CACHE_BYTES);
    put_children(node, stat->child_count, view, &encoded);
    list = must_alloc(sizeof *list);
    *list = (struct cached_list){.birth = node_birth(node),
                                 .pzxid = stat->pzxid,
                                 .cversion = stat->cversion,
                                 .encoded = shared_bytes_of(&encoded)};
    table_insert(&cache->lists, &list->by_node, hash);
    list_append(&cache->by_use, &list->by_use);
    cache->bytes += sizeof *list + list->encoded->bytes.capacity;
    output_share(out, list->encoded);
    return (size_t)stat->child_count;
}

void child_cache_empty(struct child_cache *cache)
{
    evict_down_to(cache, 0);
    table_free(&cache->lists);
}
