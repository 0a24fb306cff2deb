/* Gives the reactors the limits of reloaded settings. Each takes them on its own thread, so serving
 * a request looks at nothing new. */
#include "io/server/reactor/internal.h"

static void take_limits(void *context)
{
    struct reactor *reactor = context;
    const struct reactor_group *reactor_group = reactor->reactor_group;
    shares_take_limit(&reactor->shard, reactor_group->reactor_count);
    shard_replace_rate_limits(&reactor->shard, &reactor_group->rate_limits);
    reactor_serve(reactor);
}

void reactor_group_reload(struct reactor_group *reactor_group, const struct settings *before)
{
    const struct settings *now = settings_current(reactor_group->settings);
    struct rate_limits replaced = rate_limits_renew(&reactor_group->rate_limits, before, now);
    for (unsigned i = 0; i < reactor_group->reactor_count; i++)
        loop_call(reactor_group->reactors[i]->loop, take_limits, reactor_group->reactors[i]);
    rate_limits_destroy(&replaced);
    if (now->rates.connections_per_address != before->rates.connections_per_address)
        loop_call(reactor_group->reactors[0]->loop, acceptor_renew_rate, reactor_group->acceptor);
}
