#include "tests/unit/storage/rig.h"

#include <algorithm>

bool long_run()
{
    const char *flag = getenv("PADDOCK_LONG");
    return flag != nullptr && std::string(flag) == "1";
}

Bytes i32(int32_t value)
{
    uint8_t bytes[sizeof value];
    return {bytes, store_i32(bytes, value)};
}

Bytes i64(int64_t value)
{
    return i32(value >> 32) + i32(value);
}

Bytes str(const Bytes &value)
{
    return i32(value.size()) + value;
}

Bytes log_header()
{
    return "ZKLG" + i32(2) + i64(0);
}

Bytes framed(const Bytes &txn)
{
    return i64(checksum_adler32(ADLER32_START, view(txn))) + str(txn) + "B";
}

Bytes snapshot_of(tree *t, snapshot_format format)
{
    auto sink = [](void *out, slice bytes, error *) {
        static_cast<Bytes *>(out)->append(bytes.data, bytes.data + bytes.size);
        return 0;
    };
    Bytes out;
    error e;
    struct tree_pin *pin = tree_pin(t);
    EXPECT_EQ(snapshot_stream(pin, format, sink, &out, &e), 0);
    tree_unpin(pin);
    return out;
}

testing::AssertionResult mentions(const error &e, const Names &parts)
{
    for (const std::string &part : parts)
        if (strstr(e.text, part.c_str()) == nullptr)
            return testing::AssertionFailure() << "no '" << part << "' in: " << e.text;
    return testing::AssertionSuccess();
}

int64_t Timeline::zxid() const
{
    return tree_zxid(state.get());
}

void Timeline::start_epoch(int64_t epoch)
{
    tree_set_zxid(state.get(), zxid_make(epoch, 0));
    digests[zxid()] = tree_digest(state.get());
}

Bytes Timeline::next(int32_t type, const Bytes &body)
{
    Bytes txn = i64(7) + i32(1) + i64(zxid() + 1) + i64(1700000000000) + i32(type) + body;
    EXPECT_EQ(tree_apply(state.get(), view(txn), APPLY_EXACT, nullptr), APPLY_OK);
    digests[zxid()] = tree_digest(state.get());
    return txns[zxid()] = txn + i32(TXN_DIGEST_VERSION) + i64(digests[zxid()]);
}

Bytes Timeline::create(const Bytes &path, const Bytes &data)
{
    static const Bytes open_acl = i32(1) + i32(31) + str("world") + str("anyone");
    int32_t cversion = txns.size() + 1;
    return next(OP_CREATE, str(path) + str(data) + open_acl + '\0' + i32(cversion));
}

Bytes Timeline::create(size_t data_bytes)
{
    return create("/n" + std::to_string(zxid() + 1), Bytes(data_bytes, 'x'));
}

Timeline Timeline::fork(int64_t zxid) const
{
    Timeline copy;
    copy.digests = {digests.begin(), digests.upper_bound(zxid)};
    copy.txns = {txns.begin(), txns.upper_bound(zxid)};
    for (const auto &entry : copy.txns)
        tree_apply(copy.state.get(), view(entry.second), APPLY_EXACT, nullptr);
    tree_set_zxid(copy.state.get(), zxid);
    return copy;
}

Rig::Rig(uint64_t seed)
    : disk(faulty_disk_create(seed)), fs(faulty_disk_fs(disk)), options(storage_defaults("/data"))
{
    options.fs = fs;
    options.data_log_dir = "/logs";
    options.preallocate_bytes = 16 << 10;
    options.unsynced_limit_bytes = 4 << 10;
    observer = {
        this,
        [](void *rig, int64_t) { static_cast<Rig *>(rig)->replayed.clear(); },
        [](void *rig, int64_t zxid, slice) { static_cast<Rig *>(rig)->replayed.push_back(zxid); },
    };
}

Rig::~Rig()
{
    stop();
    faulty_disk_destroy(disk);
}

bool Rig::start()
{
    storage = storage_open(&options, &why);
    if (storage == nullptr)
        return false;
    if (keeps_watermark) {
        if (storage_start(storage, &observer, &started, &why) < 0)
            return false;
        recovered = started.recovery;
    } else if (history_recover(storage, &observer, &recovered, &why) < 0) {
        return false;
    }
    if (!options.read_only)
        log = txnlog_open(storage, recovered.last_zxid);
    return true;
}

void Rig::stop()
{
    txnlog_close(std::exchange(log, nullptr));
    storage_close(std::exchange(storage, nullptr));
    tree_destroy(std::exchange(recovered.tree, nullptr));
}

bool Rig::restart()
{
    stop();
    return start();
}

bool Rig::append(int count, size_t data_bytes)
{
    for (int i = 0; i < count; i++)
        txnlog_append(log, view(line.create(data_bytes)));
    return txnlog_flush(log, &why) == 0;
}

bool Rig::snapshot()
{
    txnlog_roll(log);
    struct tree_pin *pin = tree_pin(line.state.get());
    snapshot_draft draft;
    int result = snapshot_write(storage, pin, nullptr, &draft, &why);
    tree_unpin(pin);
    return result == 0 && snapshot_publish(storage, &draft, &why) == 0;
}

bool Rig::truncate(int64_t zxid)
{
    txnlog_reset(log, txnlog_durable_zxid(log));
    tree_destroy(recovered.tree);
    status = history_truncate(storage, zxid, &observer, &recovered, &why);
    if (status != HISTORY_OK)
        return false;
    txnlog_reset(log, recovered.last_zxid);
    line = line.fork(zxid);
    return true;
}

bool Rig::install(Timeline received, bool set_aside)
{
    txnlog_reset(log, received.zxid());
    struct tree_pin *pin = tree_pin(received.state.get());
    int result = (set_aside ? history_install_aside : history_install)(storage, pin, &why);
    tree_unpin(pin);
    if (result == 0)
        line = std::move(received);
    return result == 0;
}

testing::AssertionResult Rig::holds(int64_t zxid) const
{
    if (recovered.tree == nullptr)
        return testing::AssertionFailure() << why.text;
    if (recovered.last_zxid != zxid || tree_zxid(recovered.tree) != zxid)
        return testing::AssertionFailure() << "the history ends at " << recovered.last_zxid;
    if (tree_digest(recovered.tree) != line.digests.at(zxid))
        return testing::AssertionFailure() << "the tree is another";
    return testing::AssertionSuccess();
}

Bytes Rig::read(const std::string &path) const
{
    fs_status found{};
    if (fs->status(fs, path.c_str(), &found) < 0)
        throw std::runtime_error("no file " + path);
    Bytes content(found.bytes, '\0');
    int fd = fs->open(fs, path.c_str(), FS_READ);
    fs->read(fs, fd, content.data(), content.size(), 0);
    fs->close(fs, fd);
    return content;
}

void Rig::write(const std::string &path, const Bytes &content) const
{
    for (size_t end = path.find('/', 1); end != Bytes::npos; end = path.find('/', end + 1))
        fs->make_directory(fs, path.substr(0, end).c_str());
    int fd = fs->open(fs, path.c_str(), FS_CREATE);
    fs->write(fs, fd, view(content), 0);
    fs->close(fs, fd);
}

void Rig::remove(const std::string &path) const
{
    EXPECT_EQ(fs->unlink(fs, path.c_str()), 0) << path;
}

void Rig::remove_folder(const std::string &folder) const
{
    for (const std::string &name : list(folder))
        name.starts_with("paddock-aside.") ? remove_folder(folder + name + "/")
                                           : remove(folder + name);
    EXPECT_EQ(fs->remove_directory(fs, folder.substr(0, folder.size() - 1).c_str()), 0) << folder;
}

void Rig::flip(const std::string &path, size_t offset, uint8_t mask) const
{
    Bytes content = read(path);
    content.at(offset) ^= mask;
    write(path, content);
}

Names Rig::list(const std::string &folder) const
{
    Names names;
    auto add = [](void *to, const char *name) { static_cast<Names *>(to)->emplace_back(name); };
    fs->list(fs, folder.substr(0, folder.size() - 1).c_str(), add, &names);
    std::sort(names.begin(), names.end());
    return names;
}

log_report Rig::scan(const std::string &path) const
{
    log_report report;
    error e;
    int64_t limit = options.unsynced_limit_bytes;
    EXPECT_EQ(log_scan(fs, path.c_str(), limit, nullptr, nullptr, &report, &e), 0) << e.text;
    return report;
}
