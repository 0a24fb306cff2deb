#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

extern "C" {
#include "io/os/cgroup.h"
#include "io/os/memory_limit.h"
}

namespace
{

struct Cgroup : testing::Test {
    std::string root = testing::TempDir() + "cgroup-XXXXXX";

    void SetUp() override
    {
        ASSERT_NE(mkdtemp(root.data()), nullptr);
    }

    void TearDown() override
    {
        std::filesystem::remove_all(root);
    }

    void put(const std::string &path, const std::string &text, std::ios::openmode mode = {})
    {
        std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
        std::ofstream(root + path, mode) << text;
    }

    void mount(const std::string &top_and_place, const std::string &type_and_options)
    {
        put("/proc/self/mountinfo",
            "31 24 0:27 " + top_and_place + " rw,nosuid shared:9 - " + type_and_options + "\n",
            std::ios::app);
    }

    uint64_t cpus()
    {
        return cgroup_cpus(root.c_str());
    }
};

TEST_F(Cgroup, MemoryIsTheLeastOfTheMachineTheGroupAndThoseAboveIt)
{
    uint64_t machine = memory_limit_bytes(root.c_str());
    EXPECT_GT(machine, 64u << 20);
    mount("/ /sys/fs/cgroup", "cgroup2 cgroup2 rw");
    put("/proc/self/cgroup", "0::/system.slice/paddock.service\n");
    put("/sys/fs/cgroup/system.slice/paddock.service/memory.max", "max\n");
    EXPECT_EQ(memory_limit_bytes(root.c_str()), machine);
    put("/sys/fs/cgroup/system.slice/memory.max", "5000000\n");
    EXPECT_EQ(memory_limit_bytes(root.c_str()), 5000000u);
}

TEST_F(Cgroup, TheQuotaIsTheLeastOfTheGroupAndThoseAboveItRoundedUp)
{
    EXPECT_EQ(cpus(), CGROUP_UNLIMITED);
    mount("/ /", "ext4 /dev/vda rw");
    mount("/ /sys/fs/cgroup", "cgroup2 cgroup2 rw,nsdelegate");
    put("/proc/self/cgroup", "0::/kubepods/pod:1/app\n");
    put("/sys/fs/cgroup/kubepods/pod:1/app/cpu.max", "max 100000\n");
    EXPECT_EQ(cpus(), CGROUP_UNLIMITED);
    put("/sys/fs/cgroup/kubepods/pod:1/app/cpu.max", "400000 50000\n");
    EXPECT_EQ(cpus(), 8u);
    put("/sys/fs/cgroup/kubepods/cpu.max", "250000 100000\n");
    EXPECT_EQ(cpus(), 3u);
    put("/sys/fs/cgroup/kubepods/pod:1/cpu.max", "1000 100000\n");
    EXPECT_EQ(cpus(), 1u);
}

TEST_F(Cgroup, AContainerWithItsOwnNamespaceFindsItsQuotaAtTheTop)
{
    mount("/ /sys/fs/cgroup", "cgroup2 cgroup rw");
    put("/proc/self/cgroup", "0::/\n");
    put("/sys/fs/cpu.max", "100000 100000\n");
    put("/sys/fs/cgroup/cpu.max", "200000 100000\n");
    EXPECT_EQ(cpus(), 2u);
}

TEST_F(Cgroup, Version1IsFoundInAContainerThatHasGroupsOfItsOwn)
{
    mount("/lxc\\134x2d1f /sys/fs/cgroup/cpuset", "cgroup cgroup rw,cpuset");
    mount("/lxc\\134x2d1f /sys/fs/cgroup/cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct");
    mount("/lxc\\134x2d1 /neighbour", "cgroup cgroup rw,cpu,cpuacct");
    mount("/lxc\\134x2d1f /sys/fs/cgroup/memory", "cgroup cgroup rw,memory");
    mount("/ /sys/fs/cgroup/unified", "cgroup2 cgroup2 rw");
    put("/proc/self/cgroup", "6:cpuset:/lxc\\x2d1f/other\n5:cpuacct,cpu:/lxc\\x2d1f/service\n"
                             "4:memory:/lxc\\x2d1f\n0::/\n");
    auto limit = [&](const std::string &folder, const char *quota_us) {
        put(folder + "/cpu.cfs_quota_us", quota_us);
        put(folder + "/cpu.cfs_period_us", "100000\n");
    };
    limit("/neighbour", "100000\n");
    limit("/sys/fs/cgroup/cpu,cpuacct/other", "100000\n");
    limit("/sys/fs/cgroup/cpu,cpuacct/service", "-1\n");
    EXPECT_EQ(cpus(), CGROUP_UNLIMITED);
    limit("/sys/fs/cgroup/cpu,cpuacct", "600000\n");
    EXPECT_EQ(cpus(), 6u);
    limit("/sys/fs/cgroup/cpu,cpuacct/service", "400000\n");
    EXPECT_EQ(cpus(), 4u);

    put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "7000000\n");
    EXPECT_EQ(memory_limit_bytes(root.c_str()), 7000000u);
}

} // namespace
