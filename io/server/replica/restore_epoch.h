/* restore_epoch.h: the epoch from which zxids go on after a restore.
 *
 * The files that knew the last epoch may be gone, so it comes from the wall clock: the seconds
 * since 2020. An election adds one, so the clock stays ahead of any ensemble that has averaged
 * less than one election a second since it was last restored. 31 bits last until 2087.
 *
 * Thread: any that may block. */
#pragma once

#include "core/base/error.h"

/* Also above the epoch of `known_zxid`. Waits for the next second to begin, so that no two restores
 * in a row share one. Returns -1 with the error set if the clock or that zxid is out of range. */
int64_t restore_epoch_choose(int64_t known_zxid, struct error *error);
