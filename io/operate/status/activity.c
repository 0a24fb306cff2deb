#include "io/operate/status/activity.h"

#include "core/wire/opcode_info.h"
#include "io/operate/status/samples.h"
#include "io/operate/status/sessions.h"
#include "io/os/clock.h"

enum {
    SLOW_REQUESTS_SHOWN_US = 60 * 1000 * 1000
};

struct gathered_activity {
    const struct server_parts *server;
    struct session_list sessions;
    size_t limit;
};

/* `row` may be NULL: a write is sampled on every member, so its session may be another's. */
static json_t *client_json(const struct gathered_activity *activity, int64_t session,
                           const struct session_row *row)
{
    return json_pack("{so so ss? so}", "session", session_id_json(session), "member",
                     row != NULL ? member_id_json(activity->server) : json_null(), "address",
                     row != NULL ? row->address.text : NULL, "identities",
                     row != NULL ? session_identities_json(row) : json_array());
}

static json_t *found_client_json(const struct gathered_activity *activity, int64_t session)
{
    return client_json(activity, session, session_list_find(&activity->sessions, session));
}

/* From the samples of one path, which are in order of session. */
static json_t *path_json(const struct gathered_activity *activity,
                         const struct weighed_sample *samples, size_t count)
{
    double all_per_s = 0, writes_per_s = 0, session_per_s = 0, busiest_per_s = 0;
    int64_t busiest = 0;
    for (size_t i = 0; i < count; i++) {
        const struct path_sample *sample = &samples[i].sample;
        all_per_s += samples[i].per_s;
        writes_per_s += sample->kind == SAMPLE_WRITE ? samples[i].per_s : 0;
        bool same_session = i > 0 && samples[i - 1].sample.session == sample->session;
        session_per_s = (same_session ? session_per_s : 0) + samples[i].per_s;
        if (session_per_s > busiest_per_s) {
            busiest_per_s = session_per_s;
            busiest = sample->session;
        }
    }
    json_t *out = json_object();
    json_put(out, "path", json_text(sample_path(samples)));
    json_put(out, "requests_per_s", rate_json(all_per_s));
    json_put(out, "writes_per_s", rate_json(writes_per_s));
    json_put(json_put(out, "client", found_client_json(activity, busiest)), "requests_per_s",
             rate_json(busiest_per_s));
    return out;
}

static json_t *paths_json(const struct gathered_activity *activity)
{
    struct sample_list samples = list_samples(activity->server);
    json_t *paths = json_array();
    for (size_t first = 0, end = 0; first < samples.count; first = end) {
        end = sample_list_path_end(&samples, first);
        json_array_append_new(paths, path_json(activity, &samples.items[first], end - first));
    }
    sample_list_free(&samples);
    json_rank_by_field(paths, "requests_per_s", activity->limit);
    return paths;
}

static void copy_slow_request(void *copies, const struct slow_request *request)
{
    buffer_append(copies, slice_of(request, sizeof *request));
}

static json_t *slow_requests_json(const struct gathered_activity *activity)
{
    struct buffer copies = {0};
    reactor_group_each_slow_request(activity->server->reactor_group, copy_slow_request, &copies);
    const struct slow_request *slow = (const struct slow_request *)copies.data;
    json_t *list = json_array();
    int64_t now_us = clock_now_us();
    for (size_t left = copies.size / sizeof *slow; left > 0; left--, slow++) {
        if (now_us - slow->answered_us > SLOW_REQUESTS_SHOWN_US)
            continue;
        const struct opcode_info *info = opcode_info_of(slow->opcode);
        json_t *entry = json_add_object(list);
        json_put_number(entry, "latency_ms", slow->latency_us / 1000);
        json_put_number(entry, "age_ms", (now_us - slow->answered_us) / 1000);
        json_put_text(entry, "operation", info->name ?: info->short_name ?: "NA");
        json_put(entry, "path",
                 slow->path_bytes > 0 ? json_text(slice_of(slow->path, slow->path_bytes))
                                      : json_null());
        json_put(json_put(entry, "client", found_client_json(activity, slow->session)), "member",
                 member_id_json(activity->server));
    }
    buffer_free(&copies);
    json_rank_by_field(list, "latency_ms", activity->limit);
    return list;
}

static json_t *first_sessions_json(struct gathered_activity *activity, enum session_order order)
{
    session_list_sort(&activity->sessions, order);
    json_t *list = json_array();
    for (size_t i = 0; i < LESSER(activity->sessions.count, activity->limit); i++)
        json_array_append_new(list, session_json(activity->server, activity->sessions.rows[i]));
    return list;
}

static json_t *addresses_json(struct gathered_activity *activity)
{
    struct session_list *sessions = &activity->sessions;
    session_list_sort(sessions, ORDER_ADDRESS);
    json_t *list = json_array();
    for (size_t first = 0, end = 0; first < sessions->count; first = end) {
        const struct session_row *row = sessions->rows[first];
        while (end < sessions->count && address_same_host(&sessions->rows[end]->peer, &row->peer))
            end++;
        json_t *entry = json_add_object(list);
        json_put_text(entry, "address", address_host_text(&row->peer).text);
        json_put_number(entry, "sessions", (int64_t)(end - first));
        json_put(entry, "client", client_json(activity, row->id, row));
    }
    json_rank_by_field(list, "sessions", activity->limit);
    return list;
}

json_t *activity_of(const struct server_parts *server, enum session_order order, size_t limit)
{
    struct gathered_activity activity = {
        server, session_list_take(server, &(struct session_query){.order = ORDER_ID}), limit};
    double requests_per_s = 0;
    for (size_t i = 0; i < activity.sessions.count; i++)
        requests_per_s += activity.sessions.rows[i]->rates.requests_per_s;

    json_t *out = json_object();
    json_put_number(out, "sessions", (int64_t)activity.sessions.count);
    json_put(out, "requests_per_s", rate_json(requests_per_s));
    /* These two look sessions up by id, and the rest sort them in other ways. */
    json_put(out, "paths", paths_json(&activity));
    json_put(out, "slow", slow_requests_json(&activity));
    json_put(out, "clients", first_sessions_json(&activity, order));
    json_put(out, "watchers", first_sessions_json(&activity, ORDER_WATCHES));
    json_put(out, "addresses", addresses_json(&activity));
    session_list_free(&activity.sessions);
    return out;
}
