/* members.h: runs an operator's commands on the members of an ensemble, and keeps account of those
 * that could not be asked.
 *
 * Memory: release the members with members_close. */
#pragma once

#include "io/client/survey.h"
#include "tools/paddock/cli/command.h"

struct members {
    const struct call *call;
    struct survey survey;
    json_t *unasked; /* an array of {member, address, problem} */
};

/* Returns 0, or an exit status after printing the error. */
int members_open(struct members *members, const struct call *call);
/* These two complain of each that could not be asked, and then return STATUS_FAILED; else 0. */
int members_complain(const struct members *members);
int members_close(struct members *members);
/* By its id, as the user wrote it. NULL after printing the error, with the exit status. */
struct member_stats *members_find(struct members *members, const char *id, int *status);

/* Returns the answer, or NULL after noting why there is none. */
json_t *members_ask(struct members *members, const struct member_stats *member, const char *command,
                    const char *post);
void members_note_unasked(struct members *members, const struct member_stats *member,
                          const char *problem);
/* An array of the answers to a GET. */
json_t *members_ask_all(struct members *members, const char *command);

/* Null for a standalone server, or if it is not known. */
json_t *member_number_json(const struct member_stats *member);
/* Waits. False if a signal has come. */
bool pause_for(const struct call *call, int64_t ms);
