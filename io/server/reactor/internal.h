/* internal.h: the reactors' state, for the files of io/server/reactor. */
#pragma once

#include "core/gateway/queue_pair.h"
#include "core/serve/shard.h"
#include "io/os/address.h"
#include "io/os/operations.h"
#include "io/os/worker.h"
#include "io/security/auth/authenticator.h"
#include "io/server/reactor/reactor_group.h"
#include "io/server/reactor/sizing.h"
#include "io/server/reactor/traffic.h"

#include <semaphore.h>

struct acceptor;
struct tls_engine;

struct reactor_group {
    const struct settings *settings;
    struct reactor_group_services services;
    struct gateway *gateway;
    struct acceptor *acceptor;
    struct rate_limits rate_limits;
    struct worker *handshakers; /* TLS and SASL */
    bool closed;
    bool draining; /* atomic */
    unsigned reactor_count;
    struct reactor **reactors;
};

enum {
    POOL_BUFFERS = 512,
    POOL_BUFFER_BYTES = 8192,
    SMALL_POOL_BUFFER_BYTES = 512
};

struct reactor_counters {
    int64_t rejected;
    int64_t connections_delayed;
    int64_t handshakes_timed_out;
    int64_t tls_failures;
    int64_t bytes_received;
    int64_t bytes_sent;
    int64_t turns;
};

/* See drain.c. */
struct drain {
    struct timer timer; /* armed while there may be sessions to move */
    int64_t began_ms;
    int64_t over_ms;
    size_t sessions_at_start;
    size_t cursor;
    size_t clear_buckets; /* visited in a row, with no such session */
};

struct reactor {
    struct reactor_group *reactor_group;
    struct loop *loop;
    struct queue_pair *queue_pair;
    pthread_t thread;
    int cpu; /* -1 if it is not pinned */

    struct buffer_pool *pool;
    struct buffer_pool *small_pool; /* for multishot receives */
    struct buffer scratch;
    struct table connections;
    size_t open_connections; /* those that are not closing */
    /* Each is in order of deadline. */
    struct list greeting;
    struct list closing;
    struct timer sweep_timer;
    struct timer touch_timer;
    struct timer pacer_timer;
    struct timer review_timer;
    struct timer rate_timer;
    struct timer slow_reader_timer;
    struct list slow_readers;
    struct drain drain;

    bool shutting_down;
    bool ending;
    sem_t shut_down;
    struct reactor_counters counters;
    struct shard shard;
};

enum transport {
    TRANSPORT_PLAIN,
    TRANSPORT_UNDECIDED, /* the port takes both */
    TRANSPORT_HANDSHAKE,
    TRANSPORT_TLS,
};

struct connection {
    struct client_conn client;
    struct reactor *reactor;
    int fd;
    enum transport transport;
    bool receiving;
    bool multishot;         /* the receive stays armed after each arrival */
    uint8_t small_arrivals; /* in a row */
    bool sending;
    bool sends_again;  /* it had more to send while it was sending */
    bool on_worker;    /* or with the word handler */
    bool wants_buffer; /* of its own, as the pool ran dry */
    bool peer_finished;
    bool has_user_timeout;
    bool counted; /* against the limits */
    bool began_closing;
    bool shut_down;

    /* What arrived in this turn; `pool` is NULL unless that is in one. */
    struct slice arrived;
    struct buffer_pool *pool;
    uint16_t pool_index;
    struct buffer input; /* plain text that the client_conn has not taken */
    struct buffer raw;   /* TLS records that are not yet decrypted */
    struct output wire;  /* being sent */
    struct send_vector *vector;
    size_t usual_output_bytes;
    struct completion received;
    struct completion sent;
    struct traffic_meter traffic;

    struct tls_state *tls;
    struct auth_sasl *sasl;
    struct task task;
    struct table_link by_generation;
    struct list in_slow_readers;
    int unread_bytes; /* these two as the kernel last gave them for a slow reader */
    int unsent_bytes;
    struct list by_deadline;
    int64_t deadline_ms;
    int64_t established_wall_ms;
    union address peer;
};

/* reactor.c */
struct reactor *reactor_create(struct reactor_group *reactor_group, unsigned index,
                               struct reactor_sizing sizing, struct error *error);
void reactor_start(struct reactor *reactor);
/* On its own thread: takes the stream entries, and serves the connections that need it. */
void reactor_serve(struct reactor *reactor);
/* After the first the reactor submits nothing more; after the second it has no connections. */
void reactor_begin_shutdown(struct reactor *reactor);
void reactor_await_shutdown(struct reactor *reactor);
void reactor_stop(struct reactor *reactor);
void reactor_destroy(struct reactor *reactor);

/* acceptor.c. It runs on reactor 0, where loop_call starts and stops it. */
struct acceptor *acceptor_create(struct reactor_group *reactor_group, struct error *error);
void acceptor_start(void *context);
/* Takes the rate of connections that is now in force. */
void acceptor_renew_rate(void *context);
void acceptor_stop(void *context);
void acceptor_destroy(struct acceptor *acceptor);
int32_t acceptor_port(const struct acceptor *acceptor, bool secure);
/* Any thread. */
void acceptor_release(struct acceptor *acceptor, const union address *peer);

/* connection.c */
/* Any thread. */
void connection_hand_over(struct reactor *reactor, int fd, const union address *peer,
                          enum transport transport);
/* Serves what arrived, sends what is waiting, and frees the connection once it is finished. */
void connection_advance(struct connection *connection);

/* slow_readers.c */

void slow_readers_init(struct reactor *reactor);
void slow_readers_add(struct connection *connection);

/* socket.c */
void socket_init(struct connection *connection);
void socket_receive(struct connection *connection);
/* Once the bytes of `arrived` are used or copied. */
void socket_release_arrived(struct connection *connection);
/* Ends a multishot receive, if there is one and the connection no longer deserves it. */
void socket_review_multishot(struct connection *connection);
void socket_send(struct connection *connection);
/* Has the kernel end the connection once its peer acknowledges nothing for a session timeout. */
void socket_set_user_timeout(struct connection *connection);

/* tls.c */
/* Turns what arrived into plain text in `input`, or into a step of the handshake. */
void tls_take_input(struct connection *connection, struct slice arrived);
/* Moves some of the client_conn's output to `wire`, which is empty. */
void tls_fill_wire(struct connection *connection);
void tls_release(struct connection *connection);

/* services.c */
extern const struct shard_host reactor_shard_host;
void services_release(struct connection *connection);

static inline struct connection *connection_of(struct client_conn *client)
{
    return CONTAINER_OF(client, struct connection, client);
}
