/* checks.h: turns facts into findings. A check whose facts are unknown finds nothing.
 *
 * Thread: any; there is no I/O and no clock. Memory: release a diagnosis with diagnosis_free. */
#pragma once

#include "io/operate/doctor/facts.h"

struct finding {
    const char *id; /* such as "slow-fsync"; these three are static */
    const char *title;
    const char *fix;
    bool urgent;    /* an outage is under way or near; otherwise it is advice */
    char *evidence; /* lines, each ending in a newline. Paths in it are users' text. */
};

struct diagnosis {
    struct finding *findings; /* the urgent ones first */
    size_t count;
};

struct diagnosis doctor_diagnose(const struct doctor_facts *facts);
void diagnosis_free(struct diagnosis *diagnosis);
