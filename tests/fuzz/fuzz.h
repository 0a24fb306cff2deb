// fuzz.h: what the fuzz targets share. A target fails by ASSERT or by a sanitizer's report.
//
// Most inputs are pieces with a mark between them. The target adds each piece's length or checksum
// itself, so that a mutation inside a piece reaches the parser behind those.
#pragma once

#include "tests/unit/core/requests.h"

using Inputs = std::vector<std::string>;

struct Target {
    const char *name;
    // Returns whether the input was accepted in full, which every seed must be.
    bool (*run)(const std::string &input);
    Inputs (*seeds)();
    // Inputs that need not be accepted, such as any that once broke the server. May be null.
    Inputs (*hard_cases)();
};

extern const Target client_target, election_target, quorum_target, log_target, snapshot_target,
    config_target, jaas_target, jks_target, digest_md5_target;

// Each piece has memory of exactly its size, so that reading past its end is seen.
class Piece
{
public:
    explicit Piece(std::string_view text) : memory(text.begin(), text.end())
    {
    }

    // Takes one byte off the front; 0 if there is none.
    uint8_t take_byte()
    {
        return taken < memory.size() ? memory[taken++] : 0;
    }

    slice bytes() const
    {
        return memory.empty() ? slice_text("")
                              : slice_from(slice_of(memory.data(), memory.size()), taken);
    }

    std::string text() const
    {
        return text_of(bytes());
    }

private:
    std::vector<uint8_t> memory;
    size_t taken = 0;
};

// At least one.
std::vector<Piece> split(const std::string &input);
std::string join(const Inputs &pieces);

inline std::string byte(int value)
{
    return std::string(1, (char)value);
}

// One write of each kind, for session 1, which the first opens and the last closes.
std::vector<Op> sample_writes();
std::string image_of(tree *t);
// The tree's image must load, and give a tree with the same digest.
void check_round_trip(tree *t);
// Takes the tree through writes, the reaper and the end of its sessions, as a leader would.
void lead(tree *t);
