#include "tools/paddock/history/fold.h"

#include "core/wire/opcode_info.h"
#include "tools/paddock/history/progress.h"

struct folding {
    struct buffer key;
    bool exists;
    struct subtree_node node;
    struct buffer data;
    struct buffer acl;
    struct buffer encoded;
};

void fold_take(void *sorter, const struct subtree_record *record)
{
    if (record->type == SUBTREE_RESTART) {
        sorter_free(sorter);
        return;
    }
    struct subtree_record pathless = *record;
    pathless.node.path = SLICE_NULL;
    struct buffer encoded = {0};
    put_path_key(&encoded, record->node.path);
    put_subtree_record(&encoded, &pathless);
    sorter_add(sorter, buffer_slice(&encoded));
    buffer_free(&encoded);
}

static struct slice keep(struct buffer *room, struct slice bytes)
{
    room->size = 0;
    buffer_append(room, bytes);
    return slice_is_null(bytes) ? bytes : buffer_slice(room);
}

static void replace_node(struct folding *f, const struct subtree_node *node)
{
    f->exists = true;
    f->node = *node;
    f->node.data = keep(&f->data, node->data);
    f->node.acl = keep(&f->acl, node->acl);
}

/* Over a fuzzy snapshot a change may find no node, or a later one. A delete or a create of that
 * path then follows, and puts it right. */
static void apply_change(struct folding *f, const struct subtree_record *change)
{
    int32_t event = opcode_info_of(change->op)->event;
    if (event == WATCH_EVENT_CREATED) {
        replace_node(f, &change->node);
        f->node.czxid = f->node.mzxid = change->to.zxid;
    } else if (event == WATCH_EVENT_DELETED || change->op == OP_CLOSE_SESSION) {
        f->exists = false;
    } else if (change->op == OP_SET_ACL) {
        f->node.acl = keep(&f->acl, change->node.acl);
        f->node.aversion = change->node.version;
    } else {
        f->node.data = keep(&f->data, change->node.data);
        f->node.version = change->node.version;
        f->node.mzxid = change->to.zxid;
    }
}

static void finish_path(struct folding *f, struct subtree *out)
{
    if (f->exists) {
        f->encoded.size = 0;
        put_subtree_entry(&f->encoded, buffer_slice(&f->key), 0, f->node);
        spool_add(&out->nodes, buffer_slice(&f->encoded));
        out->count++;
    }
    f->exists = false;
}

void fold_finish(struct sorter *sorter, struct subtree *out)
{
    int64_t total = sorter->count, done = 0;
    struct spool sorted = sorter_finish(sorter);
    struct spool_cursor cursor = {.spool = &sorted};
    struct folding f = {0};
    for (struct slice bytes; spool_next(&cursor, &bytes);) {
        struct reader r = reader_of(bytes);
        struct slice key = reader_slice(&r);
        struct subtree_record record;
        ASSERT(subtree_record_decode(reader_rest(&r), &record));
        if (!slice_equal(key, buffer_slice(&f.key))) {
            finish_path(&f, out);
            keep(&f.key, key);
        }
        if (record.type == SUBTREE_NODE)
            replace_node(&f, &record.node);
        else if (record.type == SUBTREE_CHANGE)
            apply_change(&f, &record);
        else
            f.node.next_sequence = GREATER(f.node.next_sequence, record.node.next_sequence);
        progress_show("replayed", ++done, total, "records");
    }
    finish_path(&f, out);
    buffer_free(&f.key);
    buffer_free(&f.data);
    buffer_free(&f.acl);
    buffer_free(&f.encoded);
    spool_cursor_free(&cursor);
    spool_free(&sorted);
}
