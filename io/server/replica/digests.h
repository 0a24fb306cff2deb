/* digests.h: the latest digests of the tree, at fixed zxids, for comparing members.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/inspect.h"

struct digests;

struct digests *digests_create(void);
void digests_destroy(struct digests *digests);

void digests_add(struct digests *digests, struct digest_mark mark);
void digests_clear(struct digests *digests);
/* Oldest first. They last until the next change. */
const struct digest_mark *digests_latest(const struct digests *digests, size_t *count);
