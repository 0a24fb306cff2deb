/* nodes.h: passes a snapshot's nodes through a filter. Private to storage/subtree. */
#pragma once

#include "storage/subtree/filter.h"

/* Returns 0, or -1 with the error set. The snapshot shows nothing later than `*reach_zxid`. */
int filter_snapshot(struct subtree_filter *filter, struct fs *fs, const char *path,
                    int64_t *reach_zxid, struct error *error);
