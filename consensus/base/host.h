/* host.h: what consensus is given by its host: options, and functions that reach the world.
 * consensus/member.h has the rules for calling them, and the events that answer them. */
#pragma once

#include "core/session/password_policy.h"
#include "core/session/submission.h"
#include "core/settings/settings.h"
#include "core/txn/apply.h"

/* Consensus numbers the links, from 1, and never uses a number twice. It ignores events on a link
 * that it has closed. */
typedef uint64_t link_id;
#define LINK_NONE 0

enum peer_port {
    PEER_PORT_ELECTION,
    PEER_PORT_QUORUM,
    PEER_PORT_MASTER, /* observerMasterPort, which is secured like the quorum port */
};

/* The host connects to whichever of the addresses answers. */
struct dial_target {
    enum peer_port kind;
    int64_t member_id;
    const char *principal_host; /* the one in the member's Kerberos principal */
    size_t count;
    struct {
        const char *host; /* as configured: look it up anew each time */
        int32_t port;
    } addresses[MEMBER_MAX_ADDRESSES];
};

/* The result borrows the member's hosts. */
static inline struct dial_target dial_target_of(const struct member *member, enum peer_port kind)
{
    struct dial_target target = {
        kind, member->id, member_host(member), member->address_count, {{NULL, 0}}};
    for (size_t i = 0; i < target.count; i++) {
        const struct member_address *address = &member->addresses[i];
        target.addresses[i].host = address->host;
        target.addresses[i].port =
            kind == PEER_PORT_ELECTION ? address->election_port : address->quorum_port;
    }
    return target;
}

/* Every voter has the same observerMasterPort, which no server line names. */
static inline struct dial_target master_target_of(const struct member *member, int32_t port)
{
    struct dial_target target = dial_target_of(member, PEER_PORT_MASTER);
    for (size_t i = 0; i < target.count; i++)
        target.addresses[i].port = port;
    return target;
}

enum stored_epoch {
    STORED_EPOCH_ACCEPTED,
    STORED_EPOCH_CURRENT,
};

struct consensus_host {
    void *context;

    /* Links. SASL on the quorum port, and TLS on both, come before a link is reported. */

    /* Ends in consensus_link_up or consensus_link_closed. Consensus has its own time limits. */
    void (*dial)(void *context, link_id link, const struct dial_target *target);
    /* Takes all of `bytes` and leaves it empty, by copying or by swapping in an empty buffer.
     * Called about once per link and turn. */
    void (*send)(void *context, link_id link, struct buffer *bytes);
    /* What `send` was given and the kernel has not yet taken. Consensus holds transactions back
     * while this is large, so take a turn whenever a send completes. */
    size_t (*unsent_bytes)(void *context, link_id link);
    /* All that the kernel has taken so far, images included. */
    uint64_t (*sent_bytes)(void *context, link_id link);
    /* Puts the image of `pin` (core/tree/image.h, nothing around it) into the link's stream, after
     * all that was sent so far and before all that is sent later. Encode it on another thread, no
     * faster than the link drains. The host unpins, also if the link closes first. */
    void (*send_image)(void *context, link_id link, struct tree_pin *pin);
    /* Only with `authenticate_election_links`: the handshake of an election link has been sent or
     * read, and SASL comes next. The link's bytes are the host's until it reports consensus_link_up
     * (again, on a link that we dialled) or consensus_link_closed. */
    void (*authenticate)(void *context, link_id link, int64_t member_id);
    /* Also gives up a dial. A few last bytes may have been sent just before, which should still go
     * out if the socket takes them. No event need follow. */
    void (*close)(void *context, link_id link);

    /* The log. Report progress with consensus_log_durable. A failed write stops the server. */
    void (*append)(void *context, int64_t zxid, struct slice txn);
    /* Reads back, on another thread, what a learner at `after_zxid` lacks up to `through_zxid`,
     * which is durable. One runs at a time, beside any job, and ends in consensus_log_read. */
    void (*read_log)(void *context, int64_t after_zxid, int64_t through_zxid, size_t most_bytes);

    /* Disk jobs, for another thread. One runs at a time, and each ends in consensus_job_done once
     * its effect is durable. A failed job stops the server. Standalone starts none. */

    void (*store_epoch)(void *context, enum stored_epoch file, int64_t epoch);
    /* The stored history and epochs are whole, or an ensemble is being founded. */
    void (*clear_mark)(void *context);
    /* Makes the dynamic files say this, in this order: `active` as the committed membership, unless
     * it is NULL (unchanged); then `proposed` as the .next file, or with NULL no such file. */
    void (*store_membership)(void *context, const struct membership *active,
                             const struct membership *proposed);
    /* The next two start only when all that was appended is durable, and nothing is appended while
     * they run. Abandon any snapshot of your own that is under way. */
    /* Removes every record after `zxid`, and any snapshot that reaches past it. With `reload` the
     * job's result is the tree recovered from what is left, or NULL, with the disk untouched, if
     * the files do not reach back that far. */
    void (*truncate)(void *context, int64_t zxid, bool reload);
    /* Makes `pin` the whole stored state: a snapshot named for its zxid, with no later snapshot or
     * record beside it. The pin is of the tree that consensus_tree gives when the job is done. The
     * host unpins. With `set_aside` the old files may be the only copy of something. */
    void (*install)(void *context, struct tree_pin *pin, bool set_aside);

    /* Stores the policy for session passwords, beside any job and also when standalone. One runs at
     * a time, and ends in consensus_passwords_stored. A failure stops the server. */
    void (*store_passwords)(void *context, const struct password_policy *policy);

    /* An image arrives from the leader in pieces, cut anywhere. Feed them to an image_loader on
     * another thread; nothing goes to disk. Consensus finds the end of the image by itself. */
    void (*image_piece)(void *context, struct slice bytes);
    /* A job, whose result is the tree, or NULL if the image is damaged or was cut short. Every run
     * of pieces ends with this. */
    void (*image_end)(void *context);

    /* Consensus is done with this tree. Destroy it on another thread once no reader or pin is left.
     */
    void (*retire_tree)(void *context, struct tree *tree);

    /* Stream entries. The first seven are those of core/gateway/gateway.h. `serve` must tree_share
     * the tree.
     */

    void (*serve)(void *context, enum serving_mode mode, struct tree *tree);
    /* Clients may be answered until this time, and must wait after it. It follows each `serve` of a
     * tree. A change between leading, following and observing keeps the connections. */
    void (*lease)(void *context, int64_t until_ms);
    void (*applied)(void *context, const struct txn_outcome *outcome, struct submission *own);
    void (*answer)(void *context, struct submission *own, int32_t error);
    void (*session_moved)(void *context, int64_t session);
    /* Whether the session has ended, moved or got a newer connection since this was submitted. */
    bool (*is_superseded)(void *context, const struct submission *own);
    /* First called before anything is served. */
    void (*passwords_changed)(void *context, const struct passwords_in_force *passwords);
    /* Another membership is in force. This member's own ports may have changed. */
    void (*membership_changed)(void *context, const struct membership *active);
    /* Consensus has closed its links, serves nothing and will do no more. `failure` is NULL after
     * consensus_stop, and otherwise says how the tree has diverged. */
    void (*stopped)(void *context, const char *failure);
};

struct consensus_options {
    const struct settings *settings; /* borrowed for life */
    bool authenticate_election_links;
    uint32_t random; /* differs from one start to the next */

    /* Zero picks the default for each of these. */
    size_t open_txns;       /* admitted and not yet applied */
    size_t open_bytes;      /* likewise */
    size_t cache_bytes;     /* committed transactions kept for a DIFF */
    size_t backlog_bytes;   /* how far a learner, or our own log, may fall behind */
    uint32_t final_counter; /* a leader steps down rather than propose this counter */
    bool no_extensions;     /* agree on none with any peer, and wait as ZooKeeper does */

    /* Random bytes, which become the ensemble's secret if this member is the first to need one. */
    uint8_t new_secret[SESSION_SECRET_BYTES];
};
