// Runs one fuzz target: by libFuzzer in the build that tests/fuzz/run makes, and in any build by
// a few blind mutations.
#include "tests/fuzz/fuzz.h"

#include <fstream>
#include <random>

extern "C" {
#include "core/base/log.h"

int LLVMFuzzerRunDriver(int *count, char ***arguments, int (*run)(const uint8_t *, size_t));
}

static const Target *const targets[] = {
    &client_target, &election_target, &quorum_target, &log_target,        &snapshot_target,
    &config_target, &jaas_target,     &jks_target,    &digest_md5_target,
};
static const Target *target;

static Inputs hard_cases()
{
    return target->hard_cases != nullptr ? target->hard_cases() : Inputs();
}

static void mutate(std::string &input, std::mt19937 &random)
{
    static const int32_t edges[] = {-2, -1, 0, 1, INT32_MAX, INT32_MIN};
    size_t at = random() % (input.size() + 1), size = 1 + random() % 16;
    switch (random() % 4) {
    case 0:
        input.replace(at, 1, byte((int)random()));
        break;
    case 1:
        input.replace(at, sizeof(int32_t), i32(edges[random() % ARRAY_COUNT(edges)]));
        break;
    case 2:
        input.erase(at, size);
        break;
    default:
        input.insert(random() % (input.size() + 1), input.substr(at, size));
    }
}

static void run_mutations(long count)
{
    Inputs seeds = target->seeds();
    for (const std::string &seed : seeds)
        ASSERT(target->run(seed));
    for (const std::string &input : hard_cases())
        target->run(input);
    std::mt19937 random(1);
    long accepted = 0;
    for (long i = 0; i < count; i++) {
        std::string input = seeds[i % seeds.size()];
        for (unsigned left = 1 + random() % 4; left > 0; left--)
            mutate(input, random);
        accepted += target->run(input);
    }
    printf("%s: %zu seeds; %ld of %ld mutations accepted\n", target->name, seeds.size(), accepted,
           count);
}

static void write_seeds(const std::string &folder)
{
    int number = 0;
    for (const Inputs &inputs : {target->seeds(), hard_cases()}) {
        for (const std::string &input : inputs)
            ASSERT(std::ofstream(folder + "/seed-" + std::to_string(number++)) << input);
    }
}

static void replay(const char *path)
{
    log_set_sink([](log_level, const char *line) { fprintf(stderr, "%s\n", line); },
                 LOG_LEVEL_DEBUG);
    std::ifstream file(path);
    ASSERT(file);
    puts(target->run({std::istreambuf_iterator<char>(file), {}}) ? "accepted" : "refused");
}

static int usage()
{
    fputs("usage: paddock-fuzz TARGET mutate COUNT | seeds FOLDER | replay FILE\ntargets:", stderr);
    for (const Target *each : targets)
        fprintf(stderr, " %s", each->name);
    fputs("\n", stderr);
    return 2;
}

int main(int count, char **arguments)
{
    for (const Target *each : targets) {
        if (count >= 4 && strcmp(arguments[1], each->name) == 0)
            target = each;
    }
    if (target == nullptr)
        return usage();
    // With no sink, messages would not even be formatted.
    log_set_sink([](log_level, const char *) {}, LOG_LEVEL_DEBUG);

    std::string_view command = arguments[2];
#ifdef PADDOCK_LIBFUZZER
    if (command == "search") {
        arguments[2] = arguments[0];
        arguments += 2;
        count -= 2;
        return LLVMFuzzerRunDriver(&count, &arguments, [](const uint8_t *data, size_t size) {
            target->run(text_of(slice_of(data, size)));
            return 0;
        });
    }
#endif
    if (command == "mutate")
        run_mutations(strtol(arguments[3], nullptr, 10));
    else if (command == "seeds")
        write_seeds(arguments[3]);
    else if (command == "replay")
        replay(arguments[3]);
    else
        return usage();
    return 0;
}
