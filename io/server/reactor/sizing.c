#include "io/server/reactor/sizing.h"

#include "core/base/check.h"
#include "io/os/cgroup.h"

enum {
    /* Every reactor takes every commit, and encodes shared replies for itself. */
    MOST_DEFAULT_REACTORS = 16,
    FEWEST_CPUS_TO_PIN = 4,
    FEWEST_HANDSHAKERS = 2,
    REACTORS_PER_HANDSHAKER = 4,
    MOST_SUBMISSION_ENTRIES = 1024,
    /* Some kernels charge rings to RLIMIT_MEMLOCK, at some 130 bytes an entry. Its usual 8 MiB must
     * hold a server's rings beside those of a killed predecessor, which are freed later. */
    SUBMISSION_ENTRIES_IN_ALL = MOST_DEFAULT_REACTORS * MOST_SUBMISSION_ENTRIES,
};

struct reactor_sizing reactor_sizing_for(struct cpus cpus, int32_t wanted)
{
    unsigned usable = (unsigned)LESSER(cpus.in_mask, cpus.quota);
    unsigned fitting = GREATER(usable - 1, 1);
    bool is_capped = wanted == 0 && fitting > MOST_DEFAULT_REACTORS;
    unsigned reactors = wanted > 0 ? (unsigned)wanted : LESSER(fitting, MOST_DEFAULT_REACTORS);

    struct reactor_sizing sizing = {
        .reactors = reactors,
        .handshakers = FEWEST_HANDSHAKERS + LESSER(reactors, fitting) / REACTORS_PER_HANDSHAKER,
        .submission_entries = MOST_SUBMISSION_ENTRIES,
        /* Under a quota or the cap the mask's CPUs are likely to be shared, and every server on the
         * machine would pick the same ones. */
        .pinned = cpus.quota == CGROUP_UNLIMITED && !is_capped &&
                  cpus.in_mask >= FEWEST_CPUS_TO_PIN && reactors < cpus.in_mask,
    };
    while (reactors * sizing.submission_entries > SUBMISSION_ENTRIES_IN_ALL)
        sizing.submission_entries /= 2;
    return sizing;
}
