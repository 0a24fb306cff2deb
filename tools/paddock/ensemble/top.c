/* A live view of the busiest clients and paths, and of slow requests. */
#include "io/operate/status/activity.h"
#include "io/os/clock.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/ensemble/members.h"
#include "tools/paddock/ensemble/session_table.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CLEAR_SCREEN "\033[H\033[2J"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

enum {
    DEFAULT_INTERVAL_MS = 2000,
    SHORTEST_INTERVAL_MS = 100,
    DEFAULT_ENTRIES = 10,
    MOST_ENTRIES = 250,
    /* A path may be busy on every member and near the top on none. */
    ENTRIES_ASKED_FOR_EACH_SHOWN = 4,
    TABLES = 3,
    OTHER_LINES = 9,
    SURVEY_AGAIN_MS = 5000, /* while a member cannot be asked */
};

static void print_paths(const json_t *paths)
{
    struct text_table table =
        text_table_with(">REQ/S >WRITES/S >ITS-REQ/S BUSIEST-SESSION MEMBER ADDRESS PATH");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i), *client = json_object_get(path, "client");
        text_table_add(&table, "%.0f", json_number_at(path, "requests_per_s"));
        text_table_add(&table, "%.0f", json_number_at(path, "writes_per_s"));
        text_table_add(&table, "%.0f", json_number_at(client, "requests_per_s"));
        add_client_cells(&table, client);
        text_table_add(&table, "%s", json_text_at(path, "path", "-"));
    }
    text_table_print(&table);
}

static void print_slow(const json_t *requests)
{
    struct text_table table = text_table_with(">TOOK >AGO SESSION MEMBER ADDRESS OPERATION PATH");
    for (size_t i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);
        text_table_add(&table, "%.0fms", json_number_at(request, "latency_ms"));
        text_table_add(&table, "%.0fs", json_number_at(request, "age_ms") / 1000);
        add_client_cells(&table, json_object_get(request, "client"));
        text_table_add(&table, "%s", json_text_at(request, "operation", "-"));
        text_table_add(&table, "%s", json_text_at(request, "path", "-"));
    }
    text_table_print(&table);
}

static void print_section(const json_t *entries, void (*print)(const json_t *entries),
                          const char *if_none)
{
    putchar('\n');
    if (json_array_size(entries) > 0)
        print(entries);
    else
        puts(if_none);
}

static void print_view(const struct members *members, const json_t *activity, bool is_live)
{
    size_t count = members->survey.count, unasked = json_array_size(members->unasked);
    if (is_live)
        fputs(CLEAR_SCREEN WRAP_OFF, stdout);
    print_line("%s  %.0f sessions, %.0f requests a second, on %zu of %zu member%s",
               format_time(clock_wall_ms()).text, json_number_at(activity, "sessions"),
               json_number_at(activity, "requests_per_s"), count - unasked, count,
               count > 1 ? "s" : "");
    print_section(json_object_get(activity, "clients"), print_sessions, "No clients.");
    print_section(json_object_get(activity, "paths"), print_paths, "Too few requests to sample.");
    print_section(json_object_get(activity, "slow"), print_slow,
                  "No request has taken 100 ms in the last minute.");
    if (is_live)
        fputs(WRAP_ON, stdout);
}

static size_t entries_that_fit(const struct members *members)
{
    struct winsize screen;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) < 0 || screen.ws_row == 0)
        return DEFAULT_ENTRIES;
    int room = screen.ws_row - OTHER_LINES - (int)json_array_size(members->unasked);
    return (size_t)LESSER(GREATER(room / TABLES, 1), DEFAULT_ENTRIES);
}

/* False if no member answered. */
static bool show_once(struct members *members, enum session_order order, bool is_live)
{
    const struct call *call = members->call;
    size_t limit = (size_t)option_number(call, "limit", DEFAULT_ENTRIES);
    char *command = must_format("top?sort=%s&limit=%zu", session_order_names[order],
                                limit * ENTRIES_ASKED_FOR_EACH_SHOWN);
    json_array_clear(members->unasked);
    json_t *answers = members_ask_all(members, command);
    if (is_live && !option_given(call, "limit"))
        limit = entries_that_fit(members);
    json_t *activity = activity_merge(answers, order, limit);
    bool any_answered = json_array_size(answers) > 0;
    if (call->json) {
        json_object_set(activity, "unasked", members->unasked);
        print_json(json_incref(activity));
    } else if (any_answered || is_live) {
        print_view(members, activity, is_live);
    }
    (void)fflush(stdout);
    json_decref(activity);
    json_decref(answers);
    free(command);
    return any_answered;
}

/* The member that the others were found through may be the one that has gone. */
static void survey_again(struct members *members)
{
    struct client_options options = members->call->tool->client_options;
    struct buffer servers = {0};
    for (size_t i = 0; i < members->survey.count; i++) {
        const struct endpoint *address = &members->survey.members[i].address;
        if (address->port != 0)
            buffer_printf(&servers, "%s%s", servers.size > 0 ? "," : "", address->text);
    }
    options.servers = (const char *)servers.data;
    struct survey fresh;
    struct error ignored;
    if (survey_take(&options, &fresh, &ignored) == 0) {
        survey_free(&members->survey);
        members->survey = fresh;
    }
    buffer_free(&servers);
}

static int run_top(struct call *call)
{
    bool is_live = output_is_terminal() && !call->json;
    int64_t views = option_number(call, "count", is_live ? INT64_MAX : 1);
    int64_t interval_ms = option_number(call, "interval", DEFAULT_INTERVAL_MS);
    int64_t limit = option_number(call, "limit", DEFAULT_ENTRIES);
    if (views == 0 || interval_ms < SHORTEST_INTERVAL_MS || limit == 0 || limit > MOST_ENTRIES)
        return call_misused(call,
                            "--count is at least 1, --interval at least %dms, and --limit "
                            "from 1 to %d",
                            SHORTEST_INTERVAL_MS, MOST_ENTRIES);
    enum session_order order;
    struct members members;
    int status = take_sort_option(call, &order) ?: members_open(&members, call);
    if (status != 0)
        return status;

    int64_t surveyed_ms = clock_now_ms();
    for (int64_t shown = 1;; shown++) {
        /* Once it is running, an outage is something to watch. */
        bool answered = show_once(&members, order, is_live && views > 1);
        if (shown == views || (shown == 1 && !answered) || ferror(stdout))
            break;
        members_complain(&members);
        (void)pause_for(call, interval_ms);
        if (json_array_size(members.unasked) > 0 &&
            clock_now_ms() - surveyed_ms > SURVEY_AGAIN_MS) {
            survey_again(&members);
            surveyed_ms = clock_now_ms();
        }
    }
    return members_close(&members);
}

static const struct option_spec top_options[] = {
    SORT_OPTION,
    {"limit", 'n', VALUE_COUNT, "N", "rows in each table; default 10, or what fits"},
    {"interval", 0, VALUE_SECONDS, "DURATION", "between views; default 2s"},
    {"count", 0, VALUE_COUNT, "N", "stop after N views; default 1 unless on a terminal"},
    {0},
};

const struct command top_command = {
    "top",
    "",
    0,
    0,
    NOT_IN_SHELL,
    "Watch the busiest clients and paths, and slow requests",
    "top\ntop --sort bytes\ntop --json --count 30 --interval 10s",
    top_options,
    run_top,
};
