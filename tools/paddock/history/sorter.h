/* sorter.h: sorts any number of records in bounded memory, by merging sorted runs from a spool.
 * A record starts with its key, as put_slice writes it. Records with equal keys keep their order.
 */
#pragma once

#include "tools/paddock/history/spool.h"

/* A zeroed sorter is empty and ready. */
struct sorter {
    struct buffer records; /* of the run being gathered, each after an i32 length */
    struct buffer offsets; /* a size_t for each of them */
    struct spool runs;
    struct buffer run_ends; /* an int64_t for each */
    int64_t count;
};

/* Bytewise, with a prefix first. */
int key_compare(struct slice a, struct slice b);

void sorter_add(struct sorter *sorter, struct slice record);
/* Gives the records in order, and leaves the sorter empty. */
struct spool sorter_finish(struct sorter *sorter);
void sorter_free(struct sorter *sorter);
