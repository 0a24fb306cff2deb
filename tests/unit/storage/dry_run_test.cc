#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <random>

extern "C" {
#include "storage/fs_dry_run.h"
}

namespace
{

using Contents = std::map<std::string, std::string>;

/* Every file and folder below `root`, as that file system shows them. */
void gather(fs *files, const std::string &root, const std::string &below, Contents &out)
{
    std::vector<std::string> names;
    auto note = [](void *list, const char *name) {
        if (name[0] != '.')
            static_cast<std::vector<std::string> *>(list)->push_back(name);
    };
    ASSERT_EQ(files->list(files, (root + below).c_str(), note, &names), 0);
    for (const std::string &name : names) {
        std::string relative = below + "/" + name, path = root + relative;
        fs_status status;
        ASSERT_EQ(files->status(files, path.c_str(), &status), 0);
        ASSERT_TRUE(out.emplace(relative, "folder").second) << relative << " is listed twice";
        if (status.is_directory) {
            gather(files, root, relative, out);
            continue;
        }
        std::string bytes(status.bytes + 9, '?');
        int fd = files->open(files, path.c_str(), FS_READ);
        bytes.resize(files->read(files, fd, bytes.data(), bytes.size(), 0));
        files->close(files, fd);
        out[relative] = bytes;
    }
}

Contents contents(fs *files, const std::string &root)
{
    Contents out;
    gather(files, root, "", out);
    return out;
}

/* Makes the change that `seed` stands for, and returns whether it worked. */
bool change(fs *files, const std::string &root, unsigned seed)
{
    std::mt19937 random(seed);
    auto folder = [&] { return root + "/d" + std::to_string(random() % 3); };
    auto file = [&] { return folder() + "/f" + std::to_string(random() % 3); };
    unsigned kind = random() % 8;
    std::string path = kind < 2 ? folder() : file(), other = kind < 2 ? folder() : file();
    fs_status status;
    if (kind == 0)
        return files->make_directory(files, (path + "/").c_str()) == 0;
    if (kind == 1 && files->status(files, other.c_str(), &status) == 0)
        return false;
    if (kind <= 2)
        return files->rename(files, path.c_str(), other.c_str()) == 0;
    if (kind == 3)
        return files->unlink(files, path.c_str()) == 0;
    int fd = files->open(files, path.c_str(), kind == 4 ? FS_CREATE : FS_UPDATE);
    if (fd < 0)
        return false;
    std::string bytes(1 + random() % 9, 'A' + random() % 26);
    int64_t offset = random() % 40;
    int64_t result = kind == 5 ? files->resize(files, fd, offset)
                               : files->write(files, fd, slice_text(bytes.c_str()), offset);
    files->close(files, fd);
    return result >= 0;
}

TEST(DryRun, ActsLikeTheRealFileSystemAndLeavesItAlone)
{
    std::string top = std::filesystem::temp_directory_path() / "paddock-dry-XXXXXX";
    ASSERT_NE(mkdtemp(top.data()), nullptr);
    std::mt19937 random(1);
    for (int round = 0; round < 30 && !HasFailure(); round++) {
        std::string tried = top + "/tried" + std::to_string(round), model = tried + "-model";
        for (const std::string &root : {tried, model}) {
            std::filesystem::create_directories(root + "/d0");
            std::ofstream(root + "/d0/f0") << "the bytes that were there before";
            std::ofstream(root + "/d0/f1") << "and those of another file";
        }
        const Contents before = contents(fs_real(), tried);
        fs *dry = fs_dry_run_create();
        for (int step = 0; step < 60 && !HasFailure(); step++) {
            unsigned seed = random();
            EXPECT_EQ(change(dry, tried, seed), change(fs_real(), model, seed)) << seed;
            EXPECT_EQ(contents(dry, tried), contents(fs_real(), model)) << seed;
        }
        fs_dry_run_free(dry);
        EXPECT_EQ(contents(fs_real(), tried), before);
    }
    std::filesystem::remove_all(top);
}

} // namespace
