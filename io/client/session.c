#include "io/client/session.h"

#include "core/session/credentials.h"
#include "core/wire/client_codec.h"
#include "io/client/watch_list.h"
#include "io/os/clock.h"

enum {
    LARGEST_HANDSHAKE_BYTES = 1024,
    LARGEST_REPLY_BYTES = 1 << 30,
    SHORTEST_ATTEMPT_MS = 1000,
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 320,
};

/* Leaves `*frame` null if it has not all come. Returns false if its length is absurd. */
static bool take_frame(struct link *link, size_t most_bytes, struct slice *frame)
{
    struct slice unread = link_unread(link);
    size_t total = frame_total_bytes(unread);
    size_t body = total - FRAME_LENGTH_BYTES;
    *frame = SLICE_NULL;
    if (total <= unread.size) {
        *frame = slice_of(unread.data + FRAME_LENGTH_BYTES, body);
        link->input_taken_bytes += total;
    }
    return body <= most_bytes;
}

void session_queue_event(struct client *client, int32_t type, int64_t zxid, struct slice path)
{
    put_i32(&client->events, type);
    put_i64(&client->events, zxid);
    put_slice(&client->events, path);
}

void client_disconnect(struct client *client)
{
    link_close(&client->link);
    client->state.connected_to = NULL;
    client->unsent.size = 0;
    for (struct list *link; (link = list_take_first(&client->pending)) != NULL;) {
        struct pending *pending = CONTAINER_OF(link, struct pending, link);
        free(pending->watched_path);
        free(pending);
    }
}

static void send_handshake(struct client *client)
{
    struct buffer frame = {0};
    put_client_handshake(&frame, (struct client_handshake){
                                     .last_zxid = client->state.last_zxid,
                                     .timeout_ms = client->options.session_timeout_ms,
                                     .session = client->state.session,
                                     .password = slice_of(client->password, PASSWORD_BYTES),
                                     .accept_read_only = client->options.accept_read_only,
                                 });
    link_send(&client->link, buffer_slice(&frame));
    buffer_free(&frame);
}

enum link_result session_await_frame(struct client *client, size_t most_bytes, int64_t until_ms,
                                     struct slice *frame)
{
    while (take_frame(&client->link, most_bytes, frame)) {
        if (!slice_is_null(*frame))
            return LINK_OK;
        enum link_result result = link_wait(&client->link, until_ms, &client->cause);
        if (result != LINK_OK)
            return result;
    }
    error_set(&client->cause, "it does not speak the ZooKeeper client protocol here");
    return LINK_REFUSED;
}

static enum link_result shake_hands(struct client *client, int64_t until_ms, struct slice *reply)
{
    send_handshake(client);
    enum link_result result = session_await_frame(client, LARGEST_HANDSHAKE_BYTES, until_ms, reply);
    if (result == LINK_CLOSED)
        error_set(&client->cause, "it closed the connection: it has no quorum, is at its "
                                  "connection limit or expects TLS");
    return result;
}

static void forget_session(struct client *client)
{
    client->state.session = client->state.last_zxid = 0;
    client->may_own_nodes = false;
    watch_list_clear(&client->watches);
}

/* Identities and watches belong to a connection, so each new one is told them again. */
static void restore_connection(struct client *client)
{
    buffer_append(&client->unsent, buffer_slice(&client->auth_frames));
    if (!list_is_empty(&client->watches))
        watch_list_put_request(&client->watches, client->state.last_zxid, &client->unsent);
    client->sent_ms = clock_now_ms();
    client->silent_since_ms = INT64_MAX;
}

static int32_t accept_handshake(struct client *client, struct slice reply)
{
    struct reader r = reader_of(reply);
    struct server_handshake granted = reader_server_handshake(&r);
    if (r.failed) {
        error_set(&client->cause, "it gave no session");
        return ZK_CONNECTION_LOSS;
    }
    if (granted.timeout_ms <= 0) {
        forget_session(client);
        return ZK_SESSION_EXPIRED;
    }
    if (client->state.session != 0)
        session_queue_event(client, CLIENT_EVENT_RESUMED, -1, slice_text("/"));
    client->state.session = granted.session;
    client->state.session_timeout_ms = granted.timeout_ms;
    client->ever_connected = true;
    slice_copy(client->password, granted.password);
    uint8_t derived[PASSWORD_BYTES];
    session_zookeeper_password(granted.session, derived);
    client->state.secret_password = memcmp(client->password, derived, sizeof derived) != 0;
    restore_connection(client);
    return ZK_OK;
}

/* A login that has worked may fail for a while, as when the KDC is down. The session is then worth
 * more tries. */
static int32_t log_in(struct client *client, const struct endpoint *server, int64_t until_ms)
{
    int32_t result = session_log_in(client, server, until_ms);
    client->ever_logged_in |= result == ZK_OK;
    client->login_failed = result == ZK_AUTH_FAILED;
    return client->login_failed && client->ever_logged_in ? ZK_CONNECTION_LOSS : result;
}

/* Clears `*all_refused` if trying this server again might help. */
static int32_t try_next_server(struct client *client, int64_t until_ms, bool *all_refused)
{
    const struct endpoint *server = &client->servers[client->next_server];
    client->next_server = (client->next_server + 1) % client->state.server_count;

    int64_t now_ms = clock_now_ms();
    int64_t allowed_ms =
        LESSER(client->state.session_timeout_ms, client->options.connect_timeout_ms);
    int64_t share_ms = allowed_ms / (int64_t)client->state.server_count;
    until_ms = LESSER(until_ms, now_ms + GREATER(share_ms, SHORTEST_ATTEMPT_MS));

    struct slice reply = SLICE_NULL;
    enum link_result reached =
        link_open(&client->link, server, client->options.tls, until_ms, &client->cause);
    if (reached == LINK_OK)
        reached = shake_hands(client, until_ms, &reply);
    *all_refused &= reached == LINK_REFUSED;

    int32_t result = reached == LINK_INTERRUPTED ? CLIENT_INTERRUPTED : ZK_CONNECTION_LOSS;
    if (reached == LINK_OK)
        result = accept_handshake(client, reply);
    if (result == ZK_OK && client->options.sasl != NULL)
        result = log_in(client, server, until_ms);
    if (result == ZK_OK) {
        client->state.connected_to = server;
        client->state.handshake_ms = now_ms;
        return ZK_OK;
    }
    error_set(&client->cause, "cannot connect to %s: %s", server->text, client->cause.text);
    client_disconnect(client);
    return result;
}

int32_t session_connect(struct client *client, int64_t until_ms)
{
    if (client->state.connected_to != NULL)
        return ZK_OK;
    if (clock_now_ms() >= until_ms)
        return ZK_OPERATION_TIMEOUT;
    for (int pause_ms = FIRST_PAUSE_MS;; pause_ms = LESSER(2 * pause_ms, LONGEST_PAUSE_MS)) {
        bool all_refused = true;
        for (size_t i = 0; i < client->state.server_count; i++) {
            int32_t result = try_next_server(client, until_ms, &all_refused);
            if (result != ZK_CONNECTION_LOSS)
                return result;
            if (clock_now_ms() >= until_ms)
                return ZK_OPERATION_TIMEOUT;
        }
        /* An election is worth waiting for; a wrong address is not. */
        if (all_refused && !client->ever_connected)
            return ZK_OPERATION_TIMEOUT;
        int64_t wake_ms = LESSER(until_ms, clock_now_ms() + pause_ms);
        if (link_pause(&client->link, wake_ms) == LINK_INTERRUPTED)
            return CLIENT_INTERRUPTED;
        if (wake_ms == until_ms)
            return ZK_OPERATION_TIMEOUT;
    }
}

static int32_t lose_connection(struct client *client)
{
    error_set(&client->cause, "lost %s: %s", client->state.connected_to->text, client->cause.text);
    client_disconnect(client);
    return ZK_CONNECTION_LOSS;
}

/* Returns when the next ping is due. */
static int64_t send_due_frames(struct client *client)
{
    int64_t now_ms = clock_now_ms();
    int64_t interval_ms = client->state.session_timeout_ms / 3;
    if (client->unsent.size == 0 && now_ms >= client->sent_ms + interval_ms)
        put_ping_request(&client->unsent);
    if (client->unsent.size > 0) {
        link_send(&client->link, buffer_slice(&client->unsent));
        client->unsent.size = 0;
        client->sent_ms = now_ms;
        client->silent_since_ms = LESSER(client->silent_since_ms, now_ms);
    }
    return client->sent_ms + interval_ms;
}

int32_t session_read_frame(struct client *client, int64_t until_ms, struct slice *frame)
{
    while (take_frame(&client->link, LARGEST_REPLY_BYTES, frame)) {
        if (!slice_is_null(*frame))
            return ZK_OK;
        int64_t ping_ms = send_due_frames(client);
        /* With the ping interval this leaves a sixth of the timeout to reach another server. */
        int64_t patience_ms = client->state.session_timeout_ms / 2;
        int64_t give_up_ms = LESSER(client->silent_since_ms, INT64_MAX - patience_ms) + patience_ms;
        int64_t wake_ms = LESSER(until_ms, LESSER(ping_ms, give_up_ms));

        enum link_result result = link_wait(&client->link, wake_ms, &client->cause);
        if (result == LINK_OK)
            client->silent_since_ms = list_is_empty(&client->pending) ? INT64_MAX : clock_now_ms();
        else if (result == LINK_INTERRUPTED)
            return CLIENT_INTERRUPTED;
        else if (result != LINK_TIMED_OUT || wake_ms == give_up_ms)
            return lose_connection(client);
        else if (wake_ms == until_ms)
            return ZK_OPERATION_TIMEOUT;
    }
    error_set(&client->cause, "it sent a malformed reply");
    return lose_connection(client);
}
