// test_server.h: shards, gateway and leader on one thread, so that a test picks each interleaving.
#pragma once

#include "tests/unit/core/requests.h"

#include <list>

extern "C" {
#include "core/gateway/gateway.h"
#include "core/gateway/queue_pair.h"
#include "core/session/credentials.h"
}

struct Client {
    struct client_conn conn; // first, so that the shard's pointer is also ours
    struct queue_pair *queue_pair;
    std::string input;
    std::string output;
    int32_t xid = 0;
    bool reads = true; // otherwise its output stays with the shard

    void send(const Op &op)
    {
        input += str(i32(++xid) + i32(op.opcode) + op.body);
    }

    // Empty if there is no whole frame.
    std::string take_frame()
    {
        reader r = reader_of(bytes_of(output));
        std::string frame = text_of(reader_slice(&r));
        if (!r.failed)
            output.erase(0, sizeof(int32_t) + frame.size());
        return frame;
    }
};

struct TestServer {
    static constexpr unsigned SHARDS = 3;

    struct settings *settings = settings_defaults();
    Leader leader;
    struct gateway *gateway;
    struct queue_pair *queue_pairs[SHARDS];
    std::vector<shard> shards{SHARDS};
    std::list<Client> clients;
    std::deque<submission *> open;
    int64_t now_us = 0;
    const char *next_address = "127.0.0.1";

    static const shard_host *host()
    {
        static const shard_host functions = {
            [](client_conn *c, request *r) { queue_pair_submit(((Client *)c)->queue_pair, r); },
            [](client_conn *, slice scheme, slice credential, buffer *identities) {
                identities_add(identities, {scheme, credential});
                return CREDENTIAL_ACCEPTED;
            },
            [](client_conn *, slice) { return true; },
            [](client_conn *c, slice) { client_conn_sasl_done(c, ZK_OK, SLICE_NULL, false); },
            [](client_conn *c, slice, int64_t) { client_conn_close(c, CONN_CLOSING); },
        };
        return &functions;
    }

    explicit TestServer(int64_t budget_bytes = 0)
    {
        settings->client.output_budget_bytes = budget_bytes;
        settings->client.request_budget_bytes = budget_bytes;
        settings->tree.extended_types = true;
        gateway_host one_thread{};
        one_thread.wake = [](void *) {};
        gateway = gateway_create(settings, &one_thread, SHARDS);
        gateway_begin_turn(gateway, 0);
        for (unsigned i = 0; i < SHARDS; i++) {
            queue_pairs[i] = gateway_open_queue_pair(gateway, i, nullptr);
            shard_init(&shards[i], settings, host(), gateway_budgets(gateway), i, SHARDS);
        }
        gateway_serve(gateway, SERVING_STANDALONE, leader.tree);
        gateway_publish(gateway);
    }

    ~TestServer()
    {
        gateway_serve(gateway, SERVING_NOTHING, nullptr);
        for (; !open.empty(); open.pop_front())
            gateway_answer(gateway, open.front(), ZK_CONNECTION_LOSS);
        admit();
        for (Client &client : clients)
            client_conn_close(&client.conn, CONN_DROPPED);
        for (unsigned i = 0; i < SHARDS; i++) {
            do
                turn(i);
            while (queue_pair_has_entries(queue_pairs[i]));
        }
        for (Client &client : clients)
            client_conn_free(&client.conn);
        for (shard &each : shards)
            shard_free(&each);
        gateway_destroy(gateway);
        settings_free(settings);
    }

    Client &connect(unsigned shard_index)
    {
        Client &client = clients.emplace_back();
        buffer identities{};
        identities_add(&identities, {slice_text("ip"), slice_text(next_address)});
        client_conn_init(&client.conn, &shards[shard_index], &identities);
        client.queue_pair = queue_pairs[shard_index];
        return client;
    }

    Client &greet(unsigned shard_index, int64_t session = 0)
    {
        std::string password(PASSWORD_BYTES, 0);
        session_zookeeper_password(session, (uint8_t *)password.data());
        return greet(shard_index, session, password);
    }

    Client &greet(unsigned shard_index, int64_t session, const std::string &password)
    {
        Client &client = connect(shard_index);
        client.input = str(i32(0) + i64(0) + i32(10000) + i64(session) + str(password));
        return client;
    }

    Client &open_session(unsigned shard_index)
    {
        Client &client = greet(shard_index);
        settle();
        client.take_frame();
        return client;
    }

    // A reactor's turn. `stale` leaves out the entries, as if they were published just too late.
    void turn(unsigned index, bool stale = false)
    {
        shard *d = &shards[index];
        shard_begin_turn(d, now_us);
        shard_release_delayed(d);
        if (!stale)
            queue_pair_catch_up(queue_pairs[index], d);
        for (Client &client : clients) {
            if (client.conn.shard != d)
                continue;
            client.input.erase(0, client_conn_receive(&client.conn, bytes_of(client.input)));
            client_conn_settle(&client.conn, 0);
            if (!client.reads || !client_conn_may_send(&client.conn))
                continue;
            for (slice piece; output_peek(&client.conn.output, &piece, 1) > 0;) {
                client.output += text_of(piece);
                output_advance(&client.conn.output, piece.size);
            }
            output_free(&client.conn.output);
            client_conn_charge_output(&client.conn);
        }
        shard_end_turn(d);
        queue_pair_end_turn(queue_pairs[index], d);
    }

    void admit()
    {
        for (submission *next; (next = gateway_next(gateway)) != nullptr; open.push_back(next)) {
            if (next->kind == SUBMIT_WRITE)
                leader.prepare(next->request);
        }
        gateway_publish(gateway);
    }

    void commit(size_t most = SIZE_MAX)
    {
        for (; most > 0 && !open.empty(); most--, open.pop_front()) {
            if (open.front()->kind != SUBMIT_WRITE) {
                gateway_answer(gateway, open.front(), ZK_OK);
                continue;
            }
            ASSERT(leader.commit() == APPLY_OK);
            gateway_applied(gateway, &leader.outcome, open.front());
        }
        gateway_publish(gateway);
        gateway_begin_turn(gateway, 0);
        leader.collect(gateway_oldest_view(gateway));
    }

    void settle()
    {
        for (bool busy = true; busy;) {
            for (unsigned i = 0; i < SHARDS; i++)
                turn(i);
            uint64_t entries = gateway_entries_made(gateway);
            admit();
            commit();
            busy = gateway_entries_made(gateway) != entries;
            for (unsigned i = 0; i < SHARDS; i++)
                busy |= shard_has_work(&shards[i]) || queue_pair_has_entries(queue_pairs[i]);
        }
    }
};
