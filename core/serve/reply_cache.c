#include "core/serve/reply_cache.h"

enum {
    CACHE_BYTES = 32 << 20
};

struct cached_part {
    struct table_link by_node;
    struct list by_use;
    struct reply_key key;
    struct shared_bytes *encoded;
};

struct reply_key reply_key_of(const struct node *node, enum reply_part part, uint64_t view)
{
    const struct node_version *version = view_version(node, view);
    struct zk_stat stat = view_stat(node, version);
    struct reply_key key = {.node = node, .part = part, .birth = node_birth(node)};
    if (part == PART_CHILDREN) {
        key.zxid = stat.pzxid;
        key.version = (uint32_t)stat.cversion;
    } else if (part == PART_DATA) {
        /* By address too, since the membership is set without a transaction. */
        key.zxid = stat.mzxid;
        key.version = (uintptr_t)version_data(version).data;
    } else {
        key.version = view;
    }
    return key;
}

bool reply_keys_equal(const struct reply_key *a, const struct reply_key *b)
{
    return a->node == b->node && a->part == b->part && a->birth == b->birth && a->zxid == b->zxid &&
           a->version == b->version;
}

static uint64_t hash_of(const struct reply_key *key)
{
    return hash_number((uintptr_t)key->node + key->part);
}

static struct cached_part *find_part(const struct reply_cache *cache, const struct reply_key *key)
{
    struct table_link *link = table_find(&cache->parts, hash_of(key));
    return link != NULL ? CONTAINER_OF(link, struct cached_part, by_node) : NULL;
}

static void evict(struct reply_cache *cache, struct cached_part *part)
{
    cache->bytes -= sizeof *part + part->encoded->bytes.capacity;
    table_remove(&cache->parts, &part->by_node);
    list_remove(&part->by_use);
    shared_bytes_release(part->encoded);
    free(part);
}

static void evict_down_to(struct reply_cache *cache, size_t bytes)
{
    while (cache->bytes > bytes)
        evict(cache, CONTAINER_OF(list_take_first(&cache->by_use), struct cached_part, by_use));
}

struct shared_bytes *reply_cache_find(struct reply_cache *cache, const struct reply_key *key)
{
    struct cached_part *part = find_part(cache, key);
    if (part == NULL || !reply_keys_equal(&part->key, key))
        return NULL;
    list_remove(&part->by_use);
    list_append(&cache->by_use, &part->by_use);
    return part->encoded;
}

void reply_cache_add(struct reply_cache *cache, const struct reply_key *key,
                     struct shared_bytes *encoded)
{
    struct cached_part *part = find_part(cache, key);
    if (part != NULL)
        evict(cache, part);
    /* Before adding, so that the newest stays however large it is. */
    evict_down_to(cache, CACHE_BYTES);
    part = must_alloc(sizeof *part);
    *part = (struct cached_part){.key = *key, .encoded = encoded};
    table_insert(&cache->parts, &part->by_node, hash_of(key));
    list_append(&cache->by_use, &part->by_use);
    cache->bytes += sizeof *part + encoded->bytes.capacity;
}

void reply_cache_empty(struct reply_cache *cache)
{
    evict_down_to(cache, 0);
    table_free(&cache->parts);
}
