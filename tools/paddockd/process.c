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

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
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
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

void process_allow_stop(void)
{
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

const char *process_await_stop(void)
{
    sigset_t signals = stop_signals();
    int number = 0;
    sigwait(&signals, &number);
    return number == SIGINT ? "SIGINT" : "SIGTERM";
}
