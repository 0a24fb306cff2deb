/* gathering.h: what the two halves of the remote gatherer share. Private to io/operate/doctor. */
#pragma once

#include "core/base/table.h"
#include "io/operate/doctor/remote.h"

struct watched_path {
    struct table_link link;
    int64_t watchers; /* on all members together */
    char path[];
};

struct gathering {
    struct doctor_facts *facts;
    struct names *unchecked;
    struct table watched;
    bool lacks_quorum;
    struct json_t *activities; /* an array of the members' */
};

/* Drops a sentence that is there already. */
PRINTF_LIKE(2) void note_unchecked(struct names *unchecked, const char *format, ...);
struct watched_path *find_watched(const struct gathering *gathering, struct slice path);
void gather_nodes(struct gathering *gathering, struct client *client);
