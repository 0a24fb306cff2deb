/* quorum.h: SASL between members, with its framing. It runs after the election handshake on the
 * election port, and before the first packet on the quorum port. The caller moves the bytes.
 *
 * Thread: a quorum_sasl is shared; an exchange belongs to one thread at a time. A step may read a
 * keytab or ask the KDC, so run it on a worker.
 * Memory: the settings outlive the quorum_sasl, which outlives its exchanges. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

struct quorum_exchange;
struct quorum_sasl;
struct settings;

enum quorum_sasl_status {
    QUORUM_SASL_NEEDS_INPUT,
    QUORUM_SASL_ADMITTED, /* go on: authenticated, or let in because the settings do not insist */
    QUORUM_SASL_REFUSED,  /* send the output, then close; see quorum_exchange_failure */
};

/* Returns 0 or -1. Sets *out to NULL, which the functions below accept, if SASL is not enabled. */
int quorum_sasl_open(const struct settings *settings, struct quorum_sasl **out,
                     struct error *error);
void quorum_sasl_free(struct quorum_sasl *sasl);

/* These two return NULL if the connection needs no exchange. `host` is the member's, as its server
 * line spells it. A Kerberos principal must name one of `member_hosts`, which are copied. */
struct quorum_exchange *quorum_exchange_dial(const struct quorum_sasl *sasl, const char *host);
struct quorum_exchange *quorum_exchange_accept(const struct quorum_sasl *sasl,
                                               const char *const *member_hosts, size_t host_count);
/* Takes NULL too. */
void quorum_exchange_free(struct quorum_exchange *exchange);

/* Removes whole messages from the front of `input` and appends what to send to `output`. The
 * dialler begins with no input. What is left once it is over belongs to the next protocol. */
enum quorum_sasl_status quorum_exchange_step(struct quorum_exchange *exchange, struct buffer *input,
                                             struct buffer *output);
const char *quorum_exchange_failure(const struct quorum_exchange *exchange);
