/* pacer.h: the open loop. Requests fall due at a fixed rate, and each is timed from that moment
 * even if a full pipeline delays its sending, so a server's stall shows in full.
 *
 * Thread: the main thread, before and after the phase. */
#pragma once

#include "bench/generator/measure.h"

/* Returns the phase to run. */
const struct phase *pacer_prepare(struct run *run, request_source *send);
/* Requests that were due when the phase stopped, and had found no room. */
uint64_t pacer_unsent(const struct runner *runner);
