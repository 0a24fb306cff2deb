#include "tests/unit/storage/three_logs.h"

#include <functional>

extern "C" {
#include "storage/purge.h"
#include "storage/subtree/read.h"
}

namespace
{

struct Subtree : ThreeLogs {
    void take(const subtree_record &record)
    {
        if (record.type == SUBTREE_RESTART)
            nodes = 0, changes.clear();
        nodes += record.type == SUBTREE_NODE;
        sequences += record.type == SUBTREE_SEQUENCE;
        if (record.type == SUBTREE_CHANGE)
            changes.push_back(record.to.zxid);
        if (record.type == SUBTREE_GAP)
            gaps.emplace_back(record.from.zxid, record.to.zxid);
        if (record.type == SUBTREE_FAILURE)
            error_set(&why, "%.*s", SLICE_ARGS(record.text));
        last = record;
    }

    subtree_query query(int64_t at, int64_t committed = -1)
    {
        nodes = sequences = 0;
        changes.clear();
        gaps.clear();
        auto sink = [](void *context, slice records) {
            auto *self = static_cast<Subtree *>(context);
            for (reader r = reader_of(records); r.left_bytes > 0;) {
                subtree_record record;
                EXPECT_TRUE(subtree_record_decode(reader_slice(&r), &record));
                self->take(record);
            }
            return self->after_batch();
        };
        return {slice_text("/"), {at, -1}, {committed, -1}, later_sequences, sink, this};
    }

    subtree_record_type state(int64_t at, int64_t committed = -1)
    {
        subtree_query q = query(at, committed);
        subtree_read_state(storage, &q);
        return last.type;
    }

    subtree_record_type list_changes(int64_t committed = -1)
    {
        subtree_query q = query(-1, committed);
        subtree_read_changes(storage, &q);
        return last.type;
    }

    using Zxids = std::vector<int64_t>;
    using Gaps = std::vector<std::pair<int64_t, int64_t>>;
    std::function<bool()> after_batch = [] { return true; };
    bool later_sequences = false;
    int nodes = 0;
    int sequences = 0;
    Zxids changes;
    Gaps gaps;
    subtree_record last{};
};

TEST_F(Subtree, AStateIsTheNewestSnapshotBeforeItAndTheChangesSince)
{
    ASSERT_EQ(state(Z(1, 7)), SUBTREE_END);
    EXPECT_EQ(nodes, 1 + 5);
    EXPECT_EQ(changes, (Zxids{Z(1, 6), Z(1, 7)}));
    EXPECT_EQ(last.to.zxid, Z(1, 7));
    EXPECT_EQ(sequences, 2);

    later_sequences = true;
    ASSERT_EQ(state(Z(1, 7)), SUBTREE_END);
    EXPECT_EQ(changes, (Zxids{Z(1, 6), Z(1, 7)}));
    EXPECT_EQ(sequences, 10);
}

TEST_F(Subtree, TheStartOfAnEpochIsAZxidButWhatItSkipsIsNot)
{
    ASSERT_EQ(state(Z(2, 0)), SUBTREE_END);
    EXPECT_EQ(last.to.zxid, Z(1, 10));
    EXPECT_EQ(state(Z(1, 11)), SUBTREE_FAILURE);
    EXPECT_TRUE(mentions(why, {"0x10000000b", "0x10000000a"}));
}

TEST_F(Subtree, NothingUncommittedIsSent)
{
    ASSERT_EQ(list_changes(Z(2, 3)), SUBTREE_END);
    EXPECT_EQ(changes.size(), 13U);
    EXPECT_EQ(changes.back(), Z(2, 3));
    ASSERT_EQ(list_changes(Z(2, 0)), SUBTREE_END);
    EXPECT_EQ(changes.back(), Z(1, 10));
    ASSERT_EQ(state(Z(2, 4), Z(2, 3)), SUBTREE_NOT_KEPT);
    EXPECT_EQ(last.to.zxid, Z(2, 3));
    EXPECT_EQ(list_changes(Z(2, 6)), SUBTREE_FAILURE);
}

// As ZooKeeper leaves its files when a leader sends it a whole tree.
TEST_F(Subtree, ASnapshotShowsTheGapThatANewEpochHides)
{
    remove(kLogs + "log.100000006");
    ASSERT_EQ(state(Z(1, 7)), SUBTREE_IN_GAP);
    EXPECT_EQ(last.from.zxid, Z(1, 5));
    EXPECT_EQ(last.to.zxid, Z(2, 1));
    EXPECT_EQ(state(Z(1, 5)), SUBTREE_END);
    EXPECT_EQ(state(Z(2, 2)), SUBTREE_END);
    ASSERT_EQ(list_changes(), SUBTREE_END);
    EXPECT_EQ(gaps, (Gaps{{Z(1, 5), Z(2, 1)}}));
    EXPECT_EQ(changes.size(), 10U);
}

TEST_F(Subtree, APurgeAfterInheritedFilesLeavesAGapThoughAnEpochStartsThere)
{
    ASSERT_EQ(storage_note_inherited(storage, &why), 0);
    for (int64_t epoch : {3, 4}) {
        txnlog_roll(log);
        line.start_epoch(epoch);
        ASSERT_TRUE(append(3));
    }
    // As when a snapshot is taken with no roll, so that its log reaches back before it.
    write(kSnapshots + "snapshot.400000002", snapshot_of(line.fork(Z(4, 2)).state.get()));
    ASSERT_TRUE(snapshot() && append(1) && snapshot());
    ASSERT_EQ(state(Z(3, 2)), SUBTREE_END);

    const purge_rules rules = {.keep_bytes = 0, .spares_inherited = true};
    purge_report report;
    ASSERT_EQ(purge_files(storage, &rules, &report, &why), 0);
    ASSERT_EQ(report.removed_files, 1);
    ASSERT_EQ(storage_forget_inherited(storage, &why), 0);
    EXPECT_EQ(state(Z(2, 5)), SUBTREE_END);
    EXPECT_EQ(state(Z(4, 1)), SUBTREE_IN_GAP);
    EXPECT_EQ(state(Z(4, 3)), SUBTREE_END);
    ASSERT_EQ(list_changes(), SUBTREE_END);
    EXPECT_EQ(gaps, (Gaps{{Z(2, 5), Z(4, 1)}}));
}

TEST_F(Subtree, DamageAtTheEndOfAnEpochIsAGap)
{
    remove(kSnapshots + "snapshot.10000000a");
    ASSERT_EQ(state(Z(2, 2)), SUBTREE_END);
    flip(kLogs + "log.100000006", scan(kLogs + "log.100000006").end_offset - 5);
    EXPECT_EQ(state(Z(2, 2)), SUBTREE_IN_GAP);
    EXPECT_EQ(state(Z(1, 9)), SUBTREE_END);
}

TEST_F(Subtree, TheNewestLogMayBeTornButNotDamaged)
{
    const std::string newest = kLogs + "log.200000001";
    flip(newest, scan(newest).end_offset - 5);
    ASSERT_EQ(state(-1), SUBTREE_END);
    EXPECT_EQ(last.to.zxid, Z(2, 4));
    flip(newest, 40);
    EXPECT_EQ(state(-1), SUBTREE_FAILURE);
    EXPECT_TRUE(mentions(why, {newest, "damaged"}));
}

TEST_F(Subtree, AFuzzySnapshotServesOnlyFromItsReachOn)
{
    const std::string fuzzy = kSnapshots + "snapshot.100000005";
    write(fuzzy, snapshot_of(line.fork(Z(1, 8)).state.get()));
    ASSERT_EQ(state(Z(1, 7)), SUBTREE_END);
    EXPECT_EQ(nodes, 1);
    ASSERT_EQ(state(Z(1, 8)), SUBTREE_END);
    EXPECT_EQ(nodes, 1 + 8);
    EXPECT_EQ(changes, (Zxids{Z(1, 6), Z(1, 7), Z(1, 8)}));

    remove(kSnapshots + "snapshot.0");
    ASSERT_EQ(state(Z(1, 7)), SUBTREE_NOT_KEPT);
    EXPECT_EQ(last.from.zxid, Z(1, 8));
    EXPECT_EQ(last.to.zxid, Z(2, 5));

    write(fuzzy, snapshot_of(line.fork(Z(1, 8)).state.get(), {COMPRESSION_GZIP, false, false}));
    for (bool allowed : {false, true}) {
        subtree_query q = query(-1);
        subtree_read_snapshot(fs, fuzzy.c_str(), {}, allowed, &q);
        EXPECT_EQ(last.type, allowed ? SUBTREE_END : SUBTREE_FAILURE);
    }
    EXPECT_EQ(last.to.zxid, -1);
}

TEST_F(Subtree, APurgeMeanwhileLeavesNoHole)
{
    // One transaction that fills a batch, and so lets the sink run in mid-search.
    ASSERT_TRUE(snapshot() && append(1, 300 << 10) && snapshot() && append(1) && snapshot());
    remove(kSnapshots + "snapshot.200000006");
    remove(kSnapshots + "snapshot.200000007");
    ASSERT_TRUE(append(1));
    int batches = 0;
    after_batch = [&] {
        if (batches++ == 0) {
            write(kSnapshots + "snapshot.200000007", snapshot_of(line.fork(Z(2, 7)).state.get()));
            remove(kSnapshots + "snapshot.200000005");
            remove(kLogs + "log.200000007");
        }
        return true;
    };
    ASSERT_EQ(state(Z(2, 8)), SUBTREE_END);
    EXPECT_EQ(nodes, 1 + 17);
    EXPECT_EQ(changes, Zxids{Z(2, 8)});
}

TEST_F(Subtree, ReadingEndsWhenTheSinkHasGone)
{
    ASSERT_TRUE(append(3, 300 << 10));
    after_batch = [] { return false; };
    state(-1);
    EXPECT_EQ(changes.back(), Z(2, 6));
}

} // namespace
