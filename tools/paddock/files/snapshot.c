/* Has servers write a snapshot into their own data folders. */
#include "io/client/operator.h"
#include "tools/paddock/cli/commands.h"

enum {
    DEFAULT_SILENCE_MS = 10 * 60 * 1000
};

struct answer {
    struct buffer body;
    int64_t zxid;
};

static void on_head(void *context, int status, struct slice headers)
{
    struct slice zxid = answer_field(headers, "last_zxid: ");
    if (status == OPERATOR_OK && zxid.size > 0)
        ((struct answer *)context)->zxid = strtoll((const char *)zxid.data, NULL, 16);
}

static int on_body(void *context, struct slice part, struct error *error)
{
    return operator_append_body(&((struct answer *)context)->body, part, error);
}

static int take_snapshot(const struct call *call, const struct endpoint *server)
{
    struct answer answer = {.zxid = -1};
    const struct operator_request request = {.path = "/commands/snapshot?streaming=false",
                                             .silence_ms =
                                                 option_number(call, "timeout", DEFAULT_SILENCE_MS),
                                             .on_head = on_head,
                                             .on_body = on_body,
                                             .context = &answer};
    struct error error;
    int status = operator_ask(&call->tool->client_options, server, &request, &error);
    json_t *body =
        json_loadb((const char *)buffer_slice(&answer.body).data, answer.body.size, 0, NULL);
    if (status > 0)
        error_set(&error, "%s",
                  json_string_value(json_object_get(body, "error")) ?: "it took none");
    json_decref(body);
    buffer_free(&answer.body);
    if (answer.zxid < 0)
        return complain("%s: %s", server->text, error.text);
    if (call->json)
        print_json(json_pack("{so so}", "server", text_json(slice_text(server->text)), "zxid",
                             hex_json(answer.zxid)));
    else
        print_line("%s: wrote a snapshot of zxid 0x%lx", server->text, answer.zxid);
    return 0;
}

static int run_snapshot(struct call *call)
{
    const struct client_state *listed = client_state(call->client);
    int status = 0;
    for (size_t i = 0; i < listed->server_count; i++)
        status = take_snapshot(call, &listed->servers[i]) ?: status;
    return status;
}

static const struct option_spec snapshot_options[] = {
    {"timeout", 0, VALUE_SECONDS, "DURATION", "give up on a server silent this long; default 10m"},
    {0},
};

const struct command snapshot_command = {
    "snapshot",
    "",
    0,
    0,
    0,
    "Have each listed server write a snapshot now",
    "--server zk1 snapshot",
    snapshot_options,
    run_snapshot,
};
