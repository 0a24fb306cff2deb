/* record.h: a subtree and its history as a stream of records, which a server sends to the tool.
 * The stream holds a state as the nodes of a snapshot, then the changes to them in order. Whoever
 * takes it folds the two path by path, so that nobody has to hold a second tree in memory.
 *
 * Memory: slices point into the encoded bytes. */
#pragma once

#include "core/base/error.h"
#include "core/wire/reader.h"
#include "core/wire/writer.h"

/* These numbers, and those of the record types, travel between releases. */
enum node_kind {
    KIND_PERSISTENT,
    KIND_EPHEMERAL,
    KIND_CONTAINER,
    KIND_TTL,
    KIND_UNKNOWN, /* not ephemeral: the client protocol says no more */
};

struct subtree_node {
    struct slice path;
    struct slice data;
    struct slice acl;
    enum node_kind kind;
    int64_t owner; /* of an ephemeral node */
    int64_t ttl_ms;
    int32_t next_sequence; /* the number that a sequential child would get */
    int32_t version;
    int32_t aversion;
    int64_t czxid;
    int64_t mzxid;
};

/* A point of the history. Either half is -1 if it is not known. */
struct moment {
    int64_t zxid;
    int64_t time_ms;
};

#define NO_MOMENT ((struct moment){-1, -1})

enum subtree_record_type {
    SUBTREE_NODE,     /* `node` */
    SUBTREE_CHANGE,   /* `op`, `session`, `to`, `data_bytes`, and what it sets of `node` */
    SUBTREE_SEQUENCE, /* the node's path, and a least value for its next_sequence */
    SUBTREE_GAP,      /* transactions may be missing between `from` and `to` */
    SUBTREE_RESTART,  /* forget all that came before */
    SUBTREE_PROGRESS, /* `items_read` */
    /* One of these ends the stream. */
    SUBTREE_END,      /* the state is that at `to`; changes were read from `from` on */
    SUBTREE_NOT_KEPT, /* the history runs only from `from` to `to` */
    SUBTREE_IN_GAP,   /* what was asked for needs the transactions between `from` and `to` */
    SUBTREE_FAILURE,  /* `text` */
    SUBTREE_RECORD_TYPES
};

struct subtree_record {
    enum subtree_record_type type;
    struct subtree_node node;
    int32_t op; /* OP_CLOSE_SESSION for a node that went with its session */
    int32_t data_bytes;
    int64_t session;
    int64_t items_read;
    struct moment from;
    struct moment to;
    struct slice text;
};

void put_subtree_node(struct buffer *out, const struct subtree_node *node);
struct subtree_node reader_subtree_node(struct reader *r);
void put_subtree_record(struct buffer *out, const struct subtree_record *record);
/* False if it is malformed. */
bool subtree_record_decode(struct slice bytes, struct subtree_record *out);

/* Whether `path` is `top` or below it. The root is "/". */
bool path_is_within(struct slice path, struct slice top);
