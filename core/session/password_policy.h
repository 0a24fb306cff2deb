/* password_policy.h: which form of session password an ensemble issues, and which it accepts.
 *
 * ZooKeeper's form follows from the session's id, which any reader of an ephemeral node can see.
 * The secret form is an HMAC of the id under the ensemble's secret. Consensus replicates one
 * policy, and each member keeps it in a file of its own (storage/password_file.h).
 *
 * A switch loses no session, since the secret form is always accepted, and ZooKeeper's is refused
 * only for a session that is known to hold the other. Each stretch of time in the secret form has a
 * tag. A session that begins in it has that tag in its id; an older one is listed as `switched`
 * once its client has shown that it holds the new password.
 *
 * Thread: its owner's. No I/O, no clock. */
#pragma once

#include "core/base/buffer.h"
#include "core/session/credentials.h"

struct session_tracker;
struct tree;

/* paddock.sessionPasswords. The numbers of both enums are stored, and travel between members. */
enum password_setting {
    PASSWORDS_AUTO = 0,
    PASSWORDS_SECRET = 1,
    PASSWORDS_ZOOKEEPER = 2,
};

enum member_software {
    SOFTWARE_UNKNOWN = 0,
    SOFTWARE_ZOOKEEPER = 1,
    SOFTWARE_OLDER_PADDOCK = 2, /* knows no secret */
    SOFTWARE_PADDOCK = 3,
};

/* A member as it was last seen. */
struct known_member {
    int64_t id;
    enum member_software software;
    enum password_setting setting;
};

#define PASSWORD_WAIT_MS (INT64_C(7) * 24 * 60 * 60 * 1000)
#define PASSWORD_WAIT_NOT_BEGUN INT64_MAX

/* A zeroed policy is that of a member that has never been in an ensemble. */
struct password_policy {
    int64_t version; /* epoch:counter, like a zxid; 0 for no policy */
    bool secret_form;
    int32_t tag; /* of the present or the last stretch in the secret form; or 0 */
    /* Since 1970: when `auto` may leave ZooKeeper's form. 0 if it need not wait. */
    int64_t wait_until_ms;

    bool has_secret;
    int64_t secret_epoch; /* the last in which a leader chose the secret form with it */
    uint8_t secret[SESSION_SECRET_BYTES];

    struct buffer members;  /* struct known_member */
    struct buffer switched; /* int64_t session ids, ascending */
};

void password_policy_free(struct password_policy *p);
void password_policy_copy(struct password_policy *to, const struct password_policy *from);
void password_policy_put(struct buffer *out, const struct password_policy *p);
/* Replaces `*p`, or returns false and leaves it if the bytes are malformed. */
bool password_policy_read(struct slice bytes, struct password_policy *p);

/* Sessions. */

enum password_verdict {
    PASSWORD_REFUSED,
    PASSWORD_IN_ZOOKEEPER_FORM,
    PASSWORD_IN_SECRET_FORM,
};

/* The id for a new session, given the next untagged id. */
int64_t password_policy_session_id(const struct password_policy *p, int64_t plain_id);
void password_policy_issue(const struct password_policy *p, int64_t session,
                           uint8_t password[PASSWORD_BYTES]);
enum password_verdict password_policy_check(const struct password_policy *p, int64_t session,
                                            const uint8_t password[PASSWORD_BYTES]);
/* Whether ZooKeeper's form is refused for this session. */
bool password_policy_protects(const struct password_policy *p, int64_t session);

/* Changes. Those that return a bool say whether anything but the version has changed. */

/* What a member finds as it starts. */
struct password_history {
    bool is_marked;
    bool other_server_ran;
    int64_t last_zxid;
    int64_t accepted_epoch;
    int64_t current_epoch;
};

/* Brings a stored policy, or a zeroed one, into line with the files beside it. */
void password_policy_recover(struct password_policy *p, struct password_history history);
/* For a member whose leader shares no policy. */
void password_policy_follow_other(struct password_policy *p, int64_t epoch,
                                  struct known_member leader);
/* For a leader that has yet to decide: takes the later of two policies, and the later secret. */
void password_policy_merge(struct password_policy *p, const struct password_policy *other);
/* Takes the other's secret if that is the later one. */
bool password_policy_adopt_secret(struct password_policy *p, const struct password_policy *other);

struct password_facts {
    int64_t epoch;
    int64_t wall_ms;
    /* Every member, each once. With SOFTWARE_UNKNOWN the policy keeps what it last recorded. */
    const struct known_member *members;
    size_t member_count;
    const struct tree *tree;
    /* These are used only if there is no secret, or no tag, yet. */
    const uint8_t *new_secret;
    uint32_t random;
};

/* A leader's decision. Also true for the first in an epoch. A change raises the version. */
bool password_policy_decide(struct password_policy *p, const struct password_facts *facts);
/* Adds sessions to `switched`, and drops those that have ended. A change raises the version. */
bool password_policy_add_switched(struct password_policy *p, const int64_t *sessions, size_t count,
                                  struct session_tracker *live);

/* What the policy knows. */

enum member_software password_policy_software(const struct password_policy *p, int64_t id);
bool password_policy_has_software(const struct password_policy *p, enum member_software software);
/* Appends why ZooKeeper's form is in force, as a clause. Nothing in the secret form. */
void password_policy_explain(const struct password_policy *p, int64_t wall_ms, struct buffer *out);

/* What is in force on one member. */
struct passwords_in_force {
    const struct password_policy *policy;
    /* The leader may know a later policy, which comes before the answer to a sync. */
    bool sync_updates;
    /* Some member is a ZooKeeper, or has not been seen yet and so may be one. */
    bool may_have_zookeeper;
};
