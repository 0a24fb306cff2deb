#include "core/rate/connection_throttle.h"

#include "core/base/hash.h"
#include "core/base/memory.h"

#include <pthread.h>

/* Tokens are counted in sessions of the global kind, of which a lighter handshake is a fraction. */
struct connection_throttle {
    struct throttle_settings settings;
    double costs[HANDSHAKE_RESUMED_SESSION + 1];
    pthread_mutex_t lock;
    double spent;
    int64_t filled_ms;
    double drop_probability;
    int64_t adjusted_ms;
    uint64_t draws;
};

/* Fractions of a token do not add up exactly. */
static const double ROUNDING = 1e-6;

struct connection_throttle *connection_throttle_create(const struct throttle_settings *settings)
{
    if (settings->tokens == 0)
        return NULL;
    struct connection_throttle *throttle = must_zalloc(sizeof *throttle);
    throttle->settings = *settings;
    /* No handshake counts as lighter than that of a local session. */
    double local = settings->local_weight, global = GREATER(settings->global_weight, local),
           resumed = GREATER(settings->renew_weight, local);
    throttle->costs[HANDSHAKE_GLOBAL_SESSION] = 1;
    throttle->costs[HANDSHAKE_LOCAL_SESSION] = settings->weighted ? local / global : 1;
    throttle->costs[HANDSHAKE_RESUMED_SESSION] = settings->weighted ? resumed / global : 1;
    pthread_mutex_init(&throttle->lock, NULL);
    return throttle;
}

void connection_throttle_destroy(struct connection_throttle *throttle)
{
    if (throttle != NULL)
        pthread_mutex_destroy(&throttle->lock);
    free(throttle);
}

/* Reactors read the clock apart, so a time may be a little before the last. */
static void refill(struct connection_throttle *throttle, int64_t now_ms)
{
    const struct throttle_settings *s = &throttle->settings;
    int64_t fills = GREATER(now_ms - throttle->filled_ms, 0) / s->fill_time_ms;
    throttle->filled_ms += fills * s->fill_time_ms;
    throttle->spent = GREATER(throttle->spent - (double)fills * s->fill_count, 0);
}

static bool drops_at_random(struct connection_throttle *throttle, bool has_tokens, int64_t now_ms)
{
    const struct throttle_settings *s = &throttle->settings;
    if (s->freeze_time_ms < 0)
        return false;
    if (now_ms - throttle->adjusted_ms > s->freeze_time_ms) {
        throttle->adjusted_ms = now_ms;
        if (!has_tokens)
            throttle->drop_probability = LESSER(throttle->drop_probability + s->drop_increase, 1);
        else if (throttle->spent <= s->tokens * s->decrease_ratio + ROUNDING)
            throttle->drop_probability = GREATER(throttle->drop_probability - s->drop_decrease, 0);
    }
    throttle->draws++;
    uint32_t draw = (uint32_t)hash_bytes(slice_of(&throttle->draws, sizeof throttle->draws));
    return draw < throttle->drop_probability * 0x1p32;
}

bool connection_throttle_admits(struct connection_throttle *throttle, enum handshake_kind kind,
                                int64_t now_ms)
{
    pthread_mutex_lock(&throttle->lock);
    refill(throttle, now_ms);
    double cost = throttle->costs[kind];
    bool has_tokens = throttle->spent + cost <= throttle->settings.tokens + ROUNDING;
    bool admitted = !drops_at_random(throttle, has_tokens, now_ms) && has_tokens;
    if (admitted)
        throttle->spent += cost;
    pthread_mutex_unlock(&throttle->lock);
    return admitted;
}

double connection_throttle_drop_probability(struct connection_throttle *throttle)
{
    if (throttle == NULL)
        return 0;
    pthread_mutex_lock(&throttle->lock);
    double probability = throttle->drop_probability;
    pthread_mutex_unlock(&throttle->lock);
    return probability;
}
