// The log writer on disks that interrupt writes or have large sectors.
#include "tests/unit/storage/rig.h"

#include <cerrno>

TEST(Log, RepeatsAnInterruptedWriteInPlaceEvenIfARollIsDue)
{
    for (int code : {EAGAIN, EINTR}) {
        Rig rig;
        ASSERT_TRUE(rig.start() && rig.append(1));
        txnlog_append(rig.log, view(rig.line.create()));
        txnlog_step first, again;
        ASSERT_TRUE(txnlog_next(rig.log, &first));
        ASSERT_EQ(first.kind, TXNLOG_WRITE);
        txnlog_append(rig.log, view(rig.line.create()));
        txnlog_roll(rig.log);

        for (int attempt = 0; attempt < 2; attempt++) {
            ASSERT_EQ(txnlog_done(rig.log, -code, &rig.why), 0) << rig.why.text;
            EXPECT_EQ(txnlog_durable_zxid(rig.log), 1);
            ASSERT_TRUE(txnlog_next(rig.log, &again));
            EXPECT_EQ(again.kind, TXNLOG_BLOCKING);
            EXPECT_EQ(again.offset, first.offset);
        }
        ASSERT_EQ(txnlog_done(rig.log, txnlog_perform(rig.log), &rig.why), 0);
        EXPECT_EQ(txnlog_durable_zxid(rig.log), 2);
        ASSERT_EQ(txnlog_flush(rig.log, &rig.why), 0);
        EXPECT_EQ(rig.list(kLogs), (Names{"log.1", "log.3"}));
        ASSERT_TRUE(rig.restart());
        EXPECT_TRUE(rig.holds(3));
    }
}

TEST(Log, DiesOfAnyOtherFailedWrite)
{
    for (int code : {EIO, ENOSPC, EINVAL, ECANCELED}) {
        Rig rig;
        ASSERT_TRUE(rig.start() && rig.append(1));
        txnlog_append(rig.log, view(rig.line.create()));
        txnlog_step step;
        ASSERT_TRUE(txnlog_next(rig.log, &step));
        EXPECT_EQ(txnlog_done(rig.log, -code, &rig.why), -1);
        EXPECT_FALSE(txnlog_next(rig.log, &step));
    }
}

TEST(Log, DiesOfAnInterruptedSync)
{
    Rig rig;
    ASSERT_TRUE(rig.start() && rig.append(1));
    rig.fs->sync = [](fs *, int) { return -EINTR; };
    EXPECT_FALSE(rig.append(1));
    EXPECT_TRUE(mentions(rig.why, {"sync", "log.1", "Interrupted"}));
    EXPECT_EQ(txnlog_durable_zxid(rig.log), 1);
}

TEST(Log, IsWrittenAndReadInTheSectorsOfItsFileSystem)
{
    for (int64_t sector_bytes : {16 << 10, 64 << 10}) {
        Rig rig;
        faulty_disk_set_alignment(rig.disk, sector_bytes);
        ASSERT_TRUE(rig.start() && rig.append(1) && rig.append(40, 3000) && rig.snapshot() &&
                    rig.append(1) && rig.append(1, 100'000) && rig.restart() && rig.append(2));
        ASSERT_TRUE(rig.restart()) << rig.why.text;
        EXPECT_TRUE(rig.holds(45));
    }
}

TEST(Log, GivesBackItsUnusedLengthWhenItIsRolled)
{
    Rig rig;
    rig.options.preallocate_bytes = 1 << 20;
    ASSERT_TRUE(rig.start() && rig.append(3) && rig.snapshot() && rig.append(1));
    EXPECT_LE(rig.read(kLogs + "log.1").size(), 2U * FS_BLOCK_BYTES);
    EXPECT_EQ(rig.read(kLogs + "log.4").size(), 1U << 20);
    rig.remove(kSnapshots + "snapshot.3");
    ASSERT_TRUE(rig.restart());
    EXPECT_TRUE(rig.holds(4));
}
