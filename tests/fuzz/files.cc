// Logs and snapshots. The first byte says whether the target puts the checksums in.
#include "tests/fuzz/fuzz.h"

extern "C" {
#include "core/base/hash.h"
#include "storage/history.h"
#include "storage/snapshot.h"
#include "tests/disk/faulty_disk.h"
}

enum {
    AS_IT_IS = 1,
    FUZZY = 2, // of a log: the snapshot under it already shows some of its transactions
    FUZZY_REACH = 9,
};

static std::string snapshot_of(tree *t, compression kind)
{
    auto sink = [](void *out, slice bytes, error *) {
        *(std::string *)out += text_of(bytes);
        return 0;
    };
    std::string out;
    error why;
    struct tree_pin *pin = tree_pin(t);
    ASSERT(snapshot_stream(pin, {kind, true, true}, sink, &out, &why) == 0);
    tree_unpin(pin);
    return out;
}

// The sample writes as transactions, as far as `count`.
struct Past {
    Leader leader;
    Inputs txns;

    explicit Past(size_t count)
    {
        for (const Op &op : sample_writes()) {
            if (txns.size() == count)
                break;
            leader.prepare(op);
            txns.push_back(leader.open.front());
            leader.commit();
        }
    }
};

static int64_t adler32_of(const std::string &bytes)
{
    return checksum_adler32(ADLER32_START, bytes_of(bytes));
}

static std::string log_of(const std::vector<Piece> &txns)
{
    std::string log = "ZKLG" + i32(2) + i64(0);
    for (const Piece &txn : txns)
        log += i64(adler32_of(txn.text())) + str(txn.text()) + "B";
    return log;
}

static void write_file(struct fs *fs, const std::string &name, const std::string &content)
{
    fs->make_directory(fs, "/data");
    fs->make_directory(fs, "/data/version-2");
    int fd = fs->open(fs, ("/data/version-2/" + name).c_str(), FS_CREATE);
    ASSERT(fs->write(fs, fd, bytes_of(content), 0) == (int64_t)content.size());
    fs->close(fs, fd);
}

static void use_history(struct storage *storage, const recovery &first)
{
    error why;
    recovery again{};
    ASSERT(history_recover(storage, nullptr, &again, &why) == 0);
    ASSERT(again.last_zxid == first.last_zxid && again.torn_bytes == 0);
    ASSERT(tree_digest(again.tree) == tree_digest(first.tree));
    check_round_trip(again.tree);
    lead(again.tree);
    tree_destroy(again.tree);

    if (history_truncate(storage, first.last_zxid / 2, nullptr, &again, &why) == HISTORY_OK)
        tree_destroy(again.tree);
}

static bool run_log(const std::string &input)
{
    static const std::string exact = snapshot_of(Past(0).leader.tree, COMPRESSION_NONE);
    static const std::string fuzzy = snapshot_of(Past(FUZZY_REACH).leader.tree, COMPRESSION_NONE);
    Piece whole(input);
    uint8_t flags = whole.take_byte();
    faulty_disk *disk = faulty_disk_create(1);
    storage_options options = storage_defaults("/data");
    options.fs = faulty_disk_fs(disk);
    options.tree.extended_types = true;
    write_file(options.fs, "snapshot.0", flags & FUZZY ? fuzzy : exact);
    write_file(options.fs, "log.1", flags & AS_IT_IS ? whole.text() : log_of(split(whole.text())));

    error why;
    struct storage *storage = storage_open(&options, &why);
    ASSERT(storage != nullptr);
    recovery recovered{};
    bool loaded = history_recover(storage, nullptr, &recovered, &why) == 0;
    if (loaded) {
        use_history(storage, recovered);
        tree_destroy(recovered.tree);
    } else {
        ASSERT(strstr(why.text, "/data/version-2") != nullptr);
    }
    storage_close(storage);
    faulty_disk_destroy(disk);
    return loaded && recovered.replayed_txns > 0;
}

static Inputs log_seeds()
{
    std::string all = join(Past(SIZE_MAX).txns), few = join(Past(3).txns);
    std::string log = byte(AS_IT_IS) + log_of(split(few));
    return {byte(0) + all, byte(FUZZY) + all,          byte(0) + few,
            log,           log + std::string(1024, 0), log.substr(0, log.size() - 9)};
}

static bool run_snapshot(const std::string &input)
{
    Piece file(input);
    if (!(file.take_byte() & AS_IT_IS)) {
        std::string sealed;
        for (const Piece &block : split(file.text())) {
            sealed += block.text();
            sealed += i64(adler32_of(sealed)) + str("/");
        }
        file = Piece(sealed);
    }
    snapshot_report report;
    error why;
    tree *loaded = snapshot_load_bytes(file.bytes(), {true, false}, &report, &why);
    ASSERT((loaded != nullptr) == (report.verdict == SNAPSHOT_WHOLE));
    if (loaded == nullptr)
        return false;
    check_round_trip(loaded);
    lead(loaded);
    tree_destroy(loaded);
    return true;
}

static Inputs snapshot_seeds()
{
    Inputs seeds;
    for (size_t count : {0, 4, 13}) {
        Past past(count);
        tree *t = past.leader.tree;
        for (compression kind : {COMPRESSION_NONE, COMPRESSION_GZIP, COMPRESSION_SNAPPY})
            seeds.push_back(byte(AS_IT_IS) + snapshot_of(t, kind));
        std::string body = byte(0) + "ZKSN" + i32(2) + i64(-1) + image_of(t);
        std::string zxid = i64(tree_zxid(t));
        seeds.push_back(body);
        seeds.push_back(join({body, zxid + i32(2) + i64((int64_t)tree_digest(t)), zxid}));
    }
    return seeds;
}

const Target log_target = {"log", run_log, log_seeds, nullptr};
const Target snapshot_target = {"snapshot", run_snapshot, snapshot_seeds, nullptr};
