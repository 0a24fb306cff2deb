// stage.h: desks, the gateway and a leader on one thread, so that a test picks each interleaving.
#pragma once

#include "tests/unit/core/requests.h"

#include <list>

extern "C" {
#include "core/gateway/gateway.h"
#include "core/gateway/lane.h"
#include "core/session/credentials.h"
}

struct Client {
    struct caller caller; // first, so that the desk's pointer is also ours
    struct lane *lane;
    std::string input;
    std::string output;
    int32_t xid = 0;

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

struct Stage {
    static constexpr unsigned DESKS = 3;

    struct settings *settings = settings_defaults();
    Leader leader;
    struct gateway *gateway;
    struct lane *lanes[DESKS];
    std::vector<desk> desks{DESKS};
    std::list<Client> clients;
    std::deque<submission *> open;

    static const desk_host *host()
    {
        static const desk_host functions = {
            [](caller *c, request *r) { lane_submit(((Client *)c)->lane, r); },
            [](caller *, slice scheme, slice credential, buffer *identities) {
                identities_add(identities, {scheme, credential});
                return CREDENTIAL_ACCEPTED;
            },
            [](caller *, slice) { return true; },
            [](caller *c, slice) { caller_sasl_done(c, ZK_OK, SLICE_NULL, false); },
            [](caller *c, slice, int64_t) { caller_close(c, CALLER_CLOSING); },
        };
        return &functions;
    }

    Stage()
    {
        settings->tree.extended_types = true;
        gateway_host one_thread{};
        one_thread.wake = [](void *) {};
        gateway = gateway_create(settings, &one_thread, DESKS);
        gateway_begin_turn(gateway, 0);
        for (unsigned i = 0; i < DESKS; i++) {
            lanes[i] = gateway_open_lane(gateway, i, nullptr);
            desk_init(&desks[i], settings, host(), i, DESKS);
        }
        gateway_serve(gateway, SERVING_STANDALONE, leader.tree);
        gateway_publish(gateway);
    }

    ~Stage()
    {
        gateway_serve(gateway, SERVING_NOTHING, nullptr);
        for (; !open.empty(); open.pop_front())
            gateway_answer(gateway, open.front(), ZK_CONNECTION_LOSS);
        admit();
        for (Client &client : clients)
            caller_close(&client.caller, CALLER_DROPPED);
        for (unsigned i = 0; i < DESKS; i++)
            turn(i);
        for (Client &client : clients)
            caller_free(&client.caller);
        for (desk &each : desks)
            desk_free(&each);
        gateway_destroy(gateway);
        settings_free(settings);
    }

    Client &connect(unsigned desk_index)
    {
        Client &client = clients.emplace_back();
        buffer identities{};
        identities_add(&identities, {slice_text("ip"), slice_text("127.0.0.1")});
        caller_init(&client.caller, &desks[desk_index], &identities);
        client.lane = lanes[desk_index];
        return client;
    }

    Client &greet(unsigned desk_index, int64_t session = 0)
    {
        std::string password(PASSWORD_BYTES, 0);
        session_zookeeper_password(session, (uint8_t *)password.data());
        return greet(desk_index, session, password);
    }

    Client &greet(unsigned desk_index, int64_t session, const std::string &password)
    {
        Client &client = connect(desk_index);
        client.input = str(i32(0) + i64(0) + i32(10000) + i64(session) + str(password));
        return client;
    }

    Client &open_session(unsigned desk_index)
    {
        Client &client = greet(desk_index);
        settle();
        client.take_frame();
        return client;
    }

    // A reactor's turn. `stale` leaves out the reports, as if they were published just too late.
    void turn(unsigned index, bool stale = false)
    {
        desk *d = &desks[index];
        desk_begin_turn(d, 0);
        if (!stale)
            lane_catch_up(lanes[index], d);
        for (Client &client : clients) {
            if (client.caller.desk != d)
                continue;
            client.input.erase(0, caller_receive(&client.caller, bytes_of(client.input)));
            caller_settle(&client.caller, 0);
            for (slice piece; output_peek(&client.caller.output, &piece, 1) > 0;) {
                client.output += text_of(piece);
                output_advance(&client.caller.output, piece.size);
            }
            output_free(&client.caller.output);
        }
        desk_end_turn(d);
        lane_end_turn(lanes[index], d);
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
            for (unsigned i = 0; i < DESKS; i++)
                turn(i);
            uint64_t reports = gateway_reports_made(gateway);
            admit();
            commit();
            busy = gateway_reports_made(gateway) != reports;
        }
    }
};
