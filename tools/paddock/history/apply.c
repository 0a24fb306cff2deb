/* Carries out a plan. Each batch is one multi, followed by its setACLs, which no multi may hold. */
#include "core/acl/access.h"
#include "core/wire/client_codec.h"
#include "io/os/random.h"
#include "tools/paddock/history/plan.h"
#include "tools/paddock/history/progress.h"

#include <signal.h>

#define SCRATCH_NAME "paddock-scratch"

enum {
    BATCH_WRITES = 512, /* servers throttle at 1000 requests */
    BATCH_BYTES = 32 << 10,
    READ_ATTEMPTS = 5,
};

struct write {
    int32_t op;
    size_t offset; /* of its request's body */
    size_t bytes;
    /* Without content. Its path is owned. */
    struct step step;
    bool ends_step;
};

struct applier {
    struct client *client;
    int64_t total_steps;
    struct write writes[BATCH_WRITES];
    size_t count;
    struct buffer bodies;

    int64_t done_steps;
    int64_t nodes_with_caller; /* at most */
    bool is_unsure;            /* whether the last batch was written */
    struct error error;
};

static const char *path_of(const struct write *write)
{
    return (const char *)write->step.node.path.data;
}

static struct slice body_of(const struct applier *a, const struct write *write)
{
    return slice_of(a->bodies.data + write->offset, write->bytes);
}

static int stop_for(struct applier *a, const struct write *write, const char *why)
{
    char *name = step_name(&write->step);
    error_set(&a->error, "%s: %s", name, why);
    free(name);
    return -1;
}

static int stop_at(struct applier *a, const struct write *write, int32_t result)
{
    if (result == ZK_NO_NODE && write->step.action == STEP_CREATE)
        return stop_for(a, write, "its parent is not there");
    if (result == ZK_BAD_VERSION || result == ZK_NODE_EXISTS || result == ZK_NO_NODE ||
        result == ZK_NOT_EMPTY || result == ZK_NO_CHILDREN_FOR_EPHEMERALS)
        return stop_for(a, write, "it has changed since the plan was made");
    if (result == ZK_NO_AUTH)
        return stop_for(a, write,
                        "permission denied; these are ordinary writes, so give --auth "
                        "for an identity that the ACLs allow");
    return stop_for(a, write, client_explain(a->client, result));
}

static bool is_guarded(const struct write *write)
{
    return (write->step.flags & STEP_IS_GUARDED) != 0;
}

static int32_t receive_guard(struct client *client, const struct step *step)
{
    const struct subtree_node *expected = &step->node;
    struct reader reply;
    int32_t result = client_receive(client, &reply);
    if (result == ZK_NO_AUTH)
        return (step->flags & STEP_WAS_READABLE) != 0 ? ZK_BAD_VERSION : ZK_OK;
    if (result != ZK_OK)
        return result;
    struct zk_stat stat = reader_stat(&reply);
    return stat.czxid == expected->czxid && stat.mzxid == expected->mzxid &&
                   stat.aversion == expected->aversion
               ? ZK_OK
               : ZK_BAD_VERSION;
}

/* A write's own version cannot tell that its node was deleted and made again, or has another ACL.
 * It is the only guard of a node that the caller may not read. */
static int check_guards(struct applier *a)
{
    for (int attempt = 1;; attempt++) {
        const struct write *failed = a->writes;
        int32_t result = client_connect(a->client);
        for (size_t i = 0; i < a->count && result == ZK_OK; i++) {
            if (is_guarded(&a->writes[i]))
                client_submit(a->client,
                              (struct client_request){OP_EXISTS, .path = path_of(&a->writes[i])});
        }
        for (size_t i = 0; i < a->count && result == ZK_OK; i++) {
            failed = &a->writes[i];
            if (is_guarded(failed))
                result = receive_guard(a->client, &failed->step);
        }
        if (result == ZK_OK)
            return 0;
        if ((result != ZK_CONNECTION_LOSS && result != ZK_SESSION_EXPIRED) ||
            attempt == READ_ATTEMPTS)
            return stop_at(a, failed, result);
    }
}

static void count_write(struct applier *a, const struct write *write, int32_t result)
{
    unsigned flags = write->step.flags;
    a->is_unsure |= !client_was_answered(result);
    if ((flags & STEP_ADDS_CALLER) != 0 && (result == ZK_OK || a->is_unsure))
        a->nodes_with_caller++;
    if (result == ZK_OK && (flags & STEP_DROPS_CALLER) != 0)
        a->nodes_with_caller--;
    else if (result == ZK_OK)
        a->done_steps += write->ends_step;
}

/* In a multi that failed every result is an error, and the first that is not ZK_OK is the cause. */
static int32_t read_multi_result(struct reader *reply, size_t count, size_t *index)
{
    for (*index = 0; *index < count; ++*index) {
        struct multi_result_header header = reader_multi_result_header(reply);
        if (!reply->failed && header.type != OP_ERROR)
            return ZK_OK;
        int32_t result = reader_i32(reply);
        if (!reply->failed && result != ZK_OK)
            return result;
    }
    *index = 0;
    return ZK_MARSHALLING_ERROR;
}

static int32_t call_multi(const struct applier *a, const struct write **parts, size_t count,
                          size_t *failed)
{
    struct reader reply;
    *failed = 0;
    /* The largest nodes leave no room for a multi around them. */
    if (count == 1)
        return client_call(
            a->client, (struct client_request){parts[0]->op, .rest = body_of(a, parts[0])}, &reply);
    struct buffer multi = {0};
    for (size_t i = 0; i < count; i++) {
        put_multi_op_header(&multi, parts[i]->op);
        buffer_append(&multi, body_of(a, parts[i]));
    }
    put_multi_ops_end(&multi);
    int32_t result = client_call(
        a->client, (struct client_request){OP_MULTI, .rest = buffer_slice(&multi)}, &reply);
    buffer_free(&multi);
    return result == ZK_OK ? read_multi_result(&reply, count, failed) : result;
}

static int send_multi(struct applier *a)
{
    const struct write *parts[BATCH_WRITES];
    size_t total = 0;
    for (const struct write *write = a->writes; write < a->writes + a->count; write++) {
        if (write->op != OP_SET_ACL)
            parts[total++] = write;
    }
    for (size_t first = 0, count; first < total; first += count) {
        size_t failed;
        count = total - first;
        int32_t result = call_multi(a, parts + first, count, &failed);
        /* Quotas are judged without the multi's own deletions, so those have to go ahead. */
        if (result == ZK_QUOTA_EXCEEDED && failed > 0) {
            count = failed;
            result = call_multi(a, parts + first, count, &failed);
        }
        for (size_t i = 0; i < count; i++)
            count_write(a, parts[first + i], result);
        if (result != ZK_OK)
            return stop_at(a, parts[first + failed], result);
    }
    return 0;
}

static int send_acls(struct applier *a)
{
    int32_t result = client_connect(a->client);
    if (result != ZK_OK)
        return stop_at(a, a->writes, result);
    for (const struct write *write = a->writes; write < a->writes + a->count; write++) {
        if (write->op == OP_SET_ACL)
            client_submit(a->client,
                          (struct client_request){OP_SET_ACL, .rest = body_of(a, write)});
    }
    int status = 0;
    for (const struct write *write = a->writes; write < a->writes + a->count; write++) {
        if (write->op != OP_SET_ACL)
            continue;
        struct reader reply;
        if (client_was_answered(result))
            result = client_receive(a->client, &reply);
        count_write(a, write, result);
        if (result != ZK_OK && status == 0)
            status = stop_at(a, write, result);
    }
    return status;
}

static void forget_batch(struct applier *a)
{
    while (a->count > 0)
        free((char *)path_of(&a->writes[--a->count]));
    a->bodies.size = 0;
}

static int send_batch(struct applier *a)
{
    bool failed = a->count > 0 && (check_guards(a) < 0 || send_multi(a) < 0 || send_acls(a) < 0);
    forget_batch(a);
    progress_show("applied", a->done_steps, a->total_steps, "steps");
    return failed ? -1 : 0;
}

static int make_room(struct applier *a, size_t writes, size_t bytes)
{
    return a->count + writes > BATCH_WRITES || a->bodies.size + bytes > BATCH_BYTES ? send_batch(a)
                                                                                    : 0;
}

static void put_step_acl(struct buffer *out, const struct step *step)
{
    size_t count_at = out->size;
    buffer_append(out, slice_is_null(step->interim_acl) ? step->node.acl : step->interim_acl);
    if ((step->flags & STEP_ADDS_CALLER) == 0)
        return;
    store_i32(out->data + count_at, load_i32(out->data + count_at) + 1);
    put_acl_entry(out, (struct acl_entry){PERM_ALL, slice_text("auth"), slice_text("")});
}

/* Returns the opcode. */
static int32_t put_create(struct buffer *out, const struct step *step)
{
    enum node_kind kind = step->node.kind;
    put_slice(out, step->node.data);
    put_step_acl(out, step);
    put_i32(out, kind == KIND_CONTAINER ? CREATE_CONTAINER
                 : kind == KIND_TTL     ? CREATE_TTL
                                        : CREATE_PERSISTENT);
    if (kind == KIND_TTL)
        put_i64(out, step->node.ttl_ms);
    return kind == KIND_CONTAINER ? OP_CREATE_CONTAINER
           : kind == KIND_TTL     ? OP_CREATE_TTL
                                  : OP_CREATE;
}

/* Errors are reported for `cause`. */
static void add_write(struct applier *a, const struct step *step, const struct step *cause,
                      bool ends_step)
{
    struct buffer *out = &a->bodies;
    struct write *write = &a->writes[a->count++];
    *write = (struct write){.offset = out->size, .step = *cause, .ends_step = ends_step};
    write->step.node.path.data = (const uint8_t *)slice_strdup(cause->node.path);
    write->step.node.data = write->step.node.acl = write->step.interim_acl = SLICE_NULL;

    char *path = client_server_path(a->client, (const char *)step->node.path.data);
    put_text(out, path);
    free(path);
    if (step->action == STEP_CREATE) {
        write->op = put_create(out, step);
    } else if (step->action == STEP_SET_ACL) {
        write->op = OP_SET_ACL;
        put_step_acl(out, step);
        put_i32(out, step->node.aversion);
    } else {
        write->op = step->action == STEP_DELETE ? OP_DELETE : OP_SET_DATA;
        if (write->op == OP_SET_DATA)
            put_slice(out, step->node.data);
        put_i32(out, step->node.version);
    }
    write->bytes = out->size - write->offset;
}

/* Each pair is in one multi, so no listing ever shows the child. */
static int add_advance(struct applier *a, const struct step *step)
{
    char *path = path_below((const char *)step->node.path.data, SCRATCH_NAME);
    const struct subtree_node child = {slice_text(path), .acl = acl_open()};
    int result = 0;
    for (int32_t left = step->number;
         left > 0 && (result = make_room(a, 2, 2 * child.path.size)) == 0; left--) {
        add_write(a, &(struct step){STEP_CREATE, .node = child}, step, false);
        add_write(a, &(struct step){STEP_DELETE, .node = child}, step, left == 1);
    }
    free(path);
    return result;
}

static int add_step(struct applier *a, const struct step *step)
{
    if (step->action == STEP_KEEP)
        return 0;
    if (a->count > 0 && (a->writes[0].step.flags & ~step->flags & STEP_GOES_FIRST) != 0 &&
        send_batch(a) < 0)
        return -1;
    if (step->action == STEP_ADVANCE)
        return add_advance(a, step);
    if (make_room(a, 1, step->node.path.size + step->node.data.size + step->node.acl.size) < 0)
        return -1;
    add_write(a, step, step, true);
    return 0;
}

/* The entry `auth` stands for the caller's identities. A caller who has none is given one. */
static int ensure_identity(const struct call *call, char **credential, struct error *error)
{
    const struct client_options *options = &call->tool->client_options;
    if (options->credential != NULL || options->sasl != NULL || call->tool->shows_certificate)
        return 0;
    *credential = must_format("paddock-import:%08x%08x%08x%08x", random_u32(), random_u32(),
                              random_u32(), random_u32());
    int32_t result = client_add_auth(call->client, "digest", slice_text(*credential));
    if (result == ZK_OK)
        return 0;
    return error_set(error,
                     "to write below nodes that are not open to all it takes an identity, and a "
                     "digest one failed: %s",
                     client_explain(call->client, result));
}

static int apply_steps(struct applier *a, const struct plan *plan)
{
    struct spool_cursor cursor = {.spool = &plan->steps};
    int result = 0;
    for (struct step step; result == 0 && plan_next(&cursor, &step);)
        result = add_step(a, &step);
    spool_cursor_free(&cursor);
    return result == 0 ? send_batch(a) : -1;
}

static void explain_stop(const struct applier *a, const char *credential, const char *how_to_finish)
{
    progress_fail(&a->error);
    if (a->done_steps == 0 && !a->is_unsure) {
        complain("no step was applied");
        return;
    }
    complain("stopped after %s%ld of %ld steps; %s", a->is_unsure ? "at least " : "", a->done_steps,
             a->total_steps, how_to_finish);
    if (a->nodes_with_caller > 0)
        complain("until then the ACLs of up to %ld node%s have an entry more, for %s%s",
                 a->nodes_with_caller, plural(a->nodes_with_caller),
                 credential != NULL ? "--auth " : "your identity", credential ?: "");
}

int plan_apply(const struct call *call, const struct plan *plan, const char *how_to_finish)
{
    if (plan_write_count(plan) == 0)
        return 0;
    struct applier *a = must_zalloc(sizeof *a);
    a->client = call->client;
    a->total_steps = plan_write_count(plan);
    char *credential = NULL;
    int result = plan->adds_caller ? ensure_identity(call, &credential, &a->error) : 0;
    if (result == 0) {
        tool_catch_signals(call->tool, (const int[]){SIGHUP, SIGINT, SIGTERM, 0});
        result = apply_steps(a, plan);
    }
    if (result < 0)
        explain_stop(a, credential, how_to_finish);
    free(credential);
    buffer_free(&a->bodies);
    free(a);
    return result < 0 ? STATUS_FAILED : 0;
}
