#include "tools/paddockd/query.h"

#include "io/client/operator.h"
#include "io/os/address.h"
#include "io/security/tls/context.h"
#include "io/server/config/config.h"
#include "io/server/config/files.h"
#include "tools/paddockd/process.h"

#include <stdio.h>

enum {
    ANSWER_TIMEOUT_MS = 5000
};

static void prepare(void)
{
    process_prepare();
    process_allow_stop();
    process_log_to_stderr(LOG_LEVEL_ERROR);
}

/* Returns false if the file cannot be parsed, or lacks the key. */
static bool print_unchecked_data_dir(const char *config_path)
{
    struct properties file = {0};
    struct error ignored;
    const struct property *found = config_file_parse(config_path, &file, &ignored) == 0
                                       ? properties_find(&file, "dataDir")
                                       : NULL;
    struct slice folder = text_trim(slice_text(found != NULL ? found->value : ""));
    if (folder.size > 0)
        printf("%.*s\n", SLICE_ARGS(folder));
    properties_free(&file);
    return folder.size > 0;
}

int query_data_dir(const char *config_path)
{
    prepare();
    struct settings *settings;
    struct error error;
    int code = config_inspect(config_path, &settings, &error);
    if (code == 0) {
        puts(settings->storage.data_dir);
        settings_free(settings);
    } else if (print_unchecked_data_dir(config_path)) {
        code = 0;
    } else {
        log_error("%s", error.text);
    }
    return code;
}

/* The operator socket needs no certificate. Without it, the server is shown its own. */
static int ask_secure_port(const struct settings *s, const struct endpoint *server,
                           struct buffer *answer, struct error *error)
{
    const struct operator_request request = {
        .path = "/words/srvr",
        .silence_ms = ANSWER_TIMEOUT_MS,
        .on_body = operator_append_body,
        .context = answer,
    };
    int fd = operator_connect(server, false, NULL);
    if (fd >= 0)
        return operator_get(fd, &request, error) < 0 ? -1 : 0;

    struct tls_settings own = s->client_tls;
    own.verify_host_names = false; /* a certificate seldom names localhost */
    own.reload = false;
    struct tls_context *tls = tls_context_open(&own, error);
    if (tls == NULL)
        return -1;
    int result = endpoint_ask(server, tls, "srvr", ANSWER_TIMEOUT_MS, answer, error);
    tls_context_free(tls);
    return result;
}

static int print_mode(const struct settings *s)
{
    bool secure = s->client.plain.port <= 0;
    const struct listen_address *own = secure ? &s->client.secure : &s->client.plain;
    if (own->port <= 0) {
        puts("Unable to find either secure or unsecure client port in any configs. Terminating.");
        return EXIT_UNEXPECTED;
    }
    const struct endpoint server =
        endpoint_of(host_is_wildcard(own->host) ? "localhost" : own->host, own->port);
    printf("Client port found: %d. Client address: %s. Client SSL: %s.\n", server.port, server.host,
           secure ? "true" : "false");

    struct buffer answer = {0};
    struct error error;
    address_set_ipv4_only(s->ipv4_only);
    int result = secure ? ask_secure_port(s, &server, &answer, &error)
                        : endpoint_ask(&server, NULL, "srvr", ANSWER_TIMEOUT_MS, &answer, &error);
    struct slice mode = answer_field(buffer_slice(&answer), "Mode: ");
    if (mode.size > 0) {
        printf("Mode: %.*s\n", SLICE_ARGS(mode));
    } else {
        (void)fflush(stdout);
        struct slice cause = result < 0 ? slice_text(error.text) : text_trim(buffer_slice(&answer));
        fprintf(stderr, "%.*s\n", SLICE_ARGS(cause));
        puts("Error contacting service. It is probably not running.");
    }
    buffer_free(&answer);
    return mode.size > 0 ? 0 : EXIT_UNEXPECTED;
}

int query_status(const char *config_path)
{
    prepare();
    struct settings *settings;
    struct error error;
    int code = config_load(config_path, &settings, &error);
    if (code != 0) {
        log_error("%s", error.text);
        return code;
    }
    code = print_mode(settings);
    settings_free(settings);
    return code;
}
