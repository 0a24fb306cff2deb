#include "bench/workloads/fleet.h"

#include <endian.h>

enum {
    LARGEST_APPLICATION_PERCENT = 16,
    FEWEST_INSTANCES = 10,
    FEWEST_SUBSCRIBERS = 5,
    PROVIDERS_PER_FURTHER_SUBSCRIBER = 20,
    DIGITS = 8,
};

#define SCHEME "dubbo%3A%2F%2Fhost"
#define BEFORE_SERVICE "%3A20880%2Fcom.example.Service"
#define PARAMETERS                                                                                 \
    "%3Fanyhost%3Dtrue%26application%3Dexample-provider%26deprecated%3Dfalse%26dubbo%3D2.0.2"      \
    "%26dynamic%3Dtrue%26generic%3Dfalse%26loadbalance%3Dleastactive%26methods%3Dcancel%2Ccreate"  \
    "%2Cfind%2Clist%2Cupdate%26release%3D2.7.23%26retries%3D0%26revision%3D1.0.0%26side%3D"        \
    "provider%26timeout%3D3000%26weight%3D100%26zone%3Deast-1%26pid%3D"

enum {
    INSTANCE_AT = sizeof SCHEME - 1,
    BEFORE_SERVICE_AT = INSTANCE_AT + DIGITS,
    SERVICE_AT = BEFORE_SERVICE_AT + sizeof BEFORE_SERVICE - 1,
    PARAMETERS_AT = SERVICE_AT + DIGITS,
    GENERATION_AT = PROVIDER_NAME_BYTES - DIGITS,
};

_Static_assert(PARAMETERS_AT + sizeof PARAMETERS - 1 == GENERATION_AT, "the parts fill a name");

struct fleet fleet_plan(struct run *run, uint32_t instances, uint32_t consumers)
{
    struct fleet fleet = {.consumer_count = consumers};
    fleet.applications =
        run_alloc(run, instances / FEWEST_INSTANCES + 1, sizeof *fleet.applications);
    uint32_t largest = instances * LARGEST_APPLICATION_PERCENT / 100;
    while (fleet.instance_count < instances) {
        uint32_t left = instances - fleet.instance_count;
        uint32_t size = GREATER(largest / (fleet.application_count + 1), FEWEST_INSTANCES);
        if (left < size + FEWEST_INSTANCES)
            size = left;
        uint32_t subscribers =
            LESSER(FEWEST_SUBSCRIBERS + size / PROVIDERS_PER_FURTHER_SUBSCRIBER, consumers);
        fleet.applications[fleet.application_count++] =
            (struct application){fleet.instance_count, size, subscribers};
        fleet.instance_count += size;
        fleet.subscription_count += SERVICES_PER_APPLICATION * subscribers;
    }
    return fleet;
}

static void store_digits(uint8_t *at, uint32_t number)
{
    for (int i = DIGITS - 1; i >= 0; i--, number /= 10)
        at[i] = (uint8_t)('0' + number % 10);
}

/* All eight at once, since a run reads ten million names a second. */
static bool load_digits(const uint8_t *at, uint32_t *number)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word = le64toh(word) ^ '0' * ones;
    bool are_digits = ((word | (word + 6 * ones)) & 0xf0 * ones) == 0;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    *number = (uint32_t)(word * 10000 + (word >> 32));
    return are_digits;
}

void provider_name_store(uint8_t *at, struct provider_name name)
{
    memcpy(at, SCHEME, INSTANCE_AT);
    store_digits(at + INSTANCE_AT, name.instance);
    memcpy(at + BEFORE_SERVICE_AT, BEFORE_SERVICE, SERVICE_AT - BEFORE_SERVICE_AT);
    store_digits(at + SERVICE_AT, name.service);
    memcpy(at + PARAMETERS_AT, PARAMETERS, GENERATION_AT - PARAMETERS_AT);
    store_digits(at + GENERATION_AT, name.generation);
}

bool provider_name_load(const uint8_t *at, struct provider_name *name)
{
    return load_digits(at + INSTANCE_AT, &name->instance) &&
           load_digits(at + SERVICE_AT, &name->service) &&
           load_digits(at + GENERATION_AT, &name->generation) &&
           memcmp(at, SCHEME, INSTANCE_AT) == 0 &&
           memcmp(at + BEFORE_SERVICE_AT, BEFORE_SERVICE, SERVICE_AT - BEFORE_SERVICE_AT) == 0 &&
           memcmp(at + PARAMETERS_AT, PARAMETERS, GENERATION_AT - PARAMETERS_AT) == 0;
}
