/* command_ensemble.c: the commands that show the ensemble. */
#include "io/operate/admin/commands.h"

#include "core/settings/settings.h"

#include <inttypes.h>

json_t *json_address(const char *host, int32_t port)
{
    if (port == PORT_NONE)
        return json_string("");
    return strchr(host, ':') != NULL ? json_format("[%s]:%d", host, port)
                                     : json_format("%s:%d", host, port);
}

static json_t *peer_addresses(const struct member *member, bool election)
{
    json_t *list = json_array();
    for (size_t i = 0; i < member->address_count; i++) {
        const struct member_address *a = &member->addresses[i];
        json_array_append_new(list,
                              json_address(a->host, election ? a->election_port : a->quorum_port));
    }
    return list;
}

/* As in a server line, with | between them. */
static json_t *joined_peer_addresses(const struct member *member, bool election)
{
    json_t *list = peer_addresses(member, election);
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        buffer_printf(&text, i > 0 ? "|%s" : "%s", json_string_value(json_array_get(list, i)));
    json_t *joined = json_format("%.*s", SLICE_ARGS(text));
    buffer_free(&text);
    json_decref(list);
    return joined;
}

void command_leader(struct command_call *call)
{
    const struct consensus_status *c = &call->stats->consensus;
    if (call->server->settings->standalone) {
        command_fail(call, STATUS_OK, "server is not initialized");
        return;
    }
    const struct member *leader = membership_find(c->membership, c->leader_id);
    json_put_flag(call->answer, "is_leader", stats_is_leader(call->stats));
    json_put_number(call->answer, "leader_id", c->leader_id);
    json_put_text(call->answer, "leader_ip", leader != NULL ? member_host(leader) : "");
}

/* For a tool that can get no session here to read /zookeeper/config with, or that wants to know
 * whose port this is. */
void command_membership(struct command_call *call)
{
    struct buffer text = {0};
    if (!call->server->settings->standalone)
        membership_format(call->stats->consensus.membership, &text);
    json_put_number(call->answer, "member", call->server->settings->my_id);
    json_put_text(call->answer, "instance", call->server->instance);
    json_put(call->answer, "membership", json_text(buffer_slice(&text)));
    buffer_free(&text);
}

void command_observers(struct command_call *call)
{
    json_t *observers = json_array();
    for (size_t i = 0; i < call->stats->consensus.learner_count; i++) {
        const struct learner_stats *learner = &call->stats->learners[i];
        if (!learner->status.observer || !learner->status.synced || learner->status.master_id >= 0)
            continue;
        json_t *entry = json_add_object(observers);
        json_put(entry, "remote_socket_address",
                 learner->has_address ? json_format("/%s", address_text(&learner->address).text)
                                      : json_string("<null>"));
        json_put_number(entry, "sid", learner->status.id);
        json_put_number(entry, "last_zxid", learner->status.zxid);
    }
    json_put_number(call->answer, "synced_observers", (int64_t)json_array_size(observers));
    json_put(call->answer, "observers", observers);
}

void command_voting_view(struct command_call *call)
{
    const struct membership *membership = call->stats->consensus.membership;
    json_t *view = json_put(call->answer, "current_config", json_object());
    if (call->server->settings->standalone)
        return;
    for (size_t i = 0; i < membership->voter_count; i++) {
        const struct member *voter = &membership->members[i];
        char *id = must_format("%" PRId64, voter->id);
        json_t *entry = json_put(view, id, json_object());
        free(id);
        json_put(entry, "server_addresses", peer_addresses(voter, false));
        json_put(entry, "election_addresses", peer_addresses(voter, true));
        json_put(entry, "client_address", json_address(voter->client_host, voter->client_port));
        json_put_text(entry, "learner_type", "participant");
    }
}

void command_zabstate(struct command_call *call)
{
    const struct settings *s = call->server->settings;
    const struct server_stats *r = call->stats;
    json_put_flag(call->answer, "voting",
                  !s->standalone && membership_is_voter(r->consensus.membership, s->my_id));
    json_put_text(call->answer, "zabstate", s->standalone ? "" : phase_name(r->consensus.phase));
    if (s->standalone)
        return;
    json_put_number(call->answer, "myid", s->my_id);
    json_put_flag(call->answer, "is_leader", stats_is_leader(r));
    const struct member *me = membership_find(r->consensus.membership, s->my_id);
    if (me != NULL) {
        json_put(call->answer, "quorum_address", joined_peer_addresses(me, false));
        json_put(call->answer, "election_address", joined_peer_addresses(me, true));
        json_put(call->answer, "client_address", json_address(me->client_host, me->client_port));
    }
    json_put(call->answer, "last_zxid", json_format("0x%" PRIx64, r->zxid));
    json_put_number(call->answer, "zab_epoch", r->zxid >> 32);
    json_put_number(call->answer, "zab_counter", r->zxid & UINT32_MAX);
}
