/* Removes the run's nodes by name, never by walking the tree, so that a node which someone else
 * put under the root stays, and with it the root. */
#include "bench/generator/run.h"

enum {
    SESSIONS = 4,
    DEPTH = 8,
    DELETES_PER_MULTI = 100,
};

static const struct node_set *to_delete;
static bool root_is_in_use;

static void delete_singly(struct session *session, uint64_t number)
{
    send_delete(session, to_delete, (struct request){.key = number, .tolerated = ZK_NO_NODE});
}

static uint64_t end_of_group(uint64_t first)
{
    return LESSER(first + DELETES_PER_MULTI, to_delete->count);
}

static const char *check_group(struct session *session, const struct request *request,
                               struct reply *reply)
{
    bool was_refused = false;
    for (uint64_t number = request->key; number < end_of_group(request->key); number++) {
        if (reader_multi_result_header(&reply->body).type == OP_ERROR) {
            reader_i32(&reply->body);
            was_refused = true;
        }
    }
    /* One of them was never made, or is gone already. */
    for (uint64_t number = request->key; was_refused && number < end_of_group(request->key);
         number++)
        delete_singly(session, number);
    return reader_multi_results_end(&reply->body) ? NULL
                                                  : "the results do not match the operations";
}

static void delete_group(struct session *session, uint64_t group)
{
    struct request request = {.check = check_group, .key = group * DELETES_PER_MULTI};
    size_t frame = session_begin_request(session, OP_MULTI, request);
    for (uint64_t number = request.key; number < end_of_group(request.key); number++) {
        put_multi_op_header(&session->output, OP_DELETE);
        put_path(&session->output, to_delete, number);
        put_i32(&session->output, ANY_VERSION);
    }
    put_multi_ops_end(&session->output);
    session_end_request(session, frame);
}

static const char *delete_listed(struct session *session, const struct request *request,
                                 struct reply *reply)
{
    (void)request;
    for (int32_t left = reader_i32(&reply->body); left > 0 && !reply->body.failed; left--) {
        int64_t number = name_number(reader_slice(&reply->body), to_delete);
        if (number != NOT_A_NAME && (uint64_t)number < to_delete->count)
            delete_singly(session, number);
    }
    return NULL;
}

static void list_root(struct session *session, uint64_t number)
{
    (void)number;
    send_barrier(session);
    send_list(session, NULL, false, (struct request){.check = delete_listed});
}

static const char *check_root_deleted(struct session *session, const struct request *request,
                                      struct reply *reply)
{
    (void)session, (void)request;
    root_is_in_use = reply->error == ZK_NOT_EMPTY;
    return NULL;
}

static void delete_root(struct session *session, uint64_t number)
{
    (void)number;
    send_delete(session, NULL,
                (struct request){.check = check_root_deleted, .tolerated = ZK_NOT_EMPTY});
}

static void delete_all(struct run *cleaner)
{
    for (size_t i = cleaner->node_set_count; i-- > 0;) {
        to_delete = cleaner->node_sets[i];
        if (to_delete->is_sparse)
            run_for_each(cleaner, "cleaning up", 1, 1, list_root);
        else
            run_for_each(cleaner, "cleaning up",
                         (to_delete->count + DELETES_PER_MULTI - 1) / DELETES_PER_MULTI, DEPTH,
                         delete_group);
    }
    if (run_for_each(cleaner, "cleaning up", 1, 1, delete_root) && root_is_in_use)
        runner_fail(cleaner->runner, "it holds nodes that this run did not make");
}

int run_clean_up(struct run *run, struct error *error)
{
    struct run cleaner = *run;
    struct options options = *run->options;
    options.threads = 1;
    options.server_count = 1;
    /* Any one server will do, and some may be down by now. */
    bool connected = false;
    for (size_t i = 0; !connected && i < run->options->server_count; i++) {
        options.servers[0] = run->options->servers[i];
        cleaner.runner = runner_create(&options, LESSER(SESSIONS, run->runner->session_count));
        cleaner.runner->ignores_interrupt = true;
        connected = runner_connect(cleaner.runner);
        if (connected)
            delete_all(&cleaner);
        runner_finish(cleaner.runner);
        error->text[0] = 0;
        if (runner_has_failed(cleaner.runner))
            error_set(error, "cannot remove %s: %s", nodes_root(), cleaner.runner->failure.text);
        runner_free(cleaner.runner);
    }
    return error->text[0] == 0 ? 0 : -1;
}
