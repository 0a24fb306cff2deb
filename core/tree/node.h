/* node.h: how the tree lies in memory. For core/tree and core/txn only.
 *
 * Thread: the writer changes links with release stores and readers follow them with acquire loads.
 * All else that a reader can reach is immutable. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/list.h"
#include "core/base/prefetched_alloc.h"
#include "core/base/table.h"
#include "core/concurrent/ck.h"
#include "core/tree/index.h"
#include "core/tree/view.h"

#define STILL_ALIVE UINT64_MAX
#define CONTAINER_OWNER INT64_MIN
#define TTL_OWNER_MARK ((int64_t)0xff00000000000000U)
#define LONGEST_TTL_MS ((INT64_C(1) << 40) - 1)

enum {
    OPEN_ACL_KEY = -1,
    INLINE_DATA_BYTES = 256,
    SESSION_NOT_OPEN = -1
};

/* Interned: equal lists are one object. */
struct acl {
    struct table_link by_content;
    struct acl *next;
    struct acl **previous;
    int64_t key; /* its name in images */
    size_t references;
    size_t size;
    uint8_t bytes[];
};

struct stored_stat {
    int64_t czxid;
    int64_t mzxid;
    int64_t pzxid;
    int64_t ctime_ms;
    int64_t mtime_ms;
    int32_t version;  /* a session keeps its timeout here */
    int32_t cversion; /* counts creations only */
    int32_t aversion;
    int32_t child_count;
};

/* Data past INLINE_DATA_BYTES, shared by versions so that a new child does not copy it. */
struct shared_data {
    size_t references;
    uint8_t bytes[];
};

/* What the version of a node that has never changed need not store. */
struct version_changes {
    struct node_version *older;
    int64_t mzxid;
    int64_t pzxid;
    int64_t mtime_ms;
    int32_t version;
    int32_t cversion;
    int32_t aversion;
    int32_t child_count;
};

struct node_sums {
    uint32_t content_crc; /* of path and data, so that a new Stat is cheap to digest */
    uint32_t digest_share;
};

struct node_version {
    uint64_t sequence : 63;
    uint64_t has_changes : 1;
    struct acl *acl;
    union {
        struct node_sums sums;  /* the writer's alone, and in a node's newest version */
        struct node *next_life; /* once the node is another's predecessor */
        uintptr_t index;        /* once the version is replaced: see version_index.h */
    };
    int32_t data_bytes; /* -1 for null */
    uint8_t rest[]; /* any version_changes, aligned; then the data, or a pointer to shared_data */
};

struct node_links {
    struct node *next;
    struct node **previous;
};

/* Follows the path of a node that has an owner. */
struct ownership {
    struct node_links owned;
    int64_t owner;
};

/* A node is in its lists from before `born` until no view is below `died`. */
struct lifetime {
    uint64_t born;
    uint64_t died;
    struct node *predecessor; /* the path's life before this one, while a view may see it */
};

/* One life of a path. */
struct node {
    struct node_version *newest;
    /* Twice its birth plus one, or once it has died or has a predecessor, its lifetime's address.
     */
    uint64_t life;
    struct node *first_child; /* a session's is the first node it owns */
    struct node_links siblings;
    int64_t czxid;
    int64_t ctime_ms;
    uint32_t path_bytes : 29;
    uint32_t has_owner : 1;
    uint32_t is_ephemeral : 1;
    uint32_t is_session : 1;
    uint8_t path[];
};

/* What a change made invisible from `sequence` on: a version, or with NULL the node itself. */
struct garbage {
    uint64_t sequence;
    struct node *node;
    struct node_version *version;
    struct node_version *successor; /* NULL once it may itself be gone */
};

struct garbage_queue {
    struct buffer items;
    size_t taken_bytes;
};

struct tree_pin {
    struct pinned_state state;
    struct list link;
    bool released;
};

struct tree {
    /* Readers load these, and nothing writes their cache line per transaction. */
    struct tree_options options;
    struct rcu *rcu;
    struct index *nodes;
    struct index *sessions;
    struct node *root;

    CACHE_ALIGNED struct node *first_session;
    struct node *first_reapable;
    struct acl *first_acl;

    CACHE_ALIGNED uint64_t sequence;
    int64_t zxid;
    uint64_t digest;
    struct tree_totals totals;
    int64_t unportable_paths;
    int64_t quota_count;
    bool shared;
    bool defers_indexing;

    struct table quota_refusals;
    struct table acls;
    struct acl *open_acl;
    int64_t last_acl_key;

    struct list pins;
    struct garbage_queue fresh;
    struct garbage_queue held;     /* for a pin */
    struct garbage_queue released; /* was held, and is to be judged again */
    struct table dead_runs;
    struct prefetched_alloc memory;
    struct buffer scratch_path;
    uint64_t quota_hashed_bytes; /* the work of finding quotas */
};

enum owner_kind {
    OWNER_NONE,
    OWNER_SESSION,
    OWNER_CONTAINER,
    OWNER_TTL
};

enum owner_kind owner_kind_of(struct tree_options options, int64_t owner);

/* NULL if the word holds only a birth. */
static inline struct lifetime *lifetime_in(uint64_t life)
{
    return (life & 1) == 0 ? (struct lifetime *)(uintptr_t)life : NULL;
}

static inline uint64_t node_death(const struct node *node)
{
    const struct lifetime *lifetime = lifetime_in(LOAD_ACQUIRE(node->life));
    return lifetime != NULL ? LOAD_ACQUIRE(lifetime->died) : STILL_ALIVE;
}

static inline struct node *node_predecessor(const struct node *node)
{
    const struct lifetime *lifetime = lifetime_in(LOAD_ACQUIRE(node->life));
    return lifetime != NULL ? LOAD_ACQUIRE(lifetime->predecessor) : NULL;
}

static inline bool node_is_visible(const struct node *node, uint64_t view)
{
    uint64_t life = LOAD_ACQUIRE(node->life);
    const struct lifetime *lifetime = lifetime_in(life);
    if (LIKELY(lifetime == NULL))
        return life >> 1 <= view;
    return lifetime->born <= view && view < LOAD_ACQUIRE(lifetime->died);
}

/* See node_list.h. No node dies at 0, since a transaction first moves the sequence number. */
static inline bool node_is_marker(const struct node *node)
{
    return node_death(node) == 0;
}

static inline size_t ownership_offset(size_t path_bytes)
{
    size_t alignment = __alignof__(struct ownership);
    return (offsetof(struct node, path) + path_bytes + alignment - 1) / alignment * alignment;
}

static inline struct ownership *node_ownership(const struct node *node)
{
    ASSERT(node->has_owner);
    return (struct ownership *)((char *)node + ownership_offset(node->path_bytes));
}

static inline int64_t node_owner(const struct node *node)
{
    return node->has_owner ? node_ownership(node)->owner : 0;
}

static inline struct stored_stat stat_of_new_node(int64_t zxid, int64_t time_ms)
{
    struct stored_stat stat = {zxid, zxid, zxid, time_ms, time_ms, 0, 0, 0, 0};
    return stat;
}

/* Only if it `has_changes`. */
static inline struct version_changes *version_changes(const struct node_version *version)
{
    return (struct version_changes *)(version + 1);
}

static inline struct node_version *version_older(const struct node_version *version)
{
    return version->has_changes ? LOAD_ACQUIRE(version_changes(version)->older) : NULL;
}

static inline struct stored_stat version_stat(const struct node *node,
                                              const struct node_version *version)
{
    if (!version->has_changes)
        return stat_of_new_node(node->czxid, node->ctime_ms);
    const struct version_changes *c = version_changes(version);
    struct stored_stat stat = {node->czxid, c->mzxid,    c->pzxid,    node->ctime_ms, c->mtime_ms,
                               c->version,  c->cversion, c->aversion, c->child_count};
    return stat;
}

static inline struct stored_stat node_stat(const struct node *node)
{
    return version_stat(node, node->newest);
}

static inline uint8_t *version_data_room(const struct node_version *version)
{
    return version->has_changes ? (uint8_t *)(version_changes(version) + 1)
                                : (uint8_t *)version->rest;
}

static inline struct shared_data *version_shared_data(const struct node_version *version)
{
    struct shared_data *shared = NULL;
    if (version->data_bytes > INLINE_DATA_BYTES)
        memcpy(&shared, version_data_room(version), sizeof shared);
    return shared;
}

/* All but the data. */
static inline void version_prefetch(const struct node_version *version)
{
    __builtin_prefetch(version);
    __builtin_prefetch((const char *)(version_changes(version) + 1) - 1);
}

static inline struct slice acl_bytes(const struct acl *acl)
{
    return slice_of(acl->bytes, acl->size);
}
