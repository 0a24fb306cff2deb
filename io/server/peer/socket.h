/* socket.h: the socket behind one link, as the files of this folder share it.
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
    struct listener_set election;
    struct listener_set quorum;
    struct listener_set master;
    /* Where the next dial starts among a member's addresses, by port and the id's low byte. */
    uint8_t first_address[2][UINT8_MAX + 1];

    struct list links;           /* those that are not closed */
    struct list unauthenticated; /* accepted, and not yet past TLS and SASL; oldest first */
    struct list ready;           /* with something for peers_deliver to do */
    struct table by_id;
    size_t unauthenticated_count;
    size_t live_count; /* closed ones too */
    int64_t quiet_until_ms;
};

/* In the order that a link goes through them, skipping some. */
enum peer_socket_phase {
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

struct peer_socket {
    struct peers *peers;
    link_id id; /* LINK_NONE until consensus has taken an accepted link */
    enum peer_port port;
    enum peer_socket_phase phase;
    struct dial *dial;        /* NULL for an accepted link */
    const char *dialled_host; /* likewise; the dial owns it */
    union address address;
    int fd;
    unsigned holds;
    bool announce; /* consensus has yet to hear that it is open */
    bool broken;   /* it ends at the next delivery */
    bool closed;

    struct list all;
    struct list in_unauthenticated;
    struct list ready;
    struct table_link by_id;
    struct timer deadline;

    /* Input. */
    struct completion receive;
    bool receiving;
    bool at_end;
    int64_t delivered_ms;  /* when consensus last got bytes; 0 for never */
    struct buffer arrived; /* the receive's target */
    struct buffer unread;  /* plain text, or a TLS handshake's bytes; the worker's */

    /* Output. */
    struct completion writable;
    bool awaiting_room;
    struct buffer wire; /* as the socket is to get it */
    size_t wire_sent;
    uint64_t sent_bytes; /* in the link's whole life */
    struct image_sender *image;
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

/* socket.c */
void peer_socket_dial(struct peers *peers, link_id id, const struct dial_target *target);
void peer_socket_accept(struct peers *peers, enum peer_port port, int fd,
                        const union address *peer);
/* Does all that the link's state allows. */
void peer_socket_advance(struct peer_socket *link, struct consensus *consensus);
void peer_socket_wake(struct peer_socket *link);
/* Ends the link at the next delivery, which tells consensus. */
void peer_socket_break(struct peer_socket *link, const char *reason);
/* For what the operator has to put right. At most one a second is logged. */
void peer_socket_warn(struct peer_socket *link, const char *what, const char *reason);
/* Warns and breaks. */
void peer_socket_refuse(struct peer_socket *link, const char *what, const char *reason);
/* Ends it at once and tells nobody. */
void peer_socket_close(struct peer_socket *link);
/* Drops a reference. False if the link is closed, and then perhaps freed. */
bool peer_socket_release(struct peer_socket *link);

/* dial.c */
/* Ends in peer_socket_begin_handshake, or breaks the link. */
void dial_start(struct peer_socket *link, const struct dial_target *target);
/* The link has worked, so the next dial starts at the same address. */
void dial_confirm(struct peer_socket *link);
const char *dial_principal_host(const struct dial *dial);
void dial_cancel(struct peer_socket *link);
/* Accepts NULL. */
void dial_free(struct dial *dial);

/* output.c */
void peer_socket_send(struct peer_socket *link, struct buffer *plain);
void peer_socket_send_image(struct peer_socket *link, struct tree_pin *pin);
/* Hands `wire` to the socket, now or as it drains. */
void peer_socket_flush(struct peer_socket *link);
size_t peer_socket_unsent_bytes(const struct peer_socket *link);
void peer_socket_end_output(struct peer_socket *link);

/* handshake.c */
/* For a link that has just been connected or accepted. */
void peer_socket_begin_handshake(struct peer_socket *link);
void peer_socket_begin_sasl(struct peer_socket *link);
/* For a link that is in one of the phases between, and not `stepping`. */
void peer_socket_advance_handshake(struct peer_socket *link);
