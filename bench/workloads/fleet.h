/* fleet.h: the shape of the `registry` workload, and the names of its providers.
 *
 * The k-th application has a k-th of the first one's instances, and 10 at the least. Each instance
 * is a session that provides all of its application's services. Subscriptions are dealt to the
 * consumers in turn, service by service.
 *
 * Thread: any, once it is planned. Memory: the run's. */
#pragma once

#include "bench/generator/run.h"

enum {
    SERVICES_PER_APPLICATION = 8,
    PROVIDER_NAME_BYTES = 400,
};

struct application {
    uint32_t first_instance;
    uint32_t instances;
    uint32_t subscribers; /* of each of its services */
};

struct fleet {
    struct application *applications;
    uint32_t application_count;
    uint32_t instance_count;
    uint32_t consumer_count;
    uint32_t subscription_count;
};

struct provider_name {
    uint32_t instance;
    uint32_t service;
    uint32_t generation; /* how often the instance has restarted */
};

struct fleet fleet_plan(struct run *run, uint32_t instances, uint32_t consumers);

static inline const struct application *fleet_application(const struct fleet *fleet,
                                                          uint32_t service)
{
    return &fleet->applications[service / SERVICES_PER_APPLICATION];
}

/* Both take PROVIDER_NAME_BYTES. */
void provider_name_store(uint8_t *at, struct provider_name name);
bool provider_name_load(const uint8_t *at, struct provider_name *name);
