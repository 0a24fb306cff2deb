#include "io/server/replica/env.h"

#include "core/gateway/gateway.h"
#include "io/os/clock.h"

struct consensus *env_consensus(struct replica_env *env)
{
    if (env->told_us != loop_now_us(env->loop)) {
        env->told_us = loop_now_us(env->loop);
        consensus_set_time(env->consensus, loop_now_ms(env->loop), clock_wall_ms());
        gateway_begin_turn(env->gateway, loop_now_ms(env->loop));
    }
    return env->consensus;
}
