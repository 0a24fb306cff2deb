#include "tests/fuzz/member.h"

#include <utility>

enum {
    TICK_MS = 1000,
    MOST_FLUSHES = 1000,
};

static const std::vector<Op> &samples()
{
    static const std::vector<Op> all = [] {
        std::vector<Op> ops = sample_writes();
        ops.insert(ops.end() - 1, {{OP_SYNC, ""}, {OP_PING, ""}});
        ops.push_back({OP_CREATE_SESSION, i32(10000)});
        ops.push_back({OP_RECONFIG, str("server.4=m4:1:2;3") + i32(-1) + i32(-1) + i64(-1)});
        ops.push_back({OP_TRANSFER_LEADER, ""});
        return ops;
    }();
    return all;
}

size_t Member::sample_count()
{
    return samples().size();
}

static Member &self(void *context)
{
    return *(Member *)context;
}

consensus_host Member::host()
{
    return {
        .context = this,
        .dial =
            [](void *m, link_id link, const dial_target *to) {
                self(m).dials.emplace_back(link, *to);
                self(m).dialling.push_back(link);
            },
        .send = [](void *m, link_id link, buffer *out) { self(m).sent[link] += take_text(out); },
        .unsent_bytes = [](void *, link_id) -> size_t { return 0; },
        .sent_bytes = [](void *, link_id) -> uint64_t { return 0; },
        .send_image =
            [](void *m, link_id link, struct tree_pin *pin) {
                self(m).sent[link] += image_of(pin);
                tree_unpin(pin);
            },
        .close = [](void *m, link_id link) { self(m).closes.push_back(link); },
        .append =
            [](void *m, int64_t zxid, slice txn) {
                // What the real log insists on.
                txn_header header;
                ASSERT(txn_decode_header(txn, &header) && header.zxid == zxid);
                ASSERT(zxid > self(m).appended.value_or(0));
                self(m).appended = zxid;
            },
        .read_log = [](void *m, int64_t, int64_t, size_t) { self(m).reads_log = true; },
        .store_epoch = [](void *m, stored_epoch, int64_t) { self(m).job_result = nullptr; },
        .clear_mark = [](void *m) { self(m).job_result = nullptr; },
        .store_membership = [](void *m, const struct membership *,
                               const struct membership *) { self(m).job_result = nullptr; },
        .truncate = [](void *m, int64_t, bool) { self(m).job_result = nullptr; },
        .install =
            [](void *m, struct tree_pin *pin, bool) {
                tree_unpin(pin);
                self(m).job_result = nullptr;
            },
        .store_passwords = [](void *m,
                              const password_policy *) { self(m).stores_passwords = true; },
        .image_piece = [](void *m, slice bytes) { self(m).image += text_of(bytes); },
        .image_end =
            [](void *m) { self(m).job_result = load_image(std::exchange(self(m).image, "")); },
        .retire_tree = [](void *, tree *t) { tree_destroy(t); },
        .serve =
            [](void *m, serving_mode mode, tree *t) {
                if (t != nullptr)
                    tree_share(t);
                self(m).has_served |= mode != SERVING_NOTHING;
            },
        .lease = [](void *, int64_t) {},
        .applied = [](void *, const txn_outcome *, submission *) {},
        .answer = [](void *, submission *, int32_t) {},
        .session_moved = [](void *, int64_t) {},
        .is_superseded = [](void *, const submission *) { return false; },
        .passwords_changed = [](void *, const passwords_in_force *) {},
        .membership_changed = [](void *, const struct membership *) {},
        .stopped = [](void *, const char *) {},
    };
}

// Two transactions of the first epoch, and perhaps a third that no other member has.
static std::string make_history(tree *t, int count)
{
    std::string txns;
    for (int i = 1; i <= count; i++) {
        std::string txn = i64(9) + i32(i) + i64(zxid_make(1, i)) + i64(0) + i32(OP_ERROR) + i32(-1);
        ASSERT(tree_apply(t, bytes_of(txn), APPLY_EXACT, nullptr) == APPLY_OK);
        txns += str(txn);
    }
    return txns;
}

Member::Member(uint8_t setup)
{
    struct error error;
    membership = membership_parse(slice_text("server.1=m1:1:2\nserver.2=m2:1:2\nserver.3=m3:1:2\n"
                                             "server.4=m4:1:2:observer\n"),
                                  &error);
    settings->membership = membership;
    settings->standalone = false;
    settings->my_id = 1 + setup % COUNT;
    settings->tick_ms = TICK_MS;
    settings->quorum.init_limit_ticks = settings->quorum.connect_to_leader_limit_ticks = 10;
    settings->quorum.sync_limit_ticks = 5;
    settings->quorum.reconfig_enabled = true;
    settings->quorum.observer_master_port = setup & WITH_MASTERS ? 3 : 0;
    settings->prepare.access.skip_acl = true;
    settings->tree.extended_types = true;

    consensus_start start{tree_create(settings->tree)};
    std::string txns;
    if (setup & WITH_HISTORY) {
        txns = make_history(start.tree, setup & WITH_STRAY_TAIL ? 3 : 2);
        start.accepted_epoch = start.current_epoch = 1;
        start.recent_txns = bytes_of(txns);
    } else if (setup & WITH_STRAY_TAIL) {
        start.mark.kind = MARK_BLANK;
    }
    consensus_options options{.settings = settings,
                              .no_extensions = (setup & WITHOUT_EXTENSIONS) != 0};
    consensus_host functions = host();
    consensus = consensus_create(&options, &functions, &start);
    consensus_set_time(consensus, now_ms, now_ms);
    end_turn();
}

Member::~Member()
{
    consensus_destroy(consensus);
    membership_free(membership);
    settings_free(settings);
}

void Member::submit(size_t sample)
{
    const Op &op = samples()[sample % sample_count()];
    if (!consensus_has_room(consensus))
        return;
    submission &s = submissions.emplace_back();
    s.kind = op.opcode == OP_SYNC              ? SUBMIT_SYNC
             : op.opcode == OP_PING            ? SUBMIT_RESUME
             : op.opcode == OP_TRANSFER_LEADER ? SUBMIT_TRANSFER_LEADER
                                               : SUBMIT_WRITE;
    s.timeout_ms = 10000;
    s.request = {settings->my_id, (int32_t)submissions.size(), op.opcode, bytes_of(op.body)};
    s.target_member = 2;
    session_touch touch{s.request.session, s.timeout_ms};
    consensus_touch(consensus, &touch, 1);
    consensus_submit(consensus, &s);
}

void Member::end_turn()
{
    buffer no_txns{};
    for (int flushes = 0;; flushes++) {
        ASSERT(flushes < MOST_FLUSHES);
        consensus_flush(consensus);
        if (appended)
            consensus_log_durable(consensus, *std::exchange(appended, std::nullopt));
        else if (job_result)
            consensus_job_done(consensus, *std::exchange(job_result, std::nullopt));
        else if (std::exchange(stores_passwords, false))
            consensus_passwords_stored(consensus);
        else if (std::exchange(reads_log, false))
            consensus_log_read(consensus, 0, &no_txns);
        else if (consensus_deadline_ms(consensus) > now_ms)
            break;
    }
    struct consensus_status status;
    consensus_status(consensus, &status);
    has_chosen |= status.role != PEER_LOOKING;
}

link_id Member::take(Piece event)
{
    int kind = event.take_byte() % EVENT_KINDS;
    uint8_t number = event.take_byte();
    link_id made = LINK_NONE;
    switch (kind) {
    case EVENT_BYTES:
        consensus_link_bytes(consensus, number, event.bytes());
        break;
    case EVENT_UP:
        // The host reports this once, and only for a link that it was asked to dial.
        if (std::erase(dialling, number) > 0)
            consensus_link_up(consensus, number);
        break;
    case EVENT_CLOSED:
        consensus_link_closed(consensus, number);
        break;
    case EVENT_ACCEPTED:
        made = consensus_link_accepted(consensus, (peer_port)(number % 3));
        break;
    case EVENT_TIME:
        now_ms += number * TICK_MS / 10;
        consensus_set_time(consensus, now_ms, now_ms);
        break;
    default:
        submit(number);
    }
    end_turn();
    return made;
}
