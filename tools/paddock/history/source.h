/* source.h: reads a subtree from whatever the user has named.
 *
 * Functions return 0, or -1 with the error set. Either way, release `out` with subtree_free. */
#pragma once

#include "tools/paddock/history/moment.h"
#include "tools/paddock/history/subtree.h"

#define WALK_OPTION                                                                                \
    {                                                                                              \
        "walk", 0, VALUE_NONE, NULL, "read node by node as a client, even as an operator"          \
    }

struct source_request {
    struct moment at;
    bool later_sequences; /* see subtree_query */
    bool needs_operator;  /* for the present too: a walk will not do */
    bool may_be_absent;
    bool is_target;             /* of an import, where a walk needs no remark */
    const struct subtree *only; /* see subtree_walk */
};

/* A subtree of the call's servers, or of the files that its options name. */
int source_read_path(const struct call *call, const char *path, struct source_request request,
                     struct subtree *out, struct error *error);
/* "-", a file, a path on the call's servers, or HOST:PORT/PATH. */
int source_read_operand(const struct call *call, const char *operand, struct source_request request,
                        struct subtree *out, struct error *error);
/* Drops a last slash, as completion leaves one, and checks the path. */
int source_take_path(char *path, struct error *error);
