#include "io/admin/door.h"

#include "core/base/list.h"
#include "io/admin/tunnel.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>

enum {
    MOST_GUESTS = 128,
    MOST_HEAD_BYTES = 16 * 1024,
    MOST_BODY_BYTES = 64 * 1024,
    MOST_UPLOAD_BYTES = INT32_MAX,
    ACCEPT_PAUSE_MS = 200,
    TLS_HANDSHAKE_RECORD = 22, /* no HTTP method starts with this byte */
};

struct door {
    struct event_base *base;
    struct evhttp *http;
    struct http_site site;
    struct door_owner owner;
    int32_t patience_ms;
    struct list guests; /* the one that has waited longest for a request is first */
    size_t guest_count;
    struct guest *uploader; /* one at a time, since a body is held in memory */
};

/* It lasts until both its HTTP connection and its tunnel have ended. */
struct guest {
    struct list link;
    struct door *door;
    struct bufferevent *stream;
    struct evhttp_connection *connection;
    struct evbuffer_cb_entry *input_watch;
    struct tunnel *tunnel;
    struct event *first_byte;
    struct event *deadline;
    union address peer;
    union address local;
    struct buffer head; /* a copy of the start of the request that is arriving */
    bool head_judged;
    bool is_busy; /* from a whole request to the end of its answer */
    void *exchange;
};

static struct timeval timeval_of(int64_t ms)
{
    return (struct timeval){ms / 1000, ms % 1000 * 1000};
}

static void set_deadline(struct guest *guest, int64_t ms)
{
    struct timeval delay = timeval_of(ms);
    evtimer_add(guest->deadline, &delay);
}

static void free_if_ended(struct guest *guest)
{
    if (guest->connection != NULL || guest->tunnel != NULL)
        return;
    list_remove(&guest->link);
    guest->door->guest_count--;
    event_free(guest->deadline);
    buffer_free(&guest->head);
    free(guest);
}

static void end_upload(struct guest *guest)
{
    if (guest->door->uploader == guest)
        guest->door->uploader = NULL;
    evhttp_connection_set_max_body_size(guest->connection, MOST_BODY_BYTES);
}

static void on_connection_closed(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct guest *guest = context;
    end_upload(guest);
    if (guest->exchange != NULL)
        guest->door->owner.on_gone(guest->exchange);
    if (guest->first_byte != NULL)
        event_free(guest->first_byte);
    evbuffer_remove_cb_entry(bufferevent_get_input(guest->stream), guest->input_watch);
    guest->connection = NULL;
    guest->exchange = NULL;
    guest->is_busy = false;
    set_deadline(guest, guest->door->patience_ms);
    free_if_ended(guest);
}

static void on_tunnel_ended(void *context)
{
    struct guest *guest = context;
    tunnel_free(guest->tunnel);
    guest->tunnel = NULL;
    free_if_ended(guest);
}

/* Frees its request too. */
static void expel(struct guest *guest)
{
    struct evhttp_connection *connection = guest->connection;
    if (guest->tunnel != NULL)
        on_tunnel_ended(guest);
    if (connection != NULL)
        evhttp_connection_free(connection);
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct guest *guest = context;
    if (guest->exchange != NULL) /* a failed write makes libevent leave the request to us */
        shutdown(bufferevent_getfd(guest->stream), SHUT_RDWR);
    else
        expel(guest);
}

struct http_client guest_client(const struct guest *guest)
{
    return (struct http_client){guest->peer, guest->local,
                                guest->tunnel != NULL ? tunnel_subject(guest->tunnel) : NULL, NULL};
}

/* libevent reads a whole body before it shows a request, which is too late to refuse one. */
static void judge_upload(struct guest *guest, char *head)
{
    static const char label[] = "\nAuthorization:";
    struct door *door = guest->door;
    char *value = strcasestr(head, label);
    if (strncmp(head, "POST ", strlen("POST ")) != 0 || value == NULL || door->uploader != NULL)
        return;
    value += strlen(label);
    value += strspn(value, " \t");
    value[strcspn(value, "\r\n")] = 0;
    struct http_client client = guest_client(guest);
    client.authorization = value;
    if (!door->site.may_upload(door->site.context, &client))
        return;
    door->uploader = guest;
    evhttp_connection_set_max_body_size(guest->connection, MOST_UPLOAD_BYTES);
    set_deadline(guest, LONGEST_TRANSFER_MS);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct guest *guest = context;
    if (guest->head_judged || change->n_added == 0 || guest->door->site.may_upload == NULL)
        return;
    size_t bytes = LESSER(change->n_added, MOST_HEAD_BYTES - guest->head.size);
    struct evbuffer_ptr added;
    evbuffer_ptr_set(input, &added, evbuffer_get_length(input) - change->n_added, EVBUFFER_PTR_SET);
    evbuffer_copyout_from(input, &added, buffer_extend(&guest->head, bytes), bytes);
    *buffer_reserve(&guest->head, 1) = 0;

    char *end = strstr((char *)guest->head.data, "\r\n\r\n");
    guest->head_judged = end != NULL || guest->head.size == MOST_HEAD_BYTES;
    if (end != NULL) {
        *end = 0;
        judge_upload(guest, (char *)guest->head.data);
    }
}

static void on_first_byte(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct guest *guest = context;
    const struct door *door = guest->door;
    uint8_t byte = 0;
    bool is_tls = recv(fd, &byte, 1, MSG_PEEK) == 1 && byte == TLS_HANDSHAKE_RECORD;
    if (is_tls)
        guest->tunnel =
            tunnel_open(door->base, fd, door->site.tls, &guest->peer, on_tunnel_ended, guest);
    if (guest->tunnel == NULL && (is_tls || door->site.tls_only))
        expel(guest);
    else
        bufferevent_enable(guest->stream, EV_READ);
}

/* Connections that send nothing must not lock out the probes. False if all are being answered. */
static bool make_room(struct door *door, const struct guest *newcomer)
{
    if (door->guest_count <= MOST_GUESTS)
        return true;
    LIST_EACH (each, &door->guests) {
        struct guest *guest = CONTAINER_OF(each, struct guest, link);
        if (guest != newcomer && !guest->is_busy && guest != door->uploader) {
            expel(guest);
            return true;
        }
    }
    return false;
}

static void admit(struct door *door, struct bufferevent *stream,
                  struct evhttp_connection *connection)
{
    struct guest *guest = must_alloc(sizeof *guest);
    *guest = (struct guest){.door = door, .stream = stream, .connection = connection};
    list_append(&door->guests, &guest->link);
    door->guest_count++;
    guest->deadline = evtimer_new(door->base, on_deadline, guest);
    guest->input_watch = evbuffer_add_cb(bufferevent_get_input(stream), on_input, guest);
    evhttp_connection_set_closecb(connection, on_connection_closed, guest);
    set_deadline(guest, door->patience_ms);

    int fd = bufferevent_getfd(stream);
    if (!address_of_peer(fd, &guest->peer) ||
        getsockname(fd, &guest->local.any, &(socklen_t){sizeof guest->local}) < 0 ||
        !make_room(door, guest)) {
        expel(guest);
        return;
    }
    guest->local = address_unmapped(&guest->local);
    if (door->site.tls != NULL) {
        bufferevent_disable(stream, EV_READ | EV_WRITE);
        guest->first_byte = event_new(door->base, fd, EV_READ, on_first_byte, guest);
        event_add(guest->first_byte, NULL);
    }
}

struct arrival {
    struct door *door;
    struct bufferevent *stream;
};

static void on_arrival(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct arrival *arrival = context;
    void *connection = NULL;
    bufferevent_getcb(arrival->stream, NULL, NULL, NULL, &connection);
    if (connection != NULL)
        admit(arrival->door, arrival->stream, connection);
    bufferevent_decref(arrival->stream);
    free(arrival);
}

/* libevent 2.1 announces a connection only by asking for its stream. Later in the same turn of the
 * loop, and so before any input, the stream has its socket, and the connection as its context. */
static struct bufferevent *make_stream(struct event_base *base, void *context)
{
    struct arrival *arrival = must_alloc(sizeof *arrival);
    *arrival = (struct arrival){context, bufferevent_socket_new(base, -1, 0)};
    ASSERT(arrival->stream != NULL);
    bufferevent_incref(arrival->stream);
    event_base_once(base, -1, EV_TIMEOUT, on_arrival, arrival, NULL);
    return arrival->stream;
}

static void on_answered(struct evhttp_request *request, void *context)
{
    (void)request;
    struct guest *guest = context;
    end_upload(guest);
    guest->is_busy = guest->head_judged = false;
    guest->head.size = 0;
    list_remove(&guest->link);
    list_append(&guest->door->guests, &guest->link);
    set_deadline(guest, guest->door->patience_ms);
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct door *door = context;
    LIST_EACH (each, &door->guests) {
        struct guest *guest = CONTAINER_OF(each, struct guest, link);
        if (guest->connection != evhttp_request_get_connection(request))
            continue;
        guest->is_busy = true;
        evtimer_del(guest->deadline);
        bufferevent_disable(guest->stream, EV_READ);
        evhttp_request_set_on_complete_cb(request, on_answered, guest);
        door->owner.on_request(door->owner.context, &door->site, guest, request);
        return;
    }
    UNREACHABLE();
}

void guest_attach(struct guest *guest, void *exchange)
{
    guest->exchange = exchange;
}

void guest_begin_answer(struct guest *guest, bool is_transfer)
{
    set_deadline(guest, is_transfer ? LONGEST_TRANSFER_MS : guest->door->patience_ms);
}

static void resume_accepting(evutil_socket_t fd, short events, void *listener)
{
    (void)fd, (void)events;
    evconnlistener_enable(listener);
}

/* With no descriptor left the port stays readable, and the thread would spin. */
static void on_accept_failed(struct evconnlistener *listener, void *context)
{
    (void)context;
    struct timeval pause = timeval_of(ACCEPT_PAUSE_MS);
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, listener,
                    &pause);
}

struct door *door_open(struct event_base *base, const struct http_site *site, int32_t patience_ms,
                       struct door_owner owner)
{
    struct door *door = must_alloc(sizeof *door);
    *door = (struct door){base, evhttp_new(base), *site, owner, patience_ms, {0}, 0, NULL};
    list_init(&door->guests);
    struct evconnlistener *listener = evconnlistener_new(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, site->listener);
    ASSERT(door->http != NULL && listener != NULL);

    struct timeval patience = timeval_of(patience_ms);
    evhttp_set_timeout_tv(door->http, &patience);
    evhttp_set_max_headers_size(door->http, MOST_HEAD_BYTES);
    evhttp_set_max_body_size(door->http, MOST_BODY_BYTES);
    evhttp_set_allowed_methods(door->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_bevcb(door->http, make_stream, door);
    evhttp_set_gencb(door->http, on_request, door);
    evconnlistener_set_error_cb(listener, on_accept_failed);
    ASSERT(evhttp_bind_listener(door->http, listener) != NULL);
    return door;
}

void door_close(struct door *door)
{
    LIST_EACH (each, &door->guests)
        expel(CONTAINER_OF(each, struct guest, link));
    evhttp_free(door->http);
    free(door);
}
