/* front.h: the client side of a server: the client ports, the reactors and their gateway.
 *
 * Thread: the main thread, unless a function says otherwise. */
#pragma once

#include "core/base/error.h"

struct front;
struct gateway;
struct loop;
struct settings;

/* Binds the client ports and starts the reactors, which serve nothing until gateway_serve.
 * `consensus_loop` is woken when the gateway has work. NULL on failure. */
struct front *front_start(const struct settings *settings, struct loop *consensus_loop,
                          struct error *error);
struct gateway *front_gateway(struct front *front);
/* Once the consensus thread has answered every submission, served nothing, published and ended.
 * Closes the connections, ends the reactors and frees everything. */
void front_stop(struct front *front);
