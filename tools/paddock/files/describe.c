#include "tools/paddock/files/describe.h"

#include "core/tree/path.h"
#include "core/tree/view.h"
#include "tools/paddock/cli/commands.h"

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
        if ((fields & FIELD_PATH) != 0)
            json_object_set_new(item->object, "path", text_json(op->path));
        if ((fields & FIELD_DATA) != 0)
            set_data_json(item->object, op->data);
        if ((fields & FIELD_ACL) != 0)
            json_object_set_new(item->object, "acl", acl_json(op->acl));
        return;
    }
    if ((fields & FIELD_PATH) != 0) {
        buffer_printf(&item->line, " ");
        quote_text(op->path, &item->line);
    }
    if ((fields & FIELD_DATA) != 0 && !slice_is_null(op->data)) {
        buffer_printf(&item->line, " data=");
        quote_text(op->data, &item->line);
    }
    if ((fields & FIELD_ACL) != 0) {
        buffer_printf(&item->line, " acl=");
        format_acl(op->acl, ",", &item->line);
    }
}

static void add_op(struct item *item, const struct txn_op *op)
{
    const struct opcode_info *info = opcode_info_of(op->type);
    add_word(item, "type", info->name);
    add_contents(item, op, info->txn);
    if (op->ephemeral)
        add_word(item, "mode", "ephemeral");
    /* A reconfig's is always -1. */
    if ((info->txn & FIELD_VERSION) != 0 && op->type != OP_RECONFIG)
        add_number(item, "version", op->version);
    if ((info->txn & FIELD_TTL) != 0)
        add_number(item, "ttl_ms", op->ttl_ms);
    if ((info->txn & FIELD_TIMEOUT) != 0)
        add_number(item, "timeout_ms", op->timeout_ms);
    if ((info->txn & FIELD_ERROR) != 0)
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
    if ((opcode_info_of(txn->op.type)->txn & (FIELD_PARTS | FIELD_PATHS)) != 0)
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
    add_contents(&item, &contents, FIELDS_OF_NODE);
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
