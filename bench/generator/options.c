#include "bench/generator/options.h"

#include "bench/generator/nodes.h"
#include "core/base/log.h"
#include "core/base/slice.h"
#include "io/os/backend_choice.h"
#include "io/security/tls/context.h"

#include <arpa/inet.h>
#include <errno.h>
#include <getopt.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>

enum flag_kind {
    FLAG_SWITCH,
    FLAG_TEXT,
    FLAG_NUMBER,
    FLAG_SECONDS,
};

struct flag {
    const char *name;
    char letter;
    enum flag_kind kind;
    const char *argument;
    void *value;
    int64_t least;
    int64_t most;
    const char *help;
};

enum {
    UNSET = -1,
    FIRST_LONG_CODE = 256,
    MAX_SESSIONS = 1000000,
    MAX_NODES = 2000000000,
    MAX_SECONDS = 1000000,
    OPEN_LOOP_PIPELINE = 1024,
    MAX_ROOT_BYTES = 200,
};

static struct options given = {
    .connections = UNSET,
    .pipeline = UNSET,
    .count = UNSET,
    .threads = 1,
    .value_bytes = 100,
    .session_timeout_ms = 30000,
    .duration_s = 10,
    .warmup_s = 2,
    .keys = 1000,
    .children = 1000,
    .parent_digits = NAME_DIGITS,
    .batch = 10,
    .write_percent = 10,
    .providers = 5000,
    .services = 50,
    .restarts = 1000,
};
static const char *server_list = "127.0.0.1:2181";
static const char *io_name = "auto";
static const char *source, *ca_file, *certificate_file, *key_file;
static bool wants_tls, wants_help, wants_version;

static const struct flag flags[] = {
    {"servers", 's', FLAG_TEXT, "LIST", &server_list, 0, 0,
     "host:port,... over which sessions are spread (127.0.0.1:2181)"},
    {"source", 0, FLAG_TEXT, "ADDRESS", &source, 0, 0, "the local IPv4 address to connect from"},
    {"connections", 'c', FLAG_NUMBER, "N", &given.connections, 1, MAX_SESSIONS,
     "sessions, each on its own connection"},
    {"pipeline", 'p', FLAG_NUMBER, "N", &given.pipeline, 1, 65536,
     "requests in flight on each; with --rate, the most (1024)"},
    {"threads", 't', FLAG_NUMBER, "N", &given.threads, 1, 256, "threads that share them (1)"},
    {"value-size", 'v', FLAG_NUMBER, "BYTES", &given.value_bytes, 0, MAX_VALUE_BYTES,
     "size of each node's data (100)"},
    {"duration", 'd', FLAG_SECONDS, "SECONDS", &given.duration_s, 0, MAX_SECONDS,
     "time to measure (10)"},
    {"warmup", 'w', FLAG_SECONDS, "SECONDS", &given.warmup_s, 0, MAX_SECONDS,
     "time under load before that (2)"},
    {"rate", 'r', FLAG_NUMBER, "N", &given.rate, 1, 1000000000,
     "open loop: requests a second, timed from when each was due"},
    {"rounds", 0, FLAG_NUMBER, "N", &given.rounds, 1, MAX_NODES,
     "fanout, storm: rounds to measure, in place of --duration"},
    {"keys", 0, FLAG_NUMBER, "N", &given.keys, 1, MAX_NODES,
     "nodes that requests and watches are spread over (1000)"},
    {"count", 'n', FLAG_NUMBER, "N", &given.count, 0, MAX_NODES, "see the workload"},
    {"children", 0, FLAG_NUMBER, "N", &given.children, 1, MAX_NODES,
     "fill: nodes under each parent (1000)"},
    {"parent-digits", 0, FLAG_NUMBER, "N", &given.parent_digits, 1, NAME_DIGITS,
     "fill: digits in each parent's name (10)"},
    {"batch", 0, FLAG_NUMBER, "N", &given.batch, 1, 10000, "multi: operations in each (10)"},
    {"write-percent", 0, FLAG_NUMBER, "N", &given.write_percent, 0, 100,
     "mixed: share of sets (10)"},
    {"providers", 0, FLAG_NUMBER, "N", &given.providers, 1, MAX_SESSIONS,
     "storm: sessions that hold an ephemeral node (5000)"},
    {"services", 0, FLAG_NUMBER, "N", &given.services, 1, MAX_SESSIONS,
     "storm: parents of those nodes (50)"},
    {"restarts", 0, FLAG_NUMBER, "N", &given.restarts, 1, MAX_SESSIONS,
     "storm: providers that close and register anew in a round (1000)"},
    {"search", 0, FLAG_SWITCH, "", &given.search, 0, 0,
     "registry: then find the highest --rate with p99 under a second"},
    {"session-timeout", 0, FLAG_NUMBER, "MS", &given.session_timeout_ms, 1, INT32_MAX,
     "the timeout to ask for (30000)"},
    {"root", 0, FLAG_TEXT, "PATH", &given.root, 0, 0,
     "a new node to work under (/paddock-bench-<random>)"},
    {"keep", 0, FLAG_SWITCH, "", &given.keep, 0, 0, "leave the nodes behind"},
    {"hold", 0, FLAG_SWITCH, "", &given.hold, 0, 0,
     "go on until standard input ends, in place of --duration"},
    {"server-pid", 0, FLAG_NUMBER, "PID", &given.server_pid, 1, INT32_MAX,
     "report the CPU time and memory of this local server"},
    {"tls", 0, FLAG_SWITCH, "", &wants_tls, 0, 0, "use TLS; the next three imply it"},
    {"tls-ca", 0, FLAG_TEXT, "FILE", &ca_file, 0, 0, "authorities to trust, as PEM (the system's)"},
    {"tls-cert", 0, FLAG_TEXT, "FILE", &certificate_file, 0, 0, "certificate to show, as PEM"},
    {"tls-key", 0, FLAG_TEXT, "FILE", &key_file, 0, 0, "its key, if in another file"},
    {"io", 0, FLAG_TEXT, "NAME", &io_name, 0, 0, "io_uring, epoll, or the first that works (auto)"},
    {"json", 0, FLAG_SWITCH, "", &given.json, 0, 0, "print the result as JSON"},
    {"quiet", 'q', FLAG_SWITCH, "", &given.quiet, 0, 0, "print no progress"},
    {"help", 'h', FLAG_SWITCH, "", &wants_help, 0, 0, "print this"},
    {"version", 0, FLAG_SWITCH, "", &wants_version, 0, 0, "print the version"},
};

void usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("paddock-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\nTry 'paddock-bench --help'.\n", stderr);
    va_end(arguments);
    exit(EXIT_USAGE);
}

static void print_help(const struct workload *workloads)
{
    puts("Usage: paddock-bench WORKLOAD [OPTION...]\n"
         "Loads any ZooKeeper-protocol server, checks every reply and removes its own nodes.\n\n"
         "Workloads, with their default connections x pipeline:");
    for (const struct workload *w = workloads; w->name != NULL; w++)
        printf("  %-9s %4d x %-3d %s\n", w->name, w->connections, w->pipeline, w->summary);
    puts("\nOptions:");
    for (const struct flag *f = flags; f < flags + ARRAY_COUNT(flags); f++) {
        char letter[] = {'-', f->letter, ',', 0};
        printf("  %3s --%s %-*s %s\n", f->letter != 0 ? letter : "", f->name,
               18 - (int)strlen(f->name), f->argument, f->help);
    }
    puts("\nExit status: 0 done, 1 a wrong reply or another failure, 2 bad usage, "
         "130 interrupted.");
}

static void set_flag(const struct flag *flag, const char *text)
{
    if (flag->kind == FLAG_SWITCH) {
        *(bool *)flag->value = true;
        return;
    }
    if (flag->kind == FLAG_TEXT) {
        *(const char **)flag->value = text;
        return;
    }
    char *end = NULL;
    double number = strtod(text, &end);
    bool fits = number >= (double)flag->least && number <= (double)flag->most;
    bool whole = flag->kind == FLAG_NUMBER;
    if (end == text || *end != 0 || !fits || (whole && number != (double)(int64_t)number))
        usage_error("--%s takes a %snumber from %ld to %ld, not '%s'", flag->name,
                    whole ? "whole " : "", flag->least, flag->most, text);
    if (whole)
        *(int64_t *)flag->value = (int64_t)number;
    else
        *(double *)flag->value = number;
}

static void read_flags(int argc, char **argv)
{
    struct option long_names[ARRAY_COUNT(flags) + 1] = {0};
    char letters[2 * ARRAY_COUNT(flags) + 2] = ":";
    char *next_letter = letters + 1;
    for (size_t i = 0; i < ARRAY_COUNT(flags); i++) {
        bool takes_value = flags[i].kind != FLAG_SWITCH;
        int code = flags[i].letter != 0 ? flags[i].letter : FIRST_LONG_CODE + (int)i;
        long_names[i] = (struct option){flags[i].name, takes_value, NULL, code};
        if (flags[i].letter != 0)
            next_letter += sprintf(next_letter, "%c%s", code, takes_value ? ":" : "");
    }
    for (int code; (code = getopt_long(argc, argv, letters, long_names, NULL)) != -1;) {
        if (code == ':')
            usage_error("%s needs a value", argv[optind - 1]);
        if (code == '?')
            usage_error("unknown option %s", argv[optind - 1]);
        for (size_t i = 0; i < ARRAY_COUNT(flags); i++)
            if (long_names[i].val == code)
                set_flag(&flags[i], optarg);
    }
}

static void add_server(const char *name)
{
    if (given.server_count == MAX_SERVERS)
        usage_error("--servers takes at most %d servers", MAX_SERVERS);
    const char *colon = strrchr(name, ':');
    bool has_port = colon != NULL && strchr(colon, ']') == NULL;
    const char *port = has_port ? colon + 1 : "2181";
    struct slice host = slice_of(name, has_port ? (size_t)(colon - name) : strlen(name));
    if (host.size > 2 && name[0] == '[' && name[host.size - 1] == ']')
        host = slice_of(name + 1, host.size - 2);
    char *end = NULL;
    long port_number = strtol(port, &end, 10);
    if (host.size == 0 || *end != 0 || port_number < 1 || port_number > UINT16_MAX)
        usage_error("--servers takes host:port or [address]:port, not '%s'", name);

    struct server *server = &given.servers[given.server_count++];
    server->name = must_strdup(name);
    server->host = slice_strdup(host);
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int code = getaddrinfo(server->host, port, &wanted, &found);
    if (code != 0)
        usage_error("cannot resolve '%s': %s", server->host, gai_strerror(code));
    /* A name such as localhost has both kinds, and a server most often listens on IPv4. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other != NULL; other = other->ai_next)
        if (chosen->ai_family != AF_INET && other->ai_family == AF_INET)
            chosen = other;
    memcpy(&server->address, chosen->ai_addr, chosen->ai_addrlen);
    server->address_bytes = chosen->ai_addrlen;
    freeaddrinfo(found);
    if (source != NULL && inet_pton(AF_INET, source, &server->source) != 1)
        usage_error("--source takes an IPv4 address, not '%s'", source);
    if (source != NULL && server->address.ss_family != AF_INET)
        usage_error("--source needs IPv4 servers, and '%s' is not one", name);
}

static void read_servers(void)
{
    char *list = must_strdup(server_list);
    char *rest = list;
    for (const char *name; (name = strtok_r(rest, ", ", &rest)) != NULL;)
        add_server(name);
    free(list);
    if (given.server_count == 0)
        usage_error("--servers names no server");

    if (wants_tls || ca_file != NULL || certificate_file != NULL || key_file != NULL) {
        struct error error;
        given.tls = tls_context_for_client(ca_file, certificate_file, key_file, true, &error);
        if (given.tls == NULL)
            usage_error("%s", error.text);
    }
}

static void choose_workload(const struct workload *workloads, const char *name)
{
    const struct workload *workload = workloads;
    while (workload->name != NULL && strcmp(workload->name, name) != 0)
        workload++;
    if (workload->name == NULL)
        usage_error("unknown workload '%s'", name);
    given.workload = workload;
    if (given.rate > 0 && !workload->takes_rate)
        usage_error("%s cannot run at a --rate", name);
    if (given.connections == UNSET)
        given.connections = workload->connections;
    if (given.pipeline == UNSET)
        given.pipeline = given.rate > 0 ? OPEN_LOOP_PIPELINE : workload->pipeline;
    if (given.count == UNSET)
        given.count = workload->count;
    given.threads = LESSER(given.threads, given.connections);
}

static void print_log_line(enum log_level level, const char *line)
{
    (void)level;
    fprintf(stderr, "paddock-bench: %s\n", line);
}

static void choose_io(void)
{
    int wanted = 0;
    while (io_backend_names[wanted] != NULL && strcmp(io_backend_names[wanted], io_name) != 0)
        wanted++;
    if (io_backend_names[wanted] == NULL)
        usage_error("--io takes auto, io_uring or epoll, not '%s'", io_name);
    if (!given.quiet)
        log_set_sink(print_log_line, LOG_LEVEL_INFO);
    struct error error;
    if (io_backend_choose((enum io_backend)wanted, &error) < 0) {
        print_log_line(LOG_LEVEL_ERROR, error.text);
        exit(EXIT_FAILURE);
    }
}

void options_parse(struct options *options, const struct workload *workloads, int argc, char **argv)
{
    read_flags(argc, argv);
    if (wants_help)
        print_help(workloads);
    else if (wants_version)
        puts("paddock-bench " PADDOCK_VERSION);
    if (wants_help || wants_version)
        exit(EXIT_SUCCESS);
    if (argc - optind != 1)
        usage_error("name one workload");
    choose_workload(workloads, argv[optind]);
    if (given.root != NULL && (given.root[0] != '/' || strlen(given.root) > MAX_ROOT_BYTES))
        usage_error("--root takes a path that starts with / and has at most %d bytes",
                    MAX_ROOT_BYTES);
    if (given.duration_s == 0)
        usage_error("--duration must be above 0");
    read_servers();
    choose_io();
    *options = given;
}
