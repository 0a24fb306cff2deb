#include "core/session/password_policy.h"

#include "core/session/tracker.h"
#include "core/tree/view.h"
#include "core/wire/reader.h"
#include "core/wire/writer.h"

#include <inttypes.h>
#include <openssl/crypto.h>

enum {
    /* A tag takes the top 12 bits of an id's clock, which counts from the machine's start. Its
     * first bit is set, as it is in a plain id only after 17 years. */
    TAG_SHIFT = 44,
    TAG_MASK = 0xfff,
    FIRST_TAG = 0x800,
    TAG_COUNT = 0x800,
    /* Keeps a policy well within the packet that a leader takes from a learner. */
    MOST_SWITCHED = 1 << 20,
    HOUR_MS = 60 * 60 * 1000,
};

/* Outranks all that a leader decided in the epoch. */
#define TAKEN_OVER_COUNTER UINT32_MAX

static const struct known_member *members_begin(const struct password_policy *p)
{
    return (const struct known_member *)p->members.data;
}

static size_t member_count(const struct password_policy *p)
{
    return p->members.size / sizeof(struct known_member);
}

static const int64_t *switched_begin(const struct password_policy *p)
{
    return (const int64_t *)p->switched.data;
}

static size_t switched_count(const struct password_policy *p)
{
    return p->switched.size / sizeof(int64_t);
}

static void add_member(struct buffer *members, struct known_member member)
{
    buffer_append(members, slice_of(&member, sizeof member));
}

void password_policy_free(struct password_policy *p)
{
    buffer_free(&p->members);
    buffer_free(&p->switched);
    explicit_bzero(p, sizeof *p);
}

void password_policy_copy(struct password_policy *to, const struct password_policy *from)
{
    password_policy_free(to);
    *to = *from;
    to->members = to->switched = (struct buffer){0};
    buffer_append(&to->members, buffer_slice(&from->members));
    buffer_append(&to->switched, buffer_slice(&from->switched));
}

void password_policy_put(struct buffer *out, const struct password_policy *p)
{
    put_i64(out, p->version);
    put_bool(out, p->secret_form);
    put_i32(out, p->tag);
    put_i64(out, p->wait_until_ms);
    put_i64(out, p->secret_epoch);
    put_slice(out, slice_of(p->secret, p->has_secret ? sizeof p->secret : 0));
    put_i32(out, (int32_t)member_count(p));
    for (size_t i = 0; i < member_count(p); i++) {
        put_i64(out, members_begin(p)[i].id);
        put_i32(out, (int32_t)members_begin(p)[i].software);
        put_i32(out, (int32_t)members_begin(p)[i].setting);
    }
    put_i32(out, (int32_t)switched_count(p));
    for (size_t i = 0; i < switched_count(p); i++)
        put_i64(out, switched_begin(p)[i]);
}

static void read_members(struct reader *r, struct buffer *members)
{
    for (int32_t left = reader_i32(r); left > 0 && !r->failed; left--) {
        int64_t id = reader_i64(r);
        uint32_t software = (uint32_t)reader_i32(r), setting = (uint32_t)reader_i32(r);
        r->failed |= software > SOFTWARE_PADDOCK || setting > PASSWORDS_ZOOKEEPER;
        add_member(members, (struct known_member){id, software, setting});
    }
}

static void read_switched(struct reader *r, struct buffer *switched)
{
    int64_t previous = INT64_MIN;
    for (int32_t left = reader_i32(r); left > 0 && !r->failed; left--) {
        int64_t session = reader_i64(r);
        r->failed |= session <= previous;
        buffer_append(switched, slice_of(&session, sizeof session));
        previous = session;
    }
}

bool password_policy_read(struct slice bytes, struct password_policy *p)
{
    struct reader r = reader_of(bytes);
    struct password_policy read = {.version = reader_i64(&r)};
    read.secret_form = reader_bool(&r);
    read.tag = reader_i32(&r);
    read.wait_until_ms = reader_i64(&r);
    read.secret_epoch = reader_i64(&r);
    struct slice secret = reader_slice(&r);
    read.has_secret = secret.size == sizeof read.secret;
    if (read.has_secret)
        slice_copy(read.secret, secret);
    read_members(&r, &read.members);
    read_switched(&r, &read.switched);

    bool has_tag = read.tag >= FIRST_TAG && read.tag < FIRST_TAG + TAG_COUNT;
    bool sound = !r.failed && read.version >= 0 && zxid_epoch(read.version) < INT32_MAX &&
                 read.wait_until_ms >= 0 && (has_tag || read.tag == 0) &&
                 (!read.secret_form || (has_tag && read.has_secret));
    password_policy_free(sound ? p : &read);
    if (sound)
        *p = read;
    return sound;
}

static int32_t tag_of(int64_t session)
{
    return (int32_t)((uint64_t)session >> TAG_SHIFT & TAG_MASK);
}

int64_t password_policy_session_id(const struct password_policy *p, int64_t plain_id)
{
    if (!p->secret_form)
        return plain_id;
    return (int64_t)((uint64_t)plain_id ^ (uint64_t)(tag_of(plain_id) ^ p->tag) << TAG_SHIFT);
}

void password_policy_issue(const struct password_policy *p, int64_t session,
                           uint8_t password[PASSWORD_BYTES])
{
    if (p->secret_form)
        session_secret_password(p->secret, session, password);
    else
        session_zookeeper_password(session, password);
}

static int compare_ids(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

bool password_policy_protects(const struct password_policy *p, int64_t session)
{
    return p->secret_form &&
           (tag_of(session) == p->tag ||
            (switched_count(p) > 0 && bsearch(&session, switched_begin(p), switched_count(p),
                                              sizeof session, compare_ids) != NULL));
}

enum password_verdict password_policy_check(const struct password_policy *p, int64_t session,
                                            const uint8_t password[PASSWORD_BYTES])
{
    uint8_t expected[PASSWORD_BYTES];
    session_zookeeper_password(session, expected);
    if (CRYPTO_memcmp(password, expected, sizeof expected) == 0)
        return password_policy_protects(p, session) ? PASSWORD_REFUSED : PASSWORD_IN_ZOOKEEPER_FORM;
    if (!p->has_secret)
        return PASSWORD_REFUSED;
    session_secret_password(p->secret, session, expected);
    return CRYPTO_memcmp(password, expected, sizeof expected) == 0 ? PASSWORD_IN_SECRET_FORM
                                                                   : PASSWORD_REFUSED;
}

static bool lacks_secret(const struct known_member *member)
{
    return member->software == SOFTWARE_ZOOKEEPER || member->software == SOFTWARE_OLDER_PADDOCK;
}

static bool is_unknown(const struct known_member *member)
{
    return member->software == SOFTWARE_UNKNOWN;
}

static bool asks_for_zookeeper_form(const struct known_member *member)
{
    return member->setting == PASSWORDS_ZOOKEEPER;
}

static bool asks_for_secret_form(const struct known_member *member)
{
    return member->setting == PASSWORDS_SECRET;
}

static const struct known_member *first_that(const struct password_policy *p,
                                             bool (*test)(const struct known_member *member))
{
    for (size_t i = 0; i < member_count(p); i++) {
        if (test(&members_begin(p)[i]))
            return &members_begin(p)[i];
    }
    return NULL;
}

static struct known_member remembered(const struct password_policy *p, int64_t id)
{
    for (size_t i = 0; i < member_count(p); i++) {
        if (members_begin(p)[i].id == id)
            return members_begin(p)[i];
    }
    return (struct known_member){.id = id};
}

enum member_software password_policy_software(const struct password_policy *p, int64_t id)
{
    return remembered(p, id).software;
}

bool password_policy_has_software(const struct password_policy *p, enum member_software software)
{
    for (size_t i = 0; i < member_count(p); i++) {
        if (members_begin(p)[i].software == software)
            return true;
    }
    return false;
}

static void leave_secret_form(struct password_policy *p)
{
    p->secret_form = false;
    buffer_free(&p->switched);
}

/* Any member may have been swapped meanwhile, so none counts as a Paddock until it is seen. */
static void take_over(struct password_policy *p, int64_t version, const struct known_member *leader)
{
    struct buffer members = {0};
    if (leader != NULL)
        add_member(&members, *leader);
    for (size_t i = 0; i < member_count(p); i++) {
        const struct known_member *member = &members_begin(p)[i];
        if (lacks_secret(member) && (leader == NULL || member->id != leader->id))
            add_member(&members, *member);
    }
    buffer_free(&p->members);
    p->members = members;
    p->version = version;
    p->wait_until_ms = PASSWORD_WAIT_NOT_BEGUN;
    leave_secret_form(p);
}

void password_policy_recover(struct password_policy *p, struct password_history history)
{
    /* A policy is stored after its epoch is accepted, and before that becomes current. */
    bool from_other_files = zxid_epoch(p->version) > history.accepted_epoch;
    bool is_empty = history.is_marked || (history.last_zxid <= 0 && history.current_epoch == 0);
    /* A marked member takes the policy from its leader, like all else. */
    if (history.is_marked || (from_other_files && is_empty))
        password_policy_free(p);
    else if (from_other_files)
        p->version = zxid_make(history.current_epoch, 1);
    p->secret_epoch = LESSER(p->secret_epoch, history.accepted_epoch);
    if (is_empty)
        return;

    if (history.other_server_ran ||
        (p->version != 0 && zxid_epoch(p->version) < history.current_epoch))
        take_over(p, zxid_make(history.current_epoch, TAKEN_OVER_COUNTER), NULL);
    else if (p->version == 0)
        take_over(p, GREATER(zxid_make(history.current_epoch, 0), 1), NULL);
}

void password_policy_follow_other(struct password_policy *p, int64_t epoch,
                                  struct known_member leader)
{
    take_over(p, zxid_make(epoch, 1), &leader);
}

bool password_policy_adopt_secret(struct password_policy *p, const struct password_policy *other)
{
    if (!other->has_secret || (p->has_secret && other->secret_epoch <= p->secret_epoch))
        return false;
    p->has_secret = true;
    p->secret_epoch = other->secret_epoch;
    memcpy(p->secret, other->secret, sizeof p->secret);
    return true;
}

void password_policy_merge(struct password_policy *p, const struct password_policy *other)
{
    if (other->version <= p->version) {
        password_policy_adopt_secret(p, other);
        return;
    }
    struct password_policy own = *p;
    *p = (struct password_policy){0};
    password_policy_copy(p, other);
    password_policy_adopt_secret(p, &own);
    password_policy_free(&own);
}

static bool note_members(struct password_policy *p, const struct password_facts *facts)
{
    struct buffer members = {0};
    bool changed = facts->member_count != member_count(p);
    for (size_t i = 0; i < facts->member_count; i++) {
        struct known_member before = remembered(p, facts->members[i].id);
        struct known_member now = is_unknown(&facts->members[i]) ? before : facts->members[i];
        changed |= now.software != before.software || now.setting != before.setting ||
                   (is_unknown(&now) && (i >= member_count(p) || members_begin(p)[i].id != now.id));
        add_member(&members, now);
    }
    buffer_free(&p->members);
    p->members = members;
    return changed;
}

static int64_t end_of_wait_ms(const struct password_policy *p, int64_t wall_ms)
{
    if (first_that(p, lacks_secret) != NULL)
        return PASSWORD_WAIT_NOT_BEGUN;
    if (p->wait_until_ms == PASSWORD_WAIT_NOT_BEGUN && first_that(p, is_unknown) == NULL)
        return wall_ms + PASSWORD_WAIT_MS;
    return p->wait_until_ms;
}

static bool wants_secret_form(const struct password_policy *p, int64_t wall_ms)
{
    if (first_that(p, lacks_secret) != NULL || first_that(p, asks_for_zookeeper_form) != NULL)
        return false;
    return first_that(p, asks_for_secret_form) != NULL || wall_ms >= p->wait_until_ms;
}

/* A session from an earlier stretch may have been given ZooKeeper's form since. */
static int32_t unused_tag(const struct password_policy *p, const struct password_facts *facts)
{
    bool used[TAG_MASK + 1] = {false};
    uint64_t view = tree_view(facts->tree);
    for (const struct node *session = view_first_session(facts->tree, view); session != NULL;
         session = view_next_sibling(session, view))
        used[tag_of(session_id(session))] = true;
    int32_t tag = p->tag != 0 ? p->tag : (int32_t)(facts->random % TAG_COUNT);
    for (int tries = 0; tries < TAG_COUNT; tries++) {
        tag = FIRST_TAG + (tag + 1) % TAG_COUNT;
        if (!used[tag])
            break;
    }
    return tag;
}

static void enter_secret_form(struct password_policy *p, const struct password_facts *facts)
{
    if (!p->has_secret)
        memcpy(p->secret, facts->new_secret, sizeof p->secret);
    p->has_secret = p->secret_form = true;
    p->tag = unused_tag(p, facts);
    p->wait_until_ms = 0;
}

bool password_policy_decide(struct password_policy *p, const struct password_facts *facts)
{
    bool is_first = p->version == 0 || zxid_epoch(p->version) != facts->epoch ||
                    zxid_counter(p->version) == TAKEN_OVER_COUNTER;
    bool changed = note_members(p, facts) || is_first;
    int64_t wait_until_ms = end_of_wait_ms(p, facts->wall_ms);
    changed |= wait_until_ms != p->wait_until_ms;
    p->wait_until_ms = wait_until_ms;

    bool secret_form = wants_secret_form(p, facts->wall_ms);
    changed |= secret_form != p->secret_form;
    if (secret_form && !p->secret_form)
        enter_secret_form(p, facts);
    else if (!secret_form)
        leave_secret_form(p);
    if (secret_form)
        p->secret_epoch = facts->epoch;
    if (changed)
        p->version = is_first ? zxid_make(facts->epoch, 1) : p->version + 1;
    return changed;
}

bool password_policy_add_switched(struct password_policy *p, const int64_t *sessions, size_t count,
                                  struct session_tracker *live)
{
    if (!p->secret_form)
        return false;
    struct buffer all = {0};
    buffer_append(&all, buffer_slice(&p->switched));
    buffer_append(&all, slice_of(sessions, count * sizeof *sessions));
    int64_t *ids = (int64_t *)all.data;
    size_t total = all.size / sizeof *ids, kept = 0;
    if (total > 0)
        qsort(ids, total, sizeof *ids, compare_ids);
    for (size_t i = 0; i < total && kept < MOST_SWITCHED; i++) {
        if ((kept == 0 || ids[i] != ids[kept - 1]) &&
            session_tracker_check(live, ids[i], SESSION_UNOWNED) != ZK_UNKNOWN_SESSION)
            ids[kept++] = ids[i];
    }
    all.size = kept * sizeof *ids;
    bool changed = !slice_equal(buffer_slice(&all), buffer_slice(&p->switched));
    buffer_free(&p->switched);
    p->switched = all;
    p->version += changed;
    return changed;
}

void password_policy_explain(const struct password_policy *p, int64_t wall_ms, struct buffer *out)
{
    if (p->secret_form)
        return;
    const struct known_member *member = first_that(p, lacks_secret);
    if (member != NULL) {
        buffer_printf(out, "member %" PRId64 " was last seen as %s", member->id,
                      member->software == SOFTWARE_ZOOKEEPER ? "a ZooKeeper" : "an older Paddock");
    } else if ((member = first_that(p, asks_for_zookeeper_form)) != NULL) {
        buffer_printf(out, "paddock.sessionPasswords is zookeeper");
        if (member_count(p) > 1)
            buffer_printf(out, " on member %" PRId64, member->id);
    } else if (p->wait_until_ms != PASSWORD_WAIT_NOT_BEGUN && p->version != 0) {
        int64_t hours = GREATER((p->wait_until_ms - wall_ms + HOUR_MS - 1) / HOUR_MS, 1);
        buffer_printf(out, "a way back to the previous server is kept for another %" PRId64 " h",
                      hours);
    } else if ((member = first_that(p, is_unknown)) != NULL) {
        buffer_printf(out, "member %" PRId64 " has not been seen since the data was taken over",
                      member->id);
    } else {
        buffer_printf(out, "no leader has decided yet");
    }
}
