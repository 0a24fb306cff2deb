/* ranking.h: the few paths with the highest scores.
 *
 * Thread: its owner's. Memory: paths are borrowed. */
#pragma once

#include "io/operate/status/listings.h"

enum {
    MOST_RANKED = 100
};

struct ranked_path {
    struct slice path;
    int64_t score;
};

/* Start with it zeroed but for `most`. The highest comes first; of equals, the earliest. */
struct ranking {
    size_t most;
    size_t count;
    struct ranked_path places[MOST_RANKED];
};

bool ranking_would_take(const struct ranking *ranking, int64_t score);
void ranking_offer(struct ranking *ranking, struct slice path, int64_t score);
/* Scores each path of a list in BY_PATH order by its watchers. */
void rank_watched_paths(const struct path_list *watches, struct ranking *ranking);
