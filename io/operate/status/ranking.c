#include "io/operate/status/ranking.h"

bool ranking_would_take(const struct ranking *ranking, int64_t score)
{
    return ranking->count < ranking->most || score > ranking->places[ranking->count - 1].score;
}

void ranking_offer(struct ranking *ranking, struct slice path, int64_t score)
{
    if (!ranking_would_take(ranking, score))
        return;
    ranking->count = LESSER(ranking->count + 1, ranking->most);
    size_t place = ranking->count - 1;
    for (; place > 0 && ranking->places[place - 1].score < score; place--)
        ranking->places[place] = ranking->places[place - 1];
    ranking->places[place] = (struct ranked_path){path, score};
}

void rank_watched_paths(const struct path_list *watches, struct ranking *ranking)
{
    for (size_t first = 0, end = 1; first < watches->count; end++) {
        if (end == watches->count || path_list_starts_group(watches, end, BY_PATH)) {
            ranking_offer(ranking, watches->items[first].path, (int64_t)(end - first));
            first = end;
        }
    }
}
