/* command.h: what a command is, and what it is called with. Parsing, help and completion all work
 * from the same descriptions.
 *
 * Thread: the program has one. Memory: a call points into the words it was parsed from. */
#pragma once

#include "io/client/requests.h"
#include "tools/paddock/cli/output.h"

enum value_kind {
    VALUE_NONE,
    VALUE_TEXT,
    VALUE_COUNT,        /* 0 or more */
    VALUE_VERSION,      /* 32 bits, signed */
    VALUE_SECONDS,      /* a duration; this is the unit of a bare number */
    VALUE_MILLISECONDS, /* likewise */
};

/* A list of them ends with a zeroed one. */
struct option_spec {
    const char *name;
    char letter; /* or 0 */
    enum value_kind kind;
    const char *value_name;
    const char *help;
};

enum command_trait {
    TAKES_NODE = 1,     /* the first operand is a node's path */
    TAKES_PROGRAM = 2,  /* "--" and a program follow the operands */
    OFFLINE = 4,        /* needs no server */
    SHELL_ONLY = 8,     /* pointless once the session closes */
    NOT_IN_SHELL = 16,  /* takes over the process */
    SINGLE_DASHES = 32, /* long options may have one dash, as in zkCli */
    UNLISTED = 64,
    COMPLETES_NODES = 128, /* any operand may be a node's path, or a file */
};

struct call;

struct command {
    const char *name;
    const char *operands;
    int fewest_operands;
    int most_operands;
    unsigned traits;
    const char *summary;
    const char *examples; /* lines, with no program name; may be NULL */
    const struct option_spec *options;
    int (*run)(struct call *call); /* returns the exit status */
};

/* What lasts from one command of a shell to the next. */
struct tool {
    struct client_options client_options;
    struct client *client; /* NULL after the shell's `close` */
    char *servers;
    char *credential;
    struct sasl_login *sasl_login;
    char *sasl_credential; /* what a login from the environment points into */
    bool shows_certificate;
    bool json;
    bool in_shell;
    bool hide_events;
    int signal_fd; /* -1 until tool_catch_signals */
};

enum {
    MOST_GIVEN_OPTIONS = 64
};

struct given_option {
    const struct option_spec *spec;
    char *text;
    int64_t number; /* durations are in milliseconds */
};

struct call {
    struct tool *tool;
    struct client *client;
    const struct command *command; /* NULL if none was named */
    char **operands;
    int operand_count;
    const char *path; /* with TAKES_NODE; "/" if it was left out */
    char **program;   /* with TAKES_PROGRAM; ends with NULL */
    bool json;
    struct given_option given[MOST_GIVEN_OPTIONS];
    int given_count;
};

extern const struct option_spec connection_options[];
extern const struct option_spec output_options[];

/* `words` starts with one that is skipped, and is reordered; a program needs a NULL after them.
 * Returns 0, or -1 with `call` filled as far as it got. */
int call_parse(struct tool *tool, int count, char **words, struct call *call, struct error *error);
/* Checks the operands, and runs the command or prints its help. */
int call_run(struct call *call);
/* Points to the help. Returns STATUS_USAGE. */
PRINTF_LIKE(2) int call_misused(const struct call *call, const char *format, ...);
/* Reports a request that failed. Returns STATUS_FAILED. */
int call_failed(const struct call *call, const char *path, int32_t result);
/* The same for a write, whose outcome is unknown after a lost connection. */
int call_write_failed(const struct call *call, const char *path, int32_t result);

/* Where an option is repeated the last counts. The text is NULL if it was not given. */
bool option_given(const struct call *call, const char *name);
char *option_text(const struct call *call, const char *name);
int64_t option_number(const struct call *call, const char *name, int64_t otherwise);
bool parse_count(const char *text, int base, int64_t *out);
bool parse_duration(const char *text, double bare_unit_ms, int64_t *out_ms);

/* Applies the connection options and the environment. Returns 0 or -1. */
int tool_configure(struct tool *tool, const struct call *call, struct error *error);
/* Closes any session and prepares one on these servers. On failure nothing changes. */
int tool_use_servers(struct tool *tool, const char *servers, struct error *error);
void tool_close(struct tool *tool);
/* From now on these signals, unless ignored, interrupt the client. The list ends with 0. */
void tool_catch_signals(struct tool *tool, const int *signals);
/* The next signal caught, or 0. `from_terminal` may be NULL. */
int tool_take_signal(struct tool *tool, bool *from_terminal);
