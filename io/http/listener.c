#include "io/http/listener.h"

#include "core/base/list.h"
#include "core/base/properties.h"
#include "io/http/tls_relay.h"
#include "io/os/descriptors.h"
#include "io/os/operator_socket.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    MOST_CONNECTIONS = 128,
    /* Probes must be answered when clients have every other descriptor. So a port may have one
     * connection, of up to three descriptors, for this many in the reserve. */
    RESERVED_PER_CONNECTION = 32,
    MOST_HEAD_BYTES = 16 * 1024,
    MOST_BODY_BYTES = 64 * 1024,
    MOST_UPLOAD_BYTES = INT32_MAX,
    ACCEPT_PAUSE_MS = 200,
    TLS_HANDSHAKE_RECORD = 22, /* no HTTP method starts with this byte */
};

struct http_listener {
    struct event_base *base;
    struct evhttp *http;
    struct evconnlistener *acceptor;
    struct descriptor_reserve reserve;
    struct http_port port;
    struct http_listener_callbacks callbacks;
    int32_t timeout_ms;
    struct list conns; /* the one that has waited longest for a request is first */

    struct http_conn *uploader; /* one at a time, since a body is held in memory */
};

/* It lasts until both its HTTP connection and its relay have ended. */
struct http_conn {
    struct list link;
    struct http_listener *listener;
    struct bufferevent *stream;
    struct evhttp_connection *connection;
    struct evbuffer_cb_entry *input_watch;
    struct tls_relay *relay;
    struct event *first_byte;
    struct event *deadline;
    union address peer;
    union address local;
    struct buffer head; /* a copy of the start of the request that is arriving */
    bool head_judged;
    bool uses_reserve;
    bool is_busy; /* from a whole request to the end of its answer */
    void *exchange;
};

static struct timeval timeval_of(int64_t ms)
{
    return (struct timeval){ms / 1000, ms % 1000 * 1000};
}

static void set_deadline(struct http_conn *conn, int64_t ms)
{
    struct timeval delay = timeval_of(ms);
    evtimer_add(conn->deadline, &delay);
}

static void free_if_ended(struct http_conn *conn)
{
    if (conn->connection != NULL || conn->relay != NULL)
        return;
    list_remove(&conn->link);

    event_free(conn->deadline);
    buffer_free(&conn->head);
    free(conn);
}

static void end_upload(struct http_conn *conn)
{
    if (conn->listener->uploader == conn)
        conn->listener->uploader = NULL;
    evhttp_connection_set_max_body_size(conn->connection, MOST_BODY_BYTES);
}

static void on_connection_closed(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct http_conn *conn = context;
    end_upload(conn);
    if (conn->exchange != NULL)
        conn->listener->callbacks.on_gone(conn->exchange);
    if (conn->first_byte != NULL)
        event_free(conn->first_byte);
    evbuffer_remove_cb_entry(bufferevent_get_input(conn->stream), conn->input_watch);
    conn->connection = NULL;
    conn->exchange = NULL;
    conn->is_busy = false;
    set_deadline(conn, conn->listener->timeout_ms);
    free_if_ended(conn);
}

static void on_relay_ended(void *context)
{
    struct http_conn *conn = context;
    tls_relay_free(conn->relay);
    conn->relay = NULL;
    free_if_ended(conn);
}

/* Frees its request too. */
static void close_conn(struct http_conn *conn)
{
    struct evhttp_connection *connection = conn->connection;
    if (conn->relay != NULL)
        on_relay_ended(conn);
    if (connection != NULL)
        evhttp_connection_free(connection);
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct http_conn *conn = context;
    if (conn->exchange != NULL) /* a failed write makes libevent leave the request to us */
        shutdown(bufferevent_getfd(conn->stream), SHUT_RDWR);
    else
        close_conn(conn);
}

struct http_client http_conn_client(const struct http_conn *conn)
{
    return (struct http_client){.is_local = conn->listener->port.is_local,
                                .is_tls = conn->relay != NULL,
                                .peer = conn->peer,
                                .local = conn->local,
                                .subject =
                                    conn->relay != NULL && !conn->listener->port.hides_subjects
                                        ? tls_relay_subject(conn->relay)
                                        : NULL};
}

/* A proxy appends the address that it saw, to the header or as another; the client wrote the rest.
 */
void http_note_forwarded_for(struct http_client *client, struct slice header)
{
    const uint8_t *comma = memrchr(header.data, ',', header.size);
    char *last = slice_strdup(
        text_trim(slice_from(header, comma != NULL ? (size_t)(comma + 1 - header.data) : 0)));
    union address parsed;
    client->is_forwarded = true;
    client->forwarded_for =
        address_parse(last, 0, &parsed) ? address_unmapped(&parsed) : (union address){0};
    free(last);
}

static void find_forwarded_for(const char *head, struct http_client *client)
{
    static const char label[] = "\nX-Forwarded-For:";
    while ((head = strcasestr(head, label)) != NULL) {
        head += strlen(label);
        http_note_forwarded_for(client, slice_of(head, strcspn(head, "\r\n")));
    }
}

/* libevent reads a whole body before it shows a request, which is too late to refuse one. */
static void judge_upload(struct http_conn *conn, char *head)
{
    static const char label[] = "\nAuthorization:";
    struct http_listener *listener = conn->listener;
    char *value = strcasestr(head, label);
    if (strncmp(head, "POST ", strlen("POST ")) != 0 || listener->uploader != NULL)
        return;
    /* Browsers send this with each POST, and it is too early to tell for which page. */
    if (strcasestr(head, "\nOrigin:") != NULL)
        return;
    struct http_client client = http_conn_client(conn);
    find_forwarded_for(head, &client);
    if (value != NULL) {
        value += strlen(label);
        value += strspn(value, " \t");
        value[strcspn(value, "\r\n")] = 0;
    }
    client.authorization = value;
    if (!listener->port.may_upload(listener->port.context, &client))
        return;
    listener->uploader = conn;
    evhttp_connection_set_max_body_size(conn->connection, MOST_UPLOAD_BYTES);
    set_deadline(conn, LONGEST_TRANSFER_MS);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct http_conn *conn = context;
    if (conn->head_judged || change->n_added == 0 || conn->listener->port.may_upload == NULL)
        return;
    size_t bytes = LESSER(change->n_added, MOST_HEAD_BYTES - conn->head.size);
    struct evbuffer_ptr added;
    evbuffer_ptr_set(input, &added, evbuffer_get_length(input) - change->n_added, EVBUFFER_PTR_SET);
    evbuffer_copyout_from(input, &added, buffer_extend(&conn->head, bytes), bytes);
    *buffer_reserve(&conn->head, 1) = 0;

    char *end = strstr((char *)conn->head.data, "\r\n\r\n");
    conn->head_judged = end != NULL || conn->head.size == MOST_HEAD_BYTES;
    if (end != NULL) {
        *end = 0;
        judge_upload(conn, (char *)conn->head.data);
    }
}

/* Keeps all connections, or those that use the reserve, within `most`. Ones that send nothing must
 * not lock out the probes. False if the others are all being answered. */
static bool make_room(const struct http_conn *wanting, bool in_reserve, int most)
{
    struct http_listener *listener = wanting->listener;
    struct http_conn *longest_idle = NULL;
    int count = 0;
    LIST_EACH (each, &listener->conns) {
        struct http_conn *conn = CONTAINER_OF(each, struct http_conn, link);
        if (in_reserve && !conn->uses_reserve)
            continue;
        count++;
        if (longest_idle == NULL && conn != wanting && !conn->is_busy && conn != listener->uploader)
            longest_idle = conn;
    }
    if (count > most && longest_idle != NULL)
        close_conn(longest_idle);
    return count <= most || longest_idle != NULL;
}

/* False if the connection must close. */
static bool count_descriptor(struct http_conn *conn, int fd)
{
    struct descriptor_reserve reserve = conn->listener->reserve;
    if (fd < reserve.first)
        return true;
    conn->uses_reserve = true;
    return make_room(conn, true, GREATER(reserve.count / RESERVED_PER_CONNECTION, 1));
}

static void on_first_byte(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct http_conn *conn = context;
    const struct http_listener *listener = conn->listener;
    uint8_t byte = 0;
    bool is_tls = recv(fd, &byte, 1, MSG_PEEK) == 1 && byte == TLS_HANDSHAKE_RECORD;
    bool admitted = !listener->port.tls_only;
    if (is_tls) {
        conn->relay =
            tls_relay_open(listener->base, fd, &listener->port, &conn->peer, on_relay_ended, conn);
        admitted = conn->relay != NULL && count_descriptor(conn, tls_relay_highest_fd(conn->relay));
    }
    if (admitted)
        bufferevent_enable(conn->stream, EV_READ);
    else
        close_conn(conn);
}

static bool identify(struct http_conn *conn, int fd)
{
    if (conn->listener->port.is_local)
        return operator_socket_peer_is_operator(fd);
    if (!address_of_peer(fd, &conn->peer) ||
        getsockname(fd, &conn->local.any, &(socklen_t){sizeof conn->local}) < 0)
        return false;
    conn->local = address_unmapped(&conn->local);
    return true;
}

static void admit(struct http_listener *listener, struct bufferevent *stream,
                  struct evhttp_connection *connection)
{
    struct http_conn *conn = must_alloc(sizeof *conn);
    *conn = (struct http_conn){.listener = listener, .stream = stream, .connection = connection};
    list_append(&listener->conns, &conn->link);

    conn->deadline = evtimer_new(listener->base, on_deadline, conn);
    conn->input_watch = evbuffer_add_cb(bufferevent_get_input(stream), on_input, conn);
    evhttp_connection_set_closecb(connection, on_connection_closed, conn);
    set_deadline(conn, listener->timeout_ms);

    int fd = bufferevent_getfd(stream);
    if (!identify(conn, fd) || !count_descriptor(conn, fd) ||
        !make_room(conn, false, MOST_CONNECTIONS)) {
        close_conn(conn);
        return;
    }
    if (listener->port.tls != NULL) {
        bufferevent_disable(stream, EV_READ | EV_WRITE);
        conn->first_byte = event_new(listener->base, fd, EV_READ, on_first_byte, conn);
        event_add(conn->first_byte, NULL);
    }
}

struct arrival {
    struct http_listener *listener;
    struct bufferevent *stream;
};

static void on_arrival(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct arrival *arrival = context;
    void *connection = NULL;
    bufferevent_getcb(arrival->stream, NULL, NULL, NULL, &connection);
    if (connection != NULL)
        admit(arrival->listener, arrival->stream, connection);
    evconnlistener_enable(arrival->listener->acceptor);
    bufferevent_decref(arrival->stream);
    free(arrival);
}

/* libevent 2.1 announces a connection only by asking for its stream. Later in the same turn of the
 * loop, and so before any input, the stream has its socket, and the connection as its context. */
static struct bufferevent *make_stream(struct event_base *base, void *context)
{
    struct arrival *arrival = must_alloc(sizeof *arrival);
    /* Left to the connection, the socket would be closed before its events were removed, and by
     * then the number may be another thread's. */
    *arrival = (struct arrival){context, bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE)};
    ASSERT(arrival->stream != NULL);
    bufferevent_incref(arrival->stream);
    /* Otherwise libevent would accept a whole burst before one connection had been counted. */
    evconnlistener_disable(arrival->listener->acceptor);
    event_base_once(base, -1, EV_TIMEOUT, on_arrival, arrival, NULL);
    return arrival->stream;
}

static void on_answered(struct evhttp_request *request, void *context)
{
    (void)request;
    struct http_conn *conn = context;
    end_upload(conn);
    conn->is_busy = conn->head_judged = false;
    conn->head.size = 0;
    list_remove(&conn->link);
    list_append(&conn->listener->conns, &conn->link);
    set_deadline(conn, conn->listener->timeout_ms);
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct http_listener *listener = context;
    LIST_EACH (each, &listener->conns) {
        struct http_conn *conn = CONTAINER_OF(each, struct http_conn, link);
        if (conn->connection != evhttp_request_get_connection(request))
            continue;
        conn->is_busy = true;
        evtimer_del(conn->deadline);
        bufferevent_disable(conn->stream, EV_READ);
        evhttp_request_set_on_complete_cb(request, on_answered, conn);
        listener->callbacks.on_request(listener->callbacks.context, &listener->port, conn, request);
        return;
    }
    UNREACHABLE();
}

void http_conn_attach(struct http_conn *conn, void *exchange)
{
    conn->exchange = exchange;
}

void http_conn_begin_answer(struct http_conn *conn, bool is_transfer)
{
    set_deadline(conn, is_transfer ? LONGEST_TRANSFER_MS : conn->listener->timeout_ms);
}

static void resume_accepting(evutil_socket_t fd, short events, void *acceptor)
{
    (void)fd, (void)events;
    evconnlistener_enable(acceptor);
}

/* With no descriptor left the port stays readable, and the thread would spin. */
static void on_accept_failed(struct evconnlistener *acceptor, void *context)
{
    (void)context;
    struct timeval pause = timeval_of(ACCEPT_PAUSE_MS);
    evconnlistener_disable(acceptor);
    event_base_once(evconnlistener_get_base(acceptor), -1, EV_TIMEOUT, resume_accepting, acceptor,
                    &pause);
}

struct http_listener *http_listener_open(struct event_base *base, const struct http_port *port,
                                         int32_t timeout_ms,
                                         struct http_listener_callbacks callbacks)
{
    struct http_listener *listener = must_alloc(sizeof *listener);
    *listener = (struct http_listener){.base = base,
                                       .http = evhttp_new(base),
                                       .reserve = descriptor_reserve(),
                                       .port = *port,
                                       .callbacks = callbacks,
                                       .timeout_ms = timeout_ms};
    list_init(&listener->conns);
    struct evconnlistener *acceptor = listener->acceptor = evconnlistener_new(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, port->fd);
    ASSERT(listener->http != NULL && acceptor != NULL);

    struct timeval timeout = timeval_of(timeout_ms);
    evhttp_set_timeout_tv(listener->http, &timeout);
    evhttp_set_max_headers_size(listener->http, MOST_HEAD_BYTES);
    evhttp_set_max_body_size(listener->http, MOST_BODY_BYTES);
    evhttp_set_allowed_methods(listener->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_bevcb(listener->http, make_stream, listener);
    evhttp_set_gencb(listener->http, on_request, listener);
    evconnlistener_set_error_cb(acceptor, on_accept_failed);
    ASSERT(evhttp_bind_listener(listener->http, acceptor) != NULL);
    return listener;
}

/* The acceptor stays, since a timer may refer to it; only the socket under it changes. */
void http_listener_use_socket(struct http_listener *listener, int fd)
{
    evconnlistener_disable(listener->acceptor);
    ASSERT(dup3(fd, listener->port.fd, O_CLOEXEC) >= 0);
    close(fd);
    evconnlistener_enable(listener->acceptor);
}

void http_listener_close(struct http_listener *listener)
{
    LIST_EACH (each, &listener->conns)
        close_conn(CONTAINER_OF(each, struct http_conn, link));
    evhttp_free(listener->http);
    free(listener);
}
