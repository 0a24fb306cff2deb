/* channel.h: the socket behind one link, as the files of this folder share it.
 *
 * Thread: the consensus thread. While `stepping`, a worker owns the fields marked so.
 * Memory: a closed link lives on until the last operation that holds it has come back. */
#pragma once

#include "core/base/table.h"
#include "io/server/peer/listener.h"
#include "io/server/peer/peers.h"

struct peers {
    struct peer_options options;
    struct resolver *resolver;
    struct worker *handshaker; /* NULL unless there is TLS or SASL */
    struct membership *membership;
    struct peer_listener election;
    struct peer_listener quorum;

    struct list links;     /* those that are not closed */
    struct list strangers; /* accepted, and not yet past TLS and SASL; oldest first */
    struct list ready;     /* with something for peers_deliver to do */
    struct table by_id;
    size_t stranger_count;
    size_t live_count; /* closed ones too */
    int64_t quiet_until_ms;
};

/* In the order that a link goes through them, skipping some. */
enum channel_phase {
    LINK_DIALLING,
    LINK_SNIFFING,
    LINK_TLS,
    LINK_SASL,
    LINK_OPEN,
};

enum step_result {
    STEP_NONE,
    STEP_NEEDS_INPUT,
    STEP_PASSED,
    STEP_FAILED,
};

struct channel {
    struct peers *peers;
    link_id id; /* LINK_NONE until consensus has taken an accepted link */
    enum peer_port port;
    enum channel_phase phase;
    char *dialled_host; /* NULL for an accepted link */
    union address address;
    int fd;
    unsigned holds;
    bool announce; /* consensus has yet to hear that it is open */
    bool broken;   /* it ends at the next delivery */
    bool closed;

    struct list all;
    struct list stranger;
    struct list ready;
    struct table_link by_id;
    struct name_query query;
    struct timer deadline;
    struct completion connect;

    /* Input. */
    struct completion receive;
    bool receiving;
    bool at_end;
    struct buffer arrived; /* the receive's target */
    struct buffer unread;  /* plain text, or a TLS handshake's bytes; the worker's */

    /* Output. */
    struct completion writable;
    bool awaiting_room;
    struct buffer wire; /* as the socket is to get it */
    size_t wire_sent;
    uint64_t sent_bytes; /* in the link's whole life */
    struct image_feed *image;
    struct buffer behind_image;

    /* TLS and SASL. */
    struct task step;
    bool stepping;
    bool step_wanted;
    enum step_result step_result;     /* the worker's */
    struct buffer step_output;        /* the worker's */
    struct tls_engine *tls;           /* the worker's in LINK_TLS */
    struct quorum_exchange *exchange; /* the worker's */
};

/* channel.c */
void channel_dial(struct peers *peers, link_id id, const struct dial_target *target);
void channel_accept(struct peers *peers, enum peer_port port, int fd, const union address *peer);
/* Does all that the link's state allows. */
void channel_advance(struct channel *link, struct consensus *consensus);
void channel_wake(struct channel *link);
/* Ends the link at the next delivery, which tells consensus. */
void channel_break(struct channel *link, const char *reason);
/* The same with a warning, for what the operator has to put right. */
void channel_refuse(struct channel *link, const char *what, const char *reason);
/* Ends it at once and tells nobody. */
void channel_close(struct channel *link);
/* Gives back a hold. False if the link is closed, and then perhaps freed. */
bool channel_release(struct channel *link);

/* output.c */
void channel_send(struct channel *link, struct buffer *plain);
void channel_send_image(struct channel *link, struct tree_pin *pin);
/* Hands `wire` to the socket, now or as it drains. */
void channel_flush(struct channel *link);
size_t channel_unsent_bytes(const struct channel *link);
void channel_end_output(struct channel *link);

/* handshake.c */
/* For a link that has just been connected or accepted. */
void channel_begin_handshake(struct channel *link);
void channel_begin_sasl(struct channel *link);
/* For a link that is in one of the phases between, and not `stepping`. */
void channel_advance_handshake(struct channel *link);
