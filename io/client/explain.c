#include "io/client/client.h"
#include "io/client/session.h"

static const struct {
    int32_t result;
    const char *words;
} explanations[] = {
    {ZK_OK, "done"},
    {ZK_MARSHALLING_ERROR, "a request or a reply was malformed"},
    {ZK_UNIMPLEMENTED, "the server does not support this, or has it turned off"},
    {ZK_BAD_ARGUMENTS, "the server refused the path or the arguments"},
    {ZK_NEW_CONFIG_NO_QUORUM, "too few of the new members are connected and up to date"},
    {ZK_RECONFIG_IN_PROGRESS, "another reconfiguration is in progress"},
    {ZK_NO_NODE, "no such node"},
    {ZK_NO_AUTH, "permission denied"},
    {ZK_BAD_VERSION, "the version does not match"},
    {ZK_NO_CHILDREN_FOR_EPHEMERALS, "an ephemeral node cannot have children"},
    {ZK_NODE_EXISTS, "the node already exists"},
    {ZK_NOT_EMPTY, "the node has children"},
    {ZK_SESSION_EXPIRED, "the session expired"},
    {ZK_INVALID_ACL, "the server refused the ACL"},
    {ZK_AUTH_FAILED, "authentication failed"},
    {ZK_NOT_READ_ONLY, "the server has no quorum and serves only reads"},
    {ZK_EPHEMERAL_ON_LOCAL_SESSION, "a local session cannot own ephemeral nodes"},
    {ZK_NO_WATCHER, "no such watch"},
    {ZK_RECONFIG_DISABLED, "reconfiguration is off; set reconfigEnabled=true on every member"},
    {ZK_SESSION_CLOSED_REQUIRE_AUTH, "the server requires authentication"},
    {ZK_QUOTA_EXCEEDED, "a quota would be exceeded"},
    {ZK_THROTTLED, "the server is overloaded"},
    {CLIENT_INTERRUPTED, "interrupted"},
};

const char *client_explain(const struct client *client, int32_t result)
{
    if (result == ZK_CONNECTION_LOSS || result == ZK_OPERATION_TIMEOUT)
        return client->cause.text[0] != 0 ? client->cause.text : "no answer in time";
    if (result == ZK_AUTH_FAILED && client->login_failed)
        return client->cause.text;
    for (size_t i = 0; i < ARRAY_COUNT(explanations); i++) {
        if (explanations[i].result == result)
            return explanations[i].words;
    }
    return "the server reported an internal error";
}
