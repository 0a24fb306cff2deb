// The files one by one: the log writer, snapshots, epochs, purge and the folders.
#include "tests/unit/storage/rig.h"

#include <filesystem>

TEST(Log, HasZooKeepersLayoutAndOnlyZerosBehindIt)
{
    Rig rig;
    ASSERT_TRUE(rig.start() && rig.append(1) && rig.append(1));
    Bytes expected = log_header() + framed(rig.line.txns[1]) + framed(rig.line.txns[2]);
    expected.resize(rig.options.preallocate_bytes);
    EXPECT_EQ(rig.read(kLogs + "log.1"), expected);
}

TEST(Log, BatchesWhatArrivesDuringAWriteAndReportsOnlyWhatIsDone)
{
    Rig rig;
    ASSERT_TRUE(rig.start() && rig.append(1));
    txnlog_step step;
    EXPECT_FALSE(txnlog_next(rig.log, &step));
    txnlog_append(rig.log, view(rig.line.create()));
    ASSERT_TRUE(txnlog_next(rig.log, &step));
    EXPECT_EQ(step.kind, TXNLOG_WRITE);
    EXPECT_TRUE(step.sync);

    txnlog_append(rig.log, view(rig.line.create()));
    txnlog_append(rig.log, view(rig.line.create()));
    EXPECT_FALSE(txnlog_next(rig.log, &step));
    EXPECT_EQ(txnlog_durable_zxid(rig.log), 1);
    ASSERT_EQ(txnlog_done(rig.log, txnlog_perform(rig.log), &rig.why), 0);
    EXPECT_EQ(txnlog_durable_zxid(rig.log), 2);
    EXPECT_EQ(txnlog_backlog_bytes(rig.log), 2 * framed(rig.line.txns[4]).size());

    ASSERT_TRUE(txnlog_next(rig.log, &step));
    ASSERT_EQ(txnlog_done(rig.log, txnlog_perform(rig.log), &rig.why), 0);
    EXPECT_EQ(txnlog_durable_zxid(rig.log), 4);
    EXPECT_EQ(txnlog_backlog_bytes(rig.log), 0U);
}

TEST(Log, NoStepAddsMoreThanWEvenForALongerRecord)
{
    Rig rig;
    ASSERT_TRUE(rig.start() && rig.append(1));
    for (size_t bytes : {900, 900, 900, 900, 900, 20000, 10, 10})
        txnlog_append(rig.log, view(rig.line.create(bytes)));
    auto used = [&] { return (int64_t)rig.read(kLogs + "log.1").find_last_not_of('\0'); };
    for (txnlog_step step; txnlog_next(rig.log, &step);) {
        int64_t before = used();
        ASSERT_EQ(txnlog_done(rig.log, txnlog_perform(rig.log), &rig.why), 0);
        EXPECT_LE(used() - before, rig.options.unsynced_limit_bytes);
        EXPECT_EQ(txnlog_durable_zxid(rig.log), rig.scan(kLogs + "log.1").last_zxid);
    }
    rig.restart();
    EXPECT_TRUE(rig.holds(9));
}

TEST(Log, RollsAtSnapshotsRestartsAndItsSizeLimit)
{
    Rig rig;
    rig.options.log_limit_bytes = 1024;
    ASSERT_TRUE(rig.start() && rig.append(2) && rig.snapshot() && rig.append(1) && rig.restart() &&
                rig.append(1, 2000) && rig.append(1) && rig.append(1));
    EXPECT_EQ(rig.list(kLogs), (Names{"log.1", "log.3", "log.4", "log.5"}));
}

TEST(Log, KeepsItsPartialBlockAsBatchesGrowAndShrink)
{
    Rig rig;
    ASSERT_TRUE(rig.start());
    for (int file = 0; file < 2; file++) {
        for (size_t data_bytes : {10, 50000, 10, 3 << 20, 10})
            ASSERT_TRUE(rig.append(1, data_bytes));
        txnlog_roll(rig.log);
    }
    ASSERT_TRUE(rig.restart());
    EXPECT_TRUE(rig.holds(10));
    EXPECT_EQ(rig.replayed.size(), 10U);
}

TEST(Log, WithoutForceSyncWritesOnlyTheRecordsAndAsksForNoSync)
{
    Rig rig;
    rig.options.force_sync = false;
    ASSERT_TRUE(rig.start() && rig.append(1));
    Bytes txn = rig.line.create();
    txnlog_append(rig.log, view(txn));
    txnlog_step step;
    ASSERT_TRUE(txnlog_next(rig.log, &step));
    EXPECT_FALSE(step.sync);
    EXPECT_TRUE(slice_equal(step.bytes, view(framed(txn))));
    ASSERT_EQ(txnlog_done(rig.log, txnlog_perform(rig.log), &rig.why), 0);
    rig.restart();
    EXPECT_TRUE(rig.holds(2));
}

TEST(Log, StaysDeadAfterAFailure)
{
    Rig rig;
    ASSERT_TRUE(rig.start() && rig.append(1));
    faulty_disk_plan(rig.disk, DISK_FULL, 1);
    EXPECT_FALSE(rig.append(1));
    EXPECT_TRUE(mentions(rig.why, {"log.1", "No space"}));
    EXPECT_FALSE(rig.append(1));
    EXPECT_EQ(txnlog_durable_zxid(rig.log), 1);
}

TEST(Snapshot, EndsWithSealsOverAllEarlierBytes)
{
    Timeline line;
    line.create();
    Bytes expected = snapshot_of(line.state.get(), {COMPRESSION_NONE, false, false});
    EXPECT_EQ(expected.substr(0, 16), "ZKSN" + i32(2) + i64(-1));
    expected.resize(expected.size() - 13);
    for (const Bytes &block : {Bytes(), i64(1) + i32(2) + i64(line.digests[1]), i64(1)}) {
        expected += block;
        expected += i64(checksum_adler32(ADLER32_START, view(expected))) + str("/");
    }
    EXPECT_EQ(snapshot_of(line.state.get()), expected);
}

TEST(Snapshot, LoadsInEveryFormat)
{
    Timeline line;
    line.next(OP_CREATE_SESSION, i32(4000));
    line.create(700000);
    for (int i = 0; i < 300; i++)
        line.create(1000);
    for (compression kind : {COMPRESSION_NONE, COMPRESSION_GZIP, COMPRESSION_SNAPPY}) {
        for (int blocks = 0; blocks < 4; blocks++) {
            snapshot_format format{kind, (blocks & 1) != 0, (blocks & 2) != 0};
            Bytes bytes = snapshot_of(line.state.get(), format);
            snapshot_report report;
            error e;
            Tree loaded(snapshot_load_bytes(view(bytes), {}, &report, &e), tree_destroy);
            ASSERT_TRUE(loaded) << e.text;
            EXPECT_EQ(tree_digest(loaded.get()), line.digests[line.zxid()]);
            EXPECT_EQ(tree_totals(loaded.get()).sessions, 1);
            EXPECT_EQ(report.compression, kind);
            EXPECT_EQ(report.has_digest, format.digest);
            EXPECT_EQ(report.reach_zxid, blocks != 0 ? line.zxid() : -1);
        }
    }
}

TEST(Snapshot, CutShortAnywhereIsRefusedUnlessAtASeal)
{
    Timeline line;
    line.create();
    for (compression kind : {COMPRESSION_NONE, COMPRESSION_GZIP, COMPRESSION_SNAPPY}) {
        Bytes bytes = snapshot_of(line.state.get(), {kind, true, true});
        for (size_t missing = 1; missing <= bytes.size(); missing++) {
            snapshot_report report;
            error e;
            slice start = slice_of(bytes.data(), bytes.size() - missing);
            Tree loaded(snapshot_load_bytes(start, {}, &report, &e), tree_destroy);
            bool at_seal = kind == COMPRESSION_NONE && (missing == 21 || missing == 54);
            EXPECT_EQ(loaded != nullptr, at_seal) << missing;
            EXPECT_EQ(report.verdict == SNAPSHOT_WHOLE, at_seal);
        }
    }
}

// The verdict on these bytes, which must be the same on one thread and on two.
static snapshot_verdict load_both_ways(const Bytes &bytes, error *why)
{
    Rig rig;
    rig.write("/snapshot.1", bytes);
    snapshot_report reports[2];
    error errors[2];
    Tree alone(snapshot_load(rig.fs, "/snapshot.1", {}, &reports[0], &errors[0]), tree_destroy);
    rig.options.start_thread = [](const char *, void *(*run)(void *), void *context) {
        pthread_t thread;
        ASSERT(pthread_create(&thread, nullptr, run, context) == 0);
        return thread;
    };
    Tree beside(snapshot_load_pipelined(&rig.options, "/snapshot.1", &reports[1], &errors[1]),
                tree_destroy);
    EXPECT_EQ(reports[1].verdict, reports[0].verdict);
    EXPECT_GE(reports[1].offset, reports[0].offset);
    EXPECT_EQ(beside != nullptr, reports[0].verdict == SNAPSHOT_WHOLE);
    if (alone && beside) {
        EXPECT_EQ(tree_digest(beside.get()), reports[1].digest);
        EXPECT_TRUE(snapshot_of(beside.get()) == snapshot_of(alone.get()));
    } else {
        *why = errors[1];
    }
    return reports[1].verdict;
}

TEST(Snapshot, LoadsAlikeOnTwoThreads)
{
    Timeline line;
    line.next(OP_CREATE_SESSION, i32(4000));
    line.create("/parent", "");
    line.create("/parent/child", "");
    line.create(700000);
    for (int i = 0; i < 4000; i++)
        line.create(1000);
    error why;
    for (compression kind : {COMPRESSION_NONE, COMPRESSION_GZIP, COMPRESSION_SNAPPY}) {
        Bytes bytes = snapshot_of(line.state.get(), {kind, true, true});
        EXPECT_EQ(load_both_ways(bytes, &why), SNAPSHOT_WHOLE);
        for (size_t size : {size_t{0}, size_t{20}, bytes.size() / 2, bytes.size() - 1})
            EXPECT_EQ(load_both_ways(bytes.substr(0, size), &why), SNAPSHOT_UNFINISHED) << size;
    }

    Bytes bytes = snapshot_of(line.state.get());
    bytes[bytes.find("/parent/child") + 1] = 'q';
    EXPECT_EQ(load_both_ways(bytes, &why), SNAPSHOT_DAMAGED);
    EXPECT_TRUE(mentions(why, {"before its parent"}));
    // The damage comes first, though the reader has met the end before the builder says so.
    EXPECT_EQ(load_both_ways(bytes.substr(0, bytes.size() - 60), &why), SNAPSHOT_DAMAGED);
}

TEST(Snapshot, HasNoNameUntilPublishedAndLeavesNothingIfGivenUp)
{
    Rig rig;
    rig.options.format.compression = COMPRESSION_SNAPPY;
    ASSERT_TRUE(rig.start() && rig.append(10));
    struct tree_pin *pin = tree_pin(rig.line.state.get());
    snapshot_draft draft;
    bool cancel = true;
    EXPECT_EQ(snapshot_write(rig.storage, pin, &cancel, &draft, &rig.why), -1);
    EXPECT_EQ(rig.list(kSnapshots), Names{"snapshot.0.snappy"});

    EXPECT_EQ(snapshot_write(rig.storage, pin, nullptr, &draft, &rig.why), 0);
    tree_unpin(pin);
    EXPECT_EQ(rig.list(kSnapshots).front().find("paddock-draft."), 0U);
    ASSERT_TRUE(rig.restart() && rig.snapshot());
    EXPECT_EQ(rig.list(kSnapshots), (Names{"snapshot.0.snappy", "snapshot.a.snappy"}));
}

TEST(Epochs, AreCreatedFromTheLastZxidAndReadAsPeopleSaveThem)
{
    Rig rig;
    rig.options.ensemble = true;
    rig.line.start_epoch(3);
    ASSERT_TRUE(rig.start() && rig.append(1));
    rig.keeps_watermark = true;
    ASSERT_TRUE(rig.restart());
    EXPECT_EQ(rig.read(kSnapshots + "currentEpoch"), "3");
    EXPECT_EQ(rig.read(kSnapshots + "acceptedEpoch"), "3");

    rig.write(kSnapshots + "acceptedEpoch", "\xEF\xBB\xBF 12\r\n");
    ASSERT_TRUE(rig.restart());
    EXPECT_EQ(rig.started.epochs.accepted, 12);
    EXPECT_EQ(rig.started.epochs.current, 3);

    for (const char *bad : {"", "7x", "-1", "99999999999999999999"}) {
        int64_t epoch;
        rig.write(kSnapshots + "acceptedEpoch", bad);
        EXPECT_EQ(storage_read_accepted_epoch(rig.storage, &epoch, &rig.why), -1) << bad;
        EXPECT_TRUE(mentions(rig.why, {"acceptedEpoch"}));
    }
    rig.write(kSnapshots + "acceptedEpoch", "2");
    ASSERT_TRUE(rig.restart());
    EXPECT_EQ(rig.started.mark.kind, MARK_DAMAGED);
}

TEST(Purge, KeepsThreeWholeSnapshotsAndTheLogsTheyNeed)
{
    Rig rig;
    ASSERT_TRUE(rig.start());
    for (int i = 0; i < 5; i++)
        ASSERT_TRUE(rig.append(2) && rig.snapshot());
    rig.write(kSnapshots + "snapshot.8", rig.read(kSnapshots + "snapshot.8").substr(0, 200));
    rig.write(kLogs + "notes", "12345");
    EXPECT_EQ(storage_purge(rig.storage, 1, &rig.why), 3);
    EXPECT_EQ(rig.list(kSnapshots),
              (Names{"snapshot.4", "snapshot.6", "snapshot.8", "snapshot.a"}));
    EXPECT_EQ(rig.list(kLogs), (Names{"log.3", "log.5", "log.7", "log.9", "notes"}));

    storage_sizes sizes;
    ASSERT_EQ(storage_measure(rig.storage, &sizes, &rig.why), 0);
    size_t log_dir_bytes = 0;
    for (const std::string &name : rig.list(kLogs))
        log_dir_bytes += rig.read(kLogs + name).size();
    EXPECT_EQ(sizes.log_dir_bytes, (int64_t)log_dir_bytes);
    EXPECT_EQ(sizes.log_count, 4);
    EXPECT_EQ(sizes.snapshot_count, 4);
    EXPECT_EQ(sizes.newest_snapshot_zxid, 10);
    EXPECT_EQ(sizes.newest_snapshot_bytes, (int64_t)rig.read(kSnapshots + "snapshot.a").size());
}

TEST(Folders, MustNotBeMixedUpOrMissing)
{
    Rig rig;
    rig.options.create_directories = false;
    EXPECT_FALSE(rig.start());
    EXPECT_TRUE(mentions(rig.why, {"/data/version-2", "autocreate"}));
    rig.options.create_directories = true;
    ASSERT_TRUE(rig.restart() && rig.append(1));
    std::swap(rig.options.data_dir, rig.options.data_log_dir);
    EXPECT_FALSE(rig.restart());
    EXPECT_TRUE(mentions(rig.why, {kLogs + "log.1", "wrong folder"}));
}

TEST(RealFiles, HoldAHistoryAndKeepASecondServerOut)
{
    std::string top = testing::TempDir() + "paddock-storage-XXXXXX";
    ASSERT_NE(mkdtemp(top.data()), nullptr);
    std::string data = top + "/new/data/";
    std::string same = top + "/new/../new/data";
    std::string other = top + "/other";
    {
        Rig rig;
        rig.options = storage_defaults(data.c_str());
        rig.options.data_log_dir = same.c_str();
        ASSERT_TRUE(rig.start() && rig.append(3) && rig.append(1, 5 << 20) && rig.snapshot() &&
                    rig.append(1) && rig.append(200) && rig.truncate(100) && rig.append(1))
            << rig.why.text;

        storage_options second = storage_defaults(other.c_str());
        second.data_log_dir = data.c_str();
        EXPECT_EQ(storage_open(&second, &rig.why), nullptr);
        EXPECT_TRUE(mentions(rig.why, {"in use by another Paddock"}));

        rig.stop();
        std::filesystem::remove(data + "version-2/snapshot.4");
        rig.start();
        EXPECT_TRUE(rig.holds(101));
    }
    std::filesystem::remove_all(top);
}
