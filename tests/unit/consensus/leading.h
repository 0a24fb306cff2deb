// leading.h: the member under test is 3, and leads epoch 2.
#pragma once

#include "tests/unit/consensus/rig.h"

inline std::vector<Bytes> first_epoch(int count)
{
    std::vector<Bytes> txns;
    for (int counter = 1; counter <= count; counter++)
        txns.push_back(txn(Z(1, counter)));
    return txns;
}

struct Leading : testing::Test, Rig {
    Leading()
    {
        history = first_epoch(3);
    }

    // A session from the first epoch, which is nobody's yet.
    static constexpr int64_t SESSION = Z(1, 1);

    Request &create(const Bytes &path, int64_t session = SESSION, int32_t timeout_ms = 30 * TICK)
    {
        return submit(SUBMIT_WRITE, session, OP_CREATE, create_body(path), timeout_ms);
    }

    Request &reconfig(const Bytes &joining, const Bytes &leaving)
    {
        return submit(SUBMIT_WRITE, SESSION, OP_RECONFIG,
                      (joining.empty() ? i32(-1) : str(joining)) +
                          (leaving.empty() ? i32(-1) : str(leaving)) + i32(-1) + i64(-1));
    }
};
