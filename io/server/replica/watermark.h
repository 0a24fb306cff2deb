/* watermark.h: raises the watermark shortly after the log is synced, on a thread that no write
 * waits for.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct watermark_driver;

struct watermark_driver *watermark_driver_create(struct replica_env *env, struct worker *worker);
void watermark_driver_turn(struct watermark_driver *driver);
/* Blocks. For a clean stop. */
void watermark_driver_flush(struct watermark_driver *driver);

void watermark_driver_destroy(struct watermark_driver *driver);
