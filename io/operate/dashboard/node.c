/* node.c: one node for the tree browser: what getData and getChildren would give. */
#include "io/operate/dashboard/panels.h"

#include "core/settings/settings.h"
#include "core/tree/node_kind.h"
#include "core/tree/path.h"
#include "io/operate/status/listings.h"

#include <ctype.h>
#include <event2/http.h>
#include <inttypes.h>
#include <unistr.h>

enum {
    CHILDREN_PER_PAGE = 200,
    MOST_TEXT_BYTES = 64 * 1024,
    MOST_BINARY_BYTES = 4 * 1024,
    MOST_ACL_ENTRIES = 100,
};

static bool is_readable_text(struct slice data)
{
    for (size_t i = 0; i < data.size; i++) {
        uint8_t byte = data.data[i];
        if (iscntrl(byte) && byte != '\t' && byte != '\n' && byte != '\r')
            return false;
    }
    return data.size == 0 || u8_check(data.data, data.size) == NULL;
}

static void put_data(json_t *out, struct slice data)
{
    bool is_text = is_readable_text(data);
    size_t shown = LESSER(data.size, (size_t)(is_text ? MOST_TEXT_BYTES : MOST_BINARY_BYTES));
    json_put_flag(out, "truncated", shown < data.size);
    if (is_text) {
        json_put(out, "text", json_text(slice_of(data.data, shown)));
        return;
    }
    json_t *bytes = json_put(out, "bytes", json_array());
    for (size_t i = 0; i < shown; i++)
        json_array_append_new(bytes, json_integer(data.data[i]));
}

/* Ids and zxids are text, since JavaScript's numbers would round them. */
static void put_stat_fields(json_t *out, const struct zk_stat *stat)
{
    json_put_number(out, "data_bytes", stat->data_bytes);
    json_put_number(out, "child_count", stat->child_count);
    json_put_number(out, "version", stat->version);
    json_put_number(out, "cversion", stat->cversion);
    json_put_number(out, "aversion", stat->aversion);
    json_put_number(out, "created_ms", stat->ctime_ms);
    json_put_number(out, "modified_ms", stat->mtime_ms);
    json_put(out, "czxid", json_format("0x%" PRIx64, stat->czxid));
    json_put(out, "mzxid", json_format("0x%" PRIx64, stat->mzxid));
    json_put(out, "pzxid", json_format("0x%" PRIx64, stat->pzxid));
    if (stat->ephemeral_owner != 0)
        json_put(out, "owner", json_format("0x%" PRIx64, stat->ephemeral_owner));
}

static void put_kind(json_t *out, const struct settings *settings, const struct node *node)
{
    struct node_kind kind = node_kind_of(settings->tree, node);
    json_put_text(out, "kind", kind.name);
    json_put_number(out, "ttl_ms", kind.ttl_ms);
}

/* Nobody is shown the hash of a password. */
static void put_acl(json_t *out, struct slice acl)
{
    struct reader r = reader_of(acl);
    int32_t count = reader_i32(&r), shown = LESSER(count, MOST_ACL_ENTRIES);
    json_t *list = json_put(out, "acl", json_array());
    for (int32_t i = 0; i < shown; i++) {
        struct acl_entry entry = reader_acl_entry(&r);
        const uint8_t *colon = slice_is(entry.scheme, "digest") && entry.id.size > 0
                                   ? memchr(entry.id.data, ':', entry.id.size)
                                   : NULL;
        if (colon != NULL)
            entry.id.size = (size_t)(colon - entry.id.data);
        json_t *item = json_add_object(list);
        json_put(item, "scheme", json_text(entry.scheme));
        json_put(item, "id", json_text(entry.id));
        json_put_number(item, "permissions", entry.perms);
    }
    json_put_number(out, "acl_more", count - shown);
}

/* In any case, and in the name as it is or as the page shows it, which is URL-decoded. */
static bool matches(struct slice name, const char *filter)
{
    if (filter[0] == 0)
        return true;
    char *text = slice_strdup(name);
    bool found = strcasestr(text, filter) != NULL;
    if (!found && strchr(text, '%') != NULL) {
        char *decoded = evhttp_uridecode(text, false, NULL);
        ASSERT(decoded != NULL);
        found = strcasestr(decoded, filter) != NULL;
        free(decoded);
    }
    free(text);
    return found;
}

static int compare_nodes(const void *left, const void *right)
{
    return compare_paths(node_path(*(const struct node *const *)left),
                         node_path(*(const struct node *const *)right));
}

static void put_child(json_t *entry, const struct viewer *viewer, const struct reading *at,
                      const struct node *child)
{
    json_put(entry, "name", json_text(node_name(child)));
    bool readable = viewer_may_read(viewer, at, child);
    json_put_flag(entry, "readable", readable);
    if (readable) {
        struct zk_stat stat = view_stat(child, view_version(child, at->view));
        json_put_number(entry, "child_count", stat.child_count);
        json_put_flag(entry, "ephemeral", stat.ephemeral_owner != 0);
    }
}

/* One page of those that match, in order, from the first whose name comes after `after`. */
static void put_children(json_t *out, const struct viewer *viewer, struct reading *at,
                         const struct node *parent, struct slice after, const char *filter)
{
    size_t count = 0, most = (size_t)view_stat(parent, view_version(parent, at->view)).child_count;
    const struct node **children = must_alloc((most + 1) * sizeof(void *));
    for (const struct node *child = view_first_child(parent, at->view);
         child != NULL && count < most; child = view_next_sibling(child, at->view)) {
        if (compare_paths(node_name(child), after) > 0 && matches(node_name(child), filter))
            children[count++] = child;
        reading_step(at);
    }
    qsort((void *)children, count, sizeof(void *), compare_nodes);
    json_t *list = json_put(out, "children", json_array());
    for (size_t i = 0; i < LESSER(count, (size_t)CHILDREN_PER_PAGE); i++)
        put_child(json_add_object(list), viewer, at, children[i]);
    json_put_number(out, "more", (int64_t)(count - json_array_size(list)));
    free((void *)children);
}

json_t *panel_node(const struct server_parts *server, const struct viewer *viewer,
                   struct http_exchange *exchange)
{
    struct slice path = slice_text(http_parameter(exchange, "path"));
    const char *after = http_parameter(exchange, "after");
    if (viewer->shut_out != NULL)
        return panel_refusal(exchange, STATUS_FORBIDDEN, viewer->shut_out);
    if (!path_is_valid(path))
        return panel_refusal(exchange, STATUS_BAD_REQUEST, "That is not a valid path.");
    struct reading at;
    /* Between leaders a member keeps its tree, which may be out of date. */
    if (server_mode(server, NULL) == SERVING_NOTHING || !reading_begin(&at, server))
        return panel_refusal(exchange, STATUS_UNAVAILABLE, "This server is not serving.");

    json_t *out = NULL;
    const struct node *node = view_find(at.tree, at.view, path);
    if (node == NULL) {
        out = panel_refusal(exchange, STATUS_NOT_FOUND, "There is no such node.");
    } else if (!viewer_may_read(viewer, &at, node)) {
        out = panel_refusal(exchange, STATUS_FORBIDDEN, "You may not read this node.");
    } else {
        const struct node_version *version = view_version(node, at.view);
        struct zk_stat stat = view_stat(node, version);
        out = json_object();
        put_stat_fields(out, &stat);
        put_kind(out, server->settings, node);
        put_acl(out, version_acl(version));
        put_data(out, version_data(version));
        put_children(out, viewer, &at, node, slice_text(after ?: ""),
                     http_parameter(exchange, "filter") ?: "");
    }
    reading_end(&at);
    return out;
}
