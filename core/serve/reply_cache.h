/* reply_cache.h: child lists and large values, encoded once per change for all who ask for them.
 *
 * Thread: its reactor's. Empty it when the tree is replaced. */
#pragma once

#include "core/base/list.h"
#include "core/base/table.h"
#include "core/tree/view.h"
#include "core/wire/output.h"

enum reply_part {
    PART_CHILDREN,
    PART_DATA,
    PART_DESCENDANT_COUNT,
};

/* `node` may be gone: it is only compared. Any change of the part moves one of the figures. */
struct reply_key {
    const struct node *node;
    enum reply_part part;
    uint64_t birth;
    int64_t zxid;
    uint64_t version;
};

/* Zero it and list_init its list. */
struct reply_cache {
    struct table parts;
    struct list by_use;
    size_t bytes;
};

struct reply_key reply_key_of(const struct node *node, enum reply_part part, uint64_t view);
bool reply_keys_equal(const struct reply_key *a, const struct reply_key *b);

/* NULL if it is not there. The cache keeps the reference. */
struct shared_bytes *reply_cache_find(struct reply_cache *cache, const struct reply_key *key);
/* Takes over one reference, and replaces what it has for that part of that node. */
void reply_cache_add(struct reply_cache *cache, const struct reply_key *key,
                     struct shared_bytes *encoded);
void reply_cache_empty(struct reply_cache *cache);
