/* viewer.c: the rule for every name and byte of the tree that the dashboard shows. */
#include "io/admin/dashboard/panels.h"

#include "core/settings/settings.h"
#include "core/tree/path.h"
#include "io/auth/authenticator.h"
#include "io/reactor/front.h"

static bool is_loopback(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* An operator who binds the client port to one network has shut out the others. */
static bool reaches_client_port(const char *host, const struct http_client *client)
{
    if (host == NULL || host_is_wildcard(host) || is_loopback(&client->peer))
        return true;
    union address bound;
    struct error error;
    return address_resolve(host, 0, &bound, &error) == 0 &&
           strcmp(address_host_text(&bound).text, address_host_text(&client->local).text) == 0;
}

struct viewer viewer_of(const struct subject *subject, const struct http_client *client)
{
    const struct settings *s = subject->settings;
    struct viewer viewer = {.policy = &s->access};
    auth_add_address(&client->peer.any, &viewer.identities);
    if (s->auth.enforce)
        viewer.shut_out = "Clients of this server must authenticate, so no nodes are shown.";
    else if (front_port(subject->front, false) == PORT_NONE)
        viewer.shut_out = "Clients of this server must use TLS, so no nodes are shown.";
    else if (!reaches_client_port(s->client.plain.host, client))
        viewer.shut_out = "The client port is not on this network, so no nodes are shown.";
    return viewer;
}

void viewer_free(struct viewer *viewer)
{
    buffer_free(&viewer->identities);
}

bool viewer_may_read(const struct viewer *viewer, const struct reading *at, const struct node *node)
{
    return viewer->shut_out == NULL &&
           access_granted(viewer->policy, version_acl(view_version(node, at->view)), PERM_READ,
                          buffer_slice(&viewer->identities));
}

const struct node *viewer_find(const struct viewer *viewer, const struct reading *at,
                               struct slice path)
{
    for (struct slice above = path; !slice_is_null(above); above = path_parent(above)) {
        const struct node *node = view_find(at->tree, at->view, above);
        if (node == NULL || !viewer_may_read(viewer, at, node))
            return NULL;
    }
    return view_find(at->tree, at->view, path);
}
