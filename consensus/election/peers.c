/* peers.c: the links of the election port. Only a link dialled by the higher id carries votes. The
 * lower id knocks instead: it dials, says who it is and hangs up, and is then dialled back. */
#include "consensus/election/ballot.h"

enum {
    MOST_UNREAD_BYTES = 1 << 20,
    /* A peer that reads none of this many bytes of votes is not coming back to them. */
    MOST_UNSENT_BYTES = 1 << 20,
    SHORTEST_SILENCE_MS = 1000,
};

struct peer *peers_find(const struct consensus *c, int64_t id)
{
    LIST_EACH (each, &c->election->peers) {
        if (peer_of(each)->id == id)
            return peer_of(each);
    }
    return NULL;
}

struct link *election_link_to(const struct consensus *c, int64_t id)
{
    const struct peer *peer = peers_find(c, id);
    return peer != NULL && peer->connected ? peer->link : NULL;
}

int32_t election_extension_of(const struct consensus *c, int64_t id)
{
    const struct peer *peer = peers_find(c, id);
    return peer != NULL && peer->heard ? peer->extension : -1;
}

const struct member *election_locate(const struct consensus *c, int64_t id)
{
    const struct member *member = membership_find(c->quorum_config.active, id);
    if (member == NULL && open_change(c) != NULL)
        member = membership_find(open_change(c), id);
    LIST_EACH (each, &c->election->peers) {
        if (member == NULL && peer_of(each)->proposed != NULL)
            member = membership_find(peer_of(each)->proposed, id);
    }
    return member;
}

static void free_peer(struct peer *peer)
{
    list_remove(&peer->in_list);
    membership_free(peer->proposed);
    free(peer);
}

void peers_free(struct election *election)
{
    LIST_EACH (each, &election->peers)
        free_peer(peer_of(each));
}

/* What a peer said goes with its link: it may be dead. */
static void on_lost(struct consensus *c, struct link *link)
{
    struct peer *peer = peers_find(c, link->member_id);
    if (peer != NULL && peer->link == link)
        free_peer(peer);
}

static void drop_peer(struct consensus *c, struct peer *peer)
{
    link_hang_up(c, peer->link);
    free_peer(peer);
}

static struct peer *replace_peer(struct consensus *c, struct link *link)
{
    struct peer *peer = peers_find(c, link->member_id);
    if (peer != NULL)
        drop_peer(c, peer);
    peer = must_zalloc(sizeof *peer);
    peer->id = link->member_id;
    peer->link = link;
    list_append(&c->election->peers, &peer->in_list);
    return peer;
}

static enum read_result read_heartbeat(struct consensus *c, struct link *link, struct slice *bytes)
{
    struct heartbeat h;
    enum parse_result result = heartbeat_parse(bytes, &h);
    if (result == PARSE_SHORT)
        return READ_SHORT;
    if (result == PARSE_BAD || election_link_to(c, link->member_id) != link)
        link_refuse(c, link, "its heartbeat is malformed or out of place");
    else
        c->election->on_heartbeat(c, link->member_id, &h);
    return READ_TAKEN;
}

static void hear(struct consensus *c, struct peer *peer, const struct notification *n)
{
    quorum_config_learn_hosts(&c->quorum_config, n->membership);
    election_hear(c, peer, n);
}

static enum read_result read_notification(struct consensus *c, struct link *link,
                                          struct slice *bytes)
{
    if (heartbeat_is_next(*bytes))
        return read_heartbeat(c, link, bytes);
    struct notification n;
    enum parse_result result = notification_parse(bytes, &n);
    if (result == PARSE_SHORT)
        return READ_SHORT;
    struct peer *peer = peers_find(c, link->member_id);
    if (result == PARSE_BAD || peer == NULL || !peer->connected)
        link_refuse(c, link, "it sent something other than a vote to the election port");
    else if (link->out.size + c->host.unsent_bytes(c->host.context, link->id) > MOST_UNSENT_BYTES)
        link_refuse(c, link, "it does not read our votes");
    else
        hear(c, peer, &n);
    return READ_TAKEN;
}

static const struct link_handler voting = {.read = read_notification, .lost = on_lost};

static void begin_voting(struct consensus *c, struct peer *peer)
{
    peer->connected = true;
    peer->link->handler = &voting;
    peer->link->deadline_ms = INT64_MAX;
    peer->link->most_unread_bytes = MOST_UNREAD_BYTES;
    election_tell(c, peer);
}

static void dialled_and_trusted(struct consensus *c, struct link *link)
{
    if (link->member_id < c->id) {
        begin_voting(c, peers_find(c, link->member_id));
    } else {
        link_hang_up(c, link);
        on_lost(c, link);
    }
}

/* Goes on to `next->up`, after SASL if that is wanted. */
static void authenticate(struct consensus *c, struct link *link, const struct link_handler *next)
{
    link->handler = next;
    if (!c->options.authenticate_election_links) {
        next->up(c, link);
        return;
    }
    link_flush(c, link);
    link->authenticating = true;
    c->host.authenticate(c->host.context, link->id, link->member_id);
}

static void dialled(struct consensus *c, struct link *link)
{
    static const struct link_handler trusted = {
        .up = dialled_and_trusted, .read = read_notification, .lost = on_lost};
    handshake_put(&link->out, &c->quorum_config.self, c->settings->quorum.multi_address);
    authenticate(c, link, &trusted);
}

static void dial(struct consensus *c, const struct member *member)
{
    static const struct link_handler dialling = {
        .up = dialled, .read = read_notification, .lost = on_lost};
    struct dial_target target = dial_target_of(member, PEER_PORT_ELECTION);
    replace_peer(c, link_dial(c, &target, &dialling));
}

static void dial_voters_of(struct consensus *c, const struct membership *m)
{
    for (size_t i = 0; m != NULL && i < m->voter_count; i++) {
        const struct member *voter = &m->members[i];
        if (voter->id != c->id && peers_find(c, voter->id) == NULL)
            dial(c, voter);
    }
}

void peers_dial_voters(struct consensus *c)
{
    dial_voters_of(c, c->quorum_config.active);
    dial_voters_of(c, c->quorum_config.proposed);
    /* A marked member may have forgotten an open change, and needs to hear its voters too. */
    dial_voters_of(c, forgotten_change(c));
    LIST_EACH (each, &c->election->peers) {
        if (is_marked(c))
            dial_voters_of(c, peer_of(each)->proposed);
    }
}

void election_redial(struct consensus *c, int64_t id, int64_t since_ms)
{
    const struct peer *peer = peers_find(c, id);
    const struct member *member = election_locate(c, id);
    if (member != NULL && (peer == NULL || (peer->connected && peer->link->heard_ms <= since_ms)))
        dial(c, member);
}

/* After a partition the kernel may take many seconds to try an old link again. A ZooKeeper that is
 * looking may rightly say nothing for as long. */
void peers_drop_silent(struct consensus *c)
{
    int64_t limit_ms = GREATER(2 * c->election_timeout_ms, SHORTEST_SILENCE_MS);
    LIST_EACH (each, &c->election->peers) {
        struct peer *peer = peer_of(each);
        bool may_be_quiet =
            peer->heard && peer->role == PEER_LOOKING && peer->extension < EXTENSION_HEARTBEATS;
        int64_t since_ms = GREATER(peer->link->heard_ms, c->election->voting_began_ms);
        if (peer->connected && !may_be_quiet && c->now_ms - since_ms >= limit_ms)
            drop_peer(c, peer);
    }
}

static bool claims_another_port(const struct member *claimed, const struct member *known)
{
    for (size_t i = 0; i < claimed->address_count; i++) {
        bool is_known = false;
        for (size_t j = 0; known != NULL && j < known->address_count; j++)
            is_known |= known->addresses[j].election_port == claimed->addresses[i].election_port;
        if (!is_known)
            return true;
    }
    return false;
}

static void greeted_and_trusted(struct consensus *c, struct link *link)
{
    if (link->member_id > c->id) {
        begin_voting(c, replace_peer(c, link));
        return;
    }
    link_hang_up(c, link);
    /* It may have moved since the membership that we hold, so with reconfig its own word counts. */
    const struct member *member = election_locate(c, link->member_id);
    if (c->settings->quorum.reconfig_enabled && claims_another_port(&link->claimed, member))
        dial(c, &link->claimed);
    else if (member != NULL)
        dial(c, member);
}

static enum read_result read_handshake(struct consensus *c, struct link *link, struct slice *bytes)
{
    static const struct link_handler trusted = {.up = greeted_and_trusted,
                                                .read = read_notification};
    enum parse_result result = handshake_parse(bytes, &link->claimed);
    int64_t id = link->claimed.id;
    if (result == PARSE_SHORT)
        return READ_SHORT;
    if (result == PARSE_BAD) {
        link_refuse(c, link, "it did not begin with the election handshake");
    } else if (!quorum_config_admits(&c->quorum_config, id)) {
        link_refuse(c, link, "%" PRId64 " is not the id of another member", id);
    } else {
        link->member_id = id;
        authenticate(c, link, &trusted);
    }
    return READ_TAKEN;
}

const struct link_handler peer_handshake_handler = {.read = read_handshake};
