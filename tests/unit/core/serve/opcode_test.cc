#include "tests/unit/core/requests.h"

#include <gtest/gtest.h>

namespace
{

std::vector<int32_t> many_numbers()
{
    std::vector<int32_t> numbers{INT32_MIN, INT32_MAX};
    for (int32_t offset = -200; offset <= 200; offset++)
        numbers.insert(numbers.end(), {offset, OP_TRANSFER_LEADER + offset});
    return numbers;
}

TEST(Opcodes, WhatIsNotAWriteIsRefusedAloneAndInAMulti)
{
    Leader leader;
    std::string body_of_a_check = str("/") + i32(ANY_VERSION);
    for (int32_t opcode : many_numbers()) {
        if (opcode_info_of(opcode)->txn != 0)
            continue;
        Op op{opcode, body_of_a_check};
        EXPECT_EQ(leader.write(op), ZK_UNIMPLEMENTED) << opcode;
        EXPECT_EQ(leader.write(multi_op({op})), ZK_MARSHALLING_ERROR) << opcode;
        txn decoded;
        std::string header = i64(1) + i32(1) + i64(1) + i64(1) + i32(opcode);
        EXPECT_FALSE(txn_decode(bytes_of(header + op.body), &decoded)) << opcode;
    }
}

TEST(Opcodes, InternalOnesAreNotForClients)
{
    Leader leader;
    ASSERT_EQ(leader.write(create_op("/box", "", CREATE_CONTAINER)), ZK_OK);
    Op reap{OP_DELETE_CONTAINER, str("/box")};
    for (const Op &op : {reap, Op{OP_CREATE_SESSION, i32(1000)}, Op{OP_CLOSE_SESSION, ""},
                         Op{OP_ERROR, i32(0)}, multi_op({})})
        EXPECT_EQ(leader.write(multi_op({op})), ZK_MARSHALLING_ERROR) << op.opcode;
    EXPECT_EQ(leader.write({OP_CHECK, str("/box") + i32(0)}), ZK_UNIMPLEMENTED);
    EXPECT_EQ(leader.write(reap), ZK_UNIMPLEMENTED);
    EXPECT_EQ(leader.write(reap, 0), ZK_OK);
}

TEST(Opcodes, EachRowHasWhatItsRouteAndTraitsNeed)
{
    for (int32_t opcode : many_numbers()) {
        const opcode_info *info = opcode_info_of(opcode);
        SCOPED_TRACE(opcode);
        EXPECT_EQ(info->txn != 0, info->name != nullptr);
        EXPECT_TRUE(info->route != ROUTE_WRITE || info->txn != 0);
        EXPECT_TRUE(!opcode_has(opcode, IN_MULTI) || opcode_has(opcode, IN_MULTI_TXN));
        bool from_clients = info->route == ROUTE_WRITE || opcode_has(opcode, IN_MULTI);
        EXPECT_TRUE(!from_clients || (info->request & FIELD_PATH) == 0 || info->permission != 0);
    }
}

} // namespace
