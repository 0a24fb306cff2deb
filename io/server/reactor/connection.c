#include "core/wire/limits.h"
#include "io/os/clock.h"
#include "io/server/reactor/internal.h"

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
    client_conn_init(&connection->client, &reactor->shard, &identities);
    connection->client.sending[0] = &connection->wire;
    connection->traffic = traffic_meter_start(loop_now_us(reactor->loop));
    socket_init(connection);
    table_insert(&reactor->connections, &connection->by_generation,
                 hash_number(connection->client.generation));
    reactor->open_connections++;
    set_deadline(connection, &reactor->greeting,
                 reactor->reactor_group->settings->client.sessionless_timeout_ms);
    client_conn_set_ready(&connection->client);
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
    struct client_conn *client = &connection->client;
    struct buffer *input = &connection->input;
    if (connection->transport != TRANSPORT_PLAIN) {
        tls_take_input(connection, arrived);
        arrived = SLICE_NULL;
    }
    if (arrived.size > 0 && client->output.own.capacity == 0)
        buffer_reserve(&client->output.own, connection->usual_output_bytes);

    if (input->size > 0) {
        buffer_append(input, arrived);
        buffer_consume(input, client_conn_receive(client, buffer_slice(input)));
    } else {
        size_t taken = client_conn_receive(client, arrived);
        if (taken < arrived.size)
            buffer_append(input, slice_from(arrived, taken));
    }
    if (input->size == 0)
        buffer_free(input);
}

static void take_input(struct connection *connection)
{
    struct client_conn *client = &connection->client;
    /* While a single receive is armed all that was whole has been taken, and the kernel may be
     * writing to our buffer. */
    if (connection->receiving && !connection->multishot)
        return;
    if (!client_conn_is_closing(client))
        serve_input(connection, connection->arrived);
    if (client_conn_is_closing(client))
        connection->input.size = connection->raw.size = 0;
    socket_release_arrived(connection);
}

static void send_output(struct connection *connection)
{
    struct client_conn *client = &connection->client;
    connection->sends_again = connection->sending;
    bool may_send =
        !connection->sending && client->stage != CONN_DROPPED && client_conn_may_send(client);
    /* The rest of a long send must not follow either. */
    if (UNLIKELY(client->drops_output) && client->sending_bytes > 0)
        client_conn_close(client, CONN_DROPPED);
    if (!may_send || client->stage == CONN_DROPPED)
        return;
    if (output_unsent_bytes(&connection->wire) == 0) {
        if (connection->transport != TRANSPORT_PLAIN) {
            tls_fill_wire(connection);
        } else if (output_unsent_bytes(&client->output) > 0) {
            connection->usual_output_bytes =
                LESSER(client->output.own.size, (size_t)LARGEST_USUAL_OUTPUT_BYTES);
            connection->wire = client->output;
            client->sending_bytes = output_unsent_bytes(&client->output);
            client->output = (struct output){0};
        }
    }
    if (output_unsent_bytes(&connection->wire) > 0)
        socket_send(connection);
    else if (output_unsent_bytes(&client->output) == 0)
        output_free(&client->output);
    /* This send may be only the rest of an earlier one. */
    connection->sends_again = output_unsent_bytes(&client->output) > 0;
    client_conn_charge_output(client);
}

static void stop_counting(struct connection *connection)
{
    connection->counted = false;
    acceptor_release(connection->reactor->reactor_group->acceptor, &connection->peer);
}

static void destroy(struct connection *connection)
{
    if (connection->counted)
        stop_counting(connection);
    loop_close(connection->reactor->loop, connection->fd);
    table_remove(&connection->reactor->connections, &connection->by_generation);
    list_remove(&connection->by_deadline);
    list_remove(&connection->in_slow_readers);
    tls_release(connection);
    services_release(connection);
    client_conn_free(&connection->client);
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
    struct client_conn *client = &connection->client;
    if (!connection->began_closing) {
        connection->began_closing = true;
        reactor->open_connections--;
        set_deadline(connection, &reactor->closing, CLOSING_TIME_MS);
    }
    /* A backlog keeps its place, or one address could leave any number of them behind. */
    if (connection->counted && (client->stage == CONN_DROPPED ||
                                client_conn_backlog_bytes(client) < PAUSE_AT_OUTPUT_BYTES))
        stop_counting(connection);
    bool all_sent = !connection->sending && !connection->on_worker && list_is_empty(&client->gaps);
    if (client->stage == CONN_CLOSING && all_sent && !connection->shut_down)
        connection->shut_down = shutdown(connection->fd, SHUT_WR) == 0;
    if (client->stage == CONN_CLOSING && all_sent &&
        (connection->peer_finished || reactor->shutting_down))
        client->stage = CONN_DROPPED;

    if (client->stage == CONN_CLOSING) {
        if (!connection->receiving && !connection->peer_finished && !connection->on_worker)
            socket_receive(connection);
        return;
    }
    list_remove(&connection->by_deadline);
    /* That ends what is in flight, and its completion brings us back here. */
    if (connection->receiving || connection->sending)
        shutdown(connection->fd, SHUT_RDWR);
    else if (!connection->on_worker && client->submitted == 0)
        destroy(connection);
    else if (!connection->shut_down)
        connection->shut_down = shutdown(connection->fd, SHUT_RDWR) == 0;
}

void connection_advance(struct connection *connection)
{
    struct client_conn *client = &connection->client;
    take_input(connection);
    client_conn_settle(client, client->untimed_replies > 0 ? clock_now_us() : 0);
    send_output(connection);
    socket_review_multishot(connection);
    if (client_conn_is_closing(client)) {
        /* Again, in case it was sending that failed. */
        client_conn_settle(client, 0);
        advance_closing(connection);
        return;
    }
    /* Or the requests that a vanished client left waiting would keep its session alive. */
    if (UNLIKELY(client->rate.has_waited) && !connection->has_user_timeout)
        socket_set_user_timeout(connection);
    if (client->stage != CONN_NEW)
        list_remove(&connection->by_deadline);
    if (client->wait == CONN_WANTS_TURN)
        client_conn_set_ready(client);
    else if (client->wait == CONN_WANTS_INPUT && !connection->receiving && !connection->on_worker)
        socket_receive(connection);
    else if (client->wait == CONN_AWAITS_OUTPUT)
        slow_readers_add(connection);
}
