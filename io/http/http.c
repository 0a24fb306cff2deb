/* http.c: carries each request to a queue's thread, and its answer back. */
#include "io/http/http.h"

#include "core/base/list.h"
#include "core/base/log.h"
#include "io/http/browser.h"
#include "io/http/listener.h"
#include "io/os/worker.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/thread.h>

struct http_server {
    struct event_base *base;
    struct event *stop;
    pthread_t thread;
    struct http_listener **listeners;
    size_t listener_count;
    struct worker **queues;
    size_t queue_count;
    struct list jobs;

    pthread_mutex_t lock; /* for the fields that a job marks as shared */
    pthread_cond_t changed;
};

struct job {
    struct http_exchange exchange;
    struct list link;
    struct task task;
    struct http_server *server;
    struct http_route route;
    const struct http_port *port;
    char *unverified_name; /* or NULL */
    struct evkeyvalq parameters;
    struct evkeyvalq headers;
    struct evbuffer *upload;
    struct event *wake;

    /* The HTTP thread's. */
    struct evhttp_request *request;
    struct http_conn *conn; /* NULL once it has gone */
    bool streaming;

    /* Shared. */
    struct buffer part; /* waits to be sent */
    bool part_in_flight;
    bool abandoned;
    bool handled;
};

static struct job *job_of(struct http_exchange *exchange)
{
    return CONTAINER_OF(exchange, struct job, exchange);
}

const char *http_parameter(struct http_exchange *exchange, const char *name)
{
    return evhttp_find_header(&job_of(exchange)->parameters, name);
}

struct slice http_request_body(struct http_exchange *exchange)
{
    struct evbuffer *upload = job_of(exchange)->upload;
    const uint8_t *bytes = evbuffer_pullup(upload, -1);
    return bytes != NULL ? slice_of(bytes, evbuffer_get_length(upload)) : slice_text("");
}

void http_add_header(struct http_exchange *exchange, const char *name, const char *value)
{
    evhttp_add_header(&job_of(exchange)->headers, name, value);
}

bool http_stream(struct http_exchange *exchange, struct slice bytes)
{
    struct job *job = job_of(exchange);
    struct http_server *server = job->server;
    pthread_mutex_lock(&server->lock);
    if (bytes.size > 0 && !job->abandoned) {
        buffer_append(&job->part, bytes);
        job->part_in_flight = true;
        event_active(job->wake, 0, 0);
    }
    while (job->part_in_flight && !job->abandoned)
        pthread_cond_wait(&server->changed, &server->lock);
    bool sent = !job->abandoned;
    pthread_mutex_unlock(&server->lock);
    return sent;
}

static void handle(struct job *job)
{
    struct http_exchange *exchange = &job->exchange;
    enum http_sender sender = exchange->client.sender;
    if (sender == SENDER_OTHER_SITE || (sender == SENDER_UNKNOWN_PAGE && exchange->is_post)) {
        exchange->status = STATUS_FORBIDDEN;
        buffer_printf(&exchange->body, "Requests from other web sites are refused\n");
    } else if (job->unverified_name == NULL ||
               job->port->admits_name(job->port->context, exchange, job->unverified_name)) {
        job->route.handle(job->port->context, exchange);
    }
}

static void run_job(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct http_server *server = job->server;
    pthread_mutex_lock(&server->lock);
    bool wanted = !job->abandoned;
    pthread_mutex_unlock(&server->lock);
    if (wanted)
        handle(job);
    pthread_mutex_lock(&server->lock);
    job->handled = true;
    event_active(job->wake, 0, 0);
    pthread_mutex_unlock(&server->lock);
}

static void set_shared(struct job *job, bool *field, bool value)
{
    pthread_mutex_lock(&job->server->lock);
    *field = value;
    pthread_cond_broadcast(&job->server->changed);
    pthread_mutex_unlock(&job->server->lock);
}

static void on_gone(void *context)
{
    struct job *job = context;
    job->conn = NULL;
    set_shared(job, &job->abandoned, true);
}

static void on_part_taken(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct job *job = context;
    set_shared(job, &job->part_in_flight, false);
}

static void begin_answer(struct job *job)
{
    static const char *const always[][2] = {
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "same-origin"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
         "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
         "require-trusted-types-for 'script'"},
    };
    struct evkeyvalq *headers = evhttp_request_get_output_headers(job->request);
    evhttp_add_header(headers, "Content-Type", job->exchange.content_type);
    for (size_t i = 0; i < ARRAY_COUNT(always); i++)
        evhttp_add_header(headers, always[i][0], always[i][1]);
    for (struct evkeyval *h = job->headers.tqh_first; h != NULL; h = h->next.tqe_next)
        evhttp_add_header(headers, h->key, h->value);
    http_conn_begin_answer(job->conn, job->streaming);
}

static void free_sent(const void *bytes, size_t size, void *context)
{
    (void)size, (void)context;
    free((void *)bytes);
}

/* Takes the bytes over, and leaves the buffer empty. */
static struct evbuffer *as_output(struct job *job, struct buffer *bytes)
{
    struct evbuffer *output = evhttp_request_get_output_buffer(job->request);
    if (bytes->size > 0 && !job->exchange.is_head)
        evbuffer_add_reference(output, bytes->data, bytes->size, free_sent, NULL);
    else
        buffer_free(bytes);
    *bytes = (struct buffer){0};
    return output;
}

/* HTTP/1.0 has no chunks. Asked to keep such a connection alive, libevent would announce a body of
 * no bytes. */
static void refuse_keep_alive(struct evhttp_request *request)
{
    struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    while (evhttp_remove_header(headers, "Connection") == 0)
        continue;
    evhttp_add_header(headers, "Connection", "close");
}

static void send_part(struct job *job, struct buffer *part)
{
    if (!job->streaming) {
        job->streaming = true;
        refuse_keep_alive(job->request);
        begin_answer(job);
        evhttp_send_reply_start(job->request, job->exchange.status, NULL);
    }
    evhttp_send_reply_chunk_with_cb(job->request, as_output(job, part), on_part_taken, job);
}

static void free_job(struct job *job)
{
    if (job->conn != NULL)
        http_conn_attach(job->conn, NULL);
    else
        evhttp_request_free(job->request);
    list_remove(&job->link);
    event_free(job->wake);
    evbuffer_free(job->upload);
    evhttp_clear_headers(&job->parameters);
    evhttp_clear_headers(&job->headers);
    buffer_free(&job->part);
    buffer_free(&job->exchange.body);
    free(job->unverified_name);
    free((char *)job->exchange.path);
    free((char *)job->exchange.query);
    free((char *)job->exchange.client.subject);
    free((char *)job->exchange.client.authorization);
    free(job);
}

static void conclude(struct job *job)
{
    struct evhttp_request *request = job->conn != NULL ? job->request : NULL;
    int status = job->exchange.status;
    bool streaming = job->streaming;
    if (request != NULL && !streaming) {
        begin_answer(job);
        as_output(job, &job->exchange.body);
    }
    /* First, since sending the end may close the connection at once. */
    free_job(job);
    if (request != NULL && streaming)
        evhttp_send_reply_end(request);
    else if (request != NULL)
        evhttp_send_reply(request, status, status == STATUS_TOO_OFTEN ? "Too Many Requests" : NULL,
                          NULL);
}

static void on_wake(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct job *job = context;
    pthread_mutex_lock(&job->server->lock);
    struct buffer part = job->part;
    job->part = (struct buffer){0};
    bool handled = job->handled;
    pthread_mutex_unlock(&job->server->lock);
    if (part.size > 0 && job->conn != NULL)
        send_part(job, &part);
    buffer_free(&part);
    if (handled)
        conclude(job);
}

static const char *copy_of(const char *text)
{
    return text != NULL ? must_strdup(text) : NULL;
}

static void find_forwarded_for(struct evhttp_request *request, struct http_client *client)
{
    const struct evkeyval *header = evhttp_request_get_input_headers(request)->tqh_first;
    for (; header != NULL; header = header->next.tqe_next) {
        if (strcasecmp(header->key, "X-Forwarded-For") == 0)
            http_note_forwarded_for(client, slice_text(header->value));
    }
}

static void on_request(void *context, const struct http_port *port, struct http_conn *conn,
                       struct evhttp_request *request)
{
    struct http_server *server = context;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri), *query = evhttp_uri_get_query(uri);
    struct http_client client = http_conn_client(conn);
    client.subject = copy_of(client.subject);
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    client.sender = browser_judge_sender(headers);
    /* A page cannot send this header to another site, but a proxy may have added it. */
    if (client.sender == SENDER_TRUSTED)
        client.authorization = copy_of(evhttp_find_header(headers, "Authorization"));
    find_forwarded_for(request, &client);

    struct job *job = must_alloc(sizeof *job);
    *job = (struct job){
        .exchange = {.client = client,
                     .path = must_strdup(path != NULL ? path : ""),
                     .query = must_strdup(query != NULL ? query : ""),
                     .is_post = evhttp_request_get_command(request) == EVHTTP_REQ_POST,
                     .is_head = evhttp_request_get_command(request) == EVHTTP_REQ_HEAD,
                     .status = STATUS_OK,
                     .content_type = "text/plain; charset=utf-8"},
        .task.run = run_job,
        .server = server,
        .port = port,
        .unverified_name = browser_unverified_name(headers, client.is_tls),
        .headers = {NULL, &job->headers.tqh_first},
        .upload = evbuffer_new(),
        .wake = event_new(server->base, -1, 0, on_wake, job),
        .request = request,
        .conn = conn,
    };
    ASSERT(job->upload != NULL && job->wake != NULL);
    evhttp_parse_query_str(job->exchange.query, &job->parameters);
    evbuffer_add_buffer(job->upload, evhttp_request_get_input_buffer(request));
    list_append(&server->jobs, &job->link);
    http_conn_attach(conn, job);
    job->route = port->route(port->context, &job->exchange);
    ASSERT(job->route.queue < server->queue_count);
    worker_submit(server->queues[job->route.queue], &job->task);
}

static void on_stop(evutil_socket_t fd, short events, void *base)
{
    (void)fd, (void)events;
    event_base_loopexit(base, NULL);
}

static void *serve(void *context)
{
    event_base_loop(((struct http_server *)context)->base, EVLOOP_NO_EXIT_ON_EMPTY);
    return NULL;
}

static void log_libevent(int severity, const char *message)
{
    log_write(severity == EVENT_LOG_ERR ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG, "HTTP: %s", message);
}

struct http_server *http_start(const struct http_options *options)
{
    ASSERT(evthread_use_pthreads() == 0);
    event_set_log_callback(log_libevent);
    /* The environment could make libevent merge a removal and an addition of one descriptor, which
     * http_listener_use_socket needs apart. */
    struct event_config *config = event_config_new();
    ASSERT(config != NULL && event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV) == 0);
    struct http_server *server = must_zalloc(sizeof *server);
    server->base = event_base_new_with_config(config);
    event_config_free(config);
    if (server->base == NULL)
        fatal(EXIT_UNEXPECTED, "cannot start the HTTP server's event loop");
    server->stop = event_new(server->base, -1, 0, on_stop, server->base);
    list_init(&server->jobs);
    pthread_mutex_init(&server->lock, NULL);
    pthread_cond_init(&server->changed, NULL);
    server->queue_count = options->queue_count;
    server->queues = must_alloc(options->queue_count * sizeof(void *));
    for (size_t i = 0; i < options->queue_count; i++)
        server->queues[i] = worker_start(options->queue_names[i], 1);
    const struct http_listener_callbacks callbacks = {on_request, on_gone, server};
    server->listener_count = options->port_count;
    server->listeners = must_alloc(options->port_count * sizeof(void *));
    for (size_t i = 0; i < options->port_count; i++) {
        server->listeners[i] =
            http_listener_open(server->base, &options->ports[i], options->timeout_ms, callbacks);
    }
    server->thread = thread_start("http", serve, server);
    return server;
}

struct replacement {
    struct http_listener *listener;
    int fd;
};

static void on_replacement(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct replacement *replacement = context;
    http_listener_use_socket(replacement->listener, replacement->fd);
    free(replacement);
}

void http_replace_socket(struct http_server *server, size_t port, int fd)
{
    struct replacement *replacement = must_alloc(sizeof *replacement);
    *replacement = (struct replacement){server->listeners[port], fd};
    event_base_once(server->base, -1, EV_TIMEOUT, on_replacement, replacement, NULL);
}

void http_stop(struct http_server *server)
{
    event_active(server->stop, 0, 0);
    pthread_join(server->thread, NULL);
    LIST_EACH (each, &server->jobs) {
        struct job *job = CONTAINER_OF(each, struct job, link);
        set_shared(job, &job->abandoned, true);
    }
    for (size_t i = 0; i < server->queue_count; i++)
        worker_stop(server->queues[i]);
    LIST_EACH (each, &server->jobs)
        free_job(CONTAINER_OF(each, struct job, link));
    for (size_t i = 0; i < server->listener_count; i++)
        http_listener_close(server->listeners[i]);
    event_free(server->stop);
    event_base_free(server->base);
    pthread_cond_destroy(&server->changed);
    pthread_mutex_destroy(&server->lock);
    free((void *)server->listeners);
    free((void *)server->queues);
    free(server);
}
