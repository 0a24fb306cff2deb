/* reactor_group.h: the client side of a server: the client ports, the reactors and their gateway.
 *
 * Thread: the main thread, unless a function says otherwise. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "io/os/loop.h"

struct audit_log;
struct authenticator;
struct reactor_group;
struct gateway;
struct settings;

/* A four-letter word, or any four small letters, from a client port. */
struct word_request {
    char word[5];
    int64_t argument;    /* stmk's */
    struct buffer reply; /* left empty, the connection just closes */
    struct task task;    /* these two are the handler's to use */
    void *context;
};

struct reactor_group_services {
    struct authenticator *authenticator;
    struct audit_log *audit; /* may be NULL */
    /* Called on a reactor, so it only passes the request on. Each needs a
     * reactor_group_answer_word. */
    void (*handle_word)(void *context, struct word_request *request);
    void *word_context;
};

/* Binds the client ports and starts the reactors, which serve nothing until gateway_serve.
 * `consensus_loop` is woken when the gateway has work, up to reactor_group_stop. NULL on
 * failure. */
struct reactor_group *reactor_group_start(const struct settings *settings,
                                          struct reactor_group_services services,
                                          struct loop *consensus_loop, struct error *error);
/* Any thread, and until reactor_group_close has returned. */
void reactor_group_answer_word(struct word_request *request);
/* These two are for any thread. A port is -1 if there is none, and never 0. */
struct gateway *reactor_group_gateway(struct reactor_group *reactor_group);
int32_t reactor_group_port(const struct reactor_group *reactor_group, bool secure);
/* Any thread that may block, before reactor_group_close. Closes that client port, and takes over a
 * socket from listen_on in its place unless `fd` is -1. Connections stay open. */
void reactor_group_move_port(struct reactor_group *reactor_group, bool secure, int fd,
                             int32_t port);
/* Any one thread with no loop, before reactor_group_close; it waits. Puts the limits of the
 * settings that have been published in place of those of `before`. */
void reactor_group_reload(struct reactor_group *reactor_group, const struct settings *before);

/* Once the consensus thread has answered every submission, served nothing, published and ended.
 * Closes the ports and the connections, and waits for the answers to words under way. */
void reactor_group_close(struct reactor_group *reactor_group);
/* Calls reactor_group_close if nobody has, ends the reactors and frees everything. */
void reactor_group_stop(struct reactor_group *reactor_group);
