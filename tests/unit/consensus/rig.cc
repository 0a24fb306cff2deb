#include "tests/unit/consensus/rig.h"

#include <algorithm>

extern "C" {
#include "core/tree/image.h"
#include "core/tree/view.h"
}

namespace
{

std::string zxid_text(int64_t zxid)
{
    return zxid < 0 ? "-1" : std::to_string(zxid >> 32) + ":" + std::to_string(zxid & 0xffffffff);
}

tree *tree_of(const std::vector<Bytes> &txns, int64_t through = INT64_MAX)
{
    tree *t = tree_create({});
    for (const Bytes &bytes : txns) {
        if (load_i64(slice_in(bytes).data + 12) > through)
            break;
        EXPECT_EQ(tree_apply(t, slice_in(bytes), APPLY_EXACT, nullptr), APPLY_OK);
    }
    return t;
}

Rig &rig_of(void *context)
{
    return *static_cast<Rig *>(context);
}

void begin_job(void *context, const std::string &line, std::function<tree *()> work = {})
{
    Rig &rig = rig_of(context);
    EXPECT_FALSE(rig.job) << "two jobs at once";
    rig.disk.push_back(line);
    rig.job = work ? std::move(work) : [] { return static_cast<tree *>(nullptr); };
}

void record_answer(void *context, submission *own, int32_t error, int64_t zxid)
{
    for (Request &request : rig_of(context).requests) {
        if (&request.own != own)
            continue;
        EXPECT_FALSE(request.error) << "answered twice";
        request.error = error;
        request.zxid = zxid;
        rig_of(context).answered.push_back(&request);
    }
}

void fill_link_functions(consensus_host &host)
{
    host.dial = [](void *context, link_id id, const dial_target *target) {
        rig_of(context).links[id] = {&rig_of(context), id, target->kind, target->member_id};
    };
    host.send = [](void *context, link_id id, buffer *bytes) {
        rig_of(context).links.at(id).out += text_of(buffer_slice(bytes));
        bytes->size = 0;
    };
    host.unsent_bytes = [](void *context, link_id id) {
        return rig_of(context).links.at(id).unsent;
    };
    host.sent_bytes = [](void *context, link_id id) { return rig_of(context).links.at(id).sent; };
    host.send_image = [](void *context, link_id id, struct tree_pin *pin) {
        rig_of(context).links.at(id).out += i64(tree_pin_state(pin)->zxid);
        tree_unpin(pin);
    };
    host.authenticate = [](void *context, link_id id, int64_t) {
        rig_of(context).links.at(id).authenticating = true;
    };
    host.close = [](void *context, link_id id) { rig_of(context).links.at(id).closed = true; };
}

void read_log(Rig &rig, int64_t after_zxid, int64_t through_zxid)
{
    int64_t base_zxid = 0;
    buffer txns{};
    for (const Bytes &bytes : rig.history) {
        int64_t zxid = load_i64(slice_in(bytes).data + 12);
        if (zxid <= after_zxid)
            base_zxid = zxid;
        else if (zxid <= through_zxid && rig.files_reach_back)
            buffer_append(&txns, slice_in(str(bytes)));
    }
    consensus_log_read(rig.c, base_zxid, &txns);
}

void fill_disk_functions(consensus_host &host)
{
    host.read_log = [](void *context, int64_t after_zxid, int64_t through_zxid, size_t) {
        Rig &rig = rig_of(context);
        EXPECT_FALSE(rig.log_read) << "two reads at once";
        rig.log_read = [=, &rig] { read_log(rig, after_zxid, through_zxid); };
    };
    host.store_passwords = [](void *context, const password_policy *) {
        EXPECT_FALSE(std::exchange(rig_of(context).stores_passwords, true)) << "two at once";
    };
    host.clear_mark = [](void *context) { begin_job(context, "clear mark"); };
    host.append = [](void *context, int64_t zxid, slice) {
        rig_of(context).disk.push_back("append " + zxid_text(zxid));
        rig_of(context).appended = zxid;
    };
    host.store_epoch = [](void *context, stored_epoch file, int64_t epoch) {
        begin_job(context, (file == STORED_EPOCH_CURRENT ? "current " : "accepted ") +
                               std::to_string(epoch));
    };
    host.store_membership = [](void *context, const membership *active, const membership *next) {
        begin_job(context, "membership " + (active ? zxid_text(active->version) : "same") +
                               " next " + (next ? zxid_text(next->version) : "none"));
    };
    host.truncate = [](void *context, int64_t zxid, bool reload) {
        Rig &rig = rig_of(context);
        begin_job(context, (reload ? "reload " : "truncate ") + zxid_text(zxid), [=, &rig] {
            return reload && rig.files_reach_back ? tree_of(rig.history, zxid) : nullptr;
        });
    };
    host.install = [](void *context, struct tree_pin *pin, bool set_aside) {
        begin_job(context, (set_aside ? "set aside and install " : "install ") +
                               zxid_text(tree_pin_state(pin)->zxid));
        tree_unpin(pin);
    };
    host.image_piece = [](void *context, slice bytes) { rig_of(context).image += text_of(bytes); };
    host.image_end = [](void *context) {
        begin_job(context, "load", [image = std::exchange(rig_of(context).image, "")] {
            image_loader *loader = image_loader_open({});
            slice bytes = slice_in(image);
            error why;
            image_loader_feed(loader, &bytes, &why);
            return image_loader_close(loader);
        });
    };
    host.retire_tree = [](void *, tree *t) { tree_destroy(t); };
}

void fill_reports(consensus_host &host)
{
    host.serve = [](void *context, serving_mode mode, tree *t) {
        rig_of(context).serving = mode;
        if (t != nullptr)
            tree_share(t);
    };
    host.applied = [](void *context, const txn_outcome *outcome, submission *own) {
        record_answer(context, own, outcome->error, outcome->header.zxid);
    };
    host.answer = [](void *context, submission *own, int32_t error) {
        record_answer(context, own, error, 0);
    };
    host.session_moved = [](void *context, int64_t id) { rig_of(context).moved.push_back(id); };
    host.passwords_changed = [](void *context, const passwords_in_force *in_force) {
        password_policy_copy(&rig_of(context).passwords, in_force->policy);
        rig_of(context).may_have_zookeeper = in_force->may_have_zookeeper;
    };
    host.lease = [](void *context, int64_t until_ms) { rig_of(context).lease = until_ms; };
    host.is_superseded = [](void *context, const submission *own) {
        return std::ranges::count(rig_of(context).moved, own->request.session) > 0;
    };
    host.membership_changed = [](void *, const membership *) {};
    host.stopped = [](void *context, const char *failure) {
        rig_of(context).stopped = failure != nullptr ? failure : "";
    };
}

// Takes a check out of what a link was sent, and says whether there was one.
bool answer_a_check(Rig &rig)
{
    for (auto &[id, link] : rig.links) {
        if (link.holds_checks || link.closed || !link.out.starts_with(i32(PROMISECHECK)))
            continue;
        Bytes check = link.out.substr(0, packet(PROMISECHECK, 0).size());
        link.out.erase(0, check.size());
        consensus_link_bytes(rig.c, id, slice_in(check));
        return true;
    }
    return false;
}

} // namespace

Bytes i32(int32_t value)
{
    return {char(value >> 24), char(value >> 16), char(value >> 8), char(value)};
}

Bytes i64(int64_t value)
{
    return i32(int32_t(value >> 32)) + i32(int32_t(value));
}

Bytes str(const Bytes &text)
{
    return i32(int32_t(text.size())) + text;
}

Bytes text_of(slice bytes)
{
    return bytes.size > 0 ? Bytes(reinterpret_cast<const char *>(bytes.data), bytes.size) : "";
}

slice slice_in(const Bytes &bytes)
{
    return slice_of(bytes.data(), bytes.size());
}

Bytes packet(int type, int64_t zxid, const std::optional<Bytes> &data)
{
    return i32(type) + i64(zxid) + (data ? str(*data) : i32(-1)) + i32(-1);
}

Bytes txn(int64_t zxid, int type, const Bytes &body, int64_t session, int32_t cxid)
{
    return i64(session) + i32(cxid) + i64(zxid) + i64(1000) + i32(type) + body;
}

Bytes txn(int64_t zxid)
{
    return txn(zxid, OP_CREATE_SESSION, i32(1000 * TICK), zxid);
}

Bytes create_body(const Bytes &path, int mode)
{
    return str(path) + str("") + text_of(acl_open()) + i32(mode);
}

Bytes image_of(const std::vector<Bytes> &txns)
{
    tree *t = tree_of(txns);
    struct tree_pin *pin = tree_pin(t);
    image_writer *writer = image_writer_open(pin);
    buffer out{};
    while (image_writer_next(writer, &out, 4096))
        continue;
    Bytes image = text_of(buffer_slice(&out)) + str("BenWasHere");
    buffer_free(&out);
    image_writer_close(writer);
    tree_unpin(pin);
    tree_destroy(t);
    return image;
}

Bytes tag(Kind kind)
{
    return kind == ZOOKEEPER ? "" : "PDCK" + i32(kind);
}

Bytes mark_bytes(struct mark mark)
{
    return i32(mark.kind) + i64(mark.held_zxid);
}

Bytes members(int voters, int observers)
{
    Bytes text;
    for (int id = 1; id <= voters + observers; id++) {
        text += "server." + std::to_string(id) + "=h" + std::to_string(id) +
                ":2888:3888:" + (id <= voters ? "participant" : "observer") + ";0.0.0.0:2181\n";
    }
    return text;
}

void Link::feed(const Bytes &bytes)
{
    consensus_link_bytes(rig->c, id, slice_in(bytes));
    rig->turn();
}

void Link::send(int type, int64_t zxid, const std::optional<Bytes> &data)
{
    feed(packet(type, zxid, data));
}

void Link::drop()
{
    closed = true;
    consensus_link_closed(rig->c, id);
    rig->turn();
}

void Link::propose(int64_t zxid)
{
    send(PROPOSAL, zxid, txn(zxid));
}

void Link::commit(int64_t zxid)
{
    propose(zxid);
    send(COMMIT, zxid);
}

void Link::request(int64_t session, int32_t cxid, int opcode, const Bytes &body)
{
    feed(i32(REQUEST) + i64(-1) + str(i64(session) + i32(cxid) + i32(opcode) + body) + i32(0));
}

// In place of an image the rig sends the zxid of its tree, which becomes the SNAP's data.
std::vector<Packet> Link::packets()
{
    Bytes bytes = std::exchange(out, "");
    std::vector<Packet> packets;
    for (reader r = reader_of(slice_in(bytes)); r.left_bytes > 0 && !r.failed;) {
        Packet p{reader_i32(&r), reader_i64(&r), text_of(reader_slice(&r))};
        for (int fields = 2 * reader_i32(&r); fields > 0; fields--)
            reader_slice(&r);
        if (p.type == SNAP) {
            p.data = zxid_text(reader_i64(&r));
            EXPECT_EQ(text_of(reader_slice(&r)), "BenWasHere");
        }
        EXPECT_FALSE(r.failed);
        packets.push_back(p);
    }
    return packets;
}

Lines Link::lines(bool with_pings)
{
    static const std::map<int, const char *> names = {
#define NAMED(type) {type, #type}
        NAMED(REQUEST),
        NAMED(PROPOSAL),
        NAMED(ACK),
        NAMED(COMMIT),
        NAMED(PING),
        NAMED(REVALIDATE),
        NAMED(SYNC),
        NAMED(INFORM),
        NAMED(NEWLEADER),
        NAMED(UPTODATE),
        NAMED(FOLLOWERINFO),
        NAMED(COMMITANDACTIVATE),
        NAMED(DIFF),
        NAMED(TRUNC),
        NAMED(SNAP),
        NAMED(INFORMANDACTIVATE),
        NAMED(OBSERVERINFO),
        NAMED(LEADERINFO),
        NAMED(ACKEPOCH),
        NAMED(TRANSFER),
        NAMED(HANDOVER),
        NAMED(DEADLINES),
        NAMED(PROMISECHECK),
        NAMED(PASSWORDS),
        NAMED(PASSWORDSINFORCE),
        NAMED(SWITCHED),
        NAMED(RELAY),
    };
    Lines lines;
    for (const Packet &p : packets()) {
        std::string line = names.at(p.type);
        if (p.zxid != -1 && p.type != SYNC && p.type != PING)
            line += " " + zxid_text(p.zxid);
        if (p.type == SNAP)
            line += " of " + p.data;
        if (p.type != PING || with_pings)
            lines.push_back(line);
    }
    return lines;
}

Lines Link::votes()
{
    static const char *const roles[] = {"LOOKING", "FOLLOWING", "LEADING", "OBSERVING"};
    Bytes bytes = std::exchange(out, "");
    reader frames = reader_of(slice_in(bytes));
    if (bytes.starts_with(i64(-65536))) {
        reader_take(&frames, 16);
        reader_slice(&frames);
    }
    Lines lines;
    while (frames.left_bytes > 0 && !frames.failed) {
        reader r = reader_of(reader_slice(&frames));
        std::string line = roles[reader_i32(&r) & 3];
        line += " " + std::to_string(std::max<int64_t>(reader_i64(&r), -1));
        lines.push_back(line + " " + zxid_text(reader_i64(&r)));
    }
    return lines;
}

Rig::Rig(int64_t id, const Bytes &membership) : defaults(settings_defaults())
{
    error why;
    first_membership = membership_parse(slice_in(membership), &why);
    config = *defaults;
    config.tick_ms = TICK;
    config.access.skip_acl = config.prepare.access.skip_acl = true;
    if (id != 0) {
        config.standalone = false;
        config.my_id = id;
        config.membership = first_membership;
        config.quorum.init_limit_ticks = 10;
        config.quorum.sync_limit_ticks = 5;
    }
}

Rig::~Rig()
{
    consensus_destroy(c);
    password_policy_free(&passwords);
    membership_free(first_membership);
    settings_free(defaults);
}

void Rig::start()
{
    consensus_host host{.context = this};
    fill_link_functions(host);
    fill_disk_functions(host);
    fill_reports(host);
    Bytes recent;
    for (size_t i = forgotten_txns; i < history.size(); i++)
        recent += str(history[i]);
    consensus_start found{tree_of(history), mark, epoch, epoch, slice_in(recent), &passwords};
    options.settings = &config;
    c = consensus_create(&options, &host, &found);
    consensus_set_time(c, now, now);
    turn();
}

void Rig::turn()
{
    for (int flushes = 0;; flushes++) {
        ASSERT_LT(flushes, 10000);
        consensus_check(c);
        consensus_flush(c);
        consensus_check(c);
        if (!hold_log && durable != appended)
            consensus_log_durable(c, durable = appended);
        else if (!hold_jobs && job)
            consensus_job_done(c, std::exchange(job, nullptr)());
        else if (!hold_passwords && std::exchange(stores_passwords, false))
            consensus_passwords_stored(c);
        else if (!hold_log_reads && log_read)
            std::exchange(log_read, nullptr)();
        else if (!answer_a_check(*this) && consensus_deadline_ms(c) > now)
            return;
    }
}

// Takes turns only when the member asks, so a timer that it forgot to set does not fire.
void Rig::pass(int64_t ms)
{
    int64_t end = now + ms;
    while (consensus_deadline_ms(c) <= end) {
        now = std::max(now, consensus_deadline_ms(c));
        consensus_set_time(c, now, now);
        turn();
    }
    now = end;
    consensus_set_time(c, now, now);
}

void Rig::release_disk()
{
    hold_log = hold_jobs = false;
    turn();
}

struct consensus_status Rig::status()
{
    struct consensus_status status;
    consensus_status(c, &status);
    return status;
}

tree *Rig::the_tree()
{
    return consensus_tree(c);
}

int64_t Rig::sessions()
{
    return tree_totals(the_tree()).sessions;
}

bool Rig::has_node(const Bytes &path)
{
    return view_find(the_tree(), tree_view(the_tree()), slice_in(path)) != nullptr;
}

Link &Rig::accept(peer_port port)
{
    link_id id = consensus_link_accepted(c, port);
    return links[id] = {this, id, port};
}

Link *Rig::dialled(peer_port port, int64_t id)
{
    Link *newest = nullptr;
    for (auto &[number, link] : links) {
        if (link.port == port && link.dialled == id && !link.closed)
            newest = &link;
    }
    return newest;
}

Link &Rig::election_link(int64_t id)
{
    if (voting.contains(id) && !voting[id]->closed)
        return *voting[id];
    Link *link = &accept(PEER_PORT_ELECTION);
    link->feed(i64(-65536) + i64(id) + str("h" + std::to_string(id) + ":3888"));
    if (id < config.my_id) {
        link = dialled(PEER_PORT_ELECTION, id);
        consensus_link_up(c, link->id);
        turn();
    }
    return *(voting[id] = link);
}

void Rig::vote(int64_t from, peer_role role, int64_t leader, int64_t zxid, int64_t round,
               std::optional<int64_t> vote_epoch)
{
    election_link(from).feed(str(
        i32(role) + i64(leader) + i64(zxid) + i64(round != 0 ? round : status().counters.lookings) +
        i64(vote_epoch.value_or(status().current_epoch)) + i32(2) + str("")));
}

void Rig::abstain(int64_t from, struct mark its_mark)
{
    election_link(from).feed(str(i32(PEER_LOOKING) + i64(INT64_MIN) + i64(INT64_MIN) + i64(1) +
                                 i64(INT64_MIN) + i32(2) + str("") + tag(PADDOCK) + i32(-1) +
                                 mark_bytes(its_mark)));
}

Link &Rig::approach(int64_t leader, int64_t new_epoch, Kind kind)
{
    for (int64_t id = 1; id <= int64_t(first_membership->voter_count); id++) {
        if (id != config.my_id)
            vote(id, id == leader ? PEER_LEADING : PEER_FOLLOWING, leader, 0);
    }
    for (int waits = 0; waits < 10 && dialled(PEER_PORT_QUORUM, leader) == nullptr; waits++)
        pass(50);
    Link &link = links.at(dialled(PEER_PORT_QUORUM, leader)->id);
    consensus_link_up(c, link.id);
    turn();
    link.out.clear();
    link.send(LEADERINFO, Z(new_epoch, 0),
              i32(0x10000) + tag(kind) + (kind != ZOOKEEPER ? str("") : "") +
                  (kind >= PADDOCK ? i64(status().current_epoch) : "") +
                  (kind == BEATING_PADDOCK ? i64(TOKEN) + i32(TIMEOUT) + '\1' : ""));
    return link;
}

Link &Rig::follow(int64_t leader, int64_t new_epoch, Kind kind)
{
    Link &link = approach(leader, new_epoch, kind);
    link.feed(packet(DIFF, 0) + packet(NEWLEADER, Z(new_epoch, 0)) + packet(UPTODATE, -1));
    if (kind == BEATING_PADDOCK)
        link.send(SYNC, 0);
    EXPECT_NE(serving, SERVING_NOTHING);
    link.out.clear();
    disk.clear();
    return link;
}

void Rig::win_election()
{
    for (int64_t id = 1; id <= int64_t(first_membership->voter_count); id++) {
        if (id != config.my_id)
            vote(id, PEER_LOOKING, config.my_id, status().last_logged_zxid);
    }
    EXPECT_EQ(status().role, PEER_LEADING);
}

Link &Rig::greet(int64_t id, int64_t last_zxid, Kind kind, int type)
{
    Link &link = accept(PEER_PORT_QUORUM);
    link.send(type, Z(epoch, 0),
              i64(id) + i32(0x10000) + i64(0) + tag(kind) +
                  (kind >= PADDOCK ? mark_bytes({}) : ""));
    EXPECT_EQ(link.packets().size(), 1U);
    link.send(ACKEPOCH, last_zxid, i32(int32_t(epoch)));
    return link;
}

Link &Rig::knock(int64_t id, struct mark its_mark)
{
    Link &link = accept(PEER_PORT_QUORUM);
    link.send(FOLLOWERINFO, Z(its_mark.kind == MARK_NONE ? epoch : 0, 0),
              i64(id) + i32(0x10000) + i64(0) + tag(PADDOCK) + mark_bytes(its_mark));
    return link;
}

Link &Rig::join(int64_t id, Kind kind, int type)
{
    Link &link = greet(id, status().last_logged_zxid, kind, type);
    link.send(ACK, Z(status().current_epoch, 0));
    EXPECT_EQ(link.lines().back(), "UPTODATE");
    return link;
}

Link &Rig::lead(Kind kind)
{
    start();
    win_election();
    Link &link = join(1, kind);
    disk.clear();
    return link;
}

Request &Rig::submit(submission_kind kind, int64_t session, int opcode, const Bytes &body,
                     int32_t timeout_ms)
{
    static const Bytes no_identities = i32(0);
    Request &request = requests.emplace_back();
    request.body = body;
    request.own.kind = kind;
    request.own.local_session = sessions_are_local;
    request.own.timeout_ms = timeout_ms;
    request.own.request = {session, 1, opcode, slice_in(request.body), slice_in(no_identities)};
    request.own.target_member = session;
    consensus_submit(c, &request.own);
    turn();
    return request;
}

Request &Rig::open_session(int64_t session, int32_t timeout_ms)
{
    return submit(SUBMIT_WRITE, session, OP_CREATE_SESSION, i32(timeout_ms));
}

Request &Rig::transfer(int64_t target)
{
    return submit(SUBMIT_TRANSFER_LEADER, target);
}
