/* link.h: connections to other members: their buffers, their time limits, and who reads them.
 *
 * Memory: a closed link lasts until the end of the turn, so its reader may go on using it. */
#pragma once

#include "consensus/base/host.h"
#include "consensus/wire/notification.h"
#include "core/base/fifo.h"
#include "core/base/list.h"
#include "core/base/table.h"

struct consensus;
struct link;

enum read_result {
    READ_TAKEN,
    READ_SHORT,
    READ_LATER, /* the reader is busy: it is offered the same bytes at each flush */
};

/* What a link is for. Any of these may close the link, or give it another handler. */
struct link_handler {
    /* May be NULL. */
    void (*up)(struct consensus *c, struct link *link);
    /* Takes one item off the front of `*bytes`. */
    enum read_result (*read)(struct consensus *c, struct link *link, struct slice *bytes);
    /* The link was closed by the other end, by its deadline, or by link_refuse. May be NULL. */
    void (*lost)(struct consensus *c, struct link *link);
    /* Frees the link's `owner`, when the link is freed. May be NULL. */
    void (*release)(void *owner);
};

struct link {
    link_id id;
    const struct link_handler *handler;
    int64_t member_id;     /* -1 until the other end has said who it is */
    void *owner;           /* the handler's */
    struct member claimed; /* by an election handshake */

    int64_t opened_ms;
    int64_t heard_ms;
    int64_t deadline_ms; /* INT64_MAX for none */
    size_t most_unread_bytes;

    struct fifo in;
    struct buffer out;
    bool authenticating; /* its bytes are the host's */
    bool stalled;        /* `in` may hold whole items */
    bool held_back;      /* more is to be sent once there is room */
    bool closed;

    /* A relayed link runs inside an observer master's, in RELAY packets, and the host does not know
     * of it. It is lost in the flush after its carrier is. */
    int64_t channel;      /* 0 unless it is relayed */
    struct link *carrier; /* NULL once that is closed */
    struct list in_carrier;
    struct list relayed; /* the links that this one carries */
    int64_t last_channel;

    struct list in_list;
    struct table_link by_id;
};

struct links {
    struct list open;
    struct list unvisited; /* open too; empty outside links_resume */
    struct list closed;
    struct table by_id;
    link_id last_id;
};

/* The host's events. See consensus/member.h. */
link_id links_accept(struct consensus *c, const struct link_handler *greeter);
void links_up(struct consensus *c, link_id id);
size_t links_receive(struct consensus *c, link_id id, struct slice bytes);
void links_closed(struct consensus *c, link_id id);

struct link *link_dial(struct consensus *c, const struct dial_target *target,
                       const struct link_handler *handler);
/* It has greeted us, and `handler` reads the rest. */
void link_admit_learner(const struct consensus *c, struct link *link, int64_t member_id,
                        const struct link_handler *handler, void *owner);
/* A RELAY that came on `carrier`. A new channel is a new link, which `greeter` reads. */
void link_take_relay(struct consensus *c, struct link *carrier, const struct packet *packet,
                     const struct link_handler *greeter);
/* Sends what is buffered first. The handler is not told. Accepts NULL and a closed link. */
void link_hang_up(struct consensus *c, struct link *link);
/* Closes a link over what it sent, with a warning, and tells its handler. */
PRINTF_LIKE(3) void link_refuse(struct consensus *c, struct link *link, const char *format, ...);

/* Hands `out` to the host now. Otherwise that happens at the end of the turn. */
void link_flush(struct consensus *c, struct link *link);
/* The size that `out` may grow to before the link counts as full. */
size_t link_room_bytes(struct consensus *c, struct link *link);

/* If not, a turn comes once there is room. */
static inline bool link_has_room(struct link *link, size_t room_bytes)
{
    link->held_back = link->out.size >= room_bytes;
    return !link->held_back;
}

static inline bool link_is_relayed(const struct link *link)
{
    return link->channel != 0;
}

/* At the start of a flush: offers stalled input again, and applies the deadlines. */
void links_resume(struct consensus *c);
/* At its end. */
void links_send(struct consensus *c);
/* Closes each link that has this handler, or with NULL all of them. */
void links_close(struct consensus *c, const struct link_handler *handler);
void links_free(struct links *links);
