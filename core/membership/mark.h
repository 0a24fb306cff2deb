/* mark.h: records that a member may have lost state. Storage keeps the mark on disk, and consensus
 * keeps a marked member out of every quorum until a leader has refilled it. */
#pragma once

#include <stdint.h>

/* The numbers travel between members. */
enum mark_kind {
    MARK_NONE = 0,
    MARK_BLANK = 1,   /* it was found with no history, and has set none aside */
    MARK_DAMAGED = 2, /* what it has set aside may be the only copy of something */
};

struct mark {
    enum mark_kind kind;
    int64_t held_zxid; /* how far the files that it set aside reached, as well as can be told */
};
