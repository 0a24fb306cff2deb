/* figures.c: this server's totals, and its rates since they were last asked for. */
#include "io/operate/dashboard/panels.h"

#include "core/settings/settings.h"

#include <inttypes.h>

enum {
    LONGEST_INTERVAL_MS = 10 * 1000 /* a rate over more is not "now" */
};

/* Null if there were no requests meanwhile. */
static json_t *recent_p99_ms(const struct histogram *now, const struct histogram *before)
{
    struct histogram recent = histogram_since(now, before);
    if (recent.summary.count == 0)
        return json_null();
    return json_real((double)histogram_quantile(&recent, 0.99) / 1e3);
}

static void put_rates(json_t *out, const struct server_stats *now,
                      const struct server_stats *before)
{
    const struct shard_statistics *a = &before->clients.shard, *b = &now->clients.shard;
    double seconds = (double)GREATER(now->uptime_ms - before->uptime_ms, 1) / 1e3;
    json_put(out, "reads_per_s", json_real((double)(b->reads - a->reads) / seconds));
    json_put(out, "writes_per_s", json_real((double)(b->writes - a->writes) / seconds));
    json_put(out, "read_p99_ms", recent_p99_ms(&b->read_latency_us, &a->read_latency_us));
    json_put(out, "write_p99_ms", recent_p99_ms(&b->write_latency_us, &a->write_latency_us));

    struct summary fsyncs = histogram_since(&now->disk.fsync_us, &before->disk.fsync_us).summary;
    if (fsyncs.count > 0)
        json_put(out, "fsync_ms", json_real(mean_ms(&fsyncs)));
    int64_t busiest_us = 0;
    for (unsigned i = 0; i < now->reactor_count; i++)
        busiest_us = GREATER(busiest_us, now->reactors[i].cpu_us - before->reactors[i].cpu_us);
    json_put(out, "reactor_load", json_real((double)busiest_us / 1e6 / seconds));
}

json_t *panel_figures(const struct server_parts *server, struct server_stats **previous)
{
    struct server_stats *r = stats_collect(server);
    json_t *out = json_object();
    json_put_text(out, "version", PADDOCK_VERSION);
    json_put_text(out, "mode", mode_name(r->consensus.serving));
    if (!server->settings->standalone)
        json_put(out, "id", json_format("%" PRId64, server->settings->my_id));
    json_put(out, "zxid", json_format("0x%" PRIx64, r->zxid));
    json_put_number(out, "uptime_ms", r->uptime_ms);
    json_put_number(out, "nodes", stats_node_count(r));
    json_put_number(out, "ephemerals", r->totals.ephemerals);
    json_put_number(out, "data_bytes", r->totals.data_bytes);
    json_put_number(out, "sessions", r->totals.sessions);
    /* Those with a session, and so not the probes of members' pages. */
    json_put_number(out, "connections", r->clients.sessions);
    json_put_number(out, "watches", r->clients.watches.data + r->clients.watches.children);
    if (*previous != NULL) {
        if (r->uptime_ms - (*previous)->uptime_ms <= LONGEST_INTERVAL_MS)
            put_rates(out, r, *previous);
        stats_free(*previous);
    }
    *previous = r;
    return out;
}
