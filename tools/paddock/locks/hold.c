/* lock, elect and register: run a program while the session holds a node.
 *
 * Only the leader expires sessions, and a member that is cut off from it goes on answering pings
 * for a while. So the program's lease is renewed by a transaction, a check of the node, which only
 * a quorum can commit. That proves that the leader has heard of what this connection sent at least
 * half a tick earlier, since members report that often; a quarter of the session timeout is no
 * less. The handshake counts at once: the leader itself confirms it. */
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/locks/claim.h"
#include "tools/paddock/locks/guard.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* As timeout(1) and the shells have them, so that they stand out from the program's own. */
enum {
    STATUS_TIMED_OUT = 124,
    STATUS_NOT_HELD = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

/* Each is the session timeout divided by this. */
enum {
    RENEWAL_INTERVAL = 4,
    RENEWAL_PATIENCE = 6, /* then another server is tried */
    TERMINATE_MARGIN = 5,
    KILL_MARGIN = 20,
    FRESH_HANDSHAKE = 8,
};

enum {
    LAST_REQUEST_MS = 5000, /* past --timeout: with none, --timeout 0 could not even try */
    RETRY_PAUSE_MS = 200,
    LARGEST_LABEL_BYTES = 512 * 1024,
};

struct hold {
    struct call *call;
    struct claim claim;
    struct guard guard;
    struct lease lease;

    int64_t handshake_ms; /* of the connection that last renewed, on the client's clock */
    int64_t slept_ms;     /* the guard's clock less the client's, before that handshake */
    int64_t asked_ms;     /* the last renewal, on the guard's clock */
    int64_t renew_ms;     /* when the next is due, on the client's clock */
};

static int64_t part_of_timeout(const struct hold *hold, int divisor)
{
    return client_state(hold->call->client)->session_timeout_ms / divisor;
}

static int32_t renew(struct hold *hold)
{
    struct client *client = hold->call->client;
    int64_t asked_ms = guard_now_ms();
    int64_t now_ms = clock_now_ms();
    int32_t result = client_check(client, hold->claim.node);
    if (result != ZK_OK)
        return result;

    const struct client_state *state = client_state(client);
    bool is_new_connection = state->handshake_ms != hold->handshake_ms;
    if (!is_new_connection && now_ms < hold->renew_ms)
        return ZK_OK;
    int64_t heard_ms = is_new_connection ? state->handshake_ms + hold->slept_ms : hold->asked_ms;
    int64_t expiry_ms = heard_ms + state->session_timeout_ms;
    hold->lease = (struct lease){expiry_ms - part_of_timeout(hold, TERMINATE_MARGIN),
                                 expiry_ms - part_of_timeout(hold, KILL_MARGIN)};
    hold->handshake_ms = state->handshake_ms;
    hold->slept_ms = asked_ms - now_ms;
    hold->asked_ms = asked_ms;
    hold->renew_ms = clock_now_ms() + part_of_timeout(hold, RENEWAL_INTERVAL);
    return ZK_OK;
}

static bool is_passing(int32_t result)
{
    return result == ZK_CONNECTION_LOSS || result == ZK_OPERATION_TIMEOUT ||
           result == ZK_THROTTLED || result == ZK_NOT_READ_ONLY;
}

/* After a long wait only a new handshake gives a lease long enough to start on. */
static int32_t take_first_lease(struct hold *hold)
{
    struct client *client = hold->call->client;
    if (guard_now_ms() - hold->slept_ms - client_state(client)->handshake_ms >
        part_of_timeout(hold, FRESH_HANDSHAKE)) {
        client_disconnect(client);
        hold->slept_ms = guard_now_ms() - clock_now_ms();
    }
    hold->handshake_ms = -1;
    int32_t result = renew(hold);
    bool too_late = result == ZK_OK && hold->lease.terminate_ms - guard_now_ms() <
                                           part_of_timeout(hold, RENEWAL_INTERVAL);
    return too_late || result == ZK_NO_NODE ? ZK_CONNECTION_LOSS : result;
}

static int give_up(const struct hold *hold, int32_t result)
{
    const struct call *call = hold->call;
    if (result == ZK_NODE_EXISTS && hold->claim.queue_tag == NULL)
        complain("%s: the node exists and is not ephemeral", call->path);
    else if (result == ZK_NODE_EXISTS)
        complain("%s: a node in the queue is not ephemeral, or the sequence numbers have run out",
                 call->path);
    else
        call_failed(call, call->path, result);
    return STATUS_NOT_HELD;
}

/* Returns 0 once the node is held and the lease is set. A session that expires queues again. */
static int acquire(struct hold *hold)
{
    struct call *call = hold->call;
    int64_t until_ms = INT64_MAX;
    if (option_given(call, "timeout")) {
        until_ms = clock_now_ms() + option_number(call, "timeout", 0);
        client_set_deadline(call->client, until_ms + LAST_REQUEST_MS);
    }
    hold->slept_ms = guard_now_ms() - clock_now_ms();
    int32_t result = client_connect(call->client);
    if (result != ZK_OK && result != CLIENT_INTERRUPTED)
        return give_up(hold, result);

    for (;;) {
        struct client_event event;
        result = claim_try(&hold->claim);
        if (result == ZK_OK && hold->claim.node != NULL &&
            (result = take_first_lease(hold)) == ZK_OK)
            return 0;
        if (result == ZK_OK || is_passing(result)) {
            int64_t retry_ms = result == ZK_OK ? until_ms : clock_now_ms() + RETRY_PAUSE_MS;
            result = client_next_event(call->client, LESSER(until_ms, retry_ms), &event);
        }

        if (result == CLIENT_INTERRUPTED) {
            int signal = tool_take_signal(call->tool, NULL);
            if (signal != SIGCHLD)
                return STATUS_SIGNAL_BASE + signal;
        } else if (result != ZK_OK && result != ZK_SESSION_EXPIRED && !is_passing(result)) {
            return give_up(hold, result);
        } else if (clock_now_ms() >= until_ms) {
            complain("%s: timed out waiting for it", call->path);
            return STATUS_TIMED_OUT;
        }
    }
}

/* Waits until a renewal is due, or something happens to the node or the connection. */
static int32_t keep_holding(struct hold *hold, bool overdue)
{
    struct client *client = hold->call->client;
    struct client_event event;
    client_set_deadline(client, INT64_MAX);
    /* A server that refused the last renewal gets a pause; a lost one is replaced at once. */
    int64_t retry_ms =
        client_state(client)->connected_to != NULL ? clock_now_ms() + RETRY_PAUSE_MS : 0;
    int32_t result = client_next_event(client, overdue ? retry_ms : hold->renew_ms, &event);
    if (result != ZK_OK && result != ZK_OPERATION_TIMEOUT)
        return result;

    client_set_deadline(client, clock_now_ms() + part_of_timeout(hold, RENEWAL_PATIENCE));
    result = renew(hold);
    if (result == ZK_OK)
        guard_set_lease(&hold->guard, hold->lease);
    return result;
}

static int finish(const struct hold *hold, const struct guard_report *report, const char *loss)
{
    const struct call *call = hold->call;
    if (report->start_errno != 0) {
        complain("%s: %s", call->program[0], strerror(report->start_errno));
        return report->start_errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    if (report->stopped) {
        complain("%s: stopped %s: %s", call->path, call->program[0], loss);
        return STATUS_NOT_HELD;
    }
    if (WIFSIGNALED(report->wait_status))
        return STATUS_SIGNAL_BASE + WTERMSIG(report->wait_status);
    return WEXITSTATUS(report->wait_status);
}

static int supervise(struct hold *hold)
{
    struct call *call = hold->call;
    struct guard_report report;
    int32_t result = ZK_OK;
    while (result == ZK_OK || result == CLIENT_INTERRUPTED || is_passing(result)) {
        bool from_terminal;
        for (int signal; (signal = tool_take_signal(call->tool, &from_terminal)) != 0;) {
            /* The terminal has already sent its signals to the program too. */
            if (signal != SIGCHLD && !from_terminal)
                guard_signal(&hold->guard, signal);
        }
        if (guard_finish(&hold->guard, false, &report))
            return finish(hold, &report, "the session could not be confirmed in time");
        result = keep_holding(hold, is_passing(result));
    }

    int64_t now_ms = guard_now_ms();
    int64_t grace_ms =
        result == ZK_SESSION_EXPIRED ? 0 : hold->lease.kill_ms - hold->lease.terminate_ms;
    guard_set_lease(&hold->guard,
                    (struct lease){now_ms, LESSER(hold->lease.kill_ms, now_ms + grace_ms)});
    guard_finish(&hold->guard, true, &report);
    return finish(hold, &report,
                  result == ZK_NO_NODE ? "its node was deleted"
                                       : client_explain(call->client, result));
}

static int run_program(struct hold *hold)
{
    char token[sizeof "-9223372036854775808"];
    snprintf(token, sizeof token, "%ld", hold->claim.token);
    setenv("PADDOCK_FENCING_TOKEN", token, true);
    setenv("PADDOCK_NODE", hold->claim.node, true);

    struct error error;
    if (guard_start(&hold->guard, hold->call->program, hold->lease, &error) == 0)
        return supervise(hold);
    complain("%s", error.text);
    return STATUS_CANNOT_RUN;
}

static int gather_label(const struct call *call, struct buffer *data)
{
    if (call->operand_count > 1 && option_given(call, "file"))
        return call_misused(call, "%s: give DATA or --file, not both", call->path);
    if (option_given(call, "file"))
        return read_input(option_text(call, "file"), data);
    char host[HOST_BYTES] = "";
    gethostname(host, sizeof host - 1);
    if (call->operand_count > 1)
        buffer_append(data, slice_text(call->operands[1]));
    else if (call->command != &register_command)
        buffer_printf(data, "%s pid %d", host, getpid());
    return 0;
}

static int hold_node(struct call *call, const char *queue_tag)
{
    struct buffer data = {0};
    struct buffer acl = {0};
    int status = gather_label(call, &data);
    if (status == 0 && option_given(call, "acl"))
        status = parse_acl(call, option_text(call, "acl"), &acl);
    /* A server hangs up on an oversized request, which would pass for a failure worth outlasting.
     */
    if (status == 0 && data.size > LARGEST_LABEL_BYTES)
        status = call_misused(call, "%s: the data has more than %d bytes", call->path,
                              LARGEST_LABEL_BYTES);

    struct new_node wanted = {call->path, buffer_slice(&data), .acl = slice_of(acl.data, acl.size)};
    struct hold hold = {call, .claim = {call->client, wanted, .queue_tag = queue_tag}};
    if (status == 0) {
        signal(SIGCHLD, SIG_DFL);
        tool_catch_signals(call->tool, (const int[]){SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM,
                                                     SIGUSR1, SIGUSR2, 0});
        status = acquire(&hold);
    }
    if (status == 0)
        status = run_program(&hold);
    claim_free(&hold.claim);
    buffer_free(&acl);
    buffer_free(&data);
    return status;
}

/* The nodes are named as those of Curator's mutex and leader latch are. */
static int run_lock(struct call *call)
{
    return hold_node(call, "lock");
}

static int run_elect(struct call *call)
{
    return hold_node(call, "latch");
}

static int run_register(struct call *call)
{
    return hold_node(call, NULL);
}

static const struct option_spec hold_options[] = {
    {"timeout", 't', VALUE_SECONDS, "DURATION", "give up waiting after this long, with status 124"},
    {"file", 'f', VALUE_TEXT, "FILE", "take the node's data from FILE"},
    {"acl", 0, VALUE_TEXT, "ACL", "for the node and any parents that it needs"},
    {0},
};

enum {
    HOLD_TRAITS = TAKES_NODE | TAKES_PROGRAM | NOT_IN_SHELL
};

const struct command lock_command = {
    "lock",
    "PATH [DATA] -- PROGRAM...",
    1,
    2,
    HOLD_TRAITS,
    "Run a program while holding a lock",
    "lock /locks/nightly -- ./report --all\nlock --timeout 0 /locks/cleanup -- ./cleanup",
    hold_options,
    run_lock,
};

const struct command elect_command = {
    "elect",
    "PATH [DATA] -- PROGRAM...",
    1,
    2,
    HOLD_TRAITS,
    "Run a program while elected leader",
    "elect /scheduler host7:9000 -- ./scheduler",
    hold_options,
    run_elect,
};

const struct command register_command = {
    "register",
    "PATH [DATA] -- PROGRAM...",
    1,
    2,
    HOLD_TRAITS,
    "Keep a node while a program runs",
    "register /services/web/host7 host7:8000 -- ./web",
    hold_options,
    run_register,
};
