#include "io/server/reactor/internal.h"

/* What a desk asks of its reactor. Anything slow goes to another thread and comes back as a task;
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

static const struct authenticator *authenticator_of(struct caller *caller)
{
    return connection_of(caller)->reactor->front->services.authenticator;
}

static void submit(struct caller *caller, struct request *request)
{
    lane_submit(connection_of(caller)->reactor->lane, request);
}

static enum credential_verdict add_credential(struct caller *caller, struct slice scheme,
                                              struct slice credential, struct buffer *identities)
{
    static const enum credential_verdict verdicts[] = {[AUTH_ACCEPTED] = CREDENTIAL_ACCEPTED,
                                                       [AUTH_FAILED] = CREDENTIAL_REFUSED,
                                                       [AUTH_CLOSE] = CREDENTIAL_ENDS_CONNECTION};
    return verdicts[auth_add_credential(authenticator_of(caller), scheme, credential, identities)];
}

static bool is_sufficient(struct caller *caller, struct slice identities)
{
    return auth_is_sufficient(authenticator_of(caller), identities);
}

static void finish_sasl(struct task *task)
{
    struct sasl_step *step = CONTAINER_OF(task, struct sasl_step, task);
    struct caller *caller = &step->connection->caller;
    const struct auth_sasl *sasl = step->connection->sasl;
    step->connection->on_worker = false;
    auth_add_sasl(authenticator_of(caller), sasl, caller_edit_identities(caller));
    caller_identities_changed(caller);
    caller_sasl_done(caller, sasl->error, buffer_slice(&sasl->body), sasl->close);
    free(step);
}

static void run_sasl(struct task *task)
{
    struct sasl_step *step = CONTAINER_OF(task, struct sasl_step, task);
    struct connection *connection = step->connection;
    auth_sasl_step(authenticator_of(&connection->caller), connection->sasl, step->token);
    task->run = finish_sasl;
    loop_post(connection->reactor->loop, task);
}

static void begin_sasl(struct caller *caller, struct slice token)
{
    struct connection *connection = connection_of(caller);
    if (connection->sasl == NULL)
        connection->sasl = must_zalloc(sizeof *connection->sasl);
    struct sasl_step *step = must_alloc(sizeof *step + token.size);
    *step = (struct sasl_step){.task.run = run_sasl, .connection = connection};
    slice_copy(step->bytes, token);
    step->token = slice_is_null(token) ? token : slice_of(step->bytes, token.size);
    connection->on_worker = true;
    worker_submit(connection->reactor->front->handshakers, &step->task);
}

static void finish_word(struct task *task)
{
    struct pending_word *word = CONTAINER_OF(task, struct pending_word, request.task);
    word->connection->on_worker = false;
    caller_word_done(&word->connection->caller, &word->request.reply);
    free(word);
}

void front_answer_word(struct word_request *request)
{
    struct pending_word *word = CONTAINER_OF(request, struct pending_word, request);
    request->task.run = finish_word;
    loop_post(word->connection->reactor->loop, &request->task);
}

static void begin_word(struct caller *caller, struct slice letters, int64_t argument)
{
    struct pending_word *word = must_zalloc(sizeof *word);
    word->connection = connection_of(caller);
    word->connection->on_worker = true;
    word->request.argument = argument;
    slice_copy(word->request.word, letters);
    const struct front_services *services = &word->connection->reactor->front->services;
    services->handle_word(services->word_context, &word->request);
}

const struct desk_host reactor_desk_host = {submit, add_credential, is_sufficient, begin_sasl,
                                            begin_word};

void services_release(struct connection *connection)
{
    if (connection->sasl != NULL)
        auth_sasl_free(connection->sasl);
    free(connection->sasl);
}
