/* connection_throttle.h: ZooKeeper's connection_throttle_* keys. It is one token bucket for all of
 * a server's handshakes, which may also drop a share of them at random while tokens are short.
 *
 * Thread: any; each call takes a lock. */
#pragma once

#include "core/settings/settings.h"

enum handshake_kind {
    HANDSHAKE_GLOBAL_SESSION,
    HANDSHAKE_LOCAL_SESSION,
    HANDSHAKE_RESUMED_SESSION,
};

struct connection_throttle;

/* NULL if the settings give it no tokens, which is no limit. */
struct connection_throttle *connection_throttle_create(const struct throttle_settings *settings);
/* Accepts NULL. */
void connection_throttle_destroy(struct connection_throttle *throttle);
bool connection_throttle_admits(struct connection_throttle *throttle, enum handshake_kind kind,
                                int64_t now_ms);
/* 0 for NULL. */
double connection_throttle_drop_probability(struct connection_throttle *throttle);
