/* options.h: the command line.
 *
 * Thread: filled before any thread starts, then only read. Memory: lasts as long as the process. */
#pragma once

#include "core/base/error.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum {
    MAX_SERVERS = 64,
    MAX_VALUE_BYTES = 1 << 28,
    EXIT_USAGE = 2,
};

struct server {
    char *name; /* as given, with the port */
    char *host;
    struct sockaddr_storage address;
    socklen_t address_bytes;
    in_addr_t source; /* to connect from; 0 for any */
};

struct run;

struct workload {
    const char *name;
    const char *summary;
    /* Runs on the main thread. It must call run_connect or run_start. */
    void (*script)(struct run *run);
    /* Defaults. */
    int connections;
    int pipeline;
    int count;
    bool takes_rate;
};

struct options {
    const struct workload *workload;
    struct server servers[MAX_SERVERS];
    size_t server_count;
    struct tls_context *tls; /* NULL for plain TCP */
    const char *root;

    int64_t connections;
    int64_t pipeline;
    int64_t threads;
    int64_t value_bytes;
    int64_t rate; /* 0 for a closed loop */
    int64_t session_timeout_ms;
    double duration_s;
    double warmup_s;

    int64_t keys;
    int64_t count;
    int64_t children;
    int64_t parent_digits;
    int64_t batch;
    int64_t write_percent;
    int64_t rounds;
    int64_t providers;
    int64_t services;
    int64_t restarts;

    int64_t server_pid;
    bool search;
    bool hold;
    bool keep;
    bool json;
    bool quiet;
};

/* `workloads` ends with one that has no name. Exits after --help, --version or a mistake. */
void options_parse(struct options *options, const struct workload *workloads, int argc,
                   char **argv);
/* For a mistake that only the workload can see. */
__attribute__((noreturn)) PRINTF_LIKE(1) void usage_error(const char *format, ...);
