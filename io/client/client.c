#include "io/client/client.h"

#include "core/wire/client_codec.h"
#include "io/client/session.h"
#include "io/client/watch_list.h"
#include "io/os/clock.h"

#include <unistd.h>

enum {
    DEFAULT_SESSION_TIMEOUT_MS = 30000,
    DEFAULT_CONNECT_TIMEOUT_MS = 10000,
    CLOSE_TIMEOUT_MS = 5000,
};

static int parse_servers(struct client *client, const char *list, struct error *error)
{
    const char *chroot = strchrnul(list, '/');
    size_t chroot_bytes = strlen(chroot);
    while (chroot_bytes > 0 && chroot[chroot_bytes - 1] == '/')
        chroot_bytes--;
    client->chroot = slice_strdup(slice_of(chroot, chroot_bytes));
    client->state.chroot = client->chroot;

    for (const char *next = list; next <= chroot;) {
        size_t bytes = strcspn(next, ",/");
        size_t index = client->state.server_count++;
        client->servers = must_realloc(client->servers, (index + 1) * sizeof *client->servers);
        if (endpoint_parse(slice_of(next, bytes), DEFAULT_CLIENT_PORT, &client->servers[index],
                           error) < 0)
            return -1;
        next += bytes + 1;
    }
    client->state.servers = client->servers;
    /* Many copies of a tool should not all load the first server. */
    client->next_server = (size_t)getpid() % client->state.server_count;
    return 0;
}

struct client *client_create(const struct client_options *options, struct error *error)
{
    struct client *client = must_zalloc(sizeof *client);
    client->options = *options;
    if (options->session_timeout_ms == 0)
        client->options.session_timeout_ms = DEFAULT_SESSION_TIMEOUT_MS;
    if (options->connect_timeout_ms == 0)
        client->options.connect_timeout_ms = DEFAULT_CONNECT_TIMEOUT_MS;
    client->state.session_timeout_ms = client->options.session_timeout_ms;
    client->deadline_ms = INT64_MAX;
    client->link.fd = client->link.interrupt_fd = -1;
    list_init(&client->watches);
    list_init(&client->pending);
    if (parse_servers(client, options->servers, error) < 0) {
        client_destroy(client);
        return NULL;
    }
    if (options->credential != NULL)
        client_add_auth(client, "digest", slice_text(options->credential));
    return client;
}

void client_abandon(struct client *client)
{
    LIST_EACH (link, &client->pending)
        CONTAINER_OF(link, struct pending, link)->abandoned = true;
}

static void close_session(struct client *client)
{
    client_abandon(client);
    client_set_interrupt(client, -1);
    client_set_deadline(client, clock_now_ms() + CLOSE_TIMEOUT_MS);
    int32_t result = ZK_CONNECTION_LOSS;
    struct reader reply;
    while (result == ZK_CONNECTION_LOSS &&
           (client->state.connected_to != NULL || client->may_own_nodes))
        result = client_call(client, (struct client_request){.op = OP_CLOSE_SESSION}, &reply);
}

void client_destroy(struct client *client)
{
    if (client == NULL)
        return;
    close_session(client);
    client_disconnect(client);
    watch_list_clear(&client->watches);
    buffer_free(&client->auth_frames);
    buffer_free(&client->events);
    buffer_free(&client->unsent);
    free(client->event_path);
    free(client->chroot);
    free(client->servers);
    free(client);
}

int32_t client_connect(struct client *client)
{
    int64_t until_ms = clock_now_ms() + client->options.connect_timeout_ms;
    return session_connect(client, LESSER(until_ms, client->deadline_ms));
}

void client_set_deadline(struct client *client, int64_t deadline_ms)
{
    client->deadline_ms = deadline_ms;
}

void client_set_interrupt(struct client *client, int fd)
{
    client->link.interrupt_fd = fd;
}

const struct client_state *client_state(const struct client *client)
{
    return &client->state;
}

void client_lift_chroot(struct client *client, bool lifted)
{
    client->state.chroot = lifted ? "" : client->chroot;
}

char *client_server_path(const struct client *client, const char *path)
{
    bool is_top = client->state.chroot[0] != 0 && strcmp(path, "/") == 0;
    return must_format("%s%s", client->state.chroot, is_top ? "" : path);
}

struct slice client_own_path(const struct client *client, struct slice path)
{
    struct slice chroot = slice_text(client->state.chroot);
    if (!slice_starts_with(path, chroot))
        return path;
    struct slice below = slice_from(path, chroot.size);
    return below.size == 0 ? slice_text("/") : below.data[0] == '/' ? below : path;
}

void client_submit(struct client *client, struct client_request request)
{
    ASSERT(client->state.connected_to != NULL);
    struct pending *pending = must_zalloc(sizeof *pending);
    client->last_xid = xid_after(client->last_xid);
    pending->xid = client->last_xid;
    pending->op = request.op;
    list_append(&client->pending, &pending->link);

    struct buffer *out = &client->unsent;
    size_t length_at = put_request_header(out, pending->xid, request.op);
    char *path = request.path != NULL ? client_server_path(client, request.path) : NULL;
    if (path != NULL)
        put_text(out, path);
    if (request.op == OP_EXISTS || request.op == OP_GET_DATA || request.op == OP_GET_CHILDREN2)
        put_bool(out, request.watch);
    buffer_append(out, request.rest);
    put_length_at(out, length_at);

    if (request.watch || request.op == OP_ADD_WATCH || request.op == OP_REMOVE_WATCHES) {
        struct reader rest = reader_of(request.rest);
        pending->watch_argument = reader_i32(&rest);
        pending->watched_path = path;
    } else {
        free(path);
    }
    client->may_own_nodes |= request.op == OP_CREATE2;
}

static void take_event(struct client *client, int64_t zxid, struct reader *body)
{
    struct watcher_event event = reader_watcher_event(body);
    if (body->failed || slice_is_null(event.path) || event.type < WATCH_EVENT_CREATED ||
        event.type > WATCH_EVENT_CHILDREN_CHANGED)
        return;
    watch_list_fired(&client->watches, event.type, event.path);
    session_queue_event(client, event.type, zxid, client_own_path(client, event.path));
}

/* Handles one frame. Sets `*is_reply` if it answers a caller, and then returns the answer. */
static int32_t take_frame(struct client *client, int64_t until_ms, struct reader *body,
                          bool *is_reply)
{
    struct slice frame;
    int32_t result = session_read_frame(client, until_ms, &frame);
    if (result != ZK_OK)
        return result;
    *body = reader_of(frame);
    struct reply_header header = reader_reply_header(body);
    int32_t xid = header.xid;
    result = header.error;

    if (xid == XID_EVENT)
        take_event(client, header.zxid, body);
    if (xid < 0 && result == ZK_OK)
        return ZK_OK;

    struct pending *pending = CONTAINER_OF(client->pending.next, struct pending, link);
    if (body->failed || list_is_empty(&client->pending) || pending->xid != xid) {
        error_set(&client->cause, "%s broke the protocol", client->state.connected_to->text);
        client_disconnect(client);
        return xid < 0 && !client_was_answered(result) ? result : ZK_MARSHALLING_ERROR;
    }
    client->state.last_zxid = GREATER(client->state.last_zxid, header.zxid);
    if (pending->watched_path != NULL)
        watch_list_answered(&client->watches, pending->op, pending->watched_path,
                            pending->watch_argument, result);
    *is_reply = !pending->abandoned;
    list_remove(&pending->link);
    free(pending->watched_path);
    free(pending);
    if (list_is_empty(&client->pending))
        client->silent_since_ms = INT64_MAX;

    /* The connection is of no more use; the next one learns what became of the session. */
    if (result == ZK_SESSION_EXPIRED || result == ZK_SESSION_MOVED ||
        result == ZK_UNKNOWN_SESSION) {
        error_set(&client->cause, "%s dropped the session", client->state.connected_to->text);
        result = ZK_CONNECTION_LOSS;
    }
    if (client_was_answered(result))
        return *is_reply ? result : ZK_OK;
    client_disconnect(client);
    return result;
}

int32_t client_receive(struct client *client, struct reader *reply)
{
    ASSERT(!list_is_empty(&client->pending));
    bool is_reply = false;
    int32_t result = ZK_OK;
    while (result == ZK_OK && !is_reply)
        result = take_frame(client, client->deadline_ms, reply, &is_reply);

    if (result == ZK_OPERATION_TIMEOUT && !is_reply) {
        error_set(&client->cause, "%s did not answer in time", client->state.connected_to->text);
        client_disconnect(client);
    } else if (result == CLIENT_INTERRUPTED) {
        client_abandon(client);
    }
    return result;
}

bool client_was_answered(int32_t result)
{
    return result != ZK_CONNECTION_LOSS && result != ZK_OPERATION_TIMEOUT &&
           result != ZK_SESSION_EXPIRED && result != ZK_AUTH_FAILED &&
           result != ZK_SESSION_CLOSED_REQUIRE_AUTH && result != ZK_MARSHALLING_ERROR &&
           result != CLIENT_INTERRUPTED;
}

int32_t client_call(struct client *client, struct client_request request, struct reader *reply)
{
    int32_t result = client_connect(client);
    if (result != ZK_OK)
        return result;
    client_submit(client, request);
    return client_receive(client, reply);
}

int32_t client_add_auth(struct client *client, const char *scheme, struct slice credential)
{
    struct buffer *frames = &client->auth_frames;
    size_t start = frames->size;
    put_auth_request(frames, scheme, credential);
    if (client->state.connected_to == NULL)
        return ZK_OK;

    /* A refusal comes ahead of the reply to any later request. */
    buffer_append(&client->unsent, slice_from(buffer_slice(frames), start));
    struct reader reply;
    int32_t result =
        client_call(client, (struct client_request){.op = OP_EXISTS, .path = "/"}, &reply);
    if (client_was_answered(result))
        return ZK_OK;
    frames->size = start;
    return result;
}

static void take_queued_event(struct client *client, struct client_event *event)
{
    struct reader r =
        reader_of(slice_from(buffer_slice(&client->events), client->events_taken_bytes));
    event->type = reader_i32(&r);
    event->zxid = reader_i64(&r);
    free(client->event_path);
    client->event_path = slice_strdup(reader_slice(&r));
    event->path = client->event_path;

    client->events_taken_bytes = client->events.size - r.left_bytes;
    if (r.left_bytes == 0)
        client->events.size = client->events_taken_bytes = 0;
}

int32_t client_next_event(struct client *client, int64_t until_ms, struct client_event *event)
{
    until_ms = LESSER(until_ms, client->deadline_ms);
    while (client->events.size == 0) {
        struct reader body;
        bool is_reply = false;
        int32_t result = client->state.connected_to == NULL
                             ? session_connect(client, until_ms)
                             : take_frame(client, until_ms, &body, &is_reply);
        if (result != ZK_OK && result != ZK_CONNECTION_LOSS)
            return result;
    }
    take_queued_event(client, event);
    return ZK_OK;
}
