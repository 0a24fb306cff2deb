/* parse.h: builds memberships from keys and values, for settings and for reconfig.
 *
 * A failure returns the zk_error that ZooKeeper gives a reconfig with that mistake in it. */
#pragma once

#include "core/base/properties.h"
#include "core/membership/membership.h"

/* server.N, group.G or weight.N. */
bool is_membership_key(const struct property *p);
/* Keys other than those and `version` are errors, unless `among_others`. */
int32_t membership_from_properties(const struct properties *set, bool among_others,
                                   struct membership **out, struct error *error);
/* Reads what follows `server.N=`. */
int32_t member_parse(int64_t id, struct slice text, struct member *out, struct error *error);
bool member_has_address(const struct member *member, const struct member_address *address);
/* Leaves a repeat out. False if the member has no room for another. */
bool member_add_address(struct member *member, const struct member_address *address);
int32_t members_check_limits(const struct member *members, size_t count, struct error *error);
/* Under majority quorums, at version 0. Ids must differ. */
int32_t membership_from_members(const struct member *members, size_t count, struct membership **out,
                                struct error *error);

/* Spells a name or an address, with or without brackets, as Java does. False if it is neither. */
bool host_normalize(struct slice text, char out[HOST_NAME_BYTES]);
/* These take normalized hosts. NULL is the wildcard. */
bool host_is_loopback(const char *host);
bool host_is_address(const char *host);
