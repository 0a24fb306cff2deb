#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

extern "C" {
#include "io/os/memory_limit.h"
}

namespace
{

struct MemoryLimit : testing::Test {
    std::string root = testing::TempDir() + "memory-limit-XXXXXX";

    void SetUp() override
    {
        ASSERT_NE(mkdtemp(root.data()), nullptr);
    }

    void TearDown() override
    {
        std::filesystem::remove_all(root);
    }

    void put(const std::string &path, const std::string &text)
    {
        std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
        std::ofstream(root + path) << text;
    }
};

TEST_F(MemoryLimit, IsTheLeastOfTheCgroupAndThoseAboveIt)
{
    uint64_t machine = memory_limit_bytes(root.c_str());
    EXPECT_GT(machine, 64u << 20);
    put("/proc/self/cgroup", "0::/system.slice/paddock.service\n");
    put("/sys/fs/cgroup/system.slice/paddock.service/memory.max", "max\n");
    EXPECT_EQ(memory_limit_bytes(root.c_str()), machine);
    put("/sys/fs/cgroup/system.slice/memory.max", "5000000\n");
    EXPECT_EQ(memory_limit_bytes(root.c_str()), 5000000u);
}

TEST_F(MemoryLimit, FindsTheLimitOfAContainerWithCgroupsVersion1)
{
    put("/proc/self/cgroup", "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n");
    put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "7000000\n");
    EXPECT_EQ(memory_limit_bytes(root.c_str()), 7000000u);
}

} // namespace
