#include "core/acl/access.h"

#include "core/acl/address_match.h"
#include "core/base/hash.h"
#include "core/wire/limits.h"
#include "core/wire/protocol.h"
#include "core/wire/writer.h"

#include <openssl/crypto.h>
#include <unistr.h>

struct scheme {
    const char *name;
    bool authenticates; /* `auth` in an ACL stands for its identities */
    bool (*is_valid)(struct slice id);
    bool (*matches)(struct slice entry_id, struct slice held_id);
};

static size_t count_of(struct slice text, char wanted)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == (uint8_t)wanted;
    return count;
}

static bool digest_is_valid(struct slice id)
{
    while (id.size > 0 && id.data[id.size - 1] == ':')
        id.size--;
    return count_of(id, ':') == 1;
}

static bool principal_is_valid(struct slice id)
{
    if (count_of(id, '@') != 1)
        return count_of(id, '@') == 0;
    size_t realm_at = (size_t)((const uint8_t *)memchr(id.data, '@', id.size) - id.data);
    return count_of(id, '/') <= 1 && count_of(slice_from(id, realm_at), '/') == 0;
}

static bool subject_is_valid(struct slice id)
{
    return id.size == 0 || (id.data[0] != '=' && count_of(id, '=') > 0);
}

static bool same_secret(struct slice entry_id, struct slice held_id)
{
    return entry_id.size == held_id.size &&
           CRYPTO_memcmp(entry_id.data, held_id.data, held_id.size) == 0;
}

static bool principal_matches(struct slice entry_id, struct slice held_id)
{
    return slice_is(held_id, "super") || slice_equal(entry_id, held_id);
}

static const struct scheme *find_scheme(const struct access_policy *policy, struct slice name)
{
    static const struct scheme schemes[] = {
        {"digest", true, digest_is_valid, same_secret},
        {"ip", false, address_range_is_valid, address_range_contains},
        {"sasl", true, principal_is_valid, principal_matches},
        {"x509", true, subject_is_valid, slice_equal},
    };
    const bool enabled[] = {policy->digest_scheme, true, policy->sasl_scheme, policy->x509_scheme};
    for (size_t i = 0; i < ARRAY_COUNT(schemes); i++) {
        if (enabled[i] && slice_is(name, schemes[i].name))
            return &schemes[i];
    }
    return NULL;
}

struct acl_entry reader_acl_entry(struct reader *r)
{
    struct acl_entry entry;
    entry.perms = reader_i32(r);
    entry.scheme = reader_slice(r);
    entry.id = reader_slice(r);
    return entry;
}

void put_acl_entry(struct buffer *b, struct acl_entry entry)
{
    put_i32(b, entry.perms);
    put_slice(b, entry.scheme);
    put_slice(b, entry.id);
}

struct identity reader_identity(struct reader *r)
{
    struct identity identity;
    identity.scheme = reader_slice(r);
    identity.id = reader_slice(r);
    return identity;
}

struct slice identity_shown_id(struct identity identity)
{
    struct slice id = identity.id;
    const uint8_t *colon = id.size > 0 ? memchr(id.data, ':', id.size) : NULL;
    if (colon != NULL && slice_is(identity.scheme, "digest"))
        id.size = (size_t)(colon - id.data);
    return id;
}

struct slice reader_acl(struct reader *r)
{
    if (slice_starts_with(reader_rest(r), acl_open()))
        return reader_take(r, acl_open().size);
    const uint8_t *start = r->next;
    for (int32_t left = reader_i32(r); left > 0 && !r->failed; left--)
        reader_acl_entry(r);
    return r->failed ? SLICE_NULL : reader_since(r, start);
}

struct slice acl_open(void)
{
    static const char bytes[] = "\0\0\0\1\0\0\0\x1f\0\0\0\5world\0\0\0\6anyone";
    return slice_of(bytes, sizeof bytes - 1);
}

void put_world_acl(struct buffer *b, int32_t perms)
{
    put_i32(b, 1);
    put_acl_entry(b, (struct acl_entry){perms, slice_text("world"), slice_text("anyone")});
}

static bool is_everyone(struct acl_entry entry)
{
    return slice_is(entry.scheme, "world") && slice_is(entry.id, "anyone");
}

static bool is_any_sasl_user(const struct access_policy *policy, struct acl_entry entry)
{
    return policy->any_sasl_user != NULL && slice_is(entry.scheme, "sasl") &&
           slice_is(entry.id, policy->any_sasl_user);
}

static bool entry_matches(const struct access_policy *policy, struct acl_entry entry,
                          struct slice identities)
{
    if (is_everyone(entry))
        return true;
    const struct scheme *scheme = find_scheme(policy, entry.scheme);
    struct reader r = reader_of(identities);
    for (int32_t left = reader_i32(&r); scheme != NULL && left > 0 && !r.failed; left--) {
        struct identity held = reader_identity(&r);
        if (!r.failed && slice_equal(held.scheme, entry.scheme) &&
            scheme->matches(entry.id, held.id))
            return true;
    }
    return false;
}

/* Spares a long ACL from comparing each of its entries with each of many identities. */
struct shortlist {
    uint64_t *hashes; /* of the identities that match only an equal entry, sorted */
    size_t count;
    struct buffer others;
};

enum {
    FEWEST_PAIRS_TO_SHORTLIST = 1024
};

static uint64_t hash_identity(struct slice scheme, struct slice id)
{
    return hash_number(hash_bytes(scheme)) ^ hash_bytes(id);
}

static int compare_hashes(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static struct shortlist shortlist_of(struct slice identities)
{
    struct buffer hashes = {0}, others = {0};
    buffer_reserve(&hashes, sizeof(uint64_t));
    struct reader r = reader_of(identities);
    for (int32_t left = reader_i32(&r); left > 0; left--) {
        struct identity held = reader_identity(&r);
        if (r.failed)
            break;
        uint64_t hash = hash_identity(held.scheme, held.id);
        if (slice_is(held.scheme, "ip") || slice_is(held.id, "super"))
            identities_add(&others, held);
        else
            buffer_append(&hashes, slice_of(&hash, sizeof hash));
    }
    struct shortlist list = {(uint64_t *)hashes.data, hashes.size / sizeof(uint64_t), others};
    qsort(list.hashes, list.count, sizeof *list.hashes, compare_hashes);
    return list;
}

/* Those of `identities` that the entry could match, or more. */
static struct slice candidates_for(const struct shortlist *list, struct acl_entry entry,
                                   struct slice identities)
{
    if (list->hashes == NULL)
        return identities;
    uint64_t hash = hash_identity(entry.scheme, entry.id);
    bool listed = bsearch(&hash, list->hashes, list->count, sizeof hash, compare_hashes) != NULL;
    return listed ? identities : buffer_slice(&list->others);
}

size_t access_cost_bytes(const struct access_policy *policy, struct slice acl,
                         struct slice identities)
{
    return slice_equal(acl, acl_open()) || policy->skip_acl ? 0 : acl.size + identities.size;
}

bool access_granted(const struct access_policy *policy, struct slice acl, int32_t perms,
                    struct slice identities)
{
    if (slice_equal(acl, acl_open()) || policy->skip_acl)
        return true;
    struct reader r = reader_of(acl);
    int32_t count = reader_i32(&r);
    struct reader held = reader_of(identities);
    int64_t identity_count = reader_i32(&held);
    struct shortlist list = {0};
    if (identity_count > 2 && count > 2 && count * identity_count >= FEWEST_PAIRS_TO_SHORTLIST)
        list = shortlist_of(identities);

    bool granted = count <= 0;
    for (int32_t i = 0; i < count && !r.failed && !granted; i++) {
        struct acl_entry entry = reader_acl_entry(&r);
        if ((entry.perms & perms) == 0)
            continue;
        granted = is_any_sasl_user(policy, entry)
                      ? identities_have_scheme(identities, entry.scheme)
                      : entry_matches(policy, entry, candidates_for(&list, entry, identities));
    }
    free(list.hashes);
    buffer_free(&list.others);
    return granted || identities_have_scheme(identities, slice_text("super"));
}

bool access_granted_by_name(const struct access_policy *policy, struct slice acl, int32_t perms,
                            struct slice identities)
{
    struct reader r = reader_of(acl);
    for (int32_t left = reader_i32(&r); left > 0 && !r.failed; left--) {
        struct acl_entry entry = reader_acl_entry(&r);
        bool names_nobody = is_everyone(entry) ||
                            (slice_is(entry.scheme, "ip") && address_range_is_everything(entry.id));
        if ((entry.perms & perms) != 0 && !names_nobody && entry_matches(policy, entry, identities))
            return true;
    }
    return false;
}

/* Other bytes would change, and grow, on their way through a ZooKeeper member. */
static bool is_text(struct slice id)
{
    return id.size == 0 || u8_check(id.data, id.size) == NULL;
}

/* Returns how many entries it put. */
static int32_t put_own_identities(const struct access_policy *policy, int32_t perms,
                                  struct slice identities, struct buffer *out)
{
    int32_t count = 0;
    struct reader r = reader_of(identities);
    for (int32_t left = reader_i32(&r); left > 0 && !r.failed; left--) {
        struct identity held = reader_identity(&r);
        const struct scheme *scheme = find_scheme(policy, held.scheme);
        if (!r.failed && scheme != NULL && scheme->authenticates && is_text(held.id)) {
            put_acl_entry(out, (struct acl_entry){perms, held.scheme, held.id});
            count++;
        }
    }
    return count;
}

static int32_t fix_up_entry(const struct access_policy *policy, struct acl_entry entry,
                            struct slice identities, struct buffer *out, int32_t *count)
{
    if (slice_is(entry.scheme, "auth")) {
        int32_t added = put_own_identities(policy, entry.perms, identities, out);
        *count += added;
        return added > 0 ? ZK_OK : ZK_INVALID_ACL;
    }
    const struct scheme *scheme = find_scheme(policy, entry.scheme);
    if (slice_is_null(entry.id) && (scheme != NULL || slice_is(entry.scheme, "world")))
        return ZK_MARSHALLING_ERROR;
    if (!is_everyone(entry) &&
        (scheme == NULL || !scheme->is_valid(entry.id) || !is_text(entry.id)))
        return ZK_INVALID_ACL;
    put_acl_entry(out, entry);
    ++*count;
    return ZK_OK;
}

struct seen_entry {
    uint64_t hash;
    struct slice bytes;
};

static bool repeats_earlier(const struct seen_entry *seen, int32_t index)
{
    for (int32_t i = 0; i < index; i++) {
        if (seen[i].hash == seen[index].hash && slice_equal(seen[i].bytes, seen[index].bytes))
            return true;
    }
    return false;
}

int32_t acl_fix_up(const struct access_policy *policy, struct slice acl, struct slice identities,
                   size_t most_bytes, struct buffer *out)
{
    if (slice_equal(acl, acl_open())) {
        buffer_append(out, acl);
        return ZK_OK;
    }
    struct reader r = reader_of(acl);
    int32_t given = reader_i32(&r);
    if (given <= 0 || given > LIMIT_ACL_ENTRIES)
        return ZK_INVALID_ACL;

    struct seen_entry *seen = must_alloc((size_t)given * sizeof *seen);
    size_t count_at = put_placeholder(out);
    int32_t count = 0, error = ZK_OK;
    for (int32_t i = 0; i < given && error == ZK_OK; i++) {
        const uint8_t *start = r.next;
        struct acl_entry entry = reader_acl_entry(&r);
        seen[i].bytes = reader_since(&r, start);
        seen[i].hash = hash_bytes(seen[i].bytes);
        if (!repeats_earlier(seen, i))
            error = fix_up_entry(policy, entry, identities, out, &count);
        if (count > LIMIT_ACL_ENTRIES || out->size - count_at > most_bytes)
            error = ZK_INVALID_ACL;
    }
    store_i32(out->data + count_at, count);
    free(seen);
    return error;
}

int32_t identities_add(struct buffer *identities, struct identity identity)
{
    if (identities->size == 0)
        put_i32(identities, 0);
    struct reader r = reader_of(buffer_slice(identities));
    int32_t count = reader_i32(&r);
    for (int32_t i = 0; i < count; i++) {
        struct identity held = reader_identity(&r);
        if (slice_equal(held.scheme, identity.scheme) && slice_equal(held.id, identity.id))
            return count;
    }
    put_slice(identities, identity.scheme);
    put_slice(identities, identity.id);
    store_i32(identities->data, count + 1);
    return count + 1;
}

bool identities_have_scheme(struct slice identities, struct slice scheme)
{
    struct reader r = reader_of(identities);
    for (int32_t left = reader_i32(&r); left > 0 && !r.failed; left--) {
        if (slice_equal(reader_identity(&r).scheme, scheme) && !r.failed)
            return true;
    }
    return false;
}
