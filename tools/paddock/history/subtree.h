/* subtree.h: a copy of a subtree in a spool, parents first and siblings by name. Whatever it was
 * read from, two of them can be gone through side by side. */
#pragma once

#include "storage/subtree/record.h"
#include "tools/paddock/history/sorter.h"

/* A zeroed subtree has no node. */
struct subtree {
    char *top;            /* as the user knows it */
    size_t top_key_bytes; /* what every key starts with */
    struct spool nodes;
    int64_t count;
    struct moment at; /* if it is exact at one zxid */
};

/* A path's key has a zero for each slash, so that a node's descendants sort right after it. */
void put_path_key(struct buffer *out, struct slice path);
/* A record of `nodes`. A null key stands for that of the node's path. `line` is that of the file
 * which the node came from, or 0. */
void put_subtree_entry(struct buffer *out, struct slice key, int64_t line,
                       struct subtree_node node);
void subtree_free(struct subtree *subtree);

struct subtree_entry {
    struct slice key; /* without the top's */
    int64_t line;
    struct subtree_node node; /* its path is followed by a NUL */
};

struct subtree_cursor {
    struct spool_cursor spool;
    size_t top_key_bytes;
    const char *top;
    struct buffer path;
    struct subtree_entry entry; /* lasts until the next move */
};

/* Paths come out as if the subtree were at `top`. */
struct subtree_cursor subtree_cursor_at(const struct subtree *subtree, const char *top);
/* NULL at the end. */
const struct subtree_entry *subtree_next(struct subtree_cursor *cursor);
void subtree_cursor_free(struct subtree_cursor *cursor);

/* Visits each place where either subtree has a node, in order. One of the two may be NULL. */
typedef void subtree_pair_visitor(void *context, const struct subtree_entry *first,
                                  const struct subtree_entry *second);
void subtree_join(struct subtree_cursor *first, struct subtree_cursor *second,
                  subtree_pair_visitor *visit, void *context);

/* Whether `key` is of a descendant of the node at `above`. */
bool key_is_below(struct slice key, struct slice above);

enum difference {
    DIFFERS_IN_DATA = 1, /* null is not empty */
    DIFFERS_IN_ACL = 2,
    DIFFERS_IN_KIND = 4, /* or in TTL */
};

/* A null ACL and an unknown kind differ from nothing, though that kind is not ephemeral. */
unsigned node_differences(const struct subtree_node *a, const struct subtree_node *b);
/* Whether the ACL is as a server shows it to those who lack ADMIN. */
bool acl_hides_hashes(struct slice acl);
const char *kind_name(enum node_kind kind);
