/* sampler.h: a random sample of the paths that one shard's requests name, and of who sent them.
 *
 * Thread: its shard's. Memory: zero a sampler, and release it with sampler_free. */
#pragma once

#include "core/base/buffer.h"

enum {
    SAMPLE_EVERY_REQUESTS = 64, /* on average */
    MOST_SAMPLES = 256,
    SAMPLE_PATH_BYTES = 4096,
};

enum sample_kind {
    SAMPLE_READ,          /* whether or not the node exists and may be read */
    SAMPLE_WRITE,         /* applied. Shard 0 takes them all, whichever member's client made them */
    SAMPLE_REFUSED_WRITE, /* of this shard's clients */
};

struct path_sample {
    struct buffer path; /* as the client sent it, so any bytes; cut at SAMPLE_PATH_BYTES */
    uint64_t cut_hash;  /* of the whole path if it was cut, and then never 0 */
    int64_t session;
    int64_t at_us;
    enum sample_kind kind;
};

struct sampler {
    int32_t to_skip;
    uint64_t taken;
    struct path_sample ring[MOST_SAMPLES]; /* the newest is at (taken - 1) % MOST_SAMPLES */
};

/* Call it once for each request. If it is true, call sampler_take. */
static inline bool sampler_is_due(struct sampler *sampler)
{
    return UNLIKELY(--sampler->to_skip < 0);
}

void sampler_take(struct sampler *sampler, enum sample_kind kind, struct slice path,
                  int64_t session, int64_t now_us);

/* The samples that count for a window of time are the newest `count`. */
struct sample_window {
    size_t count;
    double per_s; /* the requests that each stands for */
};

struct sample_window sampler_window(const struct sampler *sampler, int64_t now_us,
                                    int64_t window_us);
/* 0 is the newest. */
const struct path_sample *sampler_at(const struct sampler *sampler, size_t age);
void sampler_free(struct sampler *sampler);
