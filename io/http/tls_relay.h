/* tls_relay.h: TLS in front of a socket that libevent's HTTP server already owns.
 *
 * That server must be told whether a connection is TLS before its first byte is known, which
 * rules out a port that takes both. So the socket is swapped for one end of a socket pair, and
 * the relay carries plain text between the other end and the network.
 *
 * Thread: the HTTP thread. */
#pragma once

#include "io/http/http.h"

struct event_base;

struct tls_relay;

/* No event may be waiting on `fd`. `ended` is called, once both sides are done or one has failed,
 * for the owner to free the relay. NULL if descriptors have run out. */
struct tls_relay *tls_relay_open(struct event_base *base, int fd, const struct http_port *port,
                                 const union address *peer, void (*ended)(void *context),
                                 void *context);
int tls_relay_highest_fd(const struct tls_relay *relay);
/* Of the client's certificate, or NULL: see http_port.identity_tls. */
const char *tls_relay_subject(const struct tls_relay *relay);
void tls_relay_free(struct tls_relay *relay);
