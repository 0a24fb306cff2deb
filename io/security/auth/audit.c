/* A line is the time, the word AUDIT, then name=value fields with tabs between. */
#include "io/security/auth/audit.h"

#include "core/acl/access.h"
#include "core/settings/settings.h"
#include "core/txn/write_op.h"
#include "io/os/clock.h"
#include "io/security/auth/audit_file.h"

#include <inttypes.h>
#include <pwd.h>
#include <unistd.h>

struct audit_log {
    struct audit_file *file;
    char *server_user;
    bool started;
};

struct event {
    struct slice identities; /* of a client; otherwise null, and then `user` says who it was */
    const char *user;        /* NULL for the server itself */
    int64_t session;         /* 0 for none */
    const char *operation;
    struct slice arguments;
    struct write_op op;
    const char *result;
};

/* A client's text must not forge a field or a line. */
static void put_escaped(struct buffer *line, struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < ' ' || text.data[i] == 0x7f)
            buffer_printf(line, "\\x%02x", text.data[i]);
        else
            *buffer_extend(line, 1) = text.data[i];
    }
}

static void put_client(struct buffer *line, struct slice identities)
{
    struct reader list = reader_of(identities);
    struct slice address = SLICE_NULL;
    const char *before = "user=";
    for (int32_t left = reader_i32(&list); left > 0 && !list.failed; left--) {
        struct identity identity = reader_identity(&list);
        struct slice user = identity_shown_id(identity);
        if (slice_is(identity.scheme, "ip"))
            address = identity.id;
        if (user.size == 0 || slice_is(identity.scheme, "super"))
            continue;
        buffer_printf(line, "%s", before);
        put_escaped(line, user);
        before = ",";
    }
    buffer_printf(line, "%sip=%.*s\t", before[0] == ',' ? "\t" : "", SLICE_ARGS(address));
}

static void put_acl(struct buffer *line, struct slice acl)
{
    static const struct {
        int32_t bit;
        char letter;
    } letters[] = {{PERM_CREATE, 'c'},
                   {PERM_DELETE, 'd'},
                   {PERM_READ, 'r'},
                   {PERM_WRITE, 'w'},
                   {PERM_ADMIN, 'a'}};
    struct reader list = reader_of(acl);
    buffer_printf(line, "acl=");
    for (int32_t left = reader_i32(&list); left > 0 && !list.failed; left--) {
        struct acl_entry entry = reader_acl_entry(&list);
        struct slice id = identity_shown_id((struct identity){entry.scheme, entry.id});
        put_escaped(line, entry.scheme);
        buffer_printf(line, ":");
        put_escaped(line, id);
        buffer_printf(line, "%s:", id.size < entry.id.size ? ":x" : "");
        for (size_t i = 0; i < ARRAY_COUNT(letters); i++) {
            if ((entry.perms & letters[i].bit) != 0)
                buffer_printf(line, "%c", letters[i].letter);
        }
    }
    buffer_printf(line, "\t");
}

static void put_time(struct buffer *line)
{
    int64_t now_ms = clock_wall_ms();
    time_t seconds = now_ms / 1000;
    struct tm parts;
    char text[sizeof "YYYY-MM-DDTHH:MM:SS"];
    strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts));
    buffer_printf(line, "%s.%03dZ AUDIT ", text, (int)(now_ms % 1000));
}

static void record(struct audit_log *audit, struct event event)
{
    static const char *const node_types[] = {
        "persistent",
        "ephemeral",
        "persistent_sequential",
        "ephemeral_sequential",
        "container",
        "persistent_with_ttl",
        "persistent_sequential_with_ttl",
    };
    struct buffer line = {0};
    put_time(&line);
    if (event.session != 0)
        buffer_printf(&line, "session=0x%" PRIx64 "\t", (uint64_t)event.session);
    if (!slice_is_null(event.identities))
        put_client(&line, event.identities);
    else
        buffer_printf(&line, "user=%s\t", event.user ?: audit->server_user);
    buffer_printf(&line, "operation=%s\t", event.operation);
    if (event.arguments.size > 0) {
        buffer_printf(&line, "arguments=");
        put_escaped(&line, event.arguments);
        buffer_printf(&line, "\t");
    }
    if (!slice_is_null(event.op.path)) {
        buffer_printf(&line, "znode=");
        put_escaped(&line, event.op.path);
        buffer_printf(&line, "\t");
    }
    if (opcode_creates(event.op.type) && (uint32_t)event.op.mode < ARRAY_COUNT(node_types))
        buffer_printf(&line, "znode_type=%s\t", node_types[event.op.mode]);
    if (event.op.type == OP_SET_ACL)
        put_acl(&line, event.op.acl);
    buffer_printf(&line, "result=%s\n", event.result);
    audit_file_append(audit->file, buffer_slice(&line));
    buffer_free(&line);
}

/* A sequential node has its name only in the outcome. */
static void record_op(struct audit_log *audit, struct event event,
                      const struct txn_outcome *outcome, size_t index)
{
    if (outcome != NULL && index < outcome->op_count && outcome->ops[index].path.size > 0)
        event.op.path = outcome->ops[index].path;
    if (event.operation != NULL)
        record(audit, event);
}

void audit_write(struct audit_log *audit, const struct write_request *request,
                 const struct txn_outcome *outcome)
{
    if (audit == NULL)
        return;
    bool succeeded = outcome != NULL && outcome->error == ZK_OK;
    struct event event = {
        .identities = request->identities,
        .session = request->session,
        .operation = opcode_info_of(request->opcode)->audit_name,
        .result = succeeded ? "success" : "failure",
    };
    struct reader body = reader_of(request->body);
    if (request->opcode == OP_MULTI && succeeded) {
        for (size_t i = 0; multi_read_op(&body, &event.op); i++) {
            event.operation = opcode_info_of(event.op.type)->audit_name;
            record_op(audit, event, outcome, i);
        }
        return;
    }
    write_op_read(&body, request->opcode, &event.op);
    record_op(audit, event, succeeded ? outcome : NULL, 0);
}

void audit_session_end(struct audit_log *audit, const struct txn_outcome *outcome)
{
    if (audit == NULL || outcome->header.type != OP_CLOSE_SESSION)
        return;
    struct event event = {
        .session = outcome->header.session,
        .operation = "ephemeralZNodeDeletionOnSessionCloseOrExpire",
        .result = "success",
    };
    for (size_t i = 0; i < outcome->op_count; i++) {
        if (outcome->ops[i].type == OP_DELETE)
            record_op(audit, event, outcome, i);
    }
}

void audit_operator_request(struct audit_log *audit, struct slice identities, const char *operation,
                            struct slice arguments, bool succeeded)
{
    if (audit == NULL)
        return;
    record(audit, (struct event){.identities = identities,
                                 .user = "operator-socket",
                                 .operation = operation,
                                 .arguments = arguments,
                                 .result = succeeded ? "success" : "failure"});
}

int audit_open(const struct settings *settings, struct audit_log **out, struct error *error)
{
    *out = NULL;
    if (!settings->auth.audit)
        return 0;
    struct audit_file *file = audit_file_open(settings->auth.audit_file, error);
    if (file == NULL)
        return -1;
    const struct passwd *account = getpwuid(geteuid());
    *out = must_alloc(sizeof **out);
    **out = (struct audit_log){
        .file = file,
        .server_user =
            account != NULL ? must_strdup(account->pw_name) : must_format("%u", geteuid()),
    };
    return 0;
}

void audit_server_start(struct audit_log *audit, bool succeeded)
{
    if (audit == NULL)
        return;
    audit->started = succeeded;
    record(audit,
           (struct event){.operation = "serverStart", .result = succeeded ? "success" : "failure"});
}

void audit_reopen(struct audit_log *audit)
{
    if (audit != NULL)
        audit_file_reopen(audit->file);
}

void audit_close(struct audit_log *audit)
{
    if (audit == NULL)
        return;
    if (audit->started)
        record(audit, (struct event){.operation = "serverStop", .result = "invoked"});
    audit_file_close(audit->file);
    free(audit->server_user);
    free(audit);
}
