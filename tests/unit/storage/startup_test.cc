// What a server makes of lost state: the watermark, the mark and the files set aside.
#include "tests/unit/storage/rig.h"

#include <functional>

extern "C" {
#include "storage/purge.h"
}

namespace
{

using Files = std::map<std::string, Bytes>;

const std::string kWatermark = kSnapshots + WATERMARK_NAME;
const std::string kFirstAside = "paddock-aside.1.damaged/";
constexpr size_t kSlotBytes = 4096;

struct Member : Rig {
    explicit Member(uint64_t seed = 1) : Rig(seed)
    {
        options.ensemble = keeps_watermark = true;
    }

    bool join(int64_t epoch)
    {
        line.start_epoch(epoch);
        return storage_store_epoch(storage, EPOCH_ACCEPTED, epoch, &why) == 0 &&
               storage_store_epoch(storage, EPOCH_CURRENT, epoch, &why) == 0;
    }

    bool raise()
    {
        return watermark_raise(storage, &why) == 0;
    }

    // Leaves snapshot.0, snapshot.100000002 and logs that end at 1:2, 1:5 and 2:4.
    void live()
    {
        ASSERT_TRUE(start() && storage_clear_mark(storage, &why) == 0 && join(1) && append(2) &&
                    snapshot() && append(3) && raise() && restart() && join(2) && append(4, 300) &&
                    raise())
            << why.text;
        stop();
    }

    bool refill(int64_t epoch)
    {
        return storage_store_epoch(storage, EPOCH_ACCEPTED, epoch, &why) == 0 &&
               install(line.fork(line.zxid())) && join(epoch) &&
               storage_clear_mark(storage, &why) == 0;
    }

    // The logs and snapshots in both folders, or in their subfolders of this name.
    Files history(const std::string &subfolder = "") const
    {
        Files files;
        for (const std::string &folder : {kLogs + subfolder, kSnapshots + subfolder})
            for (const std::string &name : list(folder))
                if (name.starts_with("log.") || name.starts_with("snapshot."))
                    files[name] = read(folder + name);
        return files;
    }

    void remove_all(const std::string &folder, const std::string &prefix) const
    {
        for (const std::string &name : list(folder))
            if (name.starts_with(prefix))
                remove(folder + name);
    }

    // Removes the folder, and returns all that was in it.
    Files take_folder(const std::string &folder) const
    {
        Files files;
        for (const std::string &name : list(folder))
            files[name] = read(folder + name);
        remove_folder(folder);
        return files;
    }

    void put_files(const std::string &folder, const Files &files) const
    {
        for (const auto &[name, content] : files)
            write(folder + name, content);
    }

    void zero(const std::string &path, size_t offset, size_t bytes) const
    {
        write(path, read(path).replace(offset, bytes, bytes, '\0'));
    }

    void damage_last_record() const
    {
        flip(kLogs + "log.200000001", scan(kLogs + "log.200000001").end_offset - 5);
    }

    // So that a power cut does not undo what a test has laid down.
    void settle() const
    {
        for (const std::string &folder : {kLogs, kSnapshots}) {
            for (const std::string &name : list(folder)) {
                if (name.starts_with("paddock-aside."))
                    continue;
                int fd = fs->open(fs, (folder + name).c_str(), FS_READ);
                fs->sync(fs, fd);
                fs->close(fs, fd);
            }
            fs->sync_directory(fs, folder.substr(0, folder.size() - 1).c_str());
        }
    }

    testing::AssertionResult starts_as(mark_kind kind)
    {
        if (!restart())
            return testing::AssertionFailure() << why.text;
        if (started.mark.kind != kind)
            return testing::AssertionFailure()
                   << "the mark is " << started.mark.kind << ": " << started.mark_reason.text;
        return testing::AssertionSuccess();
    }

    aside_sizes aside()
    {
        aside_sizes sizes;
        EXPECT_EQ(storage_measure_aside(storage, &sizes, &why), 0);
        return sizes;
    }
};

struct Startup : testing::Test, Member {
};

struct Damage {
    const char *reason;
    std::function<void(Member &)> inflict;
};

const Damage kHistoryDamage[] = {
    {"log.200000001 is damaged at offset", [](Member &m) { m.damage_last_record(); }},
    {"log.200000001 is damaged at offset",
     [](Member &m) { m.zero(kLogs + "log.200000001", 512, 512); }},
    {"log.200000001 cannot be replayed", [](Member &m) { m.flip(kLogs + "log.200000001", 60); }},
    {"reached 0x200000004", [](Member &m) { m.remove(kLogs + "log.200000001"); }},
    {"missing between", [](Member &m) { m.remove(kLogs + "log.100000003"); }},
    {"missing between",
     [](Member &m) {
         size_t last = framed(m.line.txns[zxid_make(1, 5)]).size();
         m.zero(kLogs + "log.100000003", m.scan(kLogs + "log.100000003").end_offset - last, last);
         m.options.format.digest = false;
     }},
    {"dataLogDir was replaced", [](Member &m) { m.remove_folder(kLogs); }},
    {"no snapshot", [](Member &m) { m.remove_all(kSnapshots, "snapshot."); }},
    {"snapshot.100000002 is damaged",
     [](Member &m) {
         m.remove(kSnapshots + "snapshot.0");
         m.flip(kSnapshots + "snapshot.100000002", 60);
     }},
    {"paddock-watermark is damaged",
     [](Member &m) {
         m.flip(kWatermark, 20);
         m.flip(kWatermark, kSlotBytes + 20);
     }},
};

const Damage kMemberDamage[] = {
    {"dataDir was replaced", [](Member &m) { m.remove_folder(kSnapshots); }},
    {"paddock-watermark is missing", [](Member &m) { m.remove(kWatermark); }},
    {"acceptedEpoch is missing", [](Member &m) { m.remove(kSnapshots + "acceptedEpoch"); }},
    {"currentEpoch is missing", [](Member &m) { m.remove(kSnapshots + "currentEpoch"); }},
    {"acceptedEpoch does not hold", [](Member &m) { m.write(kSnapshots + "acceptedEpoch", ""); }},
    {"currentEpoch holds 1", [](Member &m) { m.write(kSnapshots + "currentEpoch", "1"); }},
    {"currentEpoch does not hold", [](Member &m) { m.write(kSnapshots + "currentEpoch", "3"); }},
    {"acceptedEpoch holds 1",
     [](Member &m) {
         m.write(kSnapshots + "acceptedEpoch", "1");
         m.write(kSnapshots + "currentEpoch", "1");
     }},
};

void expect_set_aside(const Member &m, const Files &files)
{
    EXPECT_EQ(m.recovered.last_zxid, 0);
    EXPECT_EQ(m.started.epochs.accepted, 2);
    EXPECT_EQ(m.started.epochs.current, 0);
    EXPECT_EQ(m.history(), Files{});
    EXPECT_TRUE(m.history(kFirstAside) == files);
}

void expect_healing(const Damage &damage)
{
    SCOPED_TRACE(damage.reason);
    Member m;
    m.live();
    damage.inflict(m);
    Files files = m.history();
    for (int start = 0; start < 2; start++) {
        ASSERT_TRUE(m.starts_as(MARK_DAMAGED));
        EXPECT_TRUE(mentions(m.started.mark_reason, {damage.reason}));
        EXPECT_EQ(m.started.refills, 1);
        expect_set_aside(m, files);
    }
    ASSERT_TRUE(m.refill(3));
    EXPECT_TRUE(m.starts_as(MARK_NONE));
    EXPECT_TRUE(m.holds(zxid_make(2, 4)));
}

TEST(Loss, AMemberIsMarkedAndKeepsItsFilesAside)
{
    for (const Damage &damage : kHistoryDamage)
        expect_healing(damage);
    for (const Damage &damage : kMemberDamage)
        expect_healing(damage);
}

TEST(Loss, AStandaloneServerRefusesAndChangesNothing)
{
    for (const Damage &damage : kHistoryDamage) {
        Member m;
        m.options.ensemble = false;
        m.live();
        damage.inflict(m);
        Files files = m.history();
        EXPECT_FALSE(m.start());
        EXPECT_TRUE(mentions(m.why, {damage.reason}));
        EXPECT_TRUE(m.history() == files);
    }
}

TEST_F(Startup, AStandaloneServerStartsOnWhatIsLeftOnceItsWatermarkIsRemoved)
{
    options.ensemble = false;
    live();
    damage_last_record();
    EXPECT_FALSE(start());
    EXPECT_TRUE(mentions(why, {"backup", "remove " + kWatermark}));
    remove(kWatermark);
    EXPECT_TRUE(starts_as(MARK_NONE) && starts_as(MARK_NONE));
    EXPECT_TRUE(holds(zxid_make(2, 3)));
}

TEST_F(Startup, AStandaloneServerCanBecomeAMember)
{
    options.ensemble = false;
    ASSERT_TRUE(start() && append(3) && raise());
    options.ensemble = true;
    EXPECT_TRUE(starts_as(MARK_NONE) && holds(3));
}

TEST_F(Startup, TheMarkSaysHowFarTheFilesReached)
{
    live();
    flip(kLogs + "log.200000001", 60);
    ASSERT_TRUE(starts_as(MARK_DAMAGED));
    EXPECT_EQ(started.mark.held_zxid, zxid_make(2, 4));
    EXPECT_EQ(aside().damaged_count, 1);
    EXPECT_GT(aside().bytes, 1200);
    EXPECT_EQ(aside().newest_folder + std::string("/"), kSnapshots + kFirstAside);
}

TEST_F(Startup, ATailAboveTheWatermarkIsTorn)
{
    live();
    ASSERT_TRUE(start() && append(2));
    stop();
    flip(kLogs + "log.200000005", scan(kLogs + "log.200000005").end_offset - 5);
    EXPECT_TRUE(starts_as(MARK_NONE) && holds(zxid_make(2, 5)));
}

TEST_F(Startup, OneBadSlotIsNoLoss)
{
    live();
    for (size_t slot : {0, 1}) {
        stop();
        flip(kWatermark, slot * kSlotBytes + 20);
        EXPECT_TRUE(starts_as(MARK_NONE));
    }
}

TEST_F(Startup, SeesAReplacedLogFolderBehindASnapshotButNotLogsThatWereMoved)
{
    live();
    remove(kLogs + LOG_TAG_NAME);
    ASSERT_TRUE(starts_as(MARK_NONE) && snapshot());
    stop();
    remove_folder(kLogs);
    EXPECT_TRUE(starts_as(MARK_DAMAGED));
}

TEST_F(Startup, SeesADataFolderPutBackFromBeforeAPromise)
{
    live();
    Bytes old = read(kWatermark);
    ASSERT_TRUE(start() && storage_store_epoch(storage, EPOCH_ACCEPTED, 7, &why) == 0 && raise());
    stop();
    write(kWatermark, old);
    write(kSnapshots + "acceptedEpoch", "2");
    EXPECT_TRUE(starts_as(MARK_DAMAGED));
    EXPECT_EQ(started.epochs.accepted, 7);
}

TEST_F(Startup, AFlippedBitInCurrentEpochIsNotAnotherServersWork)
{
    live();
    ASSERT_TRUE(start() && storage_store_epoch(storage, EPOCH_ACCEPTED, 3, &why) == 0);
    for (int start = 0; start < 2; start++) {
        stop();
        write(kSnapshots + "currentEpoch", "3");
        EXPECT_TRUE(starts_as(MARK_DAMAGED));
        EXPECT_EQ(started.epochs.current, 0);
    }
}

TEST_F(Startup, WithoutForceSyncTheWatermarkClaimsOnlyWhatWasSynced)
{
    options.force_sync = false;
    live();
    file_state state;
    watermark found;
    ASSERT_EQ(watermark_read(fs, kWatermark.c_str(), &state, &found, &why), 0);
    EXPECT_EQ(found.zxid, zxid_make(1, 5));
}

TEST_F(Startup, IgnoresTheWatermarkWhereAnotherServerHasCutTheHistory)
{
    live();
    keeps_watermark = false;
    ASSERT_TRUE(start() && truncate(zxid_make(2, 1)) && join(3));
    keeps_watermark = true;
    EXPECT_TRUE(starts_as(MARK_NONE) && holds(zxid_make(2, 1)));
    EXPECT_TRUE(recovered.other_server_ran);
    EXPECT_TRUE(starts_as(MARK_NONE));
    EXPECT_FALSE(recovered.other_server_ran);
}

TEST(Mark, GoesWhereAnotherServerHasFilledTheFolderInALaterEpoch)
{
    for (int64_t epoch : {2, 3}) {
        Member m;
        m.live();
        m.damage_last_record();
        ASSERT_TRUE(m.starts_as(MARK_DAMAGED));
        m.keeps_watermark = false;
        ASSERT_TRUE(m.restart() && m.install(m.line.fork(m.line.zxid())) && m.join(epoch));
        m.keeps_watermark = true;
        EXPECT_TRUE(m.starts_as(epoch > 2 ? MARK_NONE : MARK_DAMAGED));
    }
}

TEST_F(Startup, StaysMarkedWhenItsOldFilesAreCopiedBack)
{
    live();
    damage_last_record();
    ASSERT_TRUE(starts_as(MARK_DAMAGED));
    stop();
    for (const std::string &folder : {kLogs, kSnapshots})
        for (const std::string &name : list(folder + kFirstAside))
            write(folder + name, read(folder + kFirstAside + name));
    EXPECT_TRUE(starts_as(MARK_DAMAGED) && starts_as(MARK_DAMAGED));
    EXPECT_EQ(started.mark.held_zxid, zxid_make(2, 4));
}

TEST_F(Startup, IsWholeAgainWhenItsLogFolderComesBack)
{
    live();
    Files whole = history();
    Files unmounted;
    for (int round = 0; round < 5; round++) {
        Files logs = take_folder(kLogs);
        put_files(kLogs, unmounted);
        ASSERT_TRUE(starts_as(MARK_DAMAGED) && starts_as(MARK_DAMAGED));
        stop();
        unmounted = take_folder(kLogs);
        put_files(kLogs, logs);
        ASSERT_TRUE(starts_as(MARK_NONE) && holds(zxid_make(2, 4)));
        EXPECT_EQ(started.epochs.current, 2);
        EXPECT_EQ(aside().count, 0);
        stop();
        EXPECT_TRUE(history() == whole);
    }
}

TEST(Mark, StaysIfTheLogFolderComesBackShortOrAfterARefillHasBegun)
{
    for (bool is_short : {false, true}) {
        Member m;
        m.live();
        if (is_short)
            m.damage_last_record();
        Files logs = m.take_folder(kLogs);
        ASSERT_TRUE(m.starts_as(MARK_DAMAGED));
        ASSERT_TRUE(is_short || m.install(m.line.fork(zxid_make(2, 1))));
        m.stop();
        m.remove_folder(kLogs);
        m.put_files(kLogs, logs);
        EXPECT_TRUE(m.starts_as(MARK_DAMAGED) && m.holds(0));
    }
}

TEST(Sweep, AMemberWhoseLogFolderComesBackIsWholeOrMarked)
{
    for (uint64_t call = 0, struck = true; struck && !HasFailure(); call++) {
        Member m(call);
        m.live();
        Files logs = m.take_folder(kLogs);
        ASSERT_TRUE(m.starts_as(MARK_DAMAGED));
        m.stop();
        m.remove_folder(kLogs);
        m.put_files(kLogs, logs);
        m.fs->sync_directory(m.fs, "/logs");
        m.settle();
        faulty_disk_plan(m.disk, DISK_STOPS, call);
        m.start();
        m.stop();
        struck = faulty_disk_struck(m.disk);
        faulty_disk_power_cut(m.disk);
        ASSERT_TRUE(m.start()) << m.why.text;
        EXPECT_EQ(m.started.epochs.accepted, 2);
        if (!struck || m.started.mark.kind != MARK_DAMAGED) {
            EXPECT_EQ(m.started.mark.kind, MARK_NONE) << call;
            EXPECT_TRUE(m.holds(zxid_make(2, 4))) << call;
        }
    }
}

TEST_F(Startup, WhatAnotherServerHasWrittenSinceIsSparedByTheDefaultPurge)
{
    ASSERT_TRUE(start() && storage_note_inherited(storage, &why) == 0);
    stop();
    live();
    keeps_watermark = false;
    ASSERT_TRUE(start() && join(3) && append(2) && snapshot());
    keeps_watermark = true;
    int64_t spared_zxid;
    ASSERT_TRUE(starts_as(MARK_NONE) && storage_note_inherited(storage, &why) == 0);
    ASSERT_EQ(storage_inherited_zxid(storage, &spared_zxid, &why), 0);
    EXPECT_EQ(spared_zxid, zxid_make(3, 2));
}

TEST_F(Startup, ARaiseAfterACutClaimsNothingThatIsGone)
{
    live();
    ASSERT_TRUE(start() && append(2));
    txnlog_reset(log, zxid_make(2, 0));
    ASSERT_EQ(history_truncate(storage, zxid_make(2, 0), nullptr, nullptr, &why), HISTORY_OK);
    ASSERT_TRUE(raise());
    EXPECT_TRUE(starts_as(MARK_NONE) && holds(zxid_make(1, 5)));
}

TEST_F(Startup, AMemberWithNoHistoryIsBlankUntilItFounds)
{
    EXPECT_TRUE(starts_as(MARK_BLANK) && starts_as(MARK_BLANK));
    EXPECT_EQ(history(), Files{});
    ASSERT_EQ(storage_clear_mark(storage, &why), 0);
    EXPECT_TRUE(starts_as(MARK_NONE) && holds(0));
}

TEST(Mark, AnEmptyHistoryIsBlankOnlyWithoutAnEpoch)
{
    struct {
        bool has_snapshot;
        const char *accepted, *current;
        mark_kind kind;
    } cases[] = {{true, "0", "0", MARK_BLANK},
                 {true, "4", "4", MARK_NONE},
                 {true, "4", nullptr, MARK_NONE},
                 {false, "4", nullptr, MARK_BLANK},
                 {false, "4", "4", MARK_BLANK}};
    for (auto c : cases) {
        Member m;
        if (c.has_snapshot)
            m.write(kSnapshots + "snapshot.0", snapshot_of(m.line.state.get()));
        m.write(kSnapshots + "acceptedEpoch", c.accepted);
        if (c.current != nullptr)
            m.write(kSnapshots + "currentEpoch", c.current);
        EXPECT_TRUE(m.starts_as(c.kind) && m.starts_as(c.kind));
        EXPECT_EQ(std::to_string(m.started.epochs.accepted), c.accepted);
        EXPECT_TRUE(c.kind == MARK_NONE || m.started.epochs.current == 0);
    }
}

TEST(Mark, InitializeMakesAFounderOnce)
{
    for (std::string folder : {"/data/", "/logs/"}) {
        Member m;
        ASSERT_TRUE(m.starts_as(MARK_BLANK));
        m.write(folder + "initialize", "");
        EXPECT_TRUE(m.starts_as(MARK_NONE) && m.starts_as(MARK_NONE));
        EXPECT_EQ(m.list(folder), Names{"version-2"});
    }
}

TEST_F(Startup, FilesGivenToABlankMemberCountOnlyWithInitialize)
{
    ASSERT_TRUE(starts_as(MARK_BLANK));
    write(kSnapshots + "snapshot.0", snapshot_of(line.state.get()));
    write(kLogs + "log.1", log_header() + framed(line.create()));
    EXPECT_TRUE(starts_as(MARK_BLANK));
    write("/logs/initialize", "");
    EXPECT_TRUE(starts_as(MARK_NONE) && holds(1));
}

TEST_F(Startup, ADamagedMemberIsBlankOnceItsFilesAreTakenAway)
{
    live();
    damage_last_record();
    write("/logs/initialize", "");
    ASSERT_TRUE(starts_as(MARK_DAMAGED));
    remove_folder(kSnapshots + kFirstAside);
    ASSERT_TRUE(starts_as(MARK_DAMAGED));
    remove_folder(kLogs + kFirstAside);
    EXPECT_TRUE(starts_as(MARK_BLANK));
}

TEST_F(Startup, StaysMarkedThroughARefillThatIsNotFinished)
{
    live();
    damage_last_record();
    ASSERT_TRUE(starts_as(MARK_DAMAGED) && install(line.fork(line.zxid())) && join(3));
    EXPECT_TRUE(starts_as(MARK_DAMAGED) && holds(zxid_make(2, 4)));
}

TEST_F(Startup, AMarkedMemberThatLosesItsRefillForgetsThatEpochToo)
{
    live();
    remove_folder(kSnapshots);
    remove_folder(kLogs);
    ASSERT_TRUE(starts_as(MARK_BLANK) && install(line.fork(line.zxid())) && join(3) && raise());
    stop();
    remove_folder(kSnapshots);
    EXPECT_TRUE(starts_as(MARK_BLANK));
    EXPECT_EQ(started.epochs.accepted, 3);
    EXPECT_EQ(started.epochs.current, 0);
}

TEST_F(Startup, RefusesAFolderThatItCannotWrite)
{
    live();
    static auto open = fs->open;
    fs->open = [](struct fs *self, const char *path, fs_mode mode) {
        return mode == FS_CREATE && std::string(path).starts_with(kLogs) ? -EACCES
                                                                         : open(self, path, mode);
    };
    EXPECT_EQ(storage_open(&options, &why), nullptr);
    EXPECT_TRUE(mentions(why, {"/logs/version-2", "Permission denied"}));
}

TEST_F(Startup, DoesNotServeFromAnOldSnapshotBehindFuzzyOnes)
{
    write(kSnapshots + "snapshot.0", snapshot_of(line.state.get()));
    line.start_epoch(1);
    for (int i = 0; i < 4; i++)
        line.create();
    Bytes fuzzy = snapshot_of(line.state.get());
    for (std::string name : {"snapshot.100000002", "unusable-snapshot.100000002"}) {
        Member m;
        m.write(kSnapshots + "snapshot.0", read(kSnapshots + "snapshot.0"));
        m.write(kSnapshots + name, fuzzy);
        m.write(kSnapshots + "acceptedEpoch", "1");
        m.write(kSnapshots + "currentEpoch", "1");
        ASSERT_TRUE(m.starts_as(MARK_DAMAGED) && m.starts_as(MARK_DAMAGED));
        EXPECT_TRUE(mentions(m.started.mark_reason, {name, "paddock restore --allow-fuzzy"}));
        EXPECT_EQ(m.read(kSnapshots + kFirstAside + name), fuzzy);
    }
}

TEST_F(Startup, PassesTheUnfinishedSnapshotsThatACrashOfZooKeeperLeaves)
{
    keeps_watermark = false;
    ASSERT_TRUE(start() && join(1) && append(3));
    Bytes unfinished = snapshot_of(line.state.get()).substr(0, 150);
    write(kSnapshots + "snapshot.100000002", unfinished);
    write(kSnapshots + "acceptedEpoch", "2");
    write(kSnapshots + "snapshot.200000000", unfinished);
    keeps_watermark = true;
    EXPECT_TRUE(starts_as(MARK_NONE) && starts_as(MARK_NONE) && holds(zxid_make(1, 3)));
}

TEST_F(Startup, SetsNothingAsideForAWrongSettingOrADigest)
{
    write(kLogs + "log.1", log_header() + framed(line.create()));
    EXPECT_FALSE(start());
    EXPECT_TRUE(mentions(why, {"snapshot.trust.empty"}));
    options.trust_empty = true;
    ASSERT_TRUE(starts_as(MARK_NONE));

    Bytes wrong = line.create();
    wrong.back() ^= 1;
    write(kLogs + "log.2", log_header() + framed(wrong));
    EXPECT_FALSE(restart());
    EXPECT_TRUE(mentions(why, {"diverged"}));
    write(kSnapshots + "paddock-diverged", "");
    remove(kLogs + "log.1");
    EXPECT_FALSE(restart());
    EXPECT_TRUE(mentions(why, {"diverged"}));
    EXPECT_EQ(aside().count, 0);
}

TEST_F(Startup, CapsRefillsAndWhatStaysAside)
{
    live();
    int64_t epoch = 3;
    auto heals = [&] {
        write(kSnapshots + "acceptedEpoch", "");
        return starts_as(MARK_DAMAGED) && refill(epoch++) && append(1);
    };
    ASSERT_TRUE(heals() && heals() && heals());
    EXPECT_EQ(aside().damaged_count, 2);
    EXPECT_FALSE(heals());
    EXPECT_TRUE(mentions(why, {"3 refills", "disk under /data", "acceptedEpoch"}));
    EXPECT_NE(history(), Files{});

    options.now_ms += 25 * 3600 * 1000;
    ASSERT_TRUE(heals() && heals() && heals());
    EXPECT_FALSE(heals());
    for (const std::string &folder : {kLogs, kSnapshots})
        for (const std::string &name : list(folder))
            if (name.ends_with(".damaged"))
                remove_folder(folder + name + "/");
    EXPECT_TRUE(heals());
}

TEST_F(Startup, NeverDeletesWhatAnUnclearedMarkSetAside)
{
    live();
    damage_last_record();
    Files files = history();
    for (int i = 0; i < 2; i++) {
        ASSERT_TRUE(starts_as(MARK_DAMAGED) && install(line.fork(line.zxid())));
        flip(kSnapshots + "snapshot.200000004", 60);
    }
    ASSERT_TRUE(starts_as(MARK_DAMAGED));
    EXPECT_EQ(aside().damaged_count, 3);
    EXPECT_TRUE(history(kFirstAside) == files);
}

TEST_F(Startup, KeepsWhatATruncationCutsOffWithinACap)
{
    live();
    Bytes cut = framed(line.txns[zxid_make(2, 3)]) + framed(line.txns[zxid_make(2, 4)]);
    ASSERT_TRUE(start() && snapshot() && truncate(zxid_make(2, 2)));
    Files kept = history("paddock-aside.1.truncated/");
    EXPECT_EQ(kept.at("log.200000003"), log_header() + cut);
    EXPECT_TRUE(kept.contains("snapshot.200000004"));
    for (int i = 0; i < 10; i++)
        ASSERT_TRUE(append(1) && truncate(zxid_make(2, 2)));
    EXPECT_EQ(aside().count, 8);
}

TEST(Install, KeepsAHistoryThatReachesFurtherOrWhenAsked)
{
    for (bool asked : {false, true}) {
        Member m;
        m.live();
        ASSERT_TRUE(m.start() && m.snapshot());
        Timeline whole = m.line.fork(m.line.zxid());
        ASSERT_TRUE(m.install(m.line.fork(asked ? whole.zxid() : zxid_make(1, 4)), asked));
        EXPECT_TRUE(m.starts_as(MARK_NONE));

        Member other;
        for (const auto &[name, content] : m.history("paddock-aside.1.replaced/"))
            other.write((name.starts_with("log.") ? kLogs : kSnapshots) + name, content);
        other.line = std::move(whole);
        other.remove(kSnapshots + "snapshot.200000004");
        EXPECT_TRUE(other.starts_as(MARK_NONE) && other.holds(zxid_make(2, 4)));
    }
}

// One fault at each call in turn of a damaged member's start and refill.
void sweep_healing(disk_fault fault, uint64_t seed)
{
    const Damage &damage = seed % 2 == 0 ? kHistoryDamage[seed / 2 % std::size(kHistoryDamage)]
                                         : kMemberDamage[seed / 2 % std::size(kMemberDamage)];
    for (uint64_t call = 0, struck = true; struck && !testing::Test::HasFailure(); call++) {
        SCOPED_TRACE(damage.reason + (", call " + std::to_string(call)));
        Member m(seed * 1000 + call);
        m.live();
        damage.inflict(m);
        m.settle();
        Files files = m.history();
        faulty_disk_plan(m.disk, fault, call);
        bool is_refilled = m.start() && m.refill(3);
        m.stop();
        struck = faulty_disk_struck(m.disk);
        ASSERT_TRUE(is_refilled || struck) << m.why.text;
        if (call % 2 == 0) {
            faulty_disk_kill(m.disk);
            faulty_disk_plan(m.disk, DISK_STOPS, hash_number(call) % 150);
            m.start();
            m.stop();
        }
        faulty_disk_power_cut(m.disk);

        ASSERT_TRUE(m.start()) << m.why.text;
        EXPECT_TRUE(m.history(kFirstAside) == files);
        EXPECT_GE(m.started.epochs.accepted, 2);
        if (is_refilled || m.started.mark.kind != MARK_DAMAGED) {
            EXPECT_EQ(m.started.mark.kind, MARK_NONE);
            EXPECT_EQ(m.started.epochs.current, 3);
            EXPECT_TRUE(m.holds(zxid_make(2, 4)));
        }
    }
}

TEST(Sweep, ADamagedMemberStaysMarkedUntilItIsRefilledAndLosesNoFile)
{
    for (uint64_t seed = 0; seed < (long_run() ? 100U : 3U); seed++)
        for (disk_fault fault : {DISK_STOPS, DISK_IO_ERROR})
            sweep_healing(fault, seed);
}

} // namespace
