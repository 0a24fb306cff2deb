/* survey.h: finds the members of an ensemble and asks each for its state. It needs only sessions
 * and srvr, which no whitelist turns off.
 *
 * Thread: any that may block. Memory: release a survey with survey_free. */
#pragma once

#include "io/client/client.h"

#include <jansson.h>

struct member;

struct member_stats {
    int64_t id; /* -1 if unknown, or standalone */
    bool observer;
    struct endpoint address; /* the port is 0 if its client port is unknown */
    bool reachable;
    char mark[16];           /* blank or damaged; empty if it is not marked */
    bool gave_reason;        /* `problem` is in the member's own words */
    int64_t set_aside_bytes; /* 0 unless some of those files are damaged */
    bool draining;
    int64_t sessions_to_move; /* by its drain */
    bool serving;             /* then the fields below hold */
    struct error problem;     /* otherwise */
    char mode[16];            /* standalone, leader, follower, observer or read-only */
    char version[64];
    int64_t zxid;
    int64_t lag; /* transactions behind the leader, at least; -1 with no leader */
    int64_t connections;
    int64_t outstanding;
    int64_t nodes;
};

struct survey {
    struct member_stats *members; /* by id */
    size_t count;
    const struct member_stats *leader; /* or the standalone server; NULL for none */
    /* The form of session passwords, "secret" or "zookeeper"; NULL if no member gave a session. */
    const char *passwords;
};

/* Covers the servers that `options` lists and the members that they name. A member whose line has
 * no client port is tried on the port of the first server. Returns -1 if the list is malformed. */
int survey_take(const struct client_options *options, struct survey *out, struct error *error);
void survey_free(struct survey *survey);
/* Where clients reach a member whose line has a client port, by the first of its addresses. */
struct endpoint member_client_endpoint(const struct member *member);
/* The same for its secure client port. */
struct endpoint member_secure_endpoint(const struct member *member);
/* Asks at each of a member's hosts until one answers: at the port in its line, or at `port` if that
 * gives none. `stats->address` becomes the one that answered, or else the first. */
void survey_ask_listed(struct member_stats *stats, const struct member *member, int32_t port,
                       struct tls_context *tls);
/* Asks one member again. */
void survey_ask(struct member_stats *member, struct tls_context *tls);
/* As operator_command, but it says why a member that is down or is no Paddock cannot be asked. */
json_t *survey_command(const struct client_options *options, const struct member_stats *member,
                       const char *command, const char *post, struct error *error);

static inline bool member_leads(const struct member_stats *member)
{
    return strcmp(member->mode, "leader") == 0;
}

/* False too while it does not serve, and so gives no version. */
static inline bool member_is_paddock(const struct member_stats *member)
{
    return strstr(member->version, "paddock") != NULL;
}
