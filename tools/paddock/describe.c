#include "tools/paddock/describe.h"

#include "core/tree/path.h"
#include "core/tree/view.h"
#include "tools/paddock/commands.h"

enum field {
    HAS_PATH = 1,
    HAS_DATA = 2,
    HAS_ACL = 4,
    HAS_VERSION = 8,
    HAS_TTL = 16,
    HAS_TIMEOUT = 32,
    HAS_ERROR = 64,
    HAS_NODE = HAS_PATH | HAS_DATA | HAS_ACL,
};

static const struct txn_kind {
    const char *name;
    int32_t type;
    unsigned fields;
} txn_kinds[] = {
    {"create", OP_CREATE, HAS_NODE},
    {"create2", OP_CREATE2, HAS_NODE},
    {"createContainer", OP_CREATE_CONTAINER, HAS_NODE},
    {"createTTL", OP_CREATE_TTL, HAS_NODE | HAS_TTL},
    {"delete", OP_DELETE, HAS_PATH},
    {"deleteContainer", OP_DELETE_CONTAINER, HAS_PATH},
    {"setData", OP_SET_DATA, HAS_PATH | HAS_DATA | HAS_VERSION},
    {"reconfig", OP_RECONFIG, HAS_PATH | HAS_DATA},
    {"setACL", OP_SET_ACL, HAS_PATH | HAS_ACL | HAS_VERSION},
    {"check", OP_CHECK, HAS_PATH | HAS_VERSION},
    {"multi", OP_MULTI, 0},
    {"createSession", OP_CREATE_SESSION, HAS_TIMEOUT},
    {"closeSession", OP_CLOSE_SESSION, 0},
    {"error", OP_ERROR, HAS_ERROR},
};

/* One line of text, or one JSON object. */
struct item {
    json_t *object; /* NULL for text */
    struct buffer line;
};

static struct item item_begin(bool json)
{
    return (struct item){.object = json ? json_object() : NULL};
}

static void item_print(struct item *item)
{
    if (item->object != NULL)
        print_json(item->object);
    else
        print_line("%.*s", SLICE_ARGS(slice_from(buffer_slice(&item->line), 1)));
    buffer_free(&item->line);
}

/* In text it stands without its name. */
static void add_word(struct item *item, const char *name, const char *word)
{
    if (item->object != NULL)
        json_object_set_new(item->object, name, json_string(word));
    else
        buffer_printf(&item->line, " %s", word);
}

static void add_number(struct item *item, const char *name, int64_t number)
{
    if (item->object != NULL)
        json_object_set_new(item->object, name, json_integer(number));
    else
        buffer_printf(&item->line, " %s=%ld", name, number);
}

static void add_hex(struct item *item, const char *name, int64_t number)
{
    if (item->object != NULL)
        json_object_set_new(item->object, name, hex_json(number));
    else
        buffer_printf(&item->line, " %s=0x%lx", name, number);
}

static void add_contents(struct item *item, const struct txn_op *op, unsigned fields)
{
    if (item->object != NULL) {
        if ((fields & HAS_PATH) != 0)
            json_object_set_new(item->object, "path", text_json(op->path));
        if ((fields & HAS_DATA) != 0)
            set_data_json(item->object, op->data);
        if ((fields & HAS_ACL) != 0)
            json_object_set_new(item->object, "acl", acl_json(op->acl));
        return;
    }
    if ((fields & HAS_PATH) != 0) {
        buffer_printf(&item->line, " ");
        quote_text(op->path, &item->line);
    }
    if ((fields & HAS_DATA) != 0 && !slice_is_null(op->data)) {
        buffer_printf(&item->line, " data=");
        quote_text(op->data, &item->line);
    }
    if ((fields & HAS_ACL) != 0) {
        buffer_printf(&item->line, " acl=");
        format_acl(op->acl, ",", &item->line);
    }
}

static void add_op(struct item *item, const struct txn_op *op)
{
    const struct txn_kind *kind = txn_kinds;
    while (kind->type != op->type)
        ASSERT(++kind < txn_kinds + ARRAY_COUNT(txn_kinds));
    add_word(item, "type", kind->name);
    add_contents(item, op, kind->fields);
    if ((kind->fields & HAS_NODE) == HAS_NODE && op->ephemeral)
        add_word(item, "mode", "ephemeral");
    if ((kind->fields & HAS_VERSION) != 0)
        add_number(item, "version", op->version);
    if ((kind->fields & HAS_TTL) != 0)
        add_number(item, "ttl_ms", op->ttl_ms);
    if ((kind->fields & HAS_TIMEOUT) != 0)
        add_number(item, "timeout_ms", op->timeout_ms);
    if ((kind->fields & HAS_ERROR) != 0)
        add_number(item, "code", op->error);
}

/* A multi's operations, or the deletions of a closing session. */
static void add_parts(struct item *item, const struct txn_op *op)
{
    json_t *parts = json_array();
    struct reader items = reader_of(op->items);
    for (int32_t i = 0; i < op->item_count; i++) {
        struct txn_op part = op->type == OP_MULTI
                                 ? txn_next_part(&items)
                                 : (struct txn_op){.type = OP_DELETE, .path = reader_slice(&items)};
        struct item inner = item_begin(item->object != NULL);
        add_op(&inner, &part);
        if (inner.object != NULL)
            json_array_append_new(parts, inner.object);
        else
            buffer_printf(&item->line, " [%.*s ]", SLICE_ARGS(inner.line));
        buffer_free(&inner.line);
    }
    if (item->object != NULL)
        json_object_set(item->object, "parts", parts);
    json_decref(parts);
}

void describe_txn(const struct txn *txn, int64_t offset, bool json)
{
    struct item item = item_begin(json);
    add_word(&item, "time", format_time(txn->header.time_ms).text);
    add_hex(&item, "zxid", txn->header.zxid);
    add_hex(&item, "session", txn->header.session);
    add_number(&item, "cxid", txn->header.cxid);
    add_number(&item, "offset", offset);
    add_op(&item, &txn->op);
    if (txn->op.type == OP_MULTI || txn->op.type == OP_CLOSE_SESSION)
        add_parts(&item, &txn->op);
    if (json && txn->has_digest)
        json_object_set_new(item.object, "digest", json_sprintf("%lu", txn->digest));
    item_print(&item);
}

static void describe_node(const struct node *node, uint64_t view, bool json)
{
    const struct node_version *version = view_version(node, view);
    struct zk_stat stat = view_stat(node, version);
    struct txn_op contents = {
        .path = path_as_shown(node_path(node)),
        .data = version_data(version),
        .acl = version_acl(version),
    };
    struct item item = item_begin(json);
    add_word(&item, "type", "node");
    add_contents(&item, &contents, HAS_NODE);
    if (json) {
        json_object_set_new(item.object, "stat", stat_json(&stat));
    } else {
        add_hex(&item, "czxid", stat.czxid);
        add_hex(&item, "mzxid", stat.mzxid);
        add_number(&item, "version", stat.version);
        if (stat.ephemeral_owner != 0)
            add_hex(&item, "owner", stat.ephemeral_owner);
    }
    item_print(&item);
}

void describe_tree(const struct tree *tree, bool json)
{
    uint64_t view = tree_view(tree);
    for (const struct node *session = view_first_session(tree, view); session != NULL;
         session = view_next_sibling(session, view)) {
        if (session_timeout_ms(session, view) < 0)
            continue;
        struct item item = item_begin(json);
        add_word(&item, "type", "session");
        add_hex(&item, "id", session_id(session));
        add_number(&item, "timeout_ms", session_timeout_ms(session, view));
        item_print(&item);
    }
    const struct node *root = view_find(tree, view, slice_text("/"));
    for (const struct node *node = root; node != NULL;
         node = view_next_below(tree, view, root, node))
        describe_node(node, view, json);
}
