/* The connection that commands use, and the signals that interrupt it. */
#include "core/settings/settings.h"
#include "io/security/sasl/login.h"
#include "io/security/tls/context.h"
#include "tools/paddock/cli/command.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

const struct option_spec connection_options[] = {
    {"server", 0, VALUE_TEXT, "HOST:PORT[,...][/CHROOT]",
     "default $PADDOCK_SERVER, then 127.0.0.1:2181"},
    {"auth", 0, VALUE_TEXT, "USER:PASSWORD", "a digest identity; default $PADDOCK_AUTH"},
    {"jaas", 0, VALUE_TEXT, "FILE", "SASL, by its section Client; default $PADDOCK_JAAS"},
    {"kerberos", 0, VALUE_NONE, NULL, "SASL, with the ticket that kinit got"},
    {"server-principal", 0, VALUE_TEXT, "NAME",
     "default $PADDOCK_SERVER_PRINCIPAL, then zookeeper/_HOST"},
    {"tls", 0, VALUE_NONE, NULL, "use TLS; --ca and --cert imply it"},
    {"ca", 0, VALUE_TEXT, "FILE", "trust these PEM authorities; default $PADDOCK_CA"},
    {"cert", 0, VALUE_TEXT, "FILE", "show this PEM certificate; default $PADDOCK_CERT"},
    {"key", 0, VALUE_TEXT, "FILE", "its key, if apart; default $PADDOCK_KEY"},
    {"any-host", 0, VALUE_NONE, NULL, "accept a trusted certificate made out to any host"},
    {"session-timeout", 0, VALUE_SECONDS, "DURATION", "default 30s"},
    {"connect-timeout", 0, VALUE_SECONDS, "DURATION", "how long to look for a server; default 10s"},
    {"read-only", 0, VALUE_NONE, NULL, "accept a member that has no quorum"},
    {"version", 0, VALUE_NONE, NULL, "print the version"},
    {0},
};

const struct option_spec output_options[] = {
    {"json", 0, VALUE_NONE, NULL, "print JSON, one value a line"},
    {"help", 'h', VALUE_NONE, NULL, "describe the program or a command"},
    {0},
};

static const char *variable_text(const char *variable)
{
    const char *value = getenv(variable);
    return value != NULL && value[0] != 0 ? value : NULL;
}

static const char *setting(const struct call *call, const char *option, const char *variable)
{
    return option_given(call, option) ? option_text(call, option) : variable_text(variable);
}

static int configure_tls(struct tool *tool, const struct call *call, struct error *error)
{
    const char *authorities = setting(call, "ca", "PADDOCK_CA");
    const char *certificate = setting(call, "cert", "PADDOCK_CERT");
    const char *key = setting(call, "key", "PADDOCK_KEY");
    if (key != NULL && certificate == NULL)
        return error_set(error, "--key needs --cert");
    if (!option_given(call, "tls") && authorities == NULL && certificate == NULL)
        return 0;
    tool->shows_certificate = certificate != NULL;
    tool->client_options.tls = tls_context_for_client(authorities, certificate, key,
                                                      !option_given(call, "any-host"), error);
    return tool->client_options.tls != NULL ? 0 : -1;
}

/* No option takes a SASL password, since arguments are on show in the process list. */
static int open_sasl_login(struct tool *tool, const struct call *call, struct error *error)
{
    const char *file = setting(call, "jaas", "PADDOCK_JAAS");
    const char *credential = variable_text("PADDOCK_SASL");
    if (option_given(call, "kerberos")) {
        if (option_given(call, "jaas"))
            return error_set(error, "give --jaas or --kerberos, not both");
        tool->sasl_login = must_zalloc(sizeof *tool->sasl_login);
        tool->sasl_login->kerberos = true;
    } else if (file != NULL) {
        const struct settings settings = {.sasl.jaas_file = file};
        return sasl_login_open(&settings, "Client", SASL_DIALS, true, &tool->sasl_login, error);
    } else if (credential != NULL) {
        tool->sasl_credential = must_strdup(credential);
        char *colon = strchr(tool->sasl_credential, ':');
        if (colon == NULL)
            return error_set(error, "$PADDOCK_SASL takes USER:PASSWORD");
        *colon = 0;
        tool->sasl_login = must_zalloc(sizeof *tool->sasl_login);
        tool->sasl_login->user = tool->sasl_credential;
        tool->sasl_login->password = colon + 1;
    }
    return 0;
}

int tool_configure(struct tool *tool, const struct call *call, struct error *error)
{
    const char *credential = setting(call, "auth", "PADDOCK_AUTH");
    if (credential != NULL && strchr(credential, ':') == NULL)
        return error_set(error, "--auth and $PADDOCK_AUTH take USER:PASSWORD");
    if (credential != NULL)
        tool->credential = must_strdup(credential);
    /* Arguments are on show in the process list. */
    char *shown = option_text(call, "auth");
    if (shown != NULL)
        memset(shown, '*', strlen(shown));
    if (open_sasl_login(tool, call, error) < 0)
        return -1;

    tool->client_options = (struct client_options){
        .session_timeout_ms = (int)LESSER(option_number(call, "session-timeout", 0), INT32_MAX),
        .connect_timeout_ms = (int)LESSER(option_number(call, "connect-timeout", 0), INT32_MAX),
        .accept_read_only = option_given(call, "read-only"),
        .credential = tool->credential,
        .sasl = tool->sasl_login,
        .server_principal = setting(call, "server-principal", "PADDOCK_SERVER_PRINCIPAL"),
    };
    if (configure_tls(tool, call, error) < 0)
        return -1;
    const char *servers = setting(call, "server", "PADDOCK_SERVER");
    return tool_use_servers(tool, servers != NULL ? servers : "127.0.0.1:2181", error);
}

int tool_use_servers(struct tool *tool, const char *servers, struct error *error)
{
    struct client_options options = tool->client_options;
    options.servers = servers;
    struct client *client = client_create(&options, error);
    if (client == NULL)
        return -1;
    client_destroy(tool->client);
    tool->client = client;
    client_set_interrupt(client, tool->signal_fd);

    char *copy = must_strdup(servers);
    free(tool->servers);
    tool->client_options.servers = tool->servers = copy;
    return 0;
}

void tool_close(struct tool *tool)
{
    client_destroy(tool->client);
    tls_context_free(tool->client_options.tls);
    free(tool->servers);
    free(tool->credential);
    sasl_login_free(tool->sasl_login);
    free(tool->sasl_credential);
    if (tool->signal_fd >= 0)
        close(tool->signal_fd);
}

void tool_catch_signals(struct tool *tool, const int *signals)
{
    sigset_t caught;
    sigemptyset(&caught);
    for (; *signals != 0; signals++) {
        struct sigaction now;
        if (sigaction(*signals, NULL, &now) == 0 && now.sa_handler != SIG_IGN)
            sigaddset(&caught, *signals);
    }
    tool->signal_fd = signalfd(tool->signal_fd, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (tool->signal_fd < 0)
        exit(complain("cannot catch signals: %m"));
    sigprocmask(SIG_BLOCK, &caught, NULL);
    client_set_interrupt(tool->client, tool->signal_fd);
}

int tool_take_signal(struct tool *tool, bool *from_terminal)
{
    struct signalfd_siginfo info;
    if (read(tool->signal_fd, &info, sizeof info) != sizeof info)
        return 0;
    if (from_terminal != NULL)
        *from_terminal = info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP;
    return (int)info.ssi_signo;
}
