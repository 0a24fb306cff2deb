#include "core/serve/internal.h"

#include "core/tree/path.h"
#include "core/txn/write_op.h"

enum {
    GUESSED_NAME_BYTES = 64,
    BYTES_PER_VISIT = 64,
    SMALLEST_SHARED_DATA_BYTES = 16 << 10,
    /* A request of many paths that is larger than this counts as costly. */
    SMALL_BODY_BYTES = 8 << 10,
};

struct found {
    const struct node *node;
    const struct node_version *version;
};

static struct buffer *body_of_reply(const struct read *read)
{
    return &read->client->output.own;
}

static bool may(struct read *read, struct found found, int32_t perms)
{
    struct shard *shard = read->client->shard;
    struct slice acl = version_acl(found.version);
    size_t cost_bytes = access_cost_bytes(&shard->settings->access, acl, read->identities);
    read->access_cost_bytes += cost_bytes;
    shard->work += cost_bytes / BYTES_PER_VISIT;
    return access_granted(&shard->settings->access, acl, perms, read->identities);
}

static int32_t find(struct read *read, struct slice path, int32_t perms, struct found *found)
{
    struct shard *shard = read->client->shard;
    if (read->body.failed || slice_is_null(path))
        return ZK_MARSHALLING_ERROR;
    shard_sample(shard, SAMPLE_READ, path, read->client->session);
    if (read->access_cost_bytes > LIMIT_ACCESS_COST_BYTES)
        return ZK_BAD_ARGUMENTS;
    found->node = view_find(shard->tree, shard->view, path);
    if (found->node == NULL)
        return ZK_NO_NODE;
    found->version = view_version(found->node, shard->view);
    return may(read, *found, perms) ? ZK_OK : ZK_NO_AUTH;
}

/* Reads a path and a watch flag, and sets the watch if the node can be read. */
static int32_t find_and_watch(struct read *read, enum watch_kind kind, struct found *found)
{
    struct slice path = reader_slice(&read->body);
    bool watch = reader_bool(&read->body);
    int32_t error = find(read, path, PERM_READ, found);
    return error == ZK_OK && watch ? read_set_watch(read, path, kind) : error;
}

static void put_stat_of(const struct read *read, struct found found)
{
    struct zk_stat stat = view_stat(found.node, found.version);
    put_stat(body_of_reply(read), &stat);
}

static void count_read(const struct read *read, struct found found, size_t bytes)
{
    statistics_count_access(&read->client->shard->statistics, path_as_shown(node_path(found.node)),
                            bytes, false);
}

static void share_data(const struct read *read, struct found found)
{
    struct shard *shard = read->client->shard;
    struct reply_key key = reply_key_of(found.node, PART_DATA, shard->view);
    struct shared_bytes *shared = reply_cache_find(&shard->replies, &key);
    if (shared == NULL) {
        struct buffer copy = {0};
        buffer_append(&copy, version_data(found.version));
        shard->work += copy.size / BYTES_PER_VISIT;
        shared = shared_bytes_of(&copy, &shard->output_account);
        reply_cache_add(&shard->replies, &key, shared);
    }
    put_i32(body_of_reply(read), (int32_t)shared->bytes.size);
    output_share(&read->client->output, shared);
}

static void put_data_and_stat(const struct read *read, struct found found)
{
    struct slice data = version_data(found.version);
    if (LIKELY(data.size < SMALLEST_SHARED_DATA_BYTES))
        put_slice(body_of_reply(read), data);
    else
        share_data(read, found);
    put_stat_of(read, found);
    count_read(read, found, data.size);
}

int32_t read_exists(struct read *read)
{
    struct slice path = reader_slice(&read->body);
    bool watch = reader_bool(&read->body);
    if (!read->body.failed && path_has_nul(path))
        return ZK_BAD_ARGUMENTS;
    struct found found;
    int32_t error = find(read, path, PERM_READ, &found);
    if (watch && (error == ZK_OK || error == ZK_NO_NODE)) {
        int32_t refusal = read_set_watch(read, path, WATCH_DATA);
        if (refusal != ZK_OK)
            return refusal;
    }
    if (error == ZK_OK) {
        put_stat_of(read, found);
        count_read(read, found, 0);
    }
    return error;
}

int32_t read_data(struct read *read)
{
    struct found found;
    int32_t error = find_and_watch(read, WATCH_DATA, &found);
    if (error == ZK_OK)
        put_data_and_stat(read, found);
    return error;
}

static int32_t list_children(struct read *read, bool with_stat)
{
    struct found found;
    int32_t error = find_and_watch(read, WATCH_CHILDREN, &found);
    if (error != ZK_OK)
        return error;
    long_read_put(read, found.node, PART_CHILDREN);
    if (with_stat)
        put_stat_of(read, found);
    return ZK_OK;
}

int32_t read_children(struct read *read)
{
    return list_children(read, false);
}

int32_t read_children_and_stat(struct read *read)
{
    return list_children(read, true);
}

static struct slice digest_user(struct slice id)
{
    const uint8_t *colon = id.size > 0 ? memchr(id.data, ':', id.size) : NULL;
    return colon != NULL ? slice_of(id.data, (size_t)(colon - id.data)) : id;
}

static void put_acl_without_hashes(struct buffer *out, struct slice acl)
{
    struct reader r = reader_of(acl);
    int32_t count = reader_i32(&r);
    put_i32(out, count);
    for (; count > 0; count--) {
        struct acl_entry entry = reader_acl_entry(&r);
        struct slice user = digest_user(entry.id);
        if (!slice_is(entry.scheme, "digest") || user.size == entry.id.size) {
            put_acl_entry(out, entry);
            continue;
        }
        put_i32(out, entry.perms);
        put_slice(out, entry.scheme);
        size_t length_at = put_placeholder(out);
        buffer_append(out, user);
        buffer_append(out, slice_text(":x"));
        put_length_at(out, length_at);
    }
}

int32_t read_acl(struct read *read)
{
    struct found found;
    int32_t error = find(read, reader_slice(&read->body), PERM_READ | PERM_ADMIN, &found);
    if (error != ZK_OK)
        return error;
    if (may(read, found, PERM_ADMIN))
        buffer_append(body_of_reply(read), version_acl(found.version));
    else
        put_acl_without_hashes(body_of_reply(read), version_acl(found.version));
    put_stat_of(read, found);
    return ZK_OK;
}

static bool next_of_many(struct reader *r, int32_t *opcode, struct slice *path)
{
    if (!multi_read_header(r, opcode))
        return false;
    *path = reader_slice(r);
    reader_bool(r);
    r->failed |= (*opcode != OP_GET_DATA && *opcode != OP_GET_CHILDREN) || slice_is_null(*path);
    return !r->failed;
}

int32_t read_many(struct read *read)
{
    int32_t opcode;
    struct slice path;
    struct reader dry_run = read->body;
    while (next_of_many(&dry_run, &opcode, &path))
        continue;
    if (dry_run.failed)
        return ZK_MARSHALLING_ERROR;

    while (reply_has_room(read->client) && next_of_many(&read->body, &opcode, &path)) {
        struct found found;
        read->client->shard->work++;
        int32_t error = find(read, path, PERM_READ, &found);
        if (error != ZK_OK) {
            put_multi_error(body_of_reply(read), error);
            continue;
        }
        put_multi_header(body_of_reply(read), opcode, ZK_OK);
        if (opcode == OP_GET_DATA)
            put_data_and_stat(read, found);
        else
            long_read_put(read, found.node, PART_CHILDREN);
    }
    put_multi_end(body_of_reply(read));
    return ZK_OK;
}

static bool means_everything(struct slice prefix)
{
    size_t marks = 0, slashes = 0;
    for (size_t i = 0; i < prefix.size; i++) {
        marks += prefix.data[i] > ' ';
        slashes += prefix.data[i] == '/';
    }
    return marks == slashes && slashes <= 1;
}

int32_t read_ephemerals(struct read *read)
{
    struct shard *shard = read->client->shard;
    struct slice prefix = reader_slice(&read->body);
    if (read->body.failed)
        return ZK_MARSHALLING_ERROR;
    if (means_everything(prefix))
        prefix.size = 0;

    struct buffer *out = body_of_reply(read);
    size_t count_at = put_placeholder(out);
    int32_t count = 0;
    const struct node *session = view_find_session(shard->tree, shard->view, read->client->session);
    for (const struct node *node = session != NULL ? view_first_owned(session, shard->view) : NULL;
         node != NULL; node = view_next_owned(node, shard->view), shard->work++) {
        if (slice_starts_with(node_path(node), prefix)) {
            put_slice(out, node_path(node));
            count++;
        }
    }
    store_i32(out->data + count_at, count);
    return ZK_OK;
}

int32_t read_descendant_count(struct read *read)
{
    struct shard *shard = read->client->shard;
    struct found found;
    int32_t error = find(read, reader_slice(&read->body), PERM_READ, &found);
    if (error != ZK_OK)
        return error;
    if (node_path(found.node).size == 0) {
        put_i32(body_of_reply(read), (int32_t)(shard->node_count - 1));
        return ZK_OK;
    }
    long_read_put(read, found.node, PART_DESCENDANT_COUNT);
    return ZK_OK;
}

int32_t read_identities(struct read *read)
{
    struct buffer *out = body_of_reply(read);
    struct reader r = reader_of(read->identities);
    int32_t count = reader_i32(&r);
    put_i32(out, count);
    for (; count > 0; count--) {
        struct identity identity = reader_identity(&r);
        struct slice user = slice_is_null(identity.id) ? slice_text("") : identity.id;
        put_slice(out, identity.scheme);
        put_slice(out, slice_is(identity.scheme, "digest") ? digest_user(user) : user);
    }
    return ZK_OK;
}

int32_t read_nothing(struct read *read)
{
    (void)read;
    return ZK_OK;
}

static size_t estimate_one(const struct shard *shard, int32_t opcode, struct slice path)
{
    const struct node *node = view_find(shard->tree, shard->view, path);
    if (node == NULL)
        return 0;
    const struct node_version *version = view_version(node, shard->view);
    if (opcode == OP_GET_DATA || opcode == OP_GET_ACL)
        return opcode == OP_GET_DATA ? version_data(version).size : version_acl(version).size;
    return (size_t)view_stat(node, version).child_count * GUESSED_NAME_BYTES;
}

size_t read_estimate_bytes(const struct shard *shard, int32_t opcode, struct slice body)
{
    struct reader r = reader_of(body);
    switch (opcode) {
    case OP_GET_DATA:
    case OP_GET_ACL:
    case OP_GET_CHILDREN:
    case OP_GET_CHILDREN2:
        return estimate_one(shard, opcode, reader_slice(&r));
    case OP_MULTI_READ: {
        size_t bytes = 0;
        for (struct slice path; next_of_many(&r, &opcode, &path);)
            bytes += estimate_one(shard, opcode, path);
        return bytes;
    }
    case OP_GET_EPHEMERALS:
    case OP_GET_ALL_CHILDREN_NUMBER:
        /* Their cost is unknown until they run, so only a few may wait together. */
        return PAUSE_AT_QUEUED_BYTES / 4;
    default:
        return 0;
    }
}

static bool is_costly_at(struct shard *shard, int32_t opcode, struct slice path)
{
    const struct node *node = view_find(shard->tree, shard->view, path);
    if (node == NULL)
        return false;
    if (opcode == OP_GET_ALL_CHILDREN_NUMBER)
        return node_path(node).size > 0 && long_read_is_costly(shard, node, PART_DESCENDANT_COUNT);
    if (opcode != OP_GET_DATA)
        return long_read_is_costly(shard, node, PART_CHILDREN);
    if (version_data(view_version(node, shard->view)).size < SMALLEST_SHARED_DATA_BYTES)
        return false;
    struct reply_key key = reply_key_of(node, PART_DATA, shard->view);
    return reply_cache_find(&shard->replies, &key) == NULL;
}

bool read_is_costly(struct client_conn *client, int32_t opcode, struct slice body)
{
    struct shard *shard = client->shard;
    struct reader r = reader_of(body);
    switch (opcode) {
    case OP_GET_DATA:
    case OP_GET_CHILDREN:
    case OP_GET_CHILDREN2:
    case OP_GET_ALL_CHILDREN_NUMBER:
        return is_costly_at(shard, opcode, reader_slice(&r));
    case OP_MULTI_READ:
        return body.size > SMALL_BODY_BYTES ||
               read_estimate_bytes(shard, opcode, body) >= LARGE_SEND_BYTES;
    case OP_SET_WATCHES:
    case OP_SET_WATCHES2:
        return body.size > SMALL_BODY_BYTES;
    default:
        return opcode == OP_GET_EPHEMERALS;
    }
}
