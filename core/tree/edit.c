#include "core/tree/edit.h"

#include "core/tree/acl_table.h"
#include "core/tree/digest.h"
#include "core/tree/node_list.h"
#include "core/tree/quota.h"
#include "core/tree/reclaim.h"
#include "core/tree/version_index.h"

enum owner_kind owner_kind_of(struct tree_options options, int64_t owner)
{
    if (owner == 0)
        return OWNER_NONE;
    if (owner == CONTAINER_OWNER)
        return OWNER_CONTAINER;
    bool marked = options.emulate_353_ttl ? owner < 0 : (owner & TTL_OWNER_MARK) == TTL_OWNER_MARK;
    return options.extended_types && marked ? OWNER_TTL : OWNER_SESSION;
}

/* The index holds the latest life of each path, which is the only one that can be living. */
struct node_place edit_locate_hash(const struct tree *tree, struct slice path, uint64_t hash)
{
    struct node *latest = path.size == 0 ? tree->root : index_find(tree->nodes, path, hash);
    return (struct node_place){path, hash, latest};
}

struct node_place edit_locate(const struct tree *tree, struct slice path)
{
    path = path_as_stored(path);
    return edit_locate_hash(tree, path, index_hash(path));
}

struct node *edit_find(const struct tree *tree, struct slice path)
{
    return node_if_living(edit_locate(tree, path).latest);
}

struct node *edit_find_hash(const struct tree *tree, struct slice path, uint64_t hash)
{
    return node_if_living(edit_locate_hash(tree, path, hash).latest);
}

static inline bool stat_has_changes(const struct stored_stat *stat)
{
    return stat->mzxid != stat->czxid || stat->pzxid != stat->czxid ||
           stat->mtime_ms != stat->ctime_ms ||
           (stat->version | stat->cversion | stat->aversion | stat->child_count) != 0;
}

static inline void version_set_stat(struct node_version *version, const struct stored_stat *stat)
{
    struct version_changes *changes = version_changes(version);
    changes->mzxid = stat->mzxid;
    changes->pzxid = stat->pzxid;
    changes->mtime_ms = stat->mtime_ms;
    changes->version = stat->version;
    changes->cversion = stat->cversion;
    changes->aversion = stat->aversion;
    changes->child_count = stat->child_count;
}

/* `stat` is NULL for the first version of a node, if it has no changes. */
static inline struct node_version *
version_allocate(struct tree *tree, const struct stored_stat *stat, int32_t data_bytes)
{
    size_t room = data_bytes > INLINE_DATA_BYTES ? sizeof(struct shared_data *)
                                                 : (size_t)GREATER(data_bytes, 0);
    size_t header = stat != NULL ? sizeof(struct node_version) + sizeof(struct version_changes)
                                 : offsetof(struct node_version, rest);
    struct node_version *version =
        prefetched_alloc(&tree->memory, GREATER(header + room, sizeof *version));
    *version = (struct node_version){
        .sequence = tree->sequence, .has_changes = stat != NULL, .data_bytes = data_bytes};
    if (stat != NULL) {
        version_changes(version)->older = NULL;
        version_set_stat(version, stat);
    }
    return version;
}

static inline struct node_version *
version_with_data(struct tree *tree, const struct stored_stat *stat, struct slice data)
{
    struct node_version *version =
        version_allocate(tree, stat, slice_is_null(data) ? -1 : (int32_t)data.size);
    if (data.size <= INLINE_DATA_BYTES) {
        slice_copy(version_data_room(version), data);
        return version;
    }
    struct shared_data *shared = must_alloc(sizeof *shared + data.size);
    shared->references = 1;
    slice_copy(shared->bytes, data);
    memcpy(version_data_room(version), &shared, sizeof shared);
    return version;
}

static struct node_version *version_with_data_of(struct tree *tree, const struct stored_stat *stat,
                                                 const struct node_version *old)
{
    struct node_version *version = version_allocate(tree, stat, old->data_bytes);
    struct shared_data *shared = version_shared_data(old);
    if (shared == NULL) {
        slice_copy(version_data_room(version), version_data(old));
        return version;
    }
    shared->references++;
    memcpy(version_data_room(version), &shared, sizeof shared);
    return version;
}

/* Adds the node's newest version to the digest and the totals, or with -1 takes it out. */
static inline void count_version(struct tree *tree, const struct node *node, int64_t sign)
{
    const struct node_version *version = node->newest;
    if (UNLIKELY(node->is_session)) {
        tree->totals.sessions += node_stat(node).version >= 0 ? sign : 0;
        return;
    }
    tree->totals.data_bytes += sign * GREATER(version->data_bytes, 0);
    tree->digest += (uint64_t)sign * version->sums.digest_share;
}

static struct node_sums sums_of(const struct node *node, uint32_t content_crc,
                                const struct stored_stat *stat)
{
    return (struct node_sums){content_crc,
                              digest_share(node_path(node), content_crc, stat, node_owner(node))};
}

static void give_lifetime(struct node *node, uint64_t died, struct node *predecessor)
{
    struct lifetime *lifetime = must_alloc(sizeof *lifetime);
    *lifetime = (struct lifetime){node_birth(node), died, predecessor};
    STORE_RELEASE(node->life, (uintptr_t)lifetime);
}

static void count_node(struct tree *tree, const struct node *node, int64_t sign)
{
    count_version(tree, node, sign);
    if (node->is_session)
        return;
    struct slice path = node_path(node);
    tree->totals.nodes += sign;
    tree->totals.data_bytes += sign * (int64_t)path.size;
    if (node->is_ephemeral)
        tree->totals.ephemerals += sign;
    if (!path_is_ascii(path))
        tree->unportable_paths += sign;
    if (quota_is_limits_path(path))
        tree->quota_count += sign;
}

static struct node *node_create(struct tree *tree, struct slice path,
                                const struct node_content *content)
{
    size_t bytes = content->owner != 0 ? ownership_offset(path.size) + sizeof(struct ownership)
                                       : offsetof(struct node, path) + path.size;
    struct node *node = prefetched_alloc(&tree->memory, GREATER(bytes, sizeof *node));
    *node = (struct node){.life = tree->sequence << 1 | 1,
                          .czxid = content->stat.czxid,
                          .ctime_ms = content->stat.ctime_ms,
                          .path_bytes = path.size,
                          .has_owner = content->owner != 0,
                          .is_ephemeral =
                              owner_kind_of(tree->options, content->owner) == OWNER_SESSION};
    slice_copy(node->path, path);
    if (node->has_owner)
        node_ownership(node)->owner = content->owner;
    node->newest = version_with_data(tree, stat_has_changes(&content->stat) ? &content->stat : NULL,
                                     content->data);
    node->newest->sums = content->sums != NULL
                             ? *content->sums
                             : sums_of(node, digest_content(path, content->data), &content->stat);
    node->newest->acl = acl_retain(content->acl);
    return node;
}

static void enter_in_index(struct tree *tree, struct index *index, struct node *node,
                           const struct node_place *place)
{
    count_node(tree, node, 1);
    if (tree->defers_indexing && !node->is_session) {
        index_defer(index, node, place->hash);
        return;
    }
    /* Only a shared tree keeps dead nodes, which readers must find from the first moment. */
    if (place->latest != NULL) {
        give_lifetime(node, STILL_ALIVE, place->latest);
        place->latest->newest->next_life = node;
    }
    ASSERT(index_set(index, node, place->hash) == place->latest);
}

static struct node *find_or_add_session(struct tree *tree, int64_t id)
{
    struct node_place place = {.path = slice_of(&id, sizeof id)};
    place.hash = index_hash(place.path);
    place.latest = index_find(tree->sessions, place.path, place.hash);
    if (node_if_living(place.latest) != NULL)
        return place.latest;
    struct node_content content = {.stat.version = SESSION_NOT_OPEN};
    struct node *session = node_create(tree, place.path, &content);
    session->is_session = true;
    enter_in_index(tree, tree->sessions, session, &place);
    node_list_add(&tree->first_session, session, NODE_LIST_SIBLINGS);
    return session;
}

struct node *edit_insert(struct tree *tree, struct node *parent, const struct node_place *place,
                         const struct node_content *content)
{
    struct node *node = node_create(tree, place->path, content);
    enter_in_index(tree, tree->nodes, node, place);
    if (parent != NULL)
        node_list_add(&parent->first_child, node, NODE_LIST_SIBLINGS);
    else
        tree->root = node;

    if (node->is_ephemeral)
        node_list_add(&find_or_add_session(tree, content->owner)->first_child, node,
                      NODE_LIST_OWNED);
    else if (node->has_owner)
        node_list_add(&tree->first_reapable, node, NODE_LIST_OWNED);
    return node;
}

void edit_update(struct tree *tree, struct node *node, const struct stored_stat *stat,
                 const struct slice *data, struct acl *acl, const struct node_sums *sums)
{
    struct node_version *old = node->newest;
    struct node_sums next;
    if (data == NULL)
        next = sums != NULL ? (struct node_sums){old->sums.content_crc, sums->digest_share}
                            : sums_of(node, old->sums.content_crc, stat);
    else
        next = sums != NULL ? *sums : sums_of(node, digest_content(node_path(node), *data), stat);
    count_version(tree, node, -1);
    if (!tree->shared && data == NULL && acl == NULL && old->has_changes) {
        version_set_stat(old, stat);
        old->sums = next;
        count_version(tree, node, 1);
        return;
    }
    struct node_version *version =
        data != NULL ? version_with_data(tree, stat, *data) : version_with_data_of(tree, stat, old);
    version->sums = next;
    version->acl = acl_retain(acl != NULL ? acl : old->acl);
    version_publish(tree, node, version);
    count_version(tree, node, 1);
    reclaim_later(tree, (struct garbage){tree->sequence, node, old, version});
}

void edit_count_child(struct tree *tree, struct node *parent)
{
    ASSERT(!tree->shared);
    /* The count is no part of the digest. */
    if (parent->newest->has_changes) {
        version_changes(parent->newest)->child_count++;
        return;
    }
    struct stored_stat stat = node_stat(parent);
    stat.child_count++;
    edit_update(tree, parent, &stat, NULL, NULL, &parent->newest->sums);
}

void edit_remove(struct tree *tree, struct node *node)
{
    count_node(tree, node, -1);
    struct lifetime *lifetime = lifetime_in(node->life);
    if (lifetime != NULL)
        STORE_RELEASE(lifetime->died, tree->sequence);
    else
        give_lifetime(node, tree->sequence, NULL);
    reclaim_later(tree, (struct garbage){.sequence = tree->sequence, .node = node});
}

void edit_open_session(struct tree *tree, int64_t id, int32_t timeout_ms)
{
    struct stored_stat stat = {.version = GREATER(timeout_ms, 0)};
    edit_update(tree, find_or_add_session(tree, id), &stat, NULL, NULL, NULL);
}
