#include "core/serve/sampler.h"

#include "core/base/hash.h"

void sampler_take(struct sampler *sampler, enum sample_kind kind, struct slice path,
                  int64_t session, int64_t now_us)
{
    struct path_sample *sample = &sampler->ring[sampler->taken++ % MOST_SAMPLES];
    sample->path.size = 0;
    buffer_append(&sample->path, slice_of(path.data, LESSER(path.size, (size_t)SAMPLE_PATH_BYTES)));
    sample->cut_hash = path.size > SAMPLE_PATH_BYTES ? hash_bytes(path) | 1 : 0;
    sample->session = session;
    sample->at_us = now_us;
    sample->kind = kind;
    /* With a fixed gap, a client that goes round as many paths would seem to read only one. */
    uint64_t random = hash_number(hash_number(sampler->taken));
    sampler->to_skip = (int32_t)(random % (2 * SAMPLE_EVERY_REQUESTS - 1));
}

const struct path_sample *sampler_at(const struct sampler *sampler, size_t age)
{
    return &sampler->ring[(sampler->taken - 1 - age) % MOST_SAMPLES];
}

struct sample_window sampler_window(const struct sampler *sampler, int64_t now_us,
                                    int64_t window_us)
{
    size_t count = 0, kept = LESSER(sampler->taken, (uint64_t)MOST_SAMPLES);
    while (count < kept && sampler_at(sampler, count)->at_us > now_us - window_us)
        count++;
    /* Older samples of the window have been overwritten. */
    if (count == MOST_SAMPLES)
        window_us = GREATER(now_us - sampler_at(sampler, count - 1)->at_us, 1);
    return (struct sample_window){count, SAMPLE_EVERY_REQUESTS * 1e6 / (double)window_us};
}

void sampler_free(struct sampler *sampler)
{
    for (size_t i = 0; i < MOST_SAMPLES; i++)
        buffer_free(&sampler->ring[i].path);
}
