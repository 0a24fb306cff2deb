/* replica.h: the consensus thread. It gives the state machines of consensus/ their disk, their
 * peers and their clock, and joins them to the reactors' gateway.
 *
 * Thread: the one that opens it is the consensus thread, unless a function says otherwise.
 * Memory: the options' pointers are borrowed for life. */
#pragma once

#include "core/base/error.h"

struct fs;
struct gateway;
struct loop;
struct membership;
struct quorum_sasl;
struct replica;
struct settings;
struct tls_context;

struct replica_options {
    const struct settings *settings;
    struct loop *loop;
    struct tls_context *quorum_tls;  /* may be NULL */
    struct quorum_sasl *quorum_sasl; /* may be NULL */
    /* Called from replica_start on. The membership lasts for the call. */
    void (*membership_changed)(void *context, const struct membership *active);
    void *context;
    struct fs *fs; /* NULL for the real one, which replica_start needs */
};

/* Locks the folders and recovers the tree. Returns 0, or the exit_code to stop with. */
int replica_open(const struct replica_options *options, struct replica **out, struct error *error);
/* Only its first step, which reads no history. Leaves nothing open. */
int replica_try_folders(const struct replica_options *options, struct error *error);
/* Takes the first turn, after which a standalone server's reactors admit clients. */
void replica_start(struct replica *replica, struct gateway *gateway);
/* Takes the rest. Returns after replica_stop and replica_release, every submission answered. */
void replica_run(struct replica *replica);
/* Once the reactors have ended. Accepts NULL. */
void replica_close(struct replica *replica);

/* These two are for one other thread, once each and in this order. */

/* Begins to leave the ensemble: a leader hands over first. */
void replica_stop(struct replica *replica);
/* Says that no call of inspect.h is running or will be made, and no pin is held. */
void replica_release(struct replica *replica);
