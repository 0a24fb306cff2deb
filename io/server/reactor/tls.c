#include "io/security/tls/engine.h"
#include "io/server/reactor/internal.h"

enum {
    ENCRYPTED_PER_SEND_BYTES = 256 << 10,
    MOST_PIECES = 64
};

/* During a step of the handshake all of this is the worker's. */
struct tls_state {
    struct tls_engine *engine;
    enum tls_status status;
    struct buffer step_input;
    struct buffer records; /* made and not yet on the wire */
    struct output plain;   /* taken from the client_conn and not yet encrypted */
    bool said_goodbye;
};

static void check_status(struct connection *connection, enum tls_status status)
{
    if (status == TLS_FAILED) {
        connection->reactor->counters.tls_failures++;
        if (shard_may_log_auth_failure(connection->client.shard))
            log_warn("closing the TLS connection from %s: %s", address_text(&connection->peer).text,
                     tls_failure(connection->tls->engine));
    }
    if (status == TLS_FAILED)
        client_conn_close(&connection->client, CONN_CLOSING);
    else if (status == TLS_CLOSED)
        client_conn_lose(&connection->client, CONN_CLOSING);
}

static void finish_step(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    struct client_conn *client = &connection->client;
    connection->on_worker = false;
    buffer_free(&connection->tls->step_input);
    client_conn_set_ready(client);
    check_status(connection, connection->tls->status);
    if (connection->tls->status != TLS_OK || client_conn_is_closing(client))
        return;
    connection->transport = TRANSPORT_TLS;
    auth_add_certificate(connection->reactor->reactor_group->services.authenticator,
                         tls_peer_subject(connection->tls->engine),
                         client_conn_edit_identities(client));
    client_conn_identities_changed(client);
}

static void run_step(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    struct tls_state *tls = connection->tls;
    if (tls->engine == NULL)
        tls->engine = tls_accept(
            authenticator_tls(connection->reactor->reactor_group->services.authenticator),
            &connection->peer.any);
    tls->status = tls_handshake(tls->engine, buffer_slice(&tls->step_input), &tls->records);
    task->run = finish_step;
    loop_post(connection->reactor->loop, task);
}

static void begin_step(struct connection *connection)
{
    if (connection->tls == NULL)
        connection->tls = must_zalloc(sizeof *connection->tls);
    connection->client.sending[1] = &connection->tls->plain;
    connection->tls->step_input = connection->raw;
    connection->raw = (struct buffer){0};
    connection->on_worker = true;
    connection->task.run = run_step;
    worker_submit(connection->reactor->reactor_group->handshakers, &connection->task);
}

static void decide_transport(struct connection *connection)
{
    struct slice first = buffer_slice(&connection->raw);
    /* A four-letter word is shorter than what tls_begins needs, and starts with a letter. */
    if (first.size == 0 || (first.size < TLS_SNIFF_BYTES && first.data[0] < 'a'))
        return;
    if (first.size >= TLS_SNIFF_BYTES && tls_begins(first)) {
        connection->transport = TRANSPORT_HANDSHAKE;
        return;
    }
    connection->transport = TRANSPORT_PLAIN;
    buffer_append(&connection->input, first);
    buffer_free(&connection->raw);
}

static void decrypt(struct connection *connection, struct slice records)
{
    struct tls_state *tls = connection->tls;
    tls->status = tls_decrypt(tls->engine, records, &connection->input, &tls->records);
    buffer_free(&connection->raw);
    /* Requests that came just before a goodbye still count. */
    if (tls->status == TLS_CLOSED)
        client_conn_receive(&connection->client, buffer_slice(&connection->input));
    check_status(connection, tls->status);
}

void tls_take_input(struct connection *connection, struct slice arrived)
{
    if (connection->transport == TRANSPORT_TLS) {
        decrypt(connection, arrived.size > 0 ? arrived : buffer_slice(&connection->raw));
        return;
    }
    if (arrived.size > 0)
        buffer_append(&connection->raw, arrived);
    if (connection->transport == TRANSPORT_UNDECIDED)
        decide_transport(connection);
    if (connection->transport == TRANSPORT_HANDSHAKE && connection->raw.size > 0)
        begin_step(connection);
}

static void encrypt_some(struct connection *connection)
{
    struct tls_state *tls = connection->tls;
    struct slice pieces[MOST_PIECES];
    size_t count = output_peek(&tls->plain, pieces, MOST_PIECES);
    struct slice plain =
        slice_of(pieces[0].data, LESSER(pieces[0].size, (size_t)ENCRYPTED_PER_SEND_BYTES));
    if (count > 1) {
        struct buffer *gathered = &connection->reactor->scratch;
        gathered->size = 0;
        for (size_t i = 0; i < count; i++) {
            pieces[i].size = LESSER(pieces[i].size, ENCRYPTED_PER_SEND_BYTES - gathered->size);
            buffer_append(gathered, pieces[i]);
        }
        plain = buffer_slice(gathered);
    }
    if (tls_encrypt(tls->engine, plain, &tls->records) != TLS_OK)
        client_conn_close(&connection->client, CONN_DROPPED);
    output_advance(&tls->plain, plain.size);
}

void tls_fill_wire(struct connection *connection)
{
    struct tls_state *tls = connection->tls;
    struct client_conn *client = &connection->client;
    if (tls == NULL || (connection->transport == TRANSPORT_HANDSHAKE && connection->on_worker))
        return;
    if (connection->transport == TRANSPORT_TLS && tls->status != TLS_FAILED) {
        if (output_unsent_bytes(&tls->plain) == 0) {
            output_free(&tls->plain);
            tls->plain = client->output;
            client->output = (struct output){0};
        }
        if (output_unsent_bytes(&tls->plain) > 0) {
            encrypt_some(connection);
        } else if (client_conn_is_closing(client) && !tls->said_goodbye) {
            tls_shutdown(tls->engine, &tls->records);
            tls->said_goodbye = true;
        }
    }
    output_free(&connection->wire);
    connection->wire.own = tls->records;
    tls->records = (struct buffer){0};
    client->sending_bytes = output_unsent_bytes(&tls->plain) + connection->wire.own.size;
}

void tls_release(struct connection *connection)
{
    struct tls_state *tls = connection->tls;
    if (tls == NULL)
        return;
    tls_engine_free(tls->engine);
    buffer_free(&tls->records);
    output_free(&tls->plain);
    free(tls);
}
