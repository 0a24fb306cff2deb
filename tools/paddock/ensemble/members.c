#include "tools/paddock/ensemble/members.h"

#include <poll.h>

int members_open(struct members *members, const struct call *call)
{
    struct error error;
    *members = (struct members){.call = call};
    if (survey_take(&call->tool->client_options, &members->survey, &error) < 0)
        return complain("%s", error.text);
    members->unasked = json_array();
    return 0;
}

int members_complain(const struct members *members)
{
    int status = 0;
    for (size_t i = 0; i < json_array_size(members->unasked); i++) {
        const json_t *each = json_array_get(members->unasked, i);
        const json_t *id = json_object_get(each, "member");
        const char *address = json_string_value(json_object_get(each, "address"));
        const char *problem = json_string_value(json_object_get(each, "problem"));
        status = json_is_integer(id) ? complain("member %lld (%s) could not be asked: %s",
                                                json_integer_value(id), address, problem)
                                     : complain("%s could not be asked: %s", address, problem);
    }
    return status;
}

int members_close(struct members *members)
{
    int status = members_complain(members);
    json_decref(members->unasked);
    survey_free(&members->survey);
    return status;
}

struct member_stats *members_find(struct members *members, const char *id, int *status)
{
    int64_t number;
    if (!parse_count(id, 10, &number)) {
        *status = call_misused(members->call, "\"%s\" is not a member's id", id);
        return NULL;
    }
    struct survey *survey = &members->survey;
    bool knows_any = false;
    for (size_t i = 0; i < survey->count; i++) {
        if (survey->members[i].id == number)
            return &survey->members[i];
        knows_any |= survey->members[i].id >= 0;
    }
    const struct member_stats *first = &survey->members[0];
    if (knows_any)
        *status = complain("there is no member %ld; \"status\" lists them", number);
    else if (strcmp(first->mode, "standalone") == 0)
        *status = complain("there is no member %ld: %s is standalone", number, first->address.text);
    else
        *status =
            complain("the members cannot be found: %s",
                     first->serving ? "/zookeeper/config could not be read" : first->problem.text);
    return NULL;
}

json_t *member_number_json(const struct member_stats *member)
{
    return member->id >= 0 ? json_integer(member->id) : json_null();
}

void members_note_unasked(struct members *members, const struct member_stats *member,
                          const char *problem)
{
    const struct endpoint *address = &member->address;
    json_array_append_new(
        members->unasked,
        json_pack("{so so so}", "member", member_number_json(member), "address",
                  text_json(slice_text(address->port != 0 ? address->text : address->host)),
                  "problem", text_json(slice_text(problem))));
}

json_t *members_ask(struct members *members, const struct member_stats *member, const char *command,
                    const char *post)
{
    struct error error;
    json_t *answer =
        survey_command(&members->call->tool->client_options, member, command, post, &error);
    if (answer == NULL)
        members_note_unasked(members, member, error.text);
    return answer;
}

json_t *members_ask_all(struct members *members, const char *command)
{
    json_t *answers = json_array();
    for (size_t i = 0; i < members->survey.count; i++) {
        json_t *answer = members_ask(members, &members->survey.members[i], command, NULL);
        if (answer != NULL)
            json_array_append_new(answers, answer);
    }
    return answers;
}

bool pause_for(const struct call *call, int64_t ms)
{
    struct pollfd signals = {call->tool->signal_fd, POLLIN, 0};
    return poll(&signals, 1, (int)LESSER(GREATER(ms, 0), INT32_MAX)) <= 0;
}
