#include "bench/workloads/workload.h"
#include "io/tls/context.h"

#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    EXIT_INTERRUPTED = 130
};

static void choose_root(const struct options *options)
{
    uint32_t tag = 0;
    if (getrandom(&tag, sizeof tag, 0) != sizeof tag)
        tag = (uint32_t)now_ns();
    char *root = must_format("/paddock-bench-%08x", tag);
    nodes_init(options->root != NULL ? options->root : root, options->value_bytes);
    free(root);
}

static int conclude(struct run *run)
{
    const struct options *options = run->options;
    int status = was_interrupted() ? EXIT_INTERRUPTED : EXIT_SUCCESS;
    if (team_has_failed(run->team)) {
        fprintf(stderr, "paddock-bench: %s\n", run->team->failure.text);
        status = EXIT_FAILURE;
    } else {
        report_print(&run->report, options, nodes_root(), was_interrupted());
        if (fflush(stdout) != 0) {
            perror("paddock-bench: cannot write the result");
            status = EXIT_FAILURE;
        }
    }
    struct error error;
    if (run->owns_root && options->keep) {
        team_say(run->team, "left the nodes under %s", nodes_root());
    } else if (run->owns_root && run_clean_up(run, &error) < 0) {
        fprintf(stderr, "paddock-bench: %s\n", error.text);
        status = EXIT_FAILURE;
    }
    return status;
}

int main(int argc, char **argv)
{
    static struct options options;
    options_parse(&options, workloads, argc, argv);
    struct run run = {.options = &options};
    if (options.server_pid > 0 && run_server_bytes(&run) == 0)
        usage_error("--server-pid: there is no process %ld", options.server_pid);
    choose_root(&options);
    catch_interrupts();

    options.workload->script(&run);
    team_finish(run.team);
    int status = conclude(&run);

    team_free(run.team);
    for (size_t i = 0; i < run.memory_count; i++)
        free(run.memory[i]);
    nodes_free();
    tls_context_free(options.tls);
    return status;
}
