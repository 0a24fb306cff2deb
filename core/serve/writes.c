#include "core/serve/internal.h"

#include "core/tree/path.h"
#include "core/txn/write_op.h"

/* enableEagerACLCheck: refuses, from this member's own tree, what would cost a transaction. */
static int32_t check_eagerly(const struct client_conn *client, const struct write_op *op)
{
    const struct shard *shard = client->shard;
    int32_t opcode = op->type;
    const struct opcode_info *info = opcode_info_of(opcode);
    if (!opcode_has(opcode, CHECKED_EAGERLY))
        return ZK_OK;
    struct slice path = opcode_changes_parent(opcode) ? path_parent(op->path) : op->path;
    if (slice_is_null(path) || (path.size != op->path.size && path_is_special(op->path)))
        return ZK_OK;

    const struct access_policy *policy = &shard->settings->access;
    if ((info->request & FIELD_ACL) != 0) {
        struct buffer fixed = {0};
        int32_t error = acl_fix_up(policy, op->acl, client_conn_identities(client),
                                   shard->max_txn_bytes, &fixed);
        buffer_free(&fixed);
        if (error == ZK_INVALID_ACL)
            return error;
    }
    const struct node *node = view_find(shard->tree, shard->view, path);
    bool granted =
        node == NULL || access_granted(policy, version_acl(view_version(node, shard->view)),
                                       info->permission, client_conn_identities(client));
    return granted ? ZK_OK : ZK_NO_AUTH;
}

void write_admit(struct client_conn *client, int32_t xid, int32_t opcode, struct slice body)
{
    const struct settings *settings = client->shard->settings;
    struct write_op op;
    struct write_screening screening =
        write_screen(opcode, body, settings->tree.extended_types, &op);
    if (screening.creates_ephemeral && client->local_session && !settings->session.local_upgrading)
        screening.error = ZK_EPHEMERAL_ON_LOCAL_SESSION;

    /* With writes of its own ahead, the tree is not yet the one that this write will meet. */
    if (settings->client.eager_acl_check && !settings->standalone && client->first == NULL &&
        screening.error == ZK_OK) {
        int32_t error = check_eagerly(client, &op);
        if (error != ZK_OK) {
            reply_bare(client, xid, 0, error);
            return;
        }
    }

    struct request *request = request_enqueue(client, xid, opcode, body, 0);
    request->refusal = screening.error;
    request->creates_ephemeral = screening.creates_ephemeral && screening.error == ZK_OK;
    if (screening.error != ZK_OK) {
        request->submission.request.opcode = OP_DELETE;
        request->submission.request.body = write_stand_in(screening.error);
    } else if (mode_leads(client->shard->mode)) {
        request->submission.request.preview = write_preview(&op);
    }
    if (opcode == OP_CLOSE_SESSION) {
        request->submission.request.body.size = 0;
        client->stage = CONN_LEAVING;
    }
    request_submit(request, SUBMIT_WRITE);
}

/* The form follows the request: a ZooKeeper 3.8 leader logs a multi's create2 as a create. */
static void put_result(const struct shard *shard, struct buffer *out, int32_t opcode,
                       const struct op_outcome *op)
{
    unsigned fields = opcode_info_of(opcode)->reply;
    if ((fields & FIELD_PATH) != 0)
        put_slice(out, op->path);
    if ((fields & FIELD_MEMBERSHIP) != 0) {
        const struct node *config = view_find(shard->tree, shard->view, slice_text(CONFIG_PATH));
        put_slice(out, version_data(view_version(config, shard->view)));
    }
    if ((fields & FIELD_STAT) != 0)
        put_stat(out, &op->stat);
}

static void put_multi_results(const struct shard *shard, struct buffer *out, struct slice body,
                              const struct applied_entry *entry)
{
    struct reader r = reader_of(body);
    struct write_op asked;
    for (size_t i = 0; i < entry->op_count && multi_read_op(&r, &asked); i++) {
        const struct op_outcome *op = &entry->ops[i];
        if (op->type == OP_ERROR) {
            put_multi_error(out, op->error);
            continue;
        }
        bool as_create2 = opcode_info_of(asked.type)->reply == (FIELD_PATH | FIELD_STAT);
        put_multi_header(out, as_create2 ? OP_CREATE2 : asked.type, ZK_OK);
        put_result(shard, out, asked.type, op);
    }
    put_multi_end(out);
}

static void put_success(struct buffer *out, const struct request *own,
                        const struct stream_entry *entry)
{
    const struct shard *shard = own->client->shard;
    if (opcode_info_of(own->opcode)->reply == FIELD_PARTS) {
        put_multi_results(shard, out, request_body(own), &entry->applied);
    } else if (own->opcode == OP_SYNC) {
        struct reader r = reader_of(request_body(own));
        put_slice(out, reader_slice(&r));
    } else if (entry->kind == ENTRY_APPLIED && entry->applied.op_count > 0) {
        put_result(shard, out, own->opcode, &entry->applied.ops[0]);
    }
}

/* A refusal's transaction names no path, so only the shard that has the request can sample it. */
static void sample_refusal(const struct request *own)
{
    struct shard *shard = own->client->shard;
    struct reader r = reader_of(request_body(own));
    struct write_op op = {0};
    if (own->opcode == OP_MULTI) {
        while (multi_read_op(&r, &op))
            shard_sample(shard, SAMPLE_REFUSED_WRITE, op.path, own->client->session);
    } else if ((opcode_info_of(own->opcode)->request & FIELD_PATH) != 0) {
        shard_sample(shard, SAMPLE_REFUSED_WRITE, reader_slice(&r), own->client->session);
    }
}

void write_reply(const struct request *own, const struct stream_entry *entry)
{
    struct client_conn *client = own->client;
    int32_t error = own->refusal != ZK_OK ? own->refusal : entry->error;
    if (error != ZK_OK)
        sample_refusal(own);
    /* A failed multi tells of its failure part by part. */
    if (entry->kind == ENTRY_APPLIED && entry->applied.type == OP_MULTI)
        error = ZK_OK;
    struct reply reply = reply_begin(client, own->xid, client->shard->zxid, error);
    if (error == ZK_OK)
        put_success(&client->output.own, own, entry);
    reply_end(reply);
    if (own->opcode != OP_CLOSE_SESSION)
        return;
    /* It can no longer expire, so it may take its time over the replies. */
    client->longest_silence_us = INT64_MAX;
    client_conn_close(client, CONN_CLOSING);
}
