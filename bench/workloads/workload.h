/* workload.h: the loads that paddock-bench can put on a server. */
#pragma once

#include "bench/generator/measure.h"

/* Ends with one that has no name. */
extern const struct workload workloads[];

void get_script(struct run *run);
void set_script(struct run *run);
void mixed_script(struct run *run);
void multi_script(struct run *run);
void create_script(struct run *run);
void churn_script(struct run *run);
void list_script(struct run *run);
void ping_script(struct run *run);
void fanout_script(struct run *run);
void watches_script(struct run *run);
void storm_script(struct run *run);
void registry_script(struct run *run);
void lock_script(struct run *run);
void fill_script(struct run *run);
void verify_script(struct run *run);
void abandon_script(struct run *run);
void failover_script(struct run *run);
