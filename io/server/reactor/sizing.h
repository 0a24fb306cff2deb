/* sizing.h: how many threads serve clients, and how large their rings are. */
#pragma once

#include "io/os/cpus.h"

#include <stdbool.h>

struct reactor_sizing {
    unsigned reactors;
    unsigned handshakers;
    unsigned submission_entries; /* of each reactor */
    bool pinned; /* each to a CPU of the mask, with the first left to the consensus thread */
};

/* `wanted` is paddock.reactors. */
struct reactor_sizing reactor_sizing_for(struct cpus cpus, int32_t wanted);
