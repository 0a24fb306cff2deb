// Election and quorum packets. The first piece sets a member up, and the rest are its events.
#include "tests/fuzz/member.h"

#include <utility>

// Real members on an instant network, and all that each was told.
class Conversation
{
public:
    explicit Conversation(bool quorum_ports_open) : quorum_ports_open(quorum_ports_open)
    {
    }

    void start(int setup)
    {
        members.try_emplace(setup % Member::COUNT, setup);
        heard[setup % Member::COUNT] = {byte(setup)};
        pass_time(2);
        pass_time(3);
    }

    void pass_time(int tenths)
    {
        settle();
        for (auto &member : members)
            tell(member.first, EVENT_TIME, tenths);
        settle();
    }

    void submit(int index, size_t first, size_t end)
    {
        for (size_t sample = first; sample < end; sample++) {
            tell(index, EVENT_SUBMIT, sample);
            settle();
        }
    }

    void add_to(Inputs &seeds) const
    {
        for (const auto &pieces : heard)
            seeds.push_back(join(pieces.second));
    }

private:
    using End = std::pair<int, link_id>;

    link_id tell(int index, EventKind kind, uint64_t number, const std::string &rest = "")
    {
        ASSERT(number <= UINT8_MAX);
        busy = true;
        return members.at(index).take(
            Piece(heard[index].emplace_back(byte(kind) + byte((int)number) + rest)));
    }

    void connect(End from, const dial_target &to)
    {
        int index = (int)to.member_id - 1;
        if (to.kind == PEER_PORT_QUORUM && !quorum_ports_open)
            return;
        if (!members.contains(index)) {
            tell(from.first, EVENT_CLOSED, from.second);
            return;
        }
        End end{index, tell(index, EVENT_ACCEPTED, to.kind)};
        other_end[from] = end;
        other_end[end] = from;
        tell(from.first, EVENT_UP, from.second);
    }

    void tell_other_end(End from, EventKind kind, const std::string &bytes = "")
    {
        if (auto to = other_end.find(from); to != other_end.end())
            tell(to->second.first, kind, to->second.second, bytes);
    }

    void settle()
    {
        do {
            busy = false;
            for (auto &[index, member] : members) {
                for (auto &[link, to] : std::exchange(member.dials, {}))
                    connect({index, link}, to);
                std::vector<link_id> closes = std::exchange(member.closes, {});
                for (auto &[link, bytes] : std::exchange(member.sent, {}))
                    tell_other_end({index, link}, EVENT_BYTES, bytes);
                for (link_id link : closes)
                    tell_other_end({index, link}, EVENT_CLOSED);
            }
        } while (busy);
    }

    bool quorum_ports_open;
    bool busy = false;
    std::map<int, Member> members;
    std::map<int, Inputs> heard;
    std::map<End, End> other_end;
};

template <bool Member::*outcome> static bool run(const std::string &input)
{
    std::vector<Piece> pieces = split(input);
    Member member(pieces[0].take_byte());
    for (size_t i = 1; i < pieces.size(); i++)
        member.take(pieces[i]);
    return member.*outcome;
}

static Inputs election_seeds()
{
    Inputs seeds;
    for (int extensions : {0, Member::WITHOUT_EXTENSIONS}) {
        Conversation c(false);
        c.start(extensions | 0 | Member::WITH_HISTORY);
        c.start(extensions | 2);
        c.add_to(seeds);
    }
    return seeds;
}

static Inputs quorum_seeds()
{
    Inputs seeds;
    for (int setup : {0, Member::WITHOUT_EXTENSIONS, Member::WITH_MASTERS,
                      Member::WITH_MASTERS | Member::WITHOUT_EXTENSIONS}) {
        Conversation c(true);
        c.start(setup | 2 | Member::WITH_HISTORY);
        c.start(setup | 1 | Member::WITH_HISTORY);
        c.submit(1, 0, 3);
        c.add_to(seeds);
        c.start(setup | 0 | Member::WITH_HISTORY | Member::WITH_STRAY_TAIL);
        c.start(setup | 3);
        c.pass_time(10);
        c.submit(3, 0, 1);
        c.submit(1, 3, Member::sample_count() - 1);
        c.add_to(seeds);
        c.pass_time(5);
        c.submit(1, Member::sample_count() - 1, Member::sample_count());
        c.pass_time(5);
        c.add_to(seeds);
    }
    return seeds;
}

const Target election_target = {"election", run<&Member::has_chosen>, election_seeds, nullptr};
const Target quorum_target = {"quorum", run<&Member::has_served>, quorum_seeds, nullptr};
