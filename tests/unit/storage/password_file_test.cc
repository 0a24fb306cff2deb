#include "tests/unit/storage/rig.h"

extern "C" {
#include "storage/password_file.h"
}

namespace
{

bool store(Rig &rig, int64_t version)
{
    password_policy policy{};
    policy.version = version;
    return password_file_store(rig.storage, &policy, &rig.why) == 0;
}

int64_t loaded_version(Rig &rig)
{
    password_policy policy{};
    EXPECT_EQ(password_file_recover(rig.storage, {}, &policy, &rig.why), 0) << rig.why.text;
    int64_t version = policy.version;
    password_policy_free(&policy);
    return version;
}

TEST(PasswordFile, APowerCutLeavesTheOldPolicyOrTheNew)
{
    for (uint64_t seed = 1; seed <= 8; seed++) {
        bool stored = false;
        for (uint64_t calls = 0; !stored; calls++) {
            Rig rig(seed);
            ASSERT_TRUE(rig.start() && store(rig, 1));
            faulty_disk_plan(rig.disk, DISK_STOPS, calls);
            stored = store(rig, 2);
            rig.stop();
            faulty_disk_power_cut(rig.disk);
            ASSERT_TRUE(rig.start()) << rig.why.text;
            EXPECT_GE(loaded_version(rig), stored ? 2 : 1);
        }
    }
}

TEST(PasswordFile, ADamagedOneCountsAsNone)
{
    Rig rig;
    const std::string path = kSnapshots + "paddock-sessions";
    ASSERT_TRUE(rig.start());
    EXPECT_EQ(loaded_version(rig), 0);
    ASSERT_TRUE(store(rig, 5));
    for (size_t offset = 0; offset < rig.read(path).size(); offset++) {
        rig.flip(path, offset, 1);
        EXPECT_EQ(loaded_version(rig), 0) << offset;
        rig.flip(path, offset, 1);
    }
    EXPECT_EQ(loaded_version(rig), 5);
}

} // namespace
