#include "core/serve/statistics.h"

#include "core/wire/stat.h"

static bool lies_in(const struct namespace_traffic *space, struct slice below_root)
{
    return slice_starts_with(below_root, slice_of(space->name, space->name_bytes)) &&
           (below_root.size == space->name_bytes || below_root.data[space->name_bytes] == '/');
}

static struct namespace_traffic *find_namespace(struct shard_statistics *s, struct slice below_root)
{
    if (s->namespace_count > 0 && lies_in(&s->namespaces[s->last_namespace], below_root))
        return &s->namespaces[s->last_namespace];
    const uint8_t *slash = memchr(below_root.data, '/', below_root.size);
    size_t name_bytes = slash != NULL ? (size_t)(slash - below_root.data) : below_root.size;
    size_t at = 0;
    while (at < s->namespace_count &&
           (s->namespaces[at].name_bytes != name_bytes || !lies_in(&s->namespaces[at], below_root)))
        at++;
    if (at == MOST_NAMESPACES || name_bytes > NAMESPACE_BYTES)
        return NULL;
    if (at == s->namespace_count) {
        s->namespaces[s->namespace_count++].name_bytes = name_bytes;
        memcpy(s->namespaces[at].name, below_root.data, name_bytes);
    }
    s->last_namespace = at;
    return &s->namespaces[at];
}

void statistics_count_access(struct shard_statistics *s, struct slice path, size_t data_bytes,
                             bool is_write)
{
    struct namespace_traffic *space = path.size > 1 ? find_namespace(s, slice_from(path, 1)) : NULL;
    if (space == NULL) {
        s->outside_namespaces += path.size > 1;
        return;
    }
    int64_t bytes = (int64_t)(path.size + data_bytes);
    if (is_write)
        summary_add(&space->written_bytes, bytes, 1);
    else
        summary_add(&space->read_bytes, bytes + STAT_BYTES, 1);
}
