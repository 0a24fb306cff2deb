#include "storage/subtree/filter.h"

#include "core/base/list.h"
#include "core/tree/node.h"
#include "core/tree/path.h"

enum {
    BATCH_BYTES = 256 << 10,
    /* A long search that finds nothing still shows progress, and learns that its reader has gone.
     */
    BATCH_ITEMS = 16 << 10,
};

struct owner {
    struct table_link by_session;
    struct list nodes;
};

struct ephemeral {
    struct table_link by_path;
    struct list link;
    struct owner *owner;
    size_t path_bytes;
    uint8_t path[];
};

static struct owner *find_owner(const struct subtree_filter *filter, int64_t session)
{
    struct table_link *link = table_find(&filter->owners, hash_number((uint64_t)session));
    return link != NULL ? CONTAINER_OF(link, struct owner, by_session) : NULL;
}

static void forget_ephemeral(struct subtree_filter *filter, struct slice path)
{
    struct table_link *link =
        filter->ephemerals.count > 0 ? table_find(&filter->ephemerals, hash_bytes(path)) : NULL;
    for (; link != NULL; link = table_find_next(link)) {
        struct ephemeral *node = CONTAINER_OF(link, struct ephemeral, by_path);
        if (!slice_equal(slice_of(node->path, node->path_bytes), path))
            continue;
        table_remove(&filter->ephemerals, link);
        list_remove(&node->link);
        if (list_is_empty(&node->owner->nodes)) {
            table_remove(&filter->owners, &node->owner->by_session);
            free(node->owner);
        }
        free(node);
        return;
    }
}

static void add_ephemeral(struct subtree_filter *filter, struct slice path, int64_t session)
{
    struct owner *owner = find_owner(filter, session);
    if (owner == NULL) {
        owner = must_alloc(sizeof *owner);
        list_init(&owner->nodes);
        table_insert(&filter->owners, &owner->by_session, hash_number((uint64_t)session));
    }
    struct ephemeral *node = must_alloc(sizeof *node + path.size);
    node->owner = owner;
    node->path_bytes = path.size;
    slice_copy(node->path, path);
    list_append(&owner->nodes, &node->link);
    table_insert(&filter->ephemerals, &node->by_path, hash_bytes(path));
}

static bool is_wanted(const struct subtree_filter *filter, struct slice path)
{
    return path_is_within(path, filter->query->top) &&
           (filter->output == OUTPUT_CHANGES || !path_is_within(path, slice_text(SYSTEM_PATH)));
}

void filter_follow_owner(struct subtree_filter *filter, struct slice path, int64_t owner)
{
    if (owner_kind_of(filter->options, owner) == OWNER_SESSION && is_wanted(filter, path))
        add_ephemeral(filter, path, owner);
}

void filter_put(struct subtree_filter *filter, struct subtree_record record)
{
    size_t length_at = put_placeholder(&filter->unsent);
    put_subtree_record(&filter->unsent, &record);
    put_length_at(&filter->unsent, length_at);
}

void filter_node(struct subtree_filter *filter, struct subtree_node node, int64_t owner)
{
    static const enum node_kind kinds[] = {[OWNER_NONE] = KIND_PERSISTENT,
                                           [OWNER_SESSION] = KIND_EPHEMERAL,
                                           [OWNER_CONTAINER] = KIND_CONTAINER,
                                           [OWNER_TTL] = KIND_TTL};
    filter->items_read++;
    if (filter->output != OUTPUT_STATE || !is_wanted(filter, node.path))
        return;
    node.kind = kinds[owner_kind_of(filter->options, owner)];
    node.owner = node.kind == KIND_EPHEMERAL ? owner : 0;
    node.ttl_ms = node.kind == KIND_TTL ? owner & LONGEST_TTL_MS : 0;
    filter_put(filter, (struct subtree_record){.type = SUBTREE_NODE, .node = node});
}

static enum node_kind kind_created(const struct txn_op *op)
{
    if (op->type == OP_CREATE_CONTAINER)
        return KIND_CONTAINER;
    if (op->type == OP_CREATE_TTL)
        return KIND_TTL;
    return op->ephemeral ? KIND_EPHEMERAL : KIND_PERSISTENT;
}

static void put_change(struct subtree_filter *filter, const struct txn_header *header,
                       const struct txn_op *op)
{
    bool with_content = filter->output == OUTPUT_STATE;
    if (!with_content && filter->output != OUTPUT_CHANGES)
        return;
    filter_put(filter, (struct subtree_record){
                           .type = SUBTREE_CHANGE,
                           .op = op->type,
                           .session = header->session,
                           .to = {header->zxid, header->time_ms},
                           .data_bytes = (int32_t)op->data.size,
                           .node = {.path = op->path,
                                    .data = with_content ? op->data : SLICE_NULL,
                                    .acl = with_content ? op->acl : SLICE_NULL,
                                    .kind = kind_created(op),
                                    .owner = op->ephemeral ? header->session : 0,
                                    .ttl_ms = op->ttl_ms & LONGEST_TTL_MS,
                                    .version = op->version},
                       });
}

static void take_op(struct subtree_filter *filter, const struct txn_header *header,
                    const struct txn_op *op)
{
    if (slice_is_null(op->path) || op->type == OP_CHECK || !is_wanted(filter, op->path))
        return;
    put_change(filter, header, op);
    int32_t event = opcode_info_of(op->type)->event;
    if (event == WATCH_EVENT_CREATED || event == WATCH_EVENT_DELETED ||
        op->type == OP_CLOSE_SESSION)
        forget_ephemeral(filter, op->path);
    if (event != WATCH_EVENT_CREATED)
        return;
    if (op->ephemeral)
        add_ephemeral(filter, op->path, header->session);
    struct slice parent = path_as_shown(path_parent(op->path));
    if ((filter->output == OUTPUT_STATE || filter->output == OUTPUT_SEQUENCES) &&
        is_wanted(filter, parent))
        filter_put(filter, (struct subtree_record){
                               .type = SUBTREE_SEQUENCE,
                               .node = {.path = parent, .next_sequence = op->parent_cversion}});
}

static void take_session_end(struct subtree_filter *filter, const struct txn *txn)
{
    struct txn_op removal = {.type = OP_CLOSE_SESSION};
    struct reader paths = reader_of(txn->op.items);
    for (int32_t i = 0; i < txn->op.item_count; i++) {
        removal.path = reader_slice(&paths);
        take_op(filter, &txn->header, &removal);
    }
    for (struct owner *owner; (owner = find_owner(filter, txn->header.session)) != NULL;) {
        const struct ephemeral *node = CONTAINER_OF(owner->nodes.next, struct ephemeral, link);
        removal.path = slice_of(node->path, node->path_bytes);
        put_change(filter, &txn->header, &removal);
        forget_ephemeral(filter, removal.path);
    }
}

void filter_txn(struct subtree_filter *filter, const struct txn *txn)
{
    filter->items_read++;
    if (txn->op.type == OP_CLOSE_SESSION) {
        take_session_end(filter, txn);
    } else if (txn->op.type != OP_MULTI) {
        take_op(filter, &txn->header, &txn->op);
    } else if (txn->op.error == ZK_OK) {
        struct reader parts = reader_of(txn->op.items);
        for (int32_t i = 0; i < txn->op.item_count; i++) {
            struct txn_op part = txn_next_part(&parts);
            take_op(filter, &txn->header, &part);
        }
    }
}

bool filter_has_batch(const struct subtree_filter *filter)
{
    return filter->unsent.size >= BATCH_BYTES ||
           filter->items_read - filter->items_reported >= BATCH_ITEMS;
}

static void send_all(struct subtree_filter *filter)
{
    const struct subtree_query *query = filter->query;
    if (!filter->abandoned)
        filter->abandoned = !query->sink(query->context, buffer_slice(&filter->unsent));
    filter->unsent.size = 0;
}

bool filter_send(struct subtree_filter *filter)
{
    if (filter_has_batch(filter)) {
        filter->items_reported = filter->items_read;
        filter_put(filter, (struct subtree_record){.type = SUBTREE_PROGRESS,
                                                   .items_read = filter->items_read});
        send_all(filter);
    }
    return !filter->abandoned;
}

static void free_ephemeral(struct table_link *link)
{
    free(CONTAINER_OF(link, struct ephemeral, by_path));
}

static void free_owner(struct table_link *link)
{
    free(CONTAINER_OF(link, struct owner, by_session));
}

static void forget_all(struct subtree_filter *filter)
{
    table_drain(&filter->ephemerals, free_ephemeral);
    table_drain(&filter->owners, free_owner);
    filter->ephemerals = filter->owners = (struct table){0};
}

void filter_restart(struct subtree_filter *filter)
{
    forget_all(filter);
    filter->unsent.size = 0;
    filter_put(filter, (struct subtree_record){.type = SUBTREE_RESTART});
}

void filter_end(struct subtree_filter *filter, struct subtree_record last)
{
    filter_put(filter, last);
    send_all(filter);
    forget_all(filter);
    buffer_free(&filter->unsent);
}
