#include "tests/unit/storage/three_logs.h"

extern "C" {
#include "storage/log_range.h"
}

namespace
{

struct LogRange : ThreeLogs {
    // The base, if the bytes are those of the history from there. Otherwise -1.
    int64_t read_back(log_range range)
    {
        buffer txns{};
        int64_t base = -1;
        if (log_range_read(storage, &range, &base, &txns, &why) < 0) {
            EXPECT_EQ(txns.size, 0U);
            return -1;
        }
        Bytes expected;
        for (const auto &[zxid, txn] : line.txns)
            expected += zxid > base && zxid <= range.through_zxid ? str(txn) : "";
        EXPECT_TRUE(slice_equal(buffer_slice(&txns), view(expected)));
        buffer_free(&txns);
        return base;
    }

    static constexpr size_t PLENTY = 1 << 20;
};

TEST_F(LogRange, RunsAcrossFilesAndEpochs)
{
    EXPECT_EQ(read_back({Z(1, 2), Z(2, 3), 0, PLENTY}), Z(1, 2));
}

TEST_F(LogRange, BeginsAtTheLastZxidThatIsShared)
{
    EXPECT_EQ(read_back({Z(1, 12), Z(2, 3), 0, PLENTY}), Z(1, 10));
}

TEST_F(LogRange, NeedsNoRecordThatTheLearnerHas)
{
    remove(kLogs + "log.100000001");
    EXPECT_EQ(read_back({Z(1, 5), Z(2, 3), 0, PLENTY}), Z(1, 5));
    EXPECT_EQ(read_back({Z(1, 4), Z(2, 3), 0, PLENTY}), -1);
}

TEST_F(LogRange, TrustsAChangeOfEpochOnlyWhereItWasReplayed)
{
    EXPECT_EQ(read_back({Z(1, 2), Z(1, 9), Z(2, 1), PLENTY}), Z(1, 2));
    EXPECT_EQ(read_back({Z(1, 2), Z(2, 3), Z(2, 1), PLENTY}), -1);
}

TEST_F(LogRange, DoesNotStepOverDamageAtTheEndOfAnEpoch)
{
    flip(kLogs + "log.100000006", scan(kLogs + "log.100000006").end_offset - 5);
    EXPECT_EQ(read_back({Z(1, 2), Z(2, 3), 0, PLENTY}), -1);
}

TEST_F(LogRange, IsBoundedInSize)
{
    EXPECT_EQ(read_back({Z(1, 2), Z(2, 3), 0, 300}), -1);
    EXPECT_TRUE(mentions(why, {"too much"}));
}

} // namespace
