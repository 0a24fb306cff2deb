#include "tools/paddock/history/subtree.h"

#include "core/acl/access.h"
#include "core/tree/path.h"
#include "core/wire/protocol.h"

static void append_replacing(struct buffer *out, struct slice bytes, uint8_t from, uint8_t to)
{
    uint8_t *copy = buffer_extend(out, bytes.size);
    for (size_t i = 0; i < bytes.size; i++)
        copy[i] = bytes.data[i] == from ? to : bytes.data[i];
}

void put_path_key(struct buffer *out, struct slice path)
{
    size_t length_at = put_placeholder(out);
    append_replacing(out, path_as_stored(path), '/', 0);
    put_length_at(out, length_at);
}

void put_subtree_entry(struct buffer *out, struct slice key, int64_t line, struct subtree_node node)
{
    if (slice_is_null(key))
        put_path_key(out, node.path);
    else
        put_slice(out, key);
    put_i64(out, line);
    node.path = SLICE_NULL;
    put_subtree_node(out, &node);
}

void subtree_free(struct subtree *subtree)
{
    free(subtree->top);
    spool_free(&subtree->nodes);
    *subtree = (struct subtree){0};
}

struct subtree_cursor subtree_cursor_at(const struct subtree *subtree, const char *top)
{
    return (struct subtree_cursor){
        .spool.spool = &subtree->nodes, .top_key_bytes = subtree->top_key_bytes, .top = top};
}

const struct subtree_entry *subtree_next(struct subtree_cursor *cursor)
{
    struct slice record;
    if (!spool_next(&cursor->spool, &record))
        return NULL;
    struct reader r = reader_of(record);
    struct subtree_entry *entry = &cursor->entry;
    entry->key = slice_from(reader_slice(&r), cursor->top_key_bytes);
    entry->line = reader_i64(&r);
    entry->node = reader_subtree_node(&r);

    struct slice top = slice_text(cursor->top);
    cursor->path.size = 0;
    buffer_append(&cursor->path, entry->key.size > 0 ? path_as_stored(top) : top);
    append_replacing(&cursor->path, entry->key, 0, '/');
    *buffer_reserve(&cursor->path, 1) = 0;
    entry->node.path = buffer_slice(&cursor->path);
    return entry;
}

void subtree_cursor_free(struct subtree_cursor *cursor)
{
    spool_cursor_free(&cursor->spool);
    buffer_free(&cursor->path);
}

void subtree_join(struct subtree_cursor *first, struct subtree_cursor *second,
                  subtree_pair_visitor *visit, void *context)
{
    const struct subtree_entry *a = subtree_next(first), *b = subtree_next(second);
    while (a != NULL || b != NULL) {
        int order = a == NULL ? 1 : b == NULL ? -1 : key_compare(a->key, b->key);
        visit(context, order <= 0 ? a : NULL, order >= 0 ? b : NULL);
        if (order <= 0)
            a = subtree_next(first);
        if (order >= 0)
            b = subtree_next(second);
    }
}

bool key_is_below(struct slice key, struct slice above)
{
    return key.size > above.size && key.data[above.size] == 0 && slice_starts_with(key, above);
}

/* Servers store permission bits that mean nothing, and that an export has no letters for. */
static bool acls_are_equal(struct slice a, struct slice b)
{
    struct reader first = reader_of(a), second = reader_of(b);
    int32_t count = reader_i32(&first);
    bool equal = count == reader_i32(&second);
    for (; equal && count > 0 && !first.failed; count--) {
        struct acl_entry x = reader_acl_entry(&first), y = reader_acl_entry(&second);
        equal = ((x.perms ^ y.perms) & PERM_ALL) == 0 && slice_equal(x.scheme, y.scheme) &&
                slice_equal(x.id, y.id);
    }
    return equal;
}

static bool kinds_are_equal(const struct subtree_node *a, const struct subtree_node *b)
{
    if (a->kind == KIND_UNKNOWN || b->kind == KIND_UNKNOWN)
        return a->kind != KIND_EPHEMERAL && b->kind != KIND_EPHEMERAL;
    return a->kind == b->kind && a->ttl_ms == b->ttl_ms;
}

unsigned node_differences(const struct subtree_node *a, const struct subtree_node *b)
{
    unsigned differences = kinds_are_equal(a, b) ? 0 : DIFFERS_IN_KIND;
    if (slice_is_null(a->data) != slice_is_null(b->data) || !slice_equal(a->data, b->data))
        differences |= DIFFERS_IN_DATA;
    if (!slice_is_null(a->acl) && !slice_is_null(b->acl) && !acls_are_equal(a->acl, b->acl))
        differences |= DIFFERS_IN_ACL;
    return differences;
}

bool acl_hides_hashes(struct slice acl)
{
    struct reader r = reader_of(acl);
    for (int32_t left = reader_i32(&r); left > 0 && !r.failed; left--) {
        struct acl_entry entry = reader_acl_entry(&r);
        if (slice_is(entry.scheme, "digest") && entry.id.size >= 2 &&
            slice_is(slice_from(entry.id, entry.id.size - 2), ":x"))
            return true;
    }
    return false;
}

const char *kind_name(enum node_kind kind)
{
    static const char *const names[] = {[KIND_PERSISTENT] = "persistent",
                                        [KIND_EPHEMERAL] = "ephemeral",
                                        [KIND_CONTAINER] = "container",
                                        [KIND_TTL] = "ttl",
                                        [KIND_UNKNOWN] = "unknown"};
    return names[kind];
}
