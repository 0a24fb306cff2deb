// What a purge removes under a budget, on a short disk and beside inherited files.
#include "tests/unit/storage/rig.h"

extern "C" {
#include "storage/purge.h"
}

namespace
{

// Small files count as this much.
constexpr int64_t FILE_BYTES = 1 << 20;

struct Purging : testing::Test, Rig {
    purge_rules rules = {.keep_bytes = INT64_MAX, .spares_inherited = true};
    purge_report report{};

    void SetUp() override
    {
        ASSERT_TRUE(start());
    }

    void note()
    {
        ASSERT_EQ(storage_note_inherited(storage, &why), 0) << why.text;
    }

    // Each is a log of one transaction, and the snapshot after it.
    void add_snapshots(int count)
    {
        while (count-- > 0)
            ASSERT_TRUE(append(1) && snapshot()) << why.text;
    }

    // The zxids of the snapshots that are left, and then those of the logs.
    std::string purge()
    {
        EXPECT_EQ(purge_files(storage, &rules, &report, &why), 0) << why.text;
        std::string left;
        for (const std::string &name : list(kSnapshots))
            left += name.rfind("snapshot.", 0) == 0 ? name.substr(9) : "";
        left += " ";
        for (const std::string &name : list(kLogs))
            left += name.rfind("log.", 0) == 0 ? name.substr(4) : "";
        return left;
    }
};

TEST_F(Purging, KeepsAsMuchAsFitsAndAlwaysThreeSnapshots)
{
    note();
    add_snapshots(7);
    rules.keep_bytes = 15 * FILE_BYTES;
    EXPECT_EQ(purge(), "01234567 1234567");
    rules.keep_bytes = 9 * FILE_BYTES;
    EXPECT_EQ(purge(), "34567 4567");
    rules.keep_bytes = 0;
    rules.retain_count = 4;
    EXPECT_EQ(purge(), "4567 567");
    rules.retain_count = 0;
    EXPECT_EQ(purge(), "567 67");

    remove(kSnapshots + "snapshot.7");
    remove(kSnapshots + "snapshot.6");
    ASSERT_TRUE(restart()) << why.text;
    EXPECT_TRUE(holds(7));
}

TEST_F(Purging, LeavesInheritedAndForeignFilesAloneAcrossRestarts)
{
    add_snapshots(2);
    rules.keep_bytes = 0;
    note();
    write(kLogs + "torn-1-16.1", "x");
    write(kSnapshots + "unusable-snapshot.3", "x");
    add_snapshots(6);
    ASSERT_TRUE(restart());
    note();
    EXPECT_EQ(purge(), "012678 1278");
    EXPECT_EQ(read(kLogs + "torn-1-16.1") + read(kSnapshots + "unusable-snapshot.3"), "xx");
    ASSERT_TRUE(restart());
    EXPECT_TRUE(holds(8));
}

TEST_F(Purging, SparesEverythingWithoutASoundNote)
{
    add_snapshots(5);
    rules.keep_bytes = 0;
    EXPECT_EQ(purge(), "012345 12345");
    for (const char *damaged : {"", "0\n", "00000000000000zz\n"}) {
        write(kSnapshots + "paddock-purge-floor", damaged);
        EXPECT_EQ(purge(), "012345 12345");
    }
}

TEST_F(Purging, ForgetsInheritedFilesThatHaveGone)
{
    write(kSnapshots + "snapshot.ff", "of another history");
    note();
    remove(kSnapshots + "snapshot.ff");
    note();
    add_snapshots(5);
    rules.keep_bytes = 0;
    EXPECT_EQ(purge(), "345 45");
}

TEST_F(Purging, FreesNoMoreThanAShortDiskNeeds)
{
    add_snapshots(7);
    rules = {.keep_bytes = INT64_MAX, .spare_bytes = 1 << 20};
    faulty_disk_set_space(disk, {.total_bytes = 400'000, .free_bytes = 100'000});
    EXPECT_EQ(purge(), "01234567 1234567");
    faulty_disk_set_space(disk, {.total_bytes = 0, .free_bytes = 0});
    EXPECT_EQ(purge(), "01234567 1234567") << "a disk of unknown size is not a full one";
    faulty_disk_set_space(disk, {.total_bytes = 400'000, .free_bytes = 99'999});
    EXPECT_EQ(purge(), "1234567 1234567");
    EXPECT_EQ(report.log_free_bytes, 99'999 + report.freed_bytes);
    faulty_disk_set_space(disk, {.total_bytes = 4'000'000, .free_bytes = 0});
    EXPECT_EQ(purge(), "567 567");
}

TEST_F(Purging, DoesNotCountDamagedSnapshotsWhenItLoadsThem)
{
    add_snapshots(7);
    for (const char *name : {"snapshot.5", "snapshot.6", "snapshot.7"})
        flip(kSnapshots + name, 100);
    rules = {.loads_snapshots = true};
    EXPECT_EQ(purge(), "234567 234567");
}

TEST_F(Purging, LeavesAHistoryThatLoadsWhereverThePowerFails)
{
    for (uint64_t calls = 0, struck = true; struck; calls++) {
        Rig rig(calls);
        ASSERT_TRUE(rig.start());
        faulty_disk_plan(rig.disk, DISK_STOPS, calls);
        int64_t durable = 0;
        rules.keep_bytes = 0;
        for (int round = 0; round < 5; round++) {
            if (storage_note_inherited(rig.storage, &why) < 0 || !rig.append(1))
                break;
            durable = rig.line.zxid();
            if (!rig.snapshot() || purge_files(rig.storage, &rules, &report, &why) < 0)
                break;
        }
        struck = faulty_disk_struck(rig.disk);
        rig.stop();
        faulty_disk_power_cut(rig.disk);
        ASSERT_TRUE(rig.start()) << calls << ": " << rig.why.text;
        EXPECT_GE(rig.recovered.last_zxid, durable);
    }
}

} // namespace
