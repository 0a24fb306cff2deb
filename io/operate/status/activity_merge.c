/* activity_merge.c: joins the members' activity. It comes over the network, so any field may be
 * missing. */
#include "io/operate/status/activity.h"
#include "io/operate/status/sessions.h"

static json_t *all_entries(const json_t *members, const char *list)
{
    json_t *all = json_array();
    for (size_t i = 0; i < json_array_size(members); i++)
        json_array_extend(all, json_object_get(json_array_get(members, i), list));
    return all;
}

/* Makes one of the entries that have the same `key`. */
static json_t *joined_entries(const json_t *members, const char *list, const char *key,
                              void (*join)(json_t *sum, const json_t *other))
{
    json_t *all = all_entries(members, list), *by_key = json_object(), *joined = json_array();
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *entry = json_array_get(all, i);
        const json_t *name = json_object_get(entry, key);
        if (!json_is_string(name))
            continue;
        json_t *sum = json_object_getn(by_key, json_string_value(name), json_string_length(name));
        if (sum != NULL) {
            join(sum, entry);
            continue;
        }
        sum = json_copy(entry);
        json_object_setn(by_key, json_string_value(name), json_string_length(name), sum);
        json_array_append_new(joined, sum);
    }
    json_decref(by_key);
    json_decref(all);
    return joined;
}

static void join_addresses(json_t *sum, const json_t *other)
{
    json_put_number(sum, "sessions",
                    (int64_t)(json_number_at(sum, "sessions") + json_number_at(other, "sessions")));
}

/* Of two members that name the same session, only its own knows where it is. */
static bool tells_more(const json_t *client, const json_t *than)
{
    if (json_equal(json_object_get(client, "session"), json_object_get(than, "session")))
        return json_is_string(json_object_get(client, "address"));
    return json_number_at(client, "requests_per_s") > json_number_at(than, "requests_per_s");
}

/* Every member counts the same writes, and only its own reads. */
static void join_paths(json_t *sum, const json_t *other)
{
    double ours = json_number_at(sum, "writes_per_s"),
           theirs = json_number_at(other, "writes_per_s");
    double all = json_number_at(sum, "requests_per_s") + json_number_at(other, "requests_per_s");
    json_put(sum, "requests_per_s", rate_json(all - LESSER(ours, theirs)));
    json_put(sum, "writes_per_s", rate_json(GREATER(ours, theirs)));
    json_t *client = json_object_get(other, "client");
    if (tells_more(client, json_object_get(sum, "client")))
        json_object_set(sum, "client", client);
}

static double sum_of(const json_t *members, const char *key)
{
    double sum = 0;
    for (size_t i = 0; i < json_array_size(members); i++)
        sum += json_number_at(json_array_get(members, i), key);
    return sum;
}

json_t *activity_merge(const json_t *members, enum session_order order, size_t limit)
{
    json_t *out = json_object();
    json_put_number(out, "sessions", (int64_t)sum_of(members, "sessions"));
    json_put(out, "requests_per_s", rate_json(sum_of(members, "requests_per_s")));
    sessions_json_rank(json_put(out, "clients", all_entries(members, "clients")), order, limit);
    sessions_json_rank(json_put(out, "watchers", all_entries(members, "watchers")), ORDER_WATCHES,
                       limit);
    json_rank_by_field(json_put(out, "paths", joined_entries(members, "paths", "path", join_paths)),
                       "requests_per_s", limit);
    json_rank_by_field(json_put(out, "slow", all_entries(members, "slow")), "latency_ms", limit);
    json_rank_by_field(
        json_put(out, "addresses", joined_entries(members, "addresses", "address", join_addresses)),
        "sessions", limit);
    return out;
}
