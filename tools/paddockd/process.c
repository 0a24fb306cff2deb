#include "tools/paddockd/process.h"

#include "core/base/hash.h"
#include "io/os/random.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static void write_line(enum log_level level, const char *line)
{
    static const char *const names[] = {
        [LOG_LEVEL_DEBUG] = "DEBUG",
        [LOG_LEVEL_INFO] = "INFO",
        [LOG_LEVEL_WARN] = "WARN",
        [LOG_LEVEL_ERROR] = "ERROR",
    };
    int callers_errno = errno;
    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &utc);

    char prefix[64];
    size_t size = strftime(prefix, sizeof prefix, "%FT%T", &utc);
    size += (size_t)snprintf(prefix + size, sizeof prefix - size, ".%03ldZ %-5s ",
                             now.tv_nsec / 1000000, names[level]);
    const struct iovec parts[] = {{prefix, size}, {(char *)line, strlen(line)}, {"\n", 1}};
    while (writev(STDERR_FILENO, parts, ARRAY_COUNT(parts)) < 0 && errno == EINTR)
        continue;
    errno = callers_errno;
}

void process_log_to_stderr(enum log_level lowest)
{
    log_set_sink(write_line, lowest);
}

/* A preloaded profiler may have a handler for its own. */
static void add_unless_handled(sigset_t *signals, int number)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 &&
        (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN))
        sigaddset(signals, number);
}

/* SIGQUIT is among them since scripts send it to a JVM for a dump of its threads. */
static sigset_t awaited_signals(void)
{
    static const int ignored[] = {SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM,   SIGVTALRM,
                                  SIGPROF, SIGIO,   SIGPWR,  SIGSTKFLT, SIGXCPU};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    for (size_t i = 0; i < ARRAY_COUNT(ignored); i++)
        add_unless_handled(&signals, ignored[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        add_unless_handled(&signals, number);
    return signals;
}

/* With one of the three closed, a log file could get its number, and then the log's lines. */
static void fill_standard_descriptors(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

void process_prepare(void)
{
    fill_standard_descriptors();

    uint64_t seed;
    random_fill(&seed, sizeof seed);
    hash_set_seed(seed);

    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigset_t signals = awaited_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

void process_allow_stop(void)
{
    sigset_t signals = awaited_signals();
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

int process_await_signal(void)
{
    sigset_t signals = awaited_signals();
    for (;;) {
        int number = sigwaitinfo(&signals, NULL);
        if (number == SIGTERM || number == SIGINT || number == SIGHUP)
            return number;
        if (number > 0)
            log_warn("ignoring signal %d (%s); SIGHUP reloads the settings and SIGTERM stops the "
                     "server",
                     number, strsignal(number));
    }
}
