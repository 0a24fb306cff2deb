// A fault at every call of a server's life, and a flipped byte at every place of its files.
#include "tests/unit/storage/rig.h"

#include <set>

extern "C" {
#include "storage/folder.h"
}

namespace
{

// Does everything that changes files, and keeps track of what a restart may then find.
struct Life : Rig {
    explicit Life(uint64_t seed) : Rig(seed)
    {
        options.ensemble = keeps_watermark = true;
        options.format.compression = compression(seed % 3);
        if (seed % 2 == 0)
            options.data_log_dir = nullptr;
    }

    void allow(const Timeline &timeline)
    {
        for (auto state : timeline.digests)
            allowed.insert(state);
    }

    bool add(int count, size_t data_bytes)
    {
        bool done = append(count, data_bytes);
        allow(line);
        acknowledged = txnlog_durable_zxid(log);
        return done && (count % 3 == 1 || watermark_raise(storage, &why) == 0);
    }

    bool accept_epoch(int64_t epoch)
    {
        begun.accepted = epoch;
        if (storage_store_epoch(storage, EPOCH_ACCEPTED, epoch, &why) < 0)
            return false;
        stored.accepted = epoch;
        return true;
    }

    bool new_epoch(int64_t epoch)
    {
        if (!accept_epoch(epoch))
            return false;
        begun.current = epoch;
        if (storage_store_epoch(storage, EPOCH_CURRENT, epoch, &why) < 0)
            return false;
        stored.current = epoch;
        line.start_epoch(epoch);
        return true;
    }

    bool forget_the_rest()
    {
        allowed = {{line.zxid(), line.digests[line.zxid()]}};
        acknowledged = line.zxid();
        return true;
    }

    bool cut_back(int count)
    {
        acknowledged = line.zxid() - count;
        allow(line.fork(acknowledged));
        return truncate(acknowledged) && forget_the_rest();
    }

    // The leader lacks our last `dropped` transactions, and has `added` of a later epoch.
    bool take_snap(int dropped, int added)
    {
        Timeline received = line.fork(line.zxid() - dropped);
        if (added == 0)
            acknowledged = received.zxid();
        else
            received.start_epoch(stored.current + 1);
        for (int i = 0; i < added; i++)
            received.create();
        allowed.insert({received.zxid(), received.digests[received.zxid()]});
        if (added == 0)
            allow(line);
        return install(std::move(received)) && forget_the_rest();
    }

    bool found_ensemble()
    {
        is_founder = storage_clear_mark(storage, &why) == 0;
        return is_founder;
    }

    bool live()
    {
        return start() && found_ensemble() && new_epoch(1) && add(1, 10) && add(3, 600) &&
               add(12, 700) && snapshot() && add(2, 30) && add(1, 9000) && add(8, 300) &&
               snapshot() && add(2, 30) && snapshot() && add(3, 500) &&
               storage_purge(storage, 3, &why) >= 0 && cut_back(7) && new_epoch(2) && add(6, 400) &&
               restart() && add(2, 20) && snapshot() && add(2, 20) && take_snap(5, 0) &&
               new_epoch(3) && add(4, 200) && snapshot() && add(2, 20) && accept_epoch(4) &&
               take_snap(3, 2) && new_epoch(5) && add(2, 20);
    }

    // What ZooKeeper needs in order to start, with no repair by Paddock first.
    void expect_fit_for_zookeeper() const
    {
        std::string folder = options.data_log_dir != nullptr ? kLogs : kSnapshots;
        Names snapshots = list(kSnapshots);
        std::erase_if(snapshots, [](const auto &name) { return !name.starts_with("snapshot."); });
        for (const std::string &name : list(folder)) {
            if (!name.starts_with("log."))
                continue;
            log_report report = scan(folder + name);
            EXPECT_TRUE(report.ending == LOG_CLEAN || report.unfinished) << name;
            EXPECT_GE(report.end_offset, 16) << name;
            EXPECT_FALSE(snapshots.empty());
        }
    }

    void expect_nothing_lost()
    {
        ASSERT_TRUE(restart()) << why.text;
        int64_t zxid = recovered.last_zxid;
        ASSERT_GE(zxid, acknowledged);
        ASSERT_TRUE(allowed.contains({zxid, tree_digest(recovered.tree)})) << zxid;
        ASSERT_EQ(recovered.digest_mismatches + recovered.skipped_snapshots, 0);
        ASSERT_NE(started.mark.kind, MARK_DAMAGED) << started.mark_reason.text;
        ASSERT_FALSE(is_founder && started.mark.kind != MARK_NONE) << started.mark_reason.text;
        ASSERT_FALSE(recovered.other_server_ran);
        epochs found = started.epochs;
        ASSERT_TRUE(found.accepted == stored.accepted || found.accepted == begun.accepted);
        ASSERT_TRUE(found.current == stored.current || found.current == begun.current);

        // What it found must last, and nothing old may come back behind new writes.
        line.state.reset(std::exchange(recovered.tree, nullptr));
        ASSERT_TRUE(new_epoch(9) && append(1)) << why.text;
        stop();
        faulty_disk_power_cut(disk);
        start();
        ASSERT_TRUE(holds(line.zxid()));
    }

    std::set<std::pair<int64_t, uint64_t>> allowed{*line.digests.begin()};
    bool is_founder = false;
    int64_t acknowledged = 0;
    epochs stored{};
    epochs begun{};
};

// Runs `after` for a fault at each call in turn, with whether the life went on to its end.
template <typename After> void sweep(disk_fault fault, uint64_t seeds, After after)
{
    for (uint64_t round = 0; round < seeds; round++) {
        uint64_t call = 0;
        for (;; call++) {
            SCOPED_TRACE("round " + std::to_string(round) + ", call " + std::to_string(call));
            Life life(round * 1001 + call / (round % 2 == 0 ? 1 : 7));
            faulty_disk_plan(life.disk, fault, call);
            bool finished = life.live();
            life.stop();
            if (!faulty_disk_struck(life.disk)) {
                ASSERT_TRUE(finished) << life.why.text;
                break;
            }
            after(life, finished, call);
            if (testing::Test::HasFailure())
                return;
        }
        EXPECT_GT(call, 200U);
    }
}

TEST(Sweep, PowerLossAtEveryCallLosesNothingAcknowledged)
{
    sweep(DISK_STOPS, long_run() ? 120 : 4, [](Life &life, bool, uint64_t) {
        faulty_disk_power_cut(life.disk);
        life.expect_nothing_lost();
    });
}

TEST(Sweep, PowerLossWhileAnUnfinishedLongRecordIsCutOff)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        for (uint64_t call = 0, struck = true; struck; call++) {
            Rig rig(seed);
            ASSERT_TRUE(rig.start());
            rig.stop();
            Bytes whole = framed(rig.line.create(200));
            Bytes unfinished = framed(rig.line.create(9000)).substr(0, 8000);
            rig.write(kLogs + "log.1", log_header() + whole + unfinished);
            ASSERT_EQ(
                folder_sync(rig.options.fs, kLogs.substr(0, kLogs.size() - 1).c_str(), &rig.why),
                0);
            ASSERT_EQ(file_sync(rig.options.fs, (kLogs + "log.1").c_str(), &rig.why), 0);
            faulty_disk_plan(rig.disk, DISK_STOPS, call);
            rig.start();
            rig.stop();
            struck = faulty_disk_struck(rig.disk);
            faulty_disk_power_cut(rig.disk);
            ASSERT_TRUE(rig.start())
                << "seed " << seed << ", call " << call << ": " << rig.why.text;
            ASSERT_EQ(rig.recovered.last_zxid, 1);
        }
    }
}

TEST(Sweep, KillAtEveryCallThenPowerLossDuringRecovery)
{
    uint64_t turn = 0;
    sweep(DISK_STOPS, long_run() ? 60 : 2, [&](Life &life, bool, uint64_t) {
        faulty_disk_kill(life.disk);
        life.expect_fit_for_zookeeper();
        faulty_disk_plan(life.disk, DISK_STOPS, hash_number(turn++) % 110);
        life.start();
        life.stop();
        faulty_disk_power_cut(life.disk);
        life.expect_nothing_lost();
    });
}

TEST(Sweep, AFailedCallIsReportedWithItsFileAndLosesNothing)
{
    for (disk_fault fault : {DISK_IO_ERROR, DISK_FULL}) {
        sweep(fault, long_run() ? 20 : 1, [&](Life &life, bool finished, uint64_t call) {
            if (!finished) {
                EXPECT_TRUE(
                    mentions(life.why, {" /", strerror(fault == DISK_FULL ? ENOSPC : EIO)}));
            }
            call % 2 == 0 ? faulty_disk_kill(life.disk) : faulty_disk_power_cut(life.disk);
            life.expect_nothing_lost();
        });
    }
}

TEST(Sweep, AShortWriteIsCompleted)
{
    sweep(DISK_SHORT_WRITE, long_run() ? 20 : 1, [](Life &life, bool finished, uint64_t) {
        EXPECT_TRUE(finished) << life.why.text;
        faulty_disk_power_cut(life.disk);
        life.expect_nothing_lost();
    });
}

TEST(Sweep, PowerLossAtEveryCallOfATornTailsRepair)
{
    for (uint64_t seed = 0; seed < (long_run() ? 5000U : 300U); seed++) {
        SCOPED_TRACE(seed);
        Life life(seed);
        ASSERT_TRUE(life.start() && life.add(1 + seed % 5, seed % 512));
        faulty_disk_plan(life.disk, DISK_STOPS, 1);
        life.add(5, 600);
        for (uint64_t call = 35 + seed % 40; faulty_disk_struck(life.disk); call += 3) {
            life.stop();
            faulty_disk_power_cut(life.disk);
            faulty_disk_plan(life.disk, DISK_STOPS, call);
            life.start();
        }
        life.stop();
        faulty_disk_kill(life.disk);
        ASSERT_NO_FATAL_FAILURE(life.expect_nothing_lost());
    }
}

TEST(Sweep, PowerLossWhileCuttingMoreThanWLeavesNoHole)
{
    for (uint64_t seed = 0; seed < (long_run() ? 2000U : 200U); seed++) {
        SCOPED_TRACE(seed);
        Life life(seed);
        life.options.unsynced_limit_bytes = 128 << 10;
        ASSERT_TRUE(life.start() && life.add(10, 20000));
        life.acknowledged = 1;
        txnlog_reset(life.log, 1);
        faulty_disk_plan(life.disk, DISK_STOPS, seed % 60);
        history_truncate(life.storage, 1, nullptr, nullptr, &life.why);
        life.stop();
        faulty_disk_power_cut(life.disk);
        ASSERT_NO_FATAL_FAILURE(life.expect_nothing_lost());
    }
}

using Files = std::map<std::string, Bytes>;

// Two epochs; start-up needs the last three logs, or all four if it has to fall back.
Files write_history(Rig &rig, compression kind)
{
    rig.options.format.compression = kind;
    EXPECT_TRUE(rig.start() && rig.append(2) && rig.snapshot() && rig.append(2) && rig.restart() &&
                rig.append(2) && rig.restart());
    rig.line.start_epoch(1);
    EXPECT_TRUE(rig.append(3));
    rig.stop();
    Files files;
    for (const std::string &folder : {kLogs, kSnapshots})
        for (const std::string &name : rig.list(folder))
            files[folder + name] = rig.read(folder + name);
    return files;
}

void expect_whole_or_refused(const Rig &original, const Files &files, const std::string &damaged,
                             size_t offset, uint8_t mask)
{
    Rig rig;
    rig.options.ensemble = offset % 2 == 0;
    for (const auto &[path, content] : files)
        rig.write(path, content);
    rig.flip(damaged, offset, mask);
    if (!rig.start()) {
        EXPECT_TRUE(mentions(rig.why, {damaged, "offset"}));
        return;
    }
    int64_t last = original.line.zxid();
    size_t end = files.at(damaged).find_last_not_of('\0') + 1;
    bool is_in_last_record = damaged == kLogs + "log.100000001" && offset < end &&
                             offset >= end - framed(original.line.txns.at(last)).size();
    if (is_in_last_record) {
        EXPECT_GT(rig.recovered.torn_bytes, 0);
        last--;
    }
    EXPECT_EQ(rig.recovered.last_zxid, last);
    EXPECT_EQ(tree_digest(rig.recovered.tree), original.line.digests.at(last));
}

TEST(Sweep, AFlippedByteGivesAWholeTreeOrARefusalThatNamesTheFile)
{
    for (compression kind : {COMPRESSION_NONE, COMPRESSION_GZIP, COMPRESSION_SNAPPY}) {
        Rig original;
        original.options.preallocate_bytes = 0;
        Files files = write_history(original, kind);
        for (const auto &[path, content] : files) {
            if (kind != COMPRESSION_NONE && path.starts_with(kLogs))
                continue;
            size_t end = std::min(content.size(), content.find_last_not_of('\0') + 20);
            for (size_t offset = 0; offset < end && !HasFailure(); offset++) {
                // The byte itself as a mask turns it to zero.
                std::set<uint8_t> masks{uint8_t(1 << offset % 8), uint8_t(content[offset])};
                if (long_run())
                    masks.insert({1, 2, 4, 8, 16, 32, 64, 128, 255});
                masks.erase(0);
                for (uint8_t mask : masks) {
                    SCOPED_TRACE(path + " at " + std::to_string(offset) + " by " +
                                 std::to_string(mask));
                    expect_whole_or_refused(original, files, path, offset, mask);
                }
            }
        }
    }
}

} // namespace
