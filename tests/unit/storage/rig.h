// rig.h: a server's storage on the faulty disk, and a maker of transactions to put there.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

extern "C" {
#include "core/base/hash.h"
#include "core/txn/apply.h"
#include "storage/history.h"
#include "storage/logscan.h"
#include "storage/snapshot.h"
#include "storage/startup.h"
#include "storage/txnlog.h"
#include "storage/watermark.h"
#include "tests/disk/faulty_disk.h"
}

using Bytes = std::string;
using Names = std::vector<std::string>;
using Tree = std::unique_ptr<tree, decltype(&tree_destroy)>;

inline const std::string kLogs = "/logs/version-2/";
inline const std::string kSnapshots = "/data/version-2/";

inline slice view(const Bytes &bytes)
{
    return slice_of(bytes.data(), bytes.size());
}

bool long_run();
Bytes i32(int32_t value);
Bytes i64(int64_t value);
Bytes str(const Bytes &value);
Bytes log_header();
Bytes framed(const Bytes &txn);
Bytes snapshot_of(tree *t, snapshot_format format = {COMPRESSION_NONE, true, true});
testing::AssertionResult mentions(const error &e, const Names &parts);

// One line of history: the tree, and its digest after each transaction.
struct Timeline {
    Tree state{tree_create({}), tree_destroy};
    std::map<int64_t, uint64_t> digests{{0, tree_digest(state.get())}};
    std::map<int64_t, Bytes> txns;

    int64_t zxid() const;
    void start_epoch(int64_t epoch);
    // Each makes the next transaction, with its digest, and applies it.
    Bytes next(int32_t type, const Bytes &body);
    Bytes create(const Bytes &path, const Bytes &data);
    Bytes create(size_t data_bytes = 20);
    // The same history up to `zxid`, free to go another way from there.
    Timeline fork(int64_t zxid) const;
};

// The calls return false on failure, with the reason in `why`.
struct Rig {
    explicit Rig(uint64_t seed = 1);
    Rig(const Rig &) = delete;
    ~Rig();

    bool start();
    void stop();
    bool restart();
    bool append(int count, size_t data_bytes = 20);
    bool snapshot();
    bool truncate(int64_t zxid);
    bool install(Timeline received, bool set_aside = false);
    // Whether what was last loaded is the timeline's tree at `zxid`.
    testing::AssertionResult holds(int64_t zxid) const;

    Bytes read(const std::string &path) const;
    void write(const std::string &path, const Bytes &content) const;
    void remove(const std::string &path) const;
    void flip(const std::string &path, size_t offset, uint8_t mask = 0xFF) const;
    // With all that is in it. The path ends in a slash.
    void remove_folder(const std::string &folder) const;
    Names list(const std::string &folder) const;
    log_report scan(const std::string &path) const;

    faulty_disk *disk;
    struct fs *fs;
    storage_options options;
    struct storage *storage = nullptr;
    txnlog *log = nullptr;
    bool keeps_watermark = false; // as a server does; ZooKeeper and older Paddocks do not
    startup started{};
    recovery recovered{};
    history_status status = HISTORY_OK; // of the last truncation
    std::vector<int64_t> replayed;
    replay_observer observer;
    error why{};
    Timeline line;
};
