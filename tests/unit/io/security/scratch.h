/* A folder that lasts for one test, and settings that point into it. */
#pragma once

extern "C" {
#include "core/settings/settings.h"
}

#include <deque>
#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <sstream>

inline slice bytes_of(const std::string &text)
{
    return slice_of(text.data(), text.size());
}

struct Bytes : buffer {
    Bytes() : buffer{}
    {
    }
    Bytes(const Bytes &) = delete;
    ~Bytes()
    {
        buffer_free(this);
    }
    std::string take()
    {
        std::string text(reinterpret_cast<const char *>(buffer_slice(this).data), size);
        size = 0;
        return text;
    }
};

#define EXPECT_SAYS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

class Scratch : public testing::Test
{
protected:
    Scratch()
    {
        folder = std::filesystem::temp_directory_path() / "paddock-security-XXXXXX";
        EXPECT_NE(mkdtemp(folder.data()), nullptr);
    }
    ~Scratch() override
    {
        settings_free(config);
        std::filesystem::remove_all(folder);
    }
    const char *path(const std::string &name)
    {
        return paths.emplace_back(folder + "/" + name).c_str();
    }
    const char *write(const std::string &name, const std::string &content)
    {
        std::filesystem::remove(path(name));
        std::ofstream(path(name)) << content;
        return path(name);
    }
    std::string read(const std::string &name)
    {
        std::stringstream content;
        content << std::ifstream(path(name)).rdbuf();
        return content.str();
    }
    void run(const std::string &command)
    {
        std::string line = "cd '" + folder + "' && { " + command + "; } >output 2>&1";
        ASSERT_EQ(system(line.c_str()), 0) << command << "\n" << read("output");
    }

    std::string folder;
    std::deque<std::string> paths;
    settings *config = settings_defaults();
    struct error error = {};
};
