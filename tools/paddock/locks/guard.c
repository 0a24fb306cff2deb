#include "tools/paddock/locks/guard.h"

#include "core/base/slice.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KILL_AGAIN_MS = 10,
    DEEPEST_ANCESTRY = 4096,
};

struct order {
    int signal; /* 0 for a lease */
    struct lease lease;
};

/* What the guard waits on. */
enum {
    WAIT_ORDERS,
    WAIT_CHILDREN,
    WAIT_TIMER,
    WAIT_COUNT
};

struct supervisor {
    struct pollfd waits[WAIT_COUNT];
    struct lease lease;
    pid_t program; /* 0 once it has ended */
    struct guard_report report;
};

static pid_t parent_of(pid_t pid)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[GREATER(size, 0)] = 0;
    /* The line is "pid (name) state parent ...", and the name may hold anything. */
    const char *name_end = strrchr(text, ')');
    size_t skipped = strlen(") S ");
    return name_end != NULL && strlen(name_end) > skipped
               ? (pid_t)strtol(name_end + skipped, NULL, 10)
               : 0;
}

/* By ancestry, not by process group: the program stays in ours so that the terminal works as
 * usual, and its children may leave any group. */
static void signal_descendants(pid_t program, int signal)
{
    if (program != 0)
        kill(program, signal);
    DIR *processes = opendir("/proc");
    if (processes == NULL)
        return;
    pid_t self = getpid();
    for (struct dirent *entry; (entry = readdir(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || pid == self || pid == program)
            continue;
        pid_t ancestor = pid;
        for (int depth = 0; ancestor > 0 && ancestor != self && depth < DEEPEST_ANCESTRY; depth++)
            ancestor = parent_of(ancestor);
        if (ancestor == self)
            kill(pid, signal);
    }
    closedir(processes);
}

/* Returns whether any child is left. Orphans become our children, so none means no descendants. */
static bool reap(struct supervisor *supervisor)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == supervisor->program) {
            supervisor->report.wait_status = status;
            supervisor->program = 0;
        }
    }
    return pid == 0;
}

static void kill_descendants(struct supervisor *supervisor)
{
    while (reap(supervisor)) {
        signal_descendants(supervisor->program, SIGKILL);
        poll(NULL, 0, KILL_AGAIN_MS);
    }
}

static void take_order(struct supervisor *supervisor)
{
    struct order order;
    if (recv(supervisor->waits[WAIT_ORDERS].fd, &order, sizeof order, 0) != sizeof order) {
        /* Our parent has died, and nobody renews the session. */
        supervisor->waits[WAIT_ORDERS].fd = -1;
        int64_t now_ms = guard_now_ms();
        int64_t grace_ms = supervisor->lease.kill_ms - supervisor->lease.terminate_ms;
        supervisor->lease =
            (struct lease){now_ms, LESSER(supervisor->lease.kill_ms, now_ms + grace_ms)};
    } else if (order.signal != 0) {
        if (supervisor->program != 0)
            kill(supervisor->program, order.signal);
    } else if (!supervisor->report.stopped || order.lease.kill_ms < supervisor->lease.kill_ms) {
        supervisor->lease = order.lease;
    }
}

static void await_news(struct supervisor *supervisor, int64_t until_ms)
{
    struct itimerspec alarm = {.it_value = {until_ms / 1000, until_ms % 1000 * 1000000}};
    timerfd_settime(supervisor->waits[WAIT_TIMER].fd, TFD_TIMER_ABSTIME, &alarm, NULL);
    if (poll(supervisor->waits, WAIT_COUNT, -1) <= 0)
        return;
    struct signalfd_siginfo info;
    if (supervisor->waits[WAIT_CHILDREN].revents != 0)
        ASSERT(read(supervisor->waits[WAIT_CHILDREN].fd, &info, sizeof info) == sizeof info);
    if (supervisor->waits[WAIT_ORDERS].revents != 0)
        take_order(supervisor);
}

/* What a program that ends by itself leaves running is left alone. */
static void stand_guard(struct supervisor *supervisor)
{
    while (reap(supervisor) && (supervisor->program != 0 || supervisor->report.stopped)) {
        int64_t now_ms = guard_now_ms();
        if (now_ms >= supervisor->lease.kill_ms) {
            supervisor->report.stopped = true;
            kill_descendants(supervisor);
        } else if (now_ms >= supervisor->lease.terminate_ms && !supervisor->report.stopped) {
            supervisor->report.stopped = true;
            signal_descendants(supervisor->program, SIGTERM);
        } else {
            await_news(supervisor, supervisor->report.stopped ? supervisor->lease.kill_ms
                                                              : supervisor->lease.terminate_ms);
        }
    }
}

/* Returns a descriptor that will hold the errno of a failed exec, or -1. */
static int start_program(struct supervisor *supervisor, char **program)
{
    int failure_pipe[2];
    if (pipe2(failure_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    pid_t guard = getpid();
    supervisor->program = fork();
    if (supervisor->program == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == guard)
            execvp(program[0], program);
        int cause = errno;
        _exit(write(failure_pipe[1], &cause, sizeof cause) < 0);
    }
    return supervisor->program < 0 ? -1 : failure_pipe[0];
}

/* The guard outlives us on purpose, so it must not keep our connection open. */
static void close_sockets_but(int kept_fd)
{
    DIR *open_fds = opendir("/proc/self/fd");
    for (struct dirent *entry; open_fds != NULL && (entry = readdir(open_fds)) != NULL;) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct stat file;
        if (fd > STDERR_FILENO && fd != kept_fd && fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode))
            close(fd);
    }
    if (open_fds != NULL)
        closedir(open_fds);
}

__attribute__((noreturn)) static void be_guard(int fd, char **program, struct lease lease)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    prctl(PR_SET_NAME, "paddock-guard");

    struct supervisor supervisor = {.lease = lease};
    supervisor.waits[WAIT_ORDERS] = (struct pollfd){fd, POLLIN, 0};
    supervisor.waits[WAIT_CHILDREN] =
        (struct pollfd){signalfd(-1, &signals, SFD_CLOEXEC), POLLIN, 0};
    supervisor.waits[WAIT_TIMER] =
        (struct pollfd){timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC), POLLIN, 0};
    bool equipped = supervisor.waits[WAIT_CHILDREN].fd >= 0 &&
                    supervisor.waits[WAIT_TIMER].fd >= 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;

    int failure_fd;
    if (guard_now_ms() >= lease.terminate_ms) {
        supervisor.report.stopped = true;
    } else if (!equipped || (failure_fd = start_program(&supervisor, program)) < 0) {
        supervisor.report.start_errno = errno;
    } else {
        /* Out of reach of whatever stops or kills the job as a whole. */
        setpgid(0, 0);
        close_sockets_but(fd);
        stand_guard(&supervisor);
        int cause;
        if (read(failure_fd, &cause, sizeof cause) == sizeof cause)
            supervisor.report.start_errno = cause;
    }
    send(fd, &supervisor.report, sizeof supervisor.report, MSG_NOSIGNAL);
    _exit(0);
}

int guard_start(struct guard *guard, char **program, struct lease lease, struct error *error)
{
    int ends[2];
    /* If the guard is killed, what it guarded falls to us. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, "cannot start %s: %m", program[0]);
    *guard = (struct guard){fork(), ends[0]};
    if (guard->pid == 0) {
        close(ends[0]);
        be_guard(ends[1], program, lease);
    }
    if (guard->pid < 0) {
        error_set(error, "cannot start %s: %m", program[0]);
        close(ends[0]);
    }
    close(ends[1]);
    return guard->pid < 0 ? -1 : 0;
}

static void give_order(const struct guard *guard, int signal, struct lease lease)
{
    struct order order;
    memset(&order, 0, sizeof order);
    order.signal = signal;
    order.lease = lease;
    send(guard->fd, &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void guard_set_lease(struct guard *guard, struct lease lease)
{
    give_order(guard, 0, lease);
}

void guard_signal(struct guard *guard, int signal)
{
    give_order(guard, signal, (struct lease){0});
}

bool guard_finish(struct guard *guard, bool wait, struct guard_report *report)
{
    if (waitpid(guard->pid, NULL, wait ? 0 : WNOHANG) == 0)
        return false;
    /* An order that the guard never read shows as one reset, ahead of the report. */
    ssize_t size = recv(guard->fd, report, sizeof *report, MSG_DONTWAIT);
    if (size < 0 && errno == ECONNRESET)
        size = recv(guard->fd, report, sizeof *report, MSG_DONTWAIT);
    if (size != sizeof *report) {
        kill_descendants(&(struct supervisor){0});
        *report = (struct guard_report){.stopped = true};
    }
    close(guard->fd);
    return true;
}
