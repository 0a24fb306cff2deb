#include "io/server/reactor/internal.h"

/* What a shard asks of its reactor. Anything slow goes to another thread and comes back as a task;
 * the connection stays in memory meanwhile. */

struct sasl_step {
    struct task task;
    struct connection *connection;
    struct slice token;
    uint8_t bytes[];
};

struct pending_word {
    struct word_request request;
    struct connection *connection;
};

static const struct authenticator *authenticator_of(struct client_conn *client)
{
    return connection_of(client)->reactor->reactor_group->services.authenticator;
}

static void submit(struct client_conn *client, struct request *request)
{
    queue_pair_submit(connection_of(client)->reactor->queue_pair, request);
}

static void count_ensemble_name(struct client_conn *client, struct slice name,
                                enum auth_verdict verdict)
{
    struct shard_statistics *statistics = &client->shard->statistics;
    if (!auth_checks_ensemble_name(authenticator_of(client), name))
        statistics->ensemble_names_unchecked++;
    else if (verdict == AUTH_ACCEPTED)
        statistics->ensemble_names_accepted++;
    else
        statistics->ensemble_names_refused++;
}

static enum credential_verdict add_credential(struct client_conn *client, struct slice scheme,
                                              struct slice credential, struct buffer *identities)
{
    static const enum credential_verdict verdicts[] = {[AUTH_ACCEPTED] = CREDENTIAL_ACCEPTED,
                                                       [AUTH_FAILED] = CREDENTIAL_REFUSED,
                                                       [AUTH_CLOSE] = CREDENTIAL_ENDS_CONNECTION};
    enum auth_verdict verdict =
        auth_add_credential(authenticator_of(client), scheme, credential, identities);
    if (verdict != AUTH_FAILED && slice_is(scheme, "ensemble"))
        count_ensemble_name(client, credential, verdict);
    return verdicts[verdict];
}

static bool is_sufficient(struct client_conn *client, struct slice identities)
{
    return auth_is_sufficient(authenticator_of(client), identities);
}

static void finish_sasl(struct task *task)
{
    struct sasl_step *step = CONTAINER_OF(task, struct sasl_step, task);
    struct client_conn *client = &step->connection->client;
    const struct auth_sasl *sasl = step->connection->sasl;
    step->connection->on_worker = false;
    auth_add_sasl(authenticator_of(client), sasl, client_conn_edit_identities(client));
    client_conn_identities_changed(client);
    if (sasl->failure != NULL)
        client_conn_log_auth_failure(client, sasl->failure);
    client_conn_sasl_done(client, sasl->error, buffer_slice(&sasl->body), sasl->close);
    free(step);
}

static void run_sasl(struct task *task)
{
    struct sasl_step *step = CONTAINER_OF(task, struct sasl_step, task);
    struct connection *connection = step->connection;
    auth_sasl_step(authenticator_of(&connection->client), connection->sasl, step->token);
    task->run = finish_sasl;
    loop_post(connection->reactor->loop, task);
}

static void begin_sasl(struct client_conn *client, struct slice token)
{
    struct connection *connection = connection_of(client);
    if (connection->sasl == NULL)
        connection->sasl = must_zalloc(sizeof *connection->sasl);
    struct sasl_step *step = must_alloc(sizeof *step + token.size);
    *step = (struct sasl_step){.task.run = run_sasl, .connection = connection};
    slice_copy(step->bytes, token);
    step->token = slice_is_null(token) ? token : slice_of(step->bytes, token.size);
    connection->on_worker = true;
    worker_submit(connection->reactor->reactor_group->handshakers, &step->task);
}

static void finish_word(struct task *task)
{
    struct pending_word *word = CONTAINER_OF(task, struct pending_word, request.task);
    word->connection->on_worker = false;
    client_conn_word_done(&word->connection->client, &word->request.reply);
    free(word);
}

void reactor_group_answer_word(struct word_request *request)
{
    struct pending_word *word = CONTAINER_OF(request, struct pending_word, request);
    request->task.run = finish_word;
    loop_post(word->connection->reactor->loop, &request->task);
}

static void begin_word(struct client_conn *client, struct slice letters, int64_t argument)
{
    struct pending_word *word = must_zalloc(sizeof *word);
    word->connection = connection_of(client);
    word->connection->on_worker = true;
    word->request.argument = argument;
    slice_copy(word->request.word, letters);
    const struct reactor_group_services *services =
        &word->connection->reactor->reactor_group->services;
    services->handle_word(services->word_context, &word->request);
}

const struct shard_host reactor_shard_host = {submit, add_credential, is_sufficient, begin_sasl,
                                              begin_word};

void services_release(struct connection *connection)
{
    if (connection->sasl != NULL)
        auth_sasl_free(connection->sasl);
    free(connection->sasl);
}
