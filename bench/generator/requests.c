#include "bench/generator/requests.h"

#include "core/acl/access.h"

static size_t begin(struct session *session, enum opcode opcode, const struct node_set *node_set,
                    struct request request, reply_check *usual_check)
{
    if (request.check == NULL)
        request.check = usual_check;
    request.node_set = node_set;
    size_t frame = session_begin_request(session, opcode, request);
    put_path(&session->output, node_set, request.key);
    return frame;
}

static const char *check_stat(const struct zk_stat *stat, const struct request *request,
                              const struct reply *reply)
{
    if (request->version != ANY_VERSION && stat->version != request->version)
        return "the version does not follow from the writes before it";
    if ((size_t)stat->data_bytes != nodes_value_bytes())
        return "the Stat has the wrong data length";
    if (stat->czxid <= 0 || stat->mzxid < stat->czxid || stat->mzxid > reply->zxid)
        return "the Stat's zxids are impossible";
    return NULL;
}

const char *check_get(struct session *session, const struct request *request, struct reply *reply)
{
    (void)session;
    struct slice value = reader_slice(&reply->body);
    struct zk_stat stat = reader_stat(&reply->body);
    if (!value_is(value, request->key, stat.version))
        return "the data is not what was written";
    return check_stat(&stat, request, reply);
}

void send_get(struct session *session, const struct node_set *node_set, bool watch,
              struct request request)
{
    size_t frame = begin(session, OP_GET_DATA, node_set, request, check_get);
    put_bool(&session->output, watch);
    session_end_request(session, frame);
}

const char *check_set(struct session *session, const struct request *request, struct reply *reply)
{
    (void)session;
    struct zk_stat stat = reader_stat(&reply->body);
    return check_stat(&stat, request, reply);
}

void send_set(struct session *session, const struct node_set *node_set, struct request request)
{
    size_t frame = begin(session, OP_SET_DATA, node_set, request, check_set);
    put_value(&session->output, request.key, request.version);
    put_i32(&session->output, ANY_VERSION);
    session_end_request(session, frame);
}

static const char *check_path(struct session *session, const struct request *request,
                              struct reply *reply)
{
    (void)session;
    bool is_right = path_is(reader_slice(&reply->body), request->node_set, request->key);
    return is_right ? NULL : "the path is not the one asked for";
}

void send_create(struct session *session, const struct node_set *node_set, enum create_mode mode,
                 struct request request)
{
    struct buffer *output = &session->output;
    size_t frame = begin(session, OP_CREATE, node_set, request, check_path);
    if (mode == CREATE_EPHEMERAL_SEQUENTIAL) {
        /* The server supplies the digits. */
        output->size -= NAME_DIGITS;
        put_length_at(output, frame + FRAME_LENGTH_BYTES + REQUEST_HEADER_BYTES);
    }
    put_value(output, request.key, 0);
    put_create_options(output, acl_open(), mode, 0);
    session_end_request(session, frame);
}

void send_delete(struct session *session, const struct node_set *node_set, struct request request)
{
    size_t frame = begin(session, OP_DELETE, node_set, request, NULL);
    put_i32(&session->output, ANY_VERSION);
    session_end_request(session, frame);
}

void send_list(struct session *session, const struct node_set *node_set, bool watch,
               struct request request)
{
    size_t frame = begin(session, OP_GET_CHILDREN, node_set, request, NULL);
    put_bool(&session->output, watch);
    session_end_request(session, frame);
}

static const char *check_barrier(struct session *session, const struct request *request,
                                 struct reply *reply)
{
    (void)session, (void)request;
    return reader_multi_results_end(&reply->body) ? NULL : "an empty multi has results";
}

void send_barrier(struct session *session)
{
    size_t frame =
        session_begin_request(session, OP_MULTI, (struct request){.check = check_barrier});
    put_multi_ops_end(&session->output);
    session_end_request(session, frame);
}
