/* nodes.h: the names and values of the run's nodes. Both follow from a node's number, so a reply
 * can be checked, and a node removed, without a record of it.
 *
 * Thread: any, once nodes_init has returned. One run has one root, so that is kept here. */
#pragma once

#include "core/wire/reader.h"
#include "core/wire/writer.h"

enum {
    NAME_DIGITS = 10, /* as in a sequential node's name */
    NAME_BYTES = 1 + NAME_DIGITS,
    MAX_PATH_BYTES = 256,
    NOT_A_NAME = -1,
};

/* Numbered nodes, each named by the letter and its number. NULL stands for the root. */
struct node_set {
    char letter;
    /* Leading zeros that names go without. name_number does not read such names. */
    uint8_t omitted_digits;
    /* Node n lies under the parent's node n % count, or under the root if there is no parent. */
    const struct node_set *parent;
    /* No node with this number or a higher one exists. Threads raise it through node_set_claim. */
    uint64_t count;
    /* Few of the numbers exist at one time, so clean-up lists them. Only for the root's children.
     */
    bool is_sparse;
};

struct path {
    char text[MAX_PATH_BYTES];
    size_t size;
};

void nodes_init(const char *root_path, size_t bytes_per_value);
void nodes_free(void);
const char *nodes_root(void);
size_t nodes_value_bytes(void);

/* Returns the first of `count` new numbers. */
static inline uint64_t node_set_claim(struct node_set *node_set, uint64_t count)
{
    return __atomic_fetch_add(&node_set->count, count, __ATOMIC_RELAXED);
}

/* The slice points into `path`. */
struct slice path_of(struct path *path, const struct node_set *node_set, uint64_t number);
void put_path(struct buffer *b, const struct node_set *node_set, uint64_t number);
bool path_is(struct slice path, const struct node_set *node_set, uint64_t number);
/* The number in a child's name, or NOT_A_NAME. */
int64_t name_number(struct slice name, const struct node_set *node_set);
/* The number of the node with this path, or NOT_A_NAME. */
int64_t path_number(struct slice path, const struct node_set *node_set);

void put_value(struct buffer *b, uint64_t number, int32_t version);
bool value_is(struct slice value, uint64_t number, int32_t version);
