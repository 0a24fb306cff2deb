#include "core/wire/limits.h"
#include "io/os/clock.h"
#include "io/server/reactor/internal.h"

#include <unistd.h>

enum {
    CLOSING_TIME_MS = 10000,
    LARGEST_USUAL_OUTPUT_BYTES = 64 << 10
};

static void set_deadline(struct connection *connection, struct list *list, int64_t after_ms)
{
    list_remove(&connection->by_deadline);
    connection->deadline_ms = loop_now_ms(connection->reactor->loop) + after_ms;
    list_append(list, &connection->by_deadline);
}

static void adopt(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    struct reactor *reactor = connection->reactor;
    struct buffer identities = {0};
    auth_add_address(&connection->peer.any, &identities);
    caller_init(&connection->caller, &reactor->desk, &identities);
    socket_init(connection);
    table_insert(&reactor->connections, &connection->by_generation,
                 hash_number(connection->caller.generation));
    reactor->open_connections++;
    set_deadline(connection, &reactor->greeting,
                 reactor->front->settings->client.sessionless_timeout_ms);
    caller_attend(&connection->caller);
}

void connection_hand_over(struct reactor *reactor, int fd, const union address *peer,
                          enum transport transport)
{
    struct connection *connection = must_alloc(sizeof *connection);
    *connection = (struct connection){.reactor = reactor,
                                      .fd = fd,
                                      .transport = transport,
                                      .counted = true,
                                      .task.run = adopt,
                                      .established_wall_ms = clock_wall_ms(),
                                      .peer = *peer};
    loop_post(reactor->loop, &connection->task);
}

static void serve_input(struct connection *connection, struct slice arrived)
{
    struct caller *caller = &connection->caller;
    struct buffer *input = &connection->input;
    if (connection->transport != TRANSPORT_PLAIN) {
        tls_take_input(connection, arrived);
        arrived = SLICE_NULL;
    }
    if (arrived.size > 0 && caller->output.own.capacity == 0)
        buffer_reserve(&caller->output.own, connection->usual_output_bytes);

    if (input->size > 0) {
        buffer_append(input, arrived);
        buffer_consume(input, caller_receive(caller, buffer_slice(input)));
    } else {
        size_t taken = caller_receive(caller, arrived);
        if (taken < arrived.size)
            buffer_append(input, slice_from(arrived, taken));
    }
    if (input->size == 0)
        buffer_free(input);
}

static void take_input(struct connection *connection)
{
    struct caller *caller = &connection->caller;
    /* While a single receive is armed all that was whole has been taken, and the kernel may be
     * writing to our buffer. */
    if (connection->receiving && !connection->standing)
        return;
    if (!caller_is_closing(caller))
        serve_input(connection, connection->arrived);
    if (caller_is_closing(caller))
        connection->input.size = connection->raw.size = 0;
    socket_release_arrived(connection);
}

static void send_output(struct connection *connection)
{
    struct caller *caller = &connection->caller;
    if (connection->sending || caller->stage == CALLER_DROPPED)
        return;
    if (output_unsent_bytes(&connection->wire) == 0) {
        if (connection->transport != TRANSPORT_PLAIN) {
            tls_fill_wire(connection);
        } else if (output_unsent_bytes(&caller->output) > 0) {
            connection->usual_output_bytes =
                LESSER(caller->output.own.size, (size_t)LARGEST_USUAL_OUTPUT_BYTES);
            connection->wire = caller->output;
            caller->sending_bytes = output_unsent_bytes(&caller->output);
            caller->output = (struct output){0};
        }
    }
    if (output_unsent_bytes(&connection->wire) > 0)
        socket_send(connection);
    else if (output_unsent_bytes(&caller->output) == 0)
        output_free(&caller->output);
}

static void stop_counting(struct connection *connection)
{
    connection->counted = false;
    acceptor_release(connection->reactor->front->acceptor, &connection->peer);
}

static void destroy(struct connection *connection)
{
    if (connection->counted)
        stop_counting(connection);
    close(connection->fd);
    table_remove(&connection->reactor->connections, &connection->by_generation);
    list_remove(&connection->by_deadline);
    tls_release(connection);
    services_release(connection);
    caller_free(&connection->caller);
    output_free(&connection->wire);
    buffer_free(&connection->input);
    buffer_free(&connection->raw);
    free(connection);
}

/* Closing a socket with unread bytes resets it, which can cost the peer our last reply. So we
 * finish our side, and read on until the peer finishes its own or the time is up. */
static void advance_closing(struct connection *connection)
{
    struct reactor *reactor = connection->reactor;
    struct caller *caller = &connection->caller;
    if (!connection->began_closing) {
        connection->began_closing = true;
        reactor->open_connections--;
        set_deadline(connection, &reactor->closing, CLOSING_TIME_MS);
    }
    /* A backlog keeps its place, or one address could leave any number of them behind. */
    if (connection->counted &&
        (caller->stage == CALLER_DROPPED || caller_backlog_bytes(caller) < PAUSE_AT_OUTPUT_BYTES))
        stop_counting(connection);
    bool all_sent = !connection->sending && !connection->on_worker;
    if (caller->stage == CALLER_CLOSING && all_sent && !connection->shut_down)
        connection->shut_down = shutdown(connection->fd, SHUT_WR) == 0;
    if (caller->stage == CALLER_CLOSING && all_sent &&
        (connection->peer_finished || reactor->draining))
        caller->stage = CALLER_DROPPED;

    if (caller->stage == CALLER_CLOSING) {
        if (!connection->receiving && !connection->peer_finished && !connection->on_worker)
            socket_receive(connection);
        return;
    }
    list_remove(&connection->by_deadline);
    /* That ends what is in flight, and its completion brings us back here. */
    if (connection->receiving || connection->sending)
        shutdown(connection->fd, SHUT_RDWR);
    else if (!connection->on_worker && caller->submitted == 0)
        destroy(connection);
    else if (!connection->shut_down)
        connection->shut_down = shutdown(connection->fd, SHUT_RDWR) == 0;
}

void connection_advance(struct connection *connection)
{
    struct caller *caller = &connection->caller;
    take_input(connection);
    caller_settle(caller, caller->untimed_replies > 0 ? clock_now_us() : 0);
    send_output(connection);
    socket_review_standing(connection);
    if (caller_is_closing(caller)) {
        /* Again, in case it was sending that failed. */
        caller_settle(caller, 0);
        advance_closing(connection);
        return;
    }
    if (caller->stage != CALLER_NEW)
        list_remove(&connection->by_deadline);
    if (caller->wait == CALLER_WANTS_TURN)
        caller_attend(caller);
    else if (caller->wait == CALLER_WANTS_INPUT && !connection->receiving && !connection->on_worker)
        socket_receive(connection);
}
