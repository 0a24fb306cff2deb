#include "io/server/replica/restore_epoch.h"

#include "core/wire/protocol.h"
#include "io/os/clock.h"

#include <errno.h>
#include <inttypes.h>

enum {
    START_OF_2020_S = 1577836800,
    /* A clock that reads earlier was never set. */
    START_OF_2025_S = 1735689600,
    /* Leaves room for the elections that follow. */
    HIGHEST_EPOCH = INT32_MAX - (1 << 24),
};

int64_t restore_epoch_choose(int64_t known_zxid, struct error *error)
{
    int64_t now_ms = clock_wall_ms();
    int64_t next_s = now_ms / 1000 + 1;
    if (next_s < START_OF_2025_S || next_s - START_OF_2020_S > HIGHEST_EPOCH)
        return error_set(error, "this host's clock is not between 2025 and 2087: set it, since "
                                "the zxids after a restore are taken from it");
    if (zxid_epoch(known_zxid) >= HIGHEST_EPOCH)
        return error_set(error, "too few epochs are left above zxid 0x%" PRIx64, known_zxid);

    struct timespec rest = {.tv_nsec = (next_s * 1000 - now_ms) * 1000000 - 1};
    while (nanosleep(&rest, &rest) < 0 && errno == EINTR)
        continue;
    return GREATER(next_s - START_OF_2020_S, zxid_epoch(known_zxid) + 1);
}
