// The server's heap, on the real jemalloc.
#include <atomic>
#include <chrono>
#include <gtest/gtest.h>
#include <jemalloc/jemalloc.h>
#include <random>
#include <sys/mman.h>
#include <thread>
#include <vector>

extern "C" {
#include "core/base/check.h"
#include "core/base/memory.h"
#include "io/os/loop.h"
#include "io/os/worker.h"
#include "tools/paddockd/heap.h"
}

namespace
{

using namespace std::chrono_literals;

template <typename T> T read_control(const std::string &name)
{
    T value{};
    size_t bytes = sizeof value;
    ASSERT(mallctl(name.c_str(), &value, &bytes, nullptr, 0) == 0);
    return value;
}

// What the heap asks of jemalloc's own hooks, which it finds in the first arena.
extent_hooks_t *usual_hooks;
std::atomic<unsigned> highest_arena_named;
thread_local bool asked_for_commit;

void *note_alloc(extent_hooks_t *, void *wanted, size_t bytes, size_t alignment, bool *zeroed,
                 bool *committed, unsigned arena)
{
    highest_arena_named = std::max(highest_arena_named.load(), arena);
    asked_for_commit = *committed;
    return usual_hooks->alloc(usual_hooks, wanted, bytes, alignment, zeroed, committed, 0);
}

// Small blocks, to be freed in an order that leaves the last of them in different slabs.
struct Blocks {
    static constexpr size_t COUNT = 200000;
    task job{};
    std::vector<void *> blocks{COUNT};

    Blocks()
    {
        for (void *&block : blocks)
            block = must_alloc(160);
        job.run = [](task *job) {
            for (size_t i = 0; i < COUNT; i++)
                free(((Blocks *)job)->blocks[i * 123607 % COUNT]);
        };
    }
};

struct Heap : testing::Test {
    static void SetUpTestSuite()
    {
        static extent_hooks_t noting;
        usual_hooks = read_control<extent_hooks_t *>("arena.0.extent_hooks");
        noting = *usual_hooks;
        noting.alloc = note_alloc;
        extent_hooks_t *hooks = &noting;
        ASSERT(mallctl("arena.0.extent_hooks", nullptr, nullptr, &hooks, sizeof hooks) == 0);
        heap_open();
    }

    static size_t active_bytes()
    {
        uint64_t epoch = 0;
        ASSERT(mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch) == 0);
        return read_control<size_t>("stats.active");
    }
};

// Before 5.3, jemalloc's hook reads the arena that it is given, even one that is not yet made.
TEST_F(Heap, NamesOnlyTheFirstArenaToTheUsualHooks)
{
    EXPECT_NE(read_control<unsigned>("thread.arena"), 0U);
    EXPECT_EQ(highest_arena_named, 0U);
}

// That is how a jemalloc for 64 KiB pages grows. Without overcommit it would get PROT_NONE.
TEST_F(Heap, CommitsWhatItDoesNotCutItself)
{
    constexpr size_t BYTES = 2 << 20;
    unsigned arena = read_control<unsigned>("thread.arena");
    auto *hooks =
        read_control<extent_hooks_t *>("arena." + std::to_string(arena) + ".extent_hooks");
    bool zeroed = false, committed = false;
    asked_for_commit = false;
    void *extent = hooks->alloc(hooks, nullptr, BYTES, 64 << 10, &zeroed, &committed, arena);
    ASSERT_NE(extent, nullptr);
    EXPECT_TRUE(asked_for_commit);
    EXPECT_TRUE(committed);
    munmap(extent, BYTES);
}

TEST_F(Heap, QuietThreadsLetGoOfWhatTheyFreed)
{
    struct error failure;
    loop *events = loop_create(8, &failure);
    ASSERT_NE(events, nullptr) << failure.text;
    std::atomic<bool> ends = false;
    std::thread looping([&] {
        loop_attach(events);
        while (!ends)
            loop_turn(events, nullptr, nullptr);
    });
    worker *working = worker_start("free", 1);

    Blocks for_loop, for_worker;
    size_t enough_bytes = active_bytes() - 2 * Blocks::COUNT * 160 * 9 / 10;
    loop_post(events, &for_loop.job);
    worker_submit(working, &for_worker.job);
    auto deadline = std::chrono::steady_clock::now() + 30s;
    while (active_bytes() > enough_bytes && std::chrono::steady_clock::now() < deadline)
        std::this_thread::sleep_for(50ms);
    EXPECT_LE(active_bytes(), enough_bytes);

    loop_call(
        events, [](void *ends) { *(std::atomic<bool> *)ends = true; }, &ends);
    looping.join();
    loop_destroy(events);
    worker_stop(working);
}

} // namespace
