#include "io/client/requests.h"

#include "core/acl/access.h"
#include "core/wire/client_codec.h"

enum {
    QUERY_ATTEMPTS = 5 /* a request that itself makes servers hang up must not go on for ever */
};

void names_add(struct names *names, struct slice name)
{
    bool is_full = (names->count & (names->count - 1)) == 0;
    if (is_full)
        names->items = must_realloc(names->items, GREATER(2 * names->count, 1) * sizeof(char *));
    names->items[names->count++] = slice_strdup(name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void names_sort(struct names *names)
{
    if (names->count > 1)
        qsort(names->items, names->count, sizeof(char *), compare_names);
}

void names_read(struct names *names, struct reader *r)
{
    for (int32_t left = reader_i32(r); left > 0 && !r->failed; left--)
        names_add(names, reader_slice(r));
    names_sort(names);
}

void names_free(struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (struct names){0};
}

char *path_below(const char *parent, const char *name)
{
    return must_format("%s/%s", strcmp(parent, "/") == 0 ? "" : parent, name);
}

int32_t client_query(struct client *client, struct client_request request, struct reader *reply)
{
    int32_t result = ZK_CONNECTION_LOSS;
    for (int attempt = 0; attempt < QUERY_ATTEMPTS && result == ZK_CONNECTION_LOSS; attempt++)
        result = client_call(client, request, reply);
    return result;
}

/* Most replies end with a Stat. */
static int32_t finish(int32_t result, struct reader *reply, struct zk_stat *stat)
{
    if (result != ZK_OK)
        return result;
    struct zk_stat read = reader_stat(reply);
    if (stat != NULL)
        *stat = read;
    return reply->failed ? ZK_MARSHALLING_ERROR : ZK_OK;
}

/* Frees `rest`. */
static int32_t write_once(struct client *client, int32_t op, const char *path, struct buffer *rest,
                          struct reader *reply)
{
    int32_t result =
        client_call(client, (struct client_request){op, path, false, buffer_slice(rest)}, reply);
    buffer_free(rest);
    return result;
}

static int32_t read_node(struct client *client, int32_t op, const char *path, bool watch,
                         struct reader *reply)
{
    return client_query(client, (struct client_request){op, path, watch, SLICE_NULL}, reply);
}

int32_t client_exists(struct client *client, const char *path, bool watch, struct zk_stat *stat)
{
    struct reader reply = {0};
    return finish(read_node(client, OP_EXISTS, path, watch, &reply), &reply, stat);
}

int32_t client_get(struct client *client, const char *path, bool watch, struct slice *data,
                   struct zk_stat *stat)
{
    struct reader reply = {0};
    int32_t result = read_node(client, OP_GET_DATA, path, watch, &reply);
    struct slice read = result == ZK_OK ? reader_slice(&reply) : SLICE_NULL;
    if (data != NULL)
        *data = read;
    return finish(result, &reply, stat);
}

int32_t client_children(struct client *client, const char *path, bool watch, struct names *children,
                        struct zk_stat *stat)
{
    struct reader reply = {0};
    int32_t result = read_node(client, OP_GET_CHILDREN2, path, watch, &reply);
    struct names unwanted = {0};
    if (result == ZK_OK)
        names_read(children != NULL ? children : &unwanted, &reply);
    names_free(&unwanted);
    return finish(result, &reply, stat);
}

int32_t client_get_acl(struct client *client, const char *path, struct slice *acl,
                       struct zk_stat *stat)
{
    struct reader reply = {0};
    int32_t result = read_node(client, OP_GET_ACL, path, false, &reply);
    struct slice read = result == ZK_OK ? reader_acl(&reply) : SLICE_NULL;
    if (acl != NULL)
        *acl = read;
    return finish(result, &reply, stat);
}

int32_t client_sync(struct client *client, const char *path)
{
    struct reader reply = {0};
    return read_node(client, OP_SYNC, path, false, &reply);
}

int32_t client_refresh(struct client *client)
{
    int32_t result = client_sync(client, "/");
    return result == ZK_SESSION_EXPIRED ? client_sync(client, "/") : result;
}

static int32_t change_watches(struct client *client, int32_t op, const char *path, int32_t argument)
{
    uint8_t rest[sizeof argument];
    store_i32(rest, argument);
    struct reader reply = {0};
    return client_query(
        client, (struct client_request){op, path, false, slice_of(rest, sizeof rest)}, &reply);
}

int32_t client_add_watch(struct client *client, const char *path, enum add_watch_mode mode)
{
    return change_watches(client, OP_ADD_WATCH, path, mode);
}

int32_t client_remove_watches(struct client *client, const char *path, enum watcher_type type)
{
    return change_watches(client, OP_REMOVE_WATCHES, path, type);
}

int32_t client_create_node(struct client *client, const struct new_node *node,
                           struct slice *created_path, struct zk_stat *stat)
{
    int32_t op = create_mode_has_ttl(node->mode)  ? OP_CREATE_TTL
                 : node->mode == CREATE_CONTAINER ? OP_CREATE_CONTAINER
                                                  : OP_CREATE2;
    struct buffer rest = {0};
    put_slice(&rest, node->data);
    put_create_options(&rest, slice_is_null(node->acl) ? acl_open() : node->acl, node->mode,
                       node->ttl_ms);

    struct reader reply = {0};
    int32_t result = write_once(client, op, node->path, &rest, &reply);
    struct slice path = result == ZK_OK ? reader_slice(&reply) : SLICE_NULL;
    if (created_path != NULL)
        *created_path = client_own_path(client, path);
    return finish(result, &reply, stat);
}

int32_t client_create_parents(struct client *client, const struct new_node *node,
                              enum create_mode mode)
{
    char *path = must_strdup(node->path);
    struct new_node parent = {path, slice_text(""), node->acl, mode, 0};
    int32_t result = ZK_OK;
    for (char *end = path; result == ZK_OK && (end = strchr(end + 1, '/')) != NULL;) {
        *end = 0;
        /* Asking first needs no CREATE permission above the nodes that are already there. */
        result = client_exists(client, path, false, NULL);
        if (result == ZK_NO_NODE)
            result = client_create_node(client, &parent, NULL, NULL);
        else if (result == ZK_NO_AUTH)
            result = ZK_OK;
        if (result == ZK_NODE_EXISTS)
            result = ZK_OK;
        *end = '/';
    }
    free(path);
    return result;
}

int32_t client_set(struct client *client, const char *path, struct slice data, int32_t version,
                   struct zk_stat *stat)
{
    struct buffer rest = {0};
    put_slice(&rest, data);
    put_i32(&rest, version);
    struct reader reply = {0};
    return finish(write_once(client, OP_SET_DATA, path, &rest, &reply), &reply, stat);
}

int32_t client_set_acl(struct client *client, const char *path, struct slice acl, int32_t version,
                       struct zk_stat *stat)
{
    struct buffer rest = {0};
    buffer_append(&rest, acl);
    put_i32(&rest, version);
    struct reader reply = {0};
    return finish(write_once(client, OP_SET_ACL, path, &rest, &reply), &reply, stat);
}

int32_t client_delete(struct client *client, const char *path, int32_t version)
{
    struct buffer rest = {0};
    put_i32(&rest, version);
    struct reader reply = {0};
    return write_once(client, OP_DELETE, path, &rest, &reply);
}

int32_t client_check(struct client *client, const char *path)
{
    char *server_path = client_server_path(client, path);
    struct buffer rest = {0};
    put_multi_op_header(&rest, OP_CHECK);
    put_text(&rest, server_path);
    put_i32(&rest, ANY_VERSION);
    put_multi_ops_end(&rest);
    free(server_path);

    struct reader reply = {0};
    int32_t result = write_once(client, OP_MULTI, NULL, &rest, &reply);
    if (result != ZK_OK)
        return result;
    result = reader_multi_result_header(&reply).error;
    return reply.failed ? ZK_MARSHALLING_ERROR : result;
}
