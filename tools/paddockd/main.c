/* paddockd: the server. */
#include "io/server/config/config.h"
#include "tools/paddockd/heap.h"
#include "tools/paddockd/process.h"
#include "tools/paddockd/query.h"
#include "tools/paddockd/server.h"

#include <stdio.h>

static const char usage[] =
    "Usage: paddockd FILE\n"
    "       paddockd PORT DATADIR [TICKTIME [MAXCNXNS]]\n"
    "       paddockd --check | --status | --data-dir FILE\n"
    "\n"
    "Runs a ZooKeeper-compatible server on the settings in FILE, a zoo.cfg. It logs to\n"
    "stderr, reloads its log level, limits and certificates on SIGHUP, and stops in good\n"
    "order on SIGTERM or SIGINT.\n"
    "\n"
    "  --check FILE     print the settings that FILE gives, or what would stop the start\n"
    "  --status FILE    print the mode of the server that runs on FILE; fail unless it serves\n"
    "  --data-dir FILE  print the dataDir that FILE gives\n"
    "  --help           print this and exit\n"
    "  --version        print the version and exit\n"
    "\n"
    "-D flags in $JVMFLAGS, $SERVER_JVMFLAGS, $JAVA_TOOL_OPTIONS, $JDK_JAVA_OPTIONS and\n"
    "$_JAVA_OPTIONS count as they do for ZooKeeper.\n";

static int check(const char *path)
{
    process_prepare();
    process_allow_stop();
    struct settings *settings = NULL;
    struct error error;
    int code = config_load(path, &settings, &error);
    if (code == 0)
        code = server_check(settings, &error);
    if (code != 0) {
        log_error("%s", error.text);
        settings_free(settings);
        return code;
    }
    struct buffer text = {0};
    settings_describe(settings, &text);
    fwrite(text.data, 1, text.size, stdout);
    buffer_free(&text);
    settings_free(settings);
    return 0;
}

static int serve(int count, char *const *arguments)
{
    process_prepare();
#ifdef PADDOCK_JEMALLOC
    heap_open();
#endif
    struct settings *settings;
    struct error error;
    int code = config_load_arguments(count, arguments, &settings, &error);
    if (code != 0) {
        log_error("cannot start: %s", error.text);
        return code;
    }
    process_log_to_stderr(settings->log_level);
    code = server_run(settings);
    settings_free(settings);
    return code;
}

static const struct {
    const char *name;
    int (*run)(const char *path);
} file_options[] = {{"--check", check}, {"--status", query_status}, {"--data-dir", query_data_dir}};

int main(int argc, char **argv)
{
    process_log_to_stderr(LOG_LEVEL_INFO);
    const char *first = argc > 1 ? argv[1] : "";
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0) {
        fputs(usage, stdout);
        return 0;
    }
    if (strcmp(first, "--version") == 0) {
        puts("paddockd " PADDOCK_VERSION);
        return 0;
    }
    for (size_t i = 0; i < ARRAY_COUNT(file_options); i++) {
        if (strcmp(first, file_options[i].name) != 0)
            continue;
        if (argc == 3)
            return file_options[i].run(argv[2]);
        fprintf(stderr, "paddockd: %s takes one file\n\n%s", first, usage);
        return EXIT_BAD_CONFIG;
    }
    if (argc > 1 && first[0] != '-')
        return serve(argc - 1, argv + 1);

    if (argc > 1)
        fprintf(stderr, "paddockd: unknown option %s\n\n", first);
    fputs(usage, stderr);
    return EXIT_BAD_CONFIG;
}
