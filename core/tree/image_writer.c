#include "core/tree/image.h"

#include "core/tree/node.h"

enum {
    NODE_FIXED_BYTES = 2 * 4 + 8 + 60
};

struct image_writer {
    const struct pinned_state *pinned;
    struct tree_reader *reader;
    bool began;
    /* Both are visible at the pin, so they outlast the sections. */
    const struct node *next_session;
    const struct node *next_node;
};

struct image_writer *image_writer_open(struct tree_pin *pin)
{
    struct image_writer *writer = must_zalloc(sizeof *writer);
    writer->pinned = tree_pin_state(pin);
    writer->reader = tree_reader_open(writer->pinned->tree);
    return writer;
}

void image_writer_close(struct image_writer *writer)
{
    tree_reader_close(writer->reader);
    free(writer);
}

/* The list as it is now, which has all that the pinned nodes use. Loading drops the rest. */
static void put_acls(const struct tree *tree, struct buffer *out)
{
    size_t count_at = put_placeholder(out);
    int32_t count = 0;
    for (const struct acl *acl = LOAD_ACQUIRE(tree->first_acl); acl != NULL;
         acl = LOAD_ACQUIRE(acl->next)) {
        if (acl->key == OPEN_ACL_KEY)
            continue;
        put_i64(out, acl->key);
        buffer_append(out, acl_bytes(acl));
        count++;
    }
    store_i32(out->data + count_at, count);
}

static void put_session(const struct node *session, uint64_t view, struct buffer *out)
{
    int32_t timeout_ms = session_timeout_ms(session, view);
    if (timeout_ms == SESSION_NOT_OPEN)
        return;
    put_i64(out, session_id(session));
    put_i32(out, timeout_ms);
}

static void put_node(const struct node *node, uint64_t view, struct buffer *out)
{
    const struct node_version *version = view_version(node, view);
    struct slice data = version_data(version);
    struct stored_stat stat = version_stat(node, version);
    uint8_t *at = buffer_extend(out, NODE_FIXED_BYTES + node->path_bytes + data.size);
    at = store_slice(at, node_path(node));
    at = store_slice(at, data);
    at = store_i64(at, version->acl->key);
    at = store_i64(at, stat.czxid);
    at = store_i64(at, stat.mzxid);
    at = store_i64(at, stat.ctime_ms);
    at = store_i64(at, stat.mtime_ms);
    at = store_i32(at, stat.version);
    at = store_i32(at, stat.cversion);
    at = store_i32(at, stat.aversion);
    at = store_i64(at, node_owner(node));
    store_i64(at, stat.pzxid);
}

static bool put_next(struct image_writer *writer, struct buffer *out)
{
    const struct tree *tree = writer->pinned->tree;
    uint64_t view = writer->pinned->view;
    if (!writer->began) {
        put_i32(out, (int32_t)writer->pinned->totals.sessions);
        writer->next_session = view_first_session(tree, view);
        writer->next_node = tree->root;
        writer->began = true;
    } else if (writer->next_session != NULL) {
        put_session(writer->next_session, view, out);
        writer->next_session = view_next_sibling(writer->next_session, view);
    } else if (writer->next_node != NULL) {
        if (writer->next_node == tree->root)
            put_acls(tree, out);
        put_node(writer->next_node, view, out);
        writer->next_node = view_next_below(tree, view, tree->root, writer->next_node);
    } else {
        put_text(out, "/");
        return false;
    }
    return true;
}

bool image_writer_next(struct image_writer *writer, struct buffer *out, size_t bytes)
{
    size_t start = out->size;
    bool more;
    tree_reader_enter(writer->reader);
    do
        more = put_next(writer, out);
    while (more && out->size - start < bytes);
    tree_reader_leave(writer->reader);
    return more;
}
