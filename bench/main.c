#include "bench/workloads/workload.h"
#include "io/security/tls/context.h"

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

static int print_and_clean_up(struct run *run)
{
    const struct options *options = run->options;
    int status = was_interrupted() ? EXIT_INTERRUPTED : EXIT_SUCCESS;
    if (runner_has_failed(run->runner)) {
        fprintf(stderr, "paddock-bench: %s\n", run->runner->failure.text);
        status = EXIT_FAILURE;
    } else {
        results_print(&run->results, options, nodes_root(), was_interrupted());
        if (fflush(stdout) != 0) {
            perror("paddock-bench: cannot write the result");
            status = EXIT_FAILURE;
        }
    }
    struct error error;
    if (run->owns_root && options->keep) {
        runner_say(run->runner, "left the nodes under %s", nodes_root());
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
    runner_finish(run.runner);
    int status = print_and_clean_up(&run);

    runner_free(run.runner);
    for (size_t i = 0; i < run.memory_count; i++)
        free(run.memory[i]);
    nodes_free();
    tls_context_free(options.tls);
    return status;
}
