/* plan.h: the ordinary writes that turn one subtree into another, in the order to make them.
 * Ephemeral nodes are neither made nor touched. */
#pragma once

#include "tools/paddock/cli/command.h"
#include "tools/paddock/history/subtree.h"

#define NO_SEQUENCES_OPTION                                                                        \
    {                                                                                              \
        "no-sequences", 0, VALUE_NONE, NULL, "let the numbers of sequential nodes repeat"          \
    }

enum step_action {
    STEP_CREATE,
    STEP_SET_DATA,
    STEP_SET_ACL,
    STEP_DELETE,
    STEP_ADVANCE, /* raises the node's next sequence number */
    STEP_KEEP,    /* no write: the node has to stay as it is */
    STEP_ACTIONS
};

enum step_flag {
    /* The ACL gets an entry for the caller, who could otherwise not go on below this node. */
    STEP_ADDS_CALLER = 1,
    STEP_DROPS_CALLER = 2,  /* the STEP_SET_ACL that undoes that */
    STEP_GOES_FIRST = 4,    /* a STEP_SET_ACL that later steps may depend on */
    STEP_IS_GUARDED = 8,    /* the node must still have the zxids and versions of `node` */
    STEP_WAS_READABLE = 16, /* by anyone, so a refusal to show it means a new ACL */
};

enum keep_reason {
    KEEP_EPHEMERAL,
    KEEP_ABOVE_EPHEMERAL,
    KEEP_KIND,
};

struct step {
    enum step_action action;
    unsigned flags;
    int64_t line;   /* of the file, or 0 */
    int32_t number; /* how far to advance, or a keep_reason */
    /* What to write, with the versions to expect. Its path is followed by a NUL. */
    struct subtree_node node;
    /* If not null, what a STEP_SET_ACL writes in place of the node's ACL, until that follows with
     * STEP_DROPS_CALLER. */
    struct slice interim_acl;
};

struct plan_options {
    const char *top;
    bool deletes;        /* the nodes that are not wanted */
    bool replaces_kinds; /* by deleting a node and making it again */
    bool skips_sequences;
    bool shares_history; /* so an equal czxid means the same node */
};

struct plan {
    struct spool steps;
    int64_t counts[STEP_ACTIONS]; /* without those that drop the caller */
    int64_t advance_total;
    int64_t skipped_ephemerals; /* of the wanted subtree */
    bool adds_caller;
    /* The first node that is there and wanted, but with other data or another ACL; or NULL. */
    char *first_conflict;
};

void plan_make(const struct subtree *wanted, const struct subtree *present,
               const struct plan_options *options, struct plan *out);
/* Start with a cursor on `steps`. The step lasts until the next call. */
bool plan_next(struct spool_cursor *cursor, struct step *step);
int64_t plan_write_count(const struct plan *plan);
void plan_free(struct plan *plan);

/* report.c */

void plan_print_steps(const struct call *call, const struct plan *plan, bool only_kept);
/* Takes over `facts`, whose fields go into the JSON. */
void plan_print_summary(const struct call *call, const struct plan *plan, bool applied,
                        json_t *facts);

/* check.c. These return 0, or -1 with the error set. */

/* What the plan alone shows to be wrong. */
int plan_check(const struct call *call, const struct plan *plan, struct error *error);
/* Asks the server, by writes that must fail, whether it takes each ACL scheme, TTL nodes and the
 * largest node. */
int plan_probe(const struct call *call, const struct plan *plan, struct error *error);
/* Returns 1, also with the error set, if the top has no parent to be created in. */
int lacks_parent(const struct call *call, const char *top, const struct subtree *present,
                 struct error *error);
/* The step's path, after its line if it has one. For the caller to free. */
char *step_name(const struct step *step);

/* apply.c */

/* After plan_probe. Makes the writes in batches, and stops at the first that is refused or whose
 * node has changed. Returns 0, or an exit status after printing the error and `how_to_finish`. */
int plan_apply(const struct call *call, const struct plan *plan, const char *how_to_finish);
