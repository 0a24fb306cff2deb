// The rules of start-up, truncation and SNAP install.
#include "tests/unit/storage/rig.h"

namespace
{

constexpr int64_t at(int64_t epoch, int64_t counter)
{
    return epoch << 32 | counter;
}

// Lays files down as ZooKeeper would have, rather than through our writer.
struct Recovery : testing::Test, Rig {
    void SetUp() override
    {
        put_snapshot("snapshot.0");
    }

    void put_snapshot(const std::string &name)
    {
        write(kSnapshots + name, snapshot_of(line.state.get()));
    }

    Bytes records(int count, size_t data_bytes = 20)
    {
        Bytes out;
        for (int i = 0; i < count; i++)
            out += framed(line.create(data_bytes));
        return out;
    }

    void put_log(const std::string &name, const Bytes &content)
    {
        write(kLogs + name, log_header() + content + Bytes(700, '\0'));
    }

    // Also that a refusal leaves every file as it was.
    testing::AssertionResult refuses(const Names &words)
    {
        auto files = [&] {
            std::map<std::string, Bytes> all;
            for (const std::string &folder : {kLogs, kSnapshots})
                for (const std::string &name : list(folder))
                    all[name] = read(folder + name);
            return all;
        };
        auto before = files();
        if (restart())
            return testing::AssertionFailure() << "it started, at " << recovered.last_zxid;
        if (files() != before)
            return testing::AssertionFailure() << "it changed the files";
        return mentions(why, words);
    }

    testing::AssertionResult starts_at(int64_t zxid)
    {
        restart();
        return holds(zxid);
    }
};

std::string offset_after(const Bytes &records)
{
    return "offset " + std::to_string(16 + records.size());
}

TEST_F(Recovery, ReplaysOnlyWhatFollowsTheSnapshot)
{
    Bytes early = records(2);
    put_snapshot("snapshot.2");
    put_log("log.1", early + records(1));
    put_log("log.4", records(1));
    EXPECT_TRUE(starts_at(4));
    EXPECT_EQ(replayed, (std::vector<int64_t>{3, 4}));
    EXPECT_EQ(recovered.snapshot_zxid, 2);
    EXPECT_EQ(recovered.digest_mismatches, 0);
}

TEST_F(Recovery, NeedsNoLogThatEndsAtAnExactSnapshot)
{
    put_log("log.1", records(2));
    put_snapshot("snapshot.2");
    flip(kLogs + "log.1", 30);
    EXPECT_TRUE(refuses({"log.1"}));
    put_log("log.3", records(2));
    EXPECT_TRUE(starts_at(4));
}

TEST_F(Recovery, MakesDurableWhatItFoundInThePageCache)
{
    Bytes content = log_header() + records(3);
    for (uint64_t seed = 0; seed < 20; seed++) {
        Rig rig(seed);
        rig.write(kSnapshots + "snapshot.0", read(kSnapshots + "snapshot.0"));
        rig.write(kLogs + "log.1", content);
        ASSERT_TRUE(rig.start());
        rig.stop();
        faulty_disk_power_cut(rig.disk);
        ASSERT_TRUE(rig.start()) << rig.why.text;
        EXPECT_EQ(rig.recovered.last_zxid, 3);
    }
}

TEST_F(Recovery, CutsATornTailAndSavesIt)
{
    Bytes whole = records(2);
    Bytes torn = records(1, 100).substr(0, 90);
    for (const char *copy : {".1", ".2"}) {
        put_log("log.1", whole + torn);
        EXPECT_TRUE(starts_at(2));
        EXPECT_EQ(recovered.torn_bytes, 90);
        EXPECT_EQ(read(kLogs + "log.1"), log_header() + whole);
        EXPECT_EQ(read(kLogs + "torn-1-" + std::to_string(16 + whole.size()) + copy), torn);
    }
}

TEST_F(Recovery, OnlyLooksWhenReadOnly)
{
    Bytes whole = records(2);
    put_log("log.1", whole + "torn");
    options.read_only = true;
    EXPECT_TRUE(starts_at(2));
    EXPECT_EQ(recovered.torn_bytes, 4);
    EXPECT_EQ(scan(kLogs + "log.1").ending, LOG_TORN);
}

TEST_F(Recovery, TakesALostSectorBeforeWholeRecordsAsTorn)
{
    Bytes first = records(1);
    Bytes batch = records(4, 700);
    // The sector that the batch shares with older records, then one of its own.
    for (auto [from, to] : {std::pair<size_t, size_t>{16 + first.size(), 512}, {512, 1024}}) {
        put_log("log.1", (first + batch).replace(from - 16, to - from, to - from, '\0'));
        EXPECT_TRUE(starts_at(1));
    }
}

TEST_F(Recovery, TakesALostSectorThatEndsInTheNextRecordsZerosAsTorn)
{
    size_t overhead = framed(line.fork(0).create(0)).size();
    Bytes batch = records(1, 1024 - 3 - 16 - overhead);
    put_log("log.1", (batch + records(1)).replace(512 - 16, 512, 512, '\0'));
    EXPECT_EQ(scan(kLogs + "log.1").next_offset, 1024 - 3);
    EXPECT_TRUE(starts_at(0));
}

TEST_F(Recovery, RefusesABadRecordThatWholeOnesFollow)
{
    Bytes first = records(1);
    Bytes second = records(1);
    Bytes third = records(1);
    for (size_t place : {5, 9, 11, 60}) {
        put_log("log.1", first + second + third);
        flip(kLogs + "log.1", 16 + first.size() + place);
        EXPECT_TRUE(refuses({kLogs + "log.1", offset_after(first), "backup"}));
        EXPECT_EQ(scan(kLogs + "log.1").next_offset, int64_t(16 + first.size() + second.size()));
    }
}

TEST_F(Recovery, RefusesALostSectorFurtherBackThanW)
{
    put_log("log.1", records(10, 700).replace(512 - 16, 512, 512, '\0'));
    options.ensemble = true;
    EXPECT_TRUE(refuses({"log.1", "offset 16", "peers"}));
}

TEST_F(Recovery, TakesPartOfARecordLongerThanWAsTornButNotAWrongLength)
{
    Bytes first = records(1);
    Bytes huge = records(1, 20000);
    put_log("log.1", first + huge.substr(0, 15000));
    EXPECT_TRUE(starts_at(1));

    put_log("log.1", first + huge);
    flip(kLogs + "log.1", 16 + 9);
    EXPECT_TRUE(refuses({"log.1", "offset 16"}));
}

TEST_F(Recovery, RemovesNewestLogsThatHoldNothing)
{
    Bytes whole = records(2);
    for (const Bytes &content : {Bytes(), Bytes("ZKL"), Bytes(100, '\0'), log_header()}) {
        put_log("log.1", whole);
        write(kLogs + "log.3", content);
        EXPECT_TRUE(starts_at(2));
        EXPECT_EQ(list(kLogs), Names{"log.1"});
    }
    write(kLogs + "log.3", "junk");
    EXPECT_TRUE(refuses({"log.3", "offset 0", "header"}));
}

TEST_F(Recovery, PassesAnUnfinishedRecordThatZooKeeperLeftInAnOlderLog)
{
    Bytes whole = records(2);
    Bytes lost = framed(line.fork(2).create(100));
    line.start_epoch(1);
    put_log("log.100000001", records(1));
    put_log("log.1", whole + lost.substr(0, 100));
    EXPECT_TRUE(starts_at(at(1, 1)));

    lost[100] ^= 1;
    put_log("log.1", whole + lost);
    EXPECT_TRUE(refuses({"log.1", offset_after(whole), "checksum"}));
}

TEST_F(Recovery, RefusesGapsInsideAnEpoch)
{
    Bytes first = records(2);
    Bytes middle = records(1);
    Bytes last = records(1);
    put_log("log.1", first + last);
    EXPECT_TRUE(refuses({"log.1", offset_after(first), "0x2 and zxid 0x4"}));
    put_log("log.1", middle + last);
    EXPECT_TRUE(refuses({"0x0 and zxid 0x3"}));

    line.start_epoch(2);
    records(1);
    put_log("log.1", first + middle + last + records(1));
    EXPECT_TRUE(refuses({"0x4 and zxid 0x200000002"}));
}

TEST_F(Recovery, NoticesByDigestThatTheEndOfAnEpochIsMissing)
{
    put_log("log.1", records(2));
    records(2);
    line.start_epoch(1);
    put_log("log.100000001", records(1));
    EXPECT_TRUE(refuses({"log.100000001", "digest"}));
    options.format.digest = false;
    EXPECT_TRUE(restart());
}

TEST_F(Recovery, OnlyCountsOtherDigestMismatches)
{
    Bytes content = records(1);
    auto with_wrong_digest = [](Bytes txn) { return txn.back() ^= 1, framed(txn); };
    content += with_wrong_digest(line.create());
    put_log("log.1", content);
    EXPECT_TRUE(starts_at(2));
    EXPECT_TRUE(recovered.diverged);

    content += records(1);
    put_log("log.1", content + with_wrong_digest(line.create("/caf\xC3\xA9", "")));
    EXPECT_TRUE(starts_at(4));
    EXPECT_EQ(recovered.digest_mismatches, 1);
    EXPECT_FALSE(recovered.diverged);
}

TEST_F(Recovery, PassesOverRepeatedRecordsButNotMalformedOnes)
{
    Bytes twice = records(2);
    put_log("log.1", twice + twice + records(1));
    EXPECT_TRUE(starts_at(3));
    put_log("log.4", framed(i64(7) + i32(1) + i64(4) + i64(0) + i32(999)));
    EXPECT_TRUE(refuses({"log.4", "malformed"}));
}

TEST_F(Recovery, ReplaysOverAFuzzySnapshot)
{
    Bytes content = records(4);
    put_snapshot("snapshot.1");
    put_log("log.1", content + records(1));
    EXPECT_TRUE(starts_at(5));
    EXPECT_EQ(recovered.snapshot_zxid, 1);
    EXPECT_EQ(recovered.digest_mismatches, 0);
}

TEST_F(Recovery, FindsByDigestHowFarASnapshotWithAnEmptyDigestBlockReaches)
{
    Bytes content = records(4);
    Bytes snapshot = snapshot_of(line.state.get(), {COMPRESSION_NONE, false, false});
    snapshot += i64(0) + i32(TXN_DIGEST_VERSION) + i64(0);
    snapshot += i64(checksum_adler32(ADLER32_START, view(snapshot))) + str("/");
    write(kSnapshots + "snapshot.1", snapshot);
    content += records(1);
    put_log("log.1", content);
    EXPECT_TRUE(starts_at(5));
    EXPECT_EQ(recovered.snapshot_zxid, 1);
    EXPECT_EQ(recovered.digest_mismatches, 0);

    Bytes wrong = line.create();
    wrong.back() ^= 1;
    put_log("log.1", content + framed(wrong) + records(1));
    EXPECT_TRUE(starts_at(7));
    EXPECT_EQ(recovered.digest_mismatches, 1);
}

TEST_F(Recovery, DoesNotUseAFuzzySnapshotThatOutranTheLog)
{
    put_log("log.1", records(2));
    records(2);
    put_snapshot("snapshot.1");
    EXPECT_TRUE(refuses({"snapshot.1", "0x4", "paddock restore --allow-fuzzy"}));
    options.ensemble = true;
    EXPECT_TRUE(refuses({"snapshot.1", "0x4", "paddock restore --allow-fuzzy"}));

    // A later leader had it drop what the snapshot shows.
    line = line.fork(2);
    line.start_epoch(1);
    put_log("log.100000001", records(1));
    EXPECT_TRUE(starts_at(at(1, 1)));
    EXPECT_EQ(list(kSnapshots), (Names{"snapshot.0", "unusable-snapshot.1"}));
}

TEST_F(Recovery, FallsBackOnlyIfTheLogCoversTheBadSnapshot)
{
    Bytes early = records(2);
    Bytes late = records(2);
    put_snapshot("snapshot.4");
    flip(kSnapshots + "snapshot.4", 60);
    options.ensemble = true;
    put_log("log.1", early);
    EXPECT_TRUE(refuses({"snapshot.4", "damaged"}));
    put_log("log.1", early + late);
    EXPECT_TRUE(starts_at(4));
    EXPECT_EQ(recovered.skipped_snapshots, 1);
}

TEST_F(Recovery, DoesNotFallBackAcrossTheHoleOfASnap)
{
    put_log("log.1", records(2));
    records(5);
    line.start_epoch(2);
    put_snapshot("snapshot.200000000");
    options.ensemble = true;
    EXPECT_TRUE(starts_at(at(2, 0)));
    flip(kSnapshots + "snapshot.200000000", 60);
    EXPECT_TRUE(refuses({"snapshot.200000000"}));
    put_log("log.200000001", records(1));
    EXPECT_TRUE(refuses({"snapshot.200000000", "digest"}));
}

TEST_F(Recovery, FallsBackFromTheStartOfAnEpochOnceADigestAgrees)
{
    put_log("log.1", records(2));
    line.start_epoch(2);
    put_snapshot("snapshot.200000000");
    flip(kSnapshots + "snapshot.200000000", 60);
    put_log("log.200000001", records(1));
    EXPECT_TRUE(starts_at(at(2, 1)));
}

TEST_F(Recovery, DoesNotPassAnUnfinishedSnapshotAheadOfTheLog)
{
    put_log("log.1", records(2));
    records(1);
    write(kSnapshots + "snapshot.3", snapshot_of(line.state.get()).substr(0, 150));
    EXPECT_TRUE(refuses({"snapshot.3", "unfinished"}));
    options.ensemble = true;
    EXPECT_TRUE(refuses({"snapshot.3", "unfinished"}));
}

TEST_F(Recovery, NeedsLeaveToReplayWithoutASnapshot)
{
    remove(kSnapshots + "snapshot.0");
    put_log("log.1", records(2));
    EXPECT_TRUE(refuses({"no snapshot", "snapshot.trust.empty"}));
    options.trust_empty = true;
    EXPECT_TRUE(starts_at(2));
    options.trust_empty = false;
    EXPECT_TRUE(starts_at(2));
}

TEST_F(Recovery, NeedsLeaveToStartEmpty)
{
    remove(kSnapshots + "snapshot.0");
    options.create_database = false;
    ASSERT_TRUE(start());
    EXPECT_EQ(recovered.last_zxid, -1);
    EXPECT_EQ(list(kSnapshots), Names{});

    write("/logs/initialize", "");
    EXPECT_TRUE(starts_at(0));
    EXPECT_EQ(list(kSnapshots), Names{"snapshot.0"});
    EXPECT_EQ(list("/logs/"), Names{"version-2"});
}

TEST_F(Recovery, NeverLeavesALogWithoutASnapshot)
{
    remove(kSnapshots + "snapshot.0");
    options.create_database = false;
    ASSERT_TRUE(start() && append(2));
    EXPECT_TRUE(starts_at(2));
}

TEST_F(Recovery, TruncationDiscardsSnapshotsThatReachPastTheCut)
{
    ASSERT_TRUE(start() && append(2) && snapshot() && append(3));
    put_snapshot("snapshot.3");
    ASSERT_TRUE(snapshot() && append(2) && truncate(4)) << why.text;
    EXPECT_TRUE(holds(4));
    EXPECT_EQ(list(kSnapshots), (Names{"paddock-aside.1.truncated", "snapshot.0", "snapshot.2"}));
    EXPECT_EQ(list(kLogs), (Names{"log.1", "log.3", "paddock-aside.1.truncated"}));
    EXPECT_TRUE(starts_at(4));

    EXPECT_EQ(history_truncate(storage, 3, nullptr, nullptr, &why), HISTORY_OK);
    EXPECT_TRUE(starts_at(3));
}

TEST_F(Recovery, TruncationGoesToTheStartOfAnEpochOnlyIfWeTookPartInIt)
{
    ASSERT_TRUE(start() && append(2));
    line.start_epoch(2);
    ASSERT_TRUE(append(2));
    for (int64_t unknown : {at(0, 3), at(1, 0), at(2, 3), at(3, 0)}) {
        EXPECT_FALSE(truncate(unknown));
        EXPECT_EQ(status, HISTORY_UNAVAILABLE);
        EXPECT_TRUE(starts_at(at(2, 2)));
    }
    EXPECT_TRUE(truncate(at(2, 0)));
    EXPECT_TRUE(starts_at(2));
}

TEST_F(Recovery, InstallLeavesNothingOfTheOldHistory)
{
    ASSERT_TRUE(start() && append(6) && snapshot() && append(2) && install(line.fork(8)));
    EXPECT_EQ(list(kSnapshots), Names{"snapshot.8"});
    EXPECT_EQ(list(kLogs), Names{});
    EXPECT_FALSE(truncate(3));
    EXPECT_EQ(status, HISTORY_UNAVAILABLE);
    EXPECT_TRUE(starts_at(8));
}

TEST_F(Recovery, StartsAcrossTheHoleOfASnap)
{
    put_log("log.1", records(2));
    records(5);
    put_snapshot("snapshot.7");
    line.start_epoch(2);
    put_log("log.200000001", records(1));
    EXPECT_TRUE(starts_at(at(2, 1)));
}

} // namespace
