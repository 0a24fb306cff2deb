/* What a walk of the tree tells. */
#include "core/tree/path.h"
#include "io/client/walk.h"
#include "io/operate/doctor/gathering.h"
#include "io/os/clock.h"

enum {
    /* Nodes changed this recently are read again, this much later, to measure their rate. */
    FRESH_MS = 5000,
    SAMPLE_MS = 1000,
    MOST_SAMPLES = 256,
    FEWEST_SAMPLED_VERSIONS = 20,
};

struct sample {
    char *path;
    struct zk_stat stat;
    int64_t taken_ms;
};

struct inspection {
    struct gathering *gathering;
    struct client *client;
    int64_t unreadable;
    struct sample samples[MOST_SAMPLES];
    size_t sample_count;
};

/* When there are too many, those with the most versions are kept. */
static void keep_sample(struct inspection *inspection, const struct walk_node *node)
{
    struct sample *sample = inspection->samples;
    if (inspection->sample_count < MOST_SAMPLES) {
        sample += inspection->sample_count++;
    } else {
        for (struct sample *other = sample; other < inspection->samples + MOST_SAMPLES; other++)
            sample = other->stat.version < sample->stat.version ? other : sample;
        if (sample->stat.version >= node->stat.version)
            return;
        free(sample->path);
    }
    *sample = (struct sample){must_strdup(node->path), node->stat, clock_now_ms()};
}

static bool visit_node(void *context, const struct walk_node *node)
{
    struct inspection *inspection = context;
    struct gathering *gathering = inspection->gathering;
    inspection->unreadable += node->result != ZK_OK;
    char *whole_path = client_server_path(inspection->client, node->path);
    struct slice path = slice_text(whole_path);
    int64_t now_ms = clock_wall_ms();
    doctor_note_node(gathering->facts, path, &node->stat, node->acl, now_ms);

    struct slice parent = path_as_shown(path_parent(path));
    struct watched_path *watched =
        doctor_is_contender(path, &node->stat) ? find_watched(gathering, parent) : NULL;
    if (watched != NULL) {
        doctor_note_lock_watchers(gathering->facts, parent, watched->watchers);
        watched->watchers = 0;
    }
    if (node->stat.version >= FEWEST_SAMPLED_VERSIONS && node->stat.mtime_ms > now_ms - FRESH_MS)
        keep_sample(inspection, node);
    free(whole_path);
    return true;
}

static int32_t measure_rewrites(struct inspection *inspection, const struct sample *sample)
{
    struct client_event event;
    while (client_next_event(inspection->client, sample->taken_ms + SAMPLE_MS, &event) == ZK_OK)
        continue;
    struct zk_stat now;
    int32_t result = client_exists(inspection->client, sample->path, false, &now);
    if (result != ZK_OK || now.czxid != sample->stat.czxid)
        return client_was_answered(result) ? ZK_OK : result;

    int64_t writes = (uint32_t)now.version - (uint32_t)sample->stat.version;
    int64_t elapsed_ms = GREATER(clock_now_ms() - sample->taken_ms, SAMPLE_MS);
    char *path = client_server_path(inspection->client, sample->path);
    doctor_note_rewrites(inspection->gathering->facts, slice_text(path),
                         writes * 1000 / elapsed_ms);
    free(path);
    return ZK_OK;
}

void gather_nodes(struct gathering *gathering, struct client *client)
{
    struct inspection *inspection = must_zalloc(sizeof *inspection);
    inspection->gathering = gathering;
    inspection->client = client;
    int32_t result = client_walk(client, &(struct walk){"/", -1, true, visit_node, inspection});
    for (size_t i = 0; i < inspection->sample_count; i++) {
        if (result == ZK_OK)
            result = measure_rewrites(inspection, &inspection->samples[i]);
        free(inspection->samples[i].path);
    }
    if (result != ZK_OK)
        note_unchecked(gathering->unchecked, "some or all nodes: %s",
                       client_explain(client, result));
    if (inspection->unreadable > 0)
        note_unchecked(gathering->unchecked,
                       "%ld subtrees that may not be read: authenticate as the super user",
                       inspection->unreadable);
    free(inspection);
}
