/* consumers.h: the subscribers of the `registry` workload. They list a service again on each
 * event, check every name, and time each change until the last of them has it.
 *
 * An instance makes two changes to each of its services in a generation: it registers, and it
 * leaves. So a list shows how many changes each instance has made, and that number may neither go
 * back nor pass what the instance has begun.
 *
 * Thread: the one driver's, or the main thread's between phases. Memory: the run's. */
#pragma once

#include "bench/workloads/fleet.h"

/* The consumers' sessions follow the instances'. `on_delivered` is called when all of an
 * instance's changes have reached all their subscribers. */
void consumers_init(struct run *run, const struct fleet *planned, const struct node_set *parents,
                    void (*on_delivered)(struct driver *driver));
/* Before it connects. */
void consumers_prepare(struct session *session);
/* For a phase's `start`, once every instance has registered. */
void consumers_subscribe(struct session *session);

/* Announces the instance's next change, which the driver then awaits. At most a leaving and the
 * registration after it may be under way. */
void consumers_expect_change(struct driver *driver, uint32_t instance, int64_t since_ns);
bool consumers_have_all_changes(uint32_t instance);
uint64_t consumers_listed_bytes(void);
