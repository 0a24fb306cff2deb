/* main.c: paddock-sim runs seeds, and says which one failed and how to replay it. */
#include "tests/simulator/world.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    /* One seed in this many runs twice, to show that a replay is exact. */
    REPLAY_INTERVAL = 200
};

static const char usage[] = "Usage: paddock-sim [--seeds N] [--first S] [--trace]\n"
                            "Runs N simulated ensembles (1 by default) through faults, from seed S "
                            "(1 by default).\n"
                            "--trace prints what each member does.\n";

static char farewell[128];

/* Checks and assertions both end here. */
static void on_failure(int signal_number)
{
    (void)signal_number;
    _exit(write(STDERR_FILENO, farewell, strlen(farewell)) < 0 ? 2 : 1);
}

static bool parse_number(const char *text, uint64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return errno == 0 && text[0] >= '0' && text[0] <= '9' && *end == 0;
}

static void run_seed(uint64_t seed, bool tracing, struct coverage *coverage)
{
    snprintf(farewell, sizeof farewell,
             "Seed %" PRIu64 " failed. Replay it with: paddock-sim --first %" PRIu64 " --trace\n",
             seed, seed);
    uint64_t fingerprint = world_run(seed, tracing, coverage);
    struct coverage uncounted = {0};
    if (seed % REPLAY_INTERVAL == 0 && world_run(seed, false, &uncounted) != fingerprint) {
        fputs("The same seed ran in two different ways.\n", stderr);
        abort();
    }
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"seeds", required_argument, NULL, 's'},
        {"first", required_argument, NULL, 'f'},
        {"trace", no_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    uint64_t seeds = 1;
    uint64_t first = 1;
    bool tracing = false;
    bool understood = true;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return 0;
        }
        if (option == 's' || option == 'f')
            understood &= parse_number(optarg, option == 's' ? &seeds : &first);
        understood &= option != '?';
        tracing |= option == 't';
    }
    if (!understood || optind < argc) {
        fputs(usage, stderr);
        return 2;
    }

    signal(SIGABRT, on_failure);
#ifndef __SANITIZE_ADDRESS__
    signal(SIGSEGV, on_failure);
#endif
    struct coverage coverage = {0};
    for (uint64_t i = 0; i < seeds; i++)
        run_seed(first + i, tracing, &coverage);

    printf("%" PRIu64 " seeds passed, from %" PRIu64 ".\n", seeds, first);
#define PRINT_COUNTER(name) printf("%-24s %12" PRId64 "\n", #name, coverage.name);
    COVERAGE(PRINT_COUNTER)
    return 0;
}
