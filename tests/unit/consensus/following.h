// following.h: the member under test is 3, holds 1:1 and 1:2, and follows member 1.
#pragma once

#include "tests/unit/consensus/rig.h"

struct Following : testing::Test, Rig {
    explicit Following(int64_t id = 3, const Bytes &membership = members(3)) : Rig(id, membership)
    {
        history = {txn(Z(1, 1)), txn(Z(1, 2))};
    }

    // As far as the leader's choice of DIFF, TRUNC or SNAP.
    Link &promise(Kind kind = ZOOKEEPER)
    {
        start();
        Link &leader = approach(1, 2, kind);
        leader.out.clear();
        disk.clear();
        return leader;
    }

    Link &serve(Kind kind = ZOOKEEPER)
    {
        start();
        return follow(1, 2, kind);
    }

    // What the member next tells a leader that it has.
    std::string next_claim(int64_t leader = 2)
    {
        return approach(leader, 3).lines().at(0);
    }
};
