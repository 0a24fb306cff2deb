/* Prints what the doctor finds in a zoo.cfg and a live ensemble. */
#include "core/settings/settings.h"
#include "io/client/survey.h"
#include "io/operate/doctor/checks.h"
#include "io/operate/doctor/remote.h"
#include "tools/paddock/cli/commands.h"

static void split_lines(const char *text, struct names *lines)
{
    for (const char *end; (end = strchr(text, '\n')) != NULL; text = end + 1)
        names_add(lines, slice_of(text, (size_t)(end - text)));
}

/* NULL for a ZooKeeper, and for a member that did not say. */
static const char *backend_of(const struct member_facts *member)
{
    if (member->io_uring == FACT_UNKNOWN)
        return NULL;
    return io_backend_names[member->io_uring != 0 ? IO_BACKEND_URING : IO_BACKEND_EPOLL];
}

static json_t *backends_json(const struct doctor_facts *facts)
{
    json_t *backends = json_object();
    for (size_t i = 0; i < facts->member_count; i++) {
        const struct member_facts *member = &facts->members[i];
        if (backend_of(member) != NULL)
            json_object_set_new(backends, member->name, json_string(backend_of(member)));
    }
    return backends;
}

static void print_members_on(const struct doctor_facts *facts, enum io_backend backend)
{
    struct buffer names = {0};
    for (size_t i = 0; i < facts->member_count; i++) {
        if (backend_of(&facts->members[i]) == io_backend_names[backend])
            buffer_printf(&names, "%s%s", names.size > 0 ? ", " : "", facts->members[i].name);
    }
    if (names.size > 0)
        print_line("On %s: %s", io_backend_names[backend], (const char *)names.data);
    buffer_free(&names);
}

static void print_report_json(const struct diagnosis *diagnosis, const struct doctor_facts *facts,
                              const struct names *unchecked)
{
    json_t *findings = json_array();
    for (size_t i = 0; i < diagnosis->count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        struct names evidence = {0};
        split_lines(finding->evidence, &evidence);
        json_array_append_new(findings,
                              json_pack("{ss sb ss so ss}", "id", finding->id, "urgent",
                                        finding->urgent, "title", finding->title, "evidence",
                                        names_json(&evidence), "fix", finding->fix));
        names_free(&evidence);
    }
    print_json(json_pack("{so so ss? so}", "findings", findings, "unchecked", names_json(unchecked),
                         "passwords", facts->passwords, "io", backends_json(facts)));
}

static void print_report(const struct diagnosis *diagnosis, const struct doctor_facts *facts,
                         const struct names *unchecked)
{
    for (size_t i = 0; i < diagnosis->count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        print_line("%s: %s [%s]", finding->urgent ? "URGENT" : "Advice", finding->title,
                   finding->id);
        struct names evidence = {0};
        split_lines(finding->evidence, &evidence);
        for (size_t line = 0; line < evidence.count; line++)
            print_line("  %s", evidence.items[line]);
        names_free(&evidence);
        print_line("  Fix: %s", finding->fix);
        print_line("%s", "");
    }
    print_members_on(facts, IO_BACKEND_URING);
    print_members_on(facts, IO_BACKEND_EPOLL);
    for (size_t i = 0; i < unchecked->count; i++)
        print_line("Not checked: %s", unchecked->items[i]);
    if (diagnosis->count == 0)
        print_line("No findings.");
    else
        print_line("%zu finding%s.", diagnosis->count, diagnosis->count > 1 ? "s" : "");
}

/* The client addresses that a zoo.cfg gives. Leaves the list empty if it gives none. */
static void list_servers(const struct settings *settings, bool secure, struct buffer *list)
{
    for (size_t i = 0; !settings->standalone && i < settings->membership->count; i++) {
        const struct member *member = &settings->membership->members[i];
        if ((secure ? member->secure_port : member->client_port) != PORT_NONE)
            buffer_printf(
                list, "%s%s", list->size > 0 ? "," : "",
                (secure ? member_secure_endpoint(member) : member_client_endpoint(member)).text);
    }
    const struct listen_address *own = secure ? &settings->client.secure : &settings->client.plain;
    if (list->size == 0 && own->port > 0)
        buffer_printf(
            list, "%s",
            endpoint_of(host_is_wildcard(own->host) ? "localhost" : own->host, own->port).text);
}

/* A file's findings beside those of some other ensemble would mislead. */
static int use_servers_of(struct call *call, const struct settings *settings, struct error *error)
{
    struct tool *tool = call->tool;
    struct buffer list = {0};
    list_servers(settings, tool->client_options.tls != NULL, &list);
    int result = list.size > 0
                     ? tool_use_servers(tool, (const char *)list.data, error)
                     : error_set(error, "%s names no client port; give --server or --offline",
                                 call->operands[0]);
    buffer_free(&list);
    return result;
}

static int gather(struct call *call, struct doctor_facts *facts, struct names *unchecked,
                  struct error *error)
{
    bool offline = option_given(call, "offline");
    if (call->operand_count > 0) {
        struct settings *settings;
        if (doctor_gather_config(call->operands[0], &settings, facts, unchecked, error) < 0)
            return -1;
        bool servers_chosen = offline || call->tool->in_shell || option_given(call, "server");
        int result = servers_chosen ? 0 : use_servers_of(call, settings, error);
        settings_free(settings);
        if (result < 0)
            return -1;
    }
    if (offline)
        return 0;
    struct client *walker = option_given(call, "no-walk") ? NULL : call->tool->client;
    return doctor_gather_remote(&call->tool->client_options, walker, facts, unchecked, error);
}

static int run_doctor(struct call *call)
{
    if (option_given(call, "offline") && call->operand_count == 0)
        return call_misused(call, "--offline needs a zoo.cfg");
    struct doctor_facts facts = {0};
    struct names unchecked = {0};
    struct error error;
    int status;
    if (gather(call, &facts, &unchecked, &error) < 0) {
        status = complain("%s", error.text);
    } else {
        struct diagnosis diagnosis = doctor_diagnose(&facts);
        if (call->json)
            print_report_json(&diagnosis, &facts, &unchecked);
        else
            print_report(&diagnosis, &facts, &unchecked);
        status = diagnosis.count > 0 ? STATUS_FAILED : 0;
        diagnosis_free(&diagnosis);
    }
    names_free(&unchecked);
    doctor_facts_free(&facts);
    return status;
}

static const struct option_spec doctor_options[] = {
    {"offline", 0, VALUE_NONE, NULL, "check only the file and its folders"},
    {"no-walk", 0, VALUE_NONE, NULL, "do not read every node"},
    {0},
};

const struct command doctor_command = {
    "doctor",
    "[ZOO.CFG]",
    0,
    1,
    0,
    "Find what could cause an outage, and how to fix it",
    "doctor\ndoctor /etc/paddock/zoo.cfg\ndoctor --offline zoo.cfg",
    doctor_options,
    run_doctor,
};
