#include "io/operate/status/viewer.h"

#include "core/settings/settings.h"
#include "core/tree/path.h"
#include "io/operate/status/listings.h"
#include "io/security/auth/audit.h"
#include "io/security/auth/authenticator.h"

enum {
    MOST_AUDITED_QUERY_BYTES = 1024
};

/* AF_UNSPEC if a proxy's header counts and names none. */
static const union address *address_of(const struct settings *s, const struct http_client *client)
{
    return s->auth.use_forwarded_for && client->is_forwarded ? &client->forwarded_for
                                                             : &client->peer;
}

/* Binding a client port to one network shuts out the others, but not the host itself. A proxy on
 * the host does not bring its callers there. */
static bool reaches(const struct settings *s, struct client_listener listener,
                    const struct http_client *client)
{
    const union address *address = address_of(s, client);
    if (!listener.is_open || address_is_wildcard(&listener.address))
        return listener.is_open;
    if (address_is_loopback(&client->peer) && address_is_loopback(address))
        return true;
    return address_same_host(&listener.address, &client->local) &&
           (address == &client->peer || !address_is_loopback(&listener.address));
}

/* Why no client port would take a connection like this one, or NULL. */
static const char *port_refusal(const struct server_parts *server, const struct http_client *client)
{
    struct client_listener secure = reactor_group_listener(server->reactor_group, true);
    if (reaches(server->settings, reactor_group_listener(server->reactor_group, false), client))
        return NULL;
    if (!reaches(server->settings, secure, client))
        return "The client port is not on this network, so no nodes are shown.";
    if (!client->is_tls)
        return "Clients of this server must use TLS, so no nodes are shown.";
    if (server->settings->client_tls.client_auth == TLS_CLIENT_AUTH_NEED && client->subject == NULL)
        return "Clients of this server must show a certificate, so no nodes are shown.";
    return NULL;
}

/* Adds what the connection and the header prove. False if there is no header, or it fails. */
static bool authenticate(const struct authenticator *authenticator,
                         const struct http_client *client, struct buffer *identities)
{
    auth_add_certificate(authenticator, client->subject, identities);
    const char *header = client->authorization;
    if (header == NULL)
        return false;
    struct slice scheme = slice_of(header, strcspn(header, " "));
    if (slice_is(scheme, "digest")) {
        return header[scheme.size] != 0 &&
               auth_add_credential(authenticator, scheme, slice_text(header + scheme.size + 1),
                                   identities) == AUTH_ACCEPTED;
    }
    return slice_is(scheme, "ip") || (slice_is(scheme, "x509") && client->subject != NULL);
}

static bool administers_root(const struct server_parts *server, struct slice identities)
{
    struct reading at;
    if (!reading_begin(&at, server))
        return false;
    const struct node *root = view_find(at.tree, at.view, slice_text("/"));
    bool granted =
        access_granted_by_name(&server->settings->access, version_acl(view_version(root, at.view)),
                               PERM_ADMIN, identities);
    reading_end(&at);
    return granted;
}

struct viewer viewer_of(const struct server_parts *server, const struct http_client *client)
{
    struct viewer viewer = {.settings = server->settings,
                            .may_be_other_site = client->sender != SENDER_TRUSTED};
    if (client->is_local && !viewer.may_be_other_site) {
        viewer.is_authenticated = viewer.is_operator = true;
        return viewer;
    }
    viewer.shut_out = client->is_local ? "This request may come from another web site."
                                       : port_refusal(server, client);
    viewer.reaches_client_port = viewer.shut_out == NULL;
    /* An address from which no client could come is no identity. */
    const union address *address = address_of(server->settings, client);
    if (viewer.reaches_client_port && address->any.sa_family != AF_UNSPEC)
        auth_add_address(&address->any, &viewer.identities);
    bool has_header = authenticate(server->authenticator, client, &viewer.identities);

    struct slice identities = buffer_slice(&viewer.identities);
    bool is_super = identities_have_scheme(identities, slice_text("super"));
    bool is_sufficient = is_super || auth_is_sufficient(server->authenticator, identities);
    if (!is_sufficient)
        viewer.shut_out = "Clients of this server must authenticate, so no nodes are shown.";
    /* Another site can make an operator's browser send a request, but not this header. */
    viewer.is_authenticated = has_header && is_sufficient;
    viewer.is_operator =
        viewer.is_authenticated && (is_super || administers_root(server, identities));
    if (viewer.is_operator)
        viewer.shut_out = NULL;
    return viewer;
}

void viewer_free(struct viewer *viewer)
{
    buffer_free(&viewer->identities);
}

bool viewer_equal(const struct viewer *a, const struct viewer *b)
{
    return a->is_operator == b->is_operator && a->shut_out == b->shut_out &&
           slice_equal(buffer_slice(&a->identities), buffer_slice(&b->identities));
}

void viewer_audit(const struct viewer *viewer, const struct server_parts *server,
                  const struct http_exchange *exchange, const char *operation, bool succeeded)
{
    struct slice query =
        slice_of(exchange->query, strnlen(exchange->query, MOST_AUDITED_QUERY_BYTES));
    if (exchange->client.is_local) {
        audit_operator_request(server->audit, SLICE_NULL, operation, query, succeeded);
        return;
    }
    /* Its address is recorded also where that is no identity, and so is its proxy's. */
    struct buffer identities = {0};
    buffer_append(&identities, buffer_slice(&viewer->identities));
    const union address *address = address_of(server->settings, &exchange->client);
    if (address->any.sa_family != AF_UNSPEC)
        auth_add_address(&address->any, &identities);
    auth_add_address(&exchange->client.peer.any, &identities);
    audit_operator_request(server->audit, buffer_slice(&identities), operation, query, succeeded);
    buffer_free(&identities);
}

bool viewer_may_ask(const struct viewer *viewer, const char *word)
{
    bool acts = strcmp(word, "srst") == 0 || strcmp(word, "crst") == 0 || strcmp(word, "stmk") == 0;
    if (acts && viewer->may_be_other_site)
        return false;
    return viewer->is_operator ||
           (viewer->reaches_client_port && settings_word_allowed(viewer->settings, word));
}

bool viewer_may_read(const struct viewer *viewer, const struct reading *at, const struct node *node)
{
    return viewer->is_operator ||
           (viewer->shut_out == NULL &&
            access_granted(&viewer->settings->access, version_acl(view_version(node, at->view)),
                           PERM_READ, buffer_slice(&viewer->identities)));
}

bool viewer_may_read_all(const struct viewer *viewer, struct reading *at)
{
    if (viewer->is_operator)
        return true;
    for (const struct node *node = view_find(at->tree, at->view, slice_text("/")); node != NULL;
         node = reading_next(at, node, true)) {
        if (!viewer_may_read(viewer, at, node))
            return false;
    }
    return true;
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

bool viewer_filter_paths(const struct viewer *viewer, const struct server_parts *server,
                         struct path_list *list)
{
    if (viewer->is_operator || list->count == 0)
        return false;
    size_t all = list->count;
    list->count = 0;
    struct reading at;
    if (!reading_begin(&at, server))
        return true;
    for (size_t i = 0; i < all; i++) {
        if (viewer_find(viewer, &at, list->items[i].path) != NULL)
            list->items[list->count++] = list->items[i];
        reading_step(&at);
    }
    reading_end(&at);
    return list->count < all;
}

bool viewer_filter_namespaces(const struct viewer *viewer, const struct server_parts *server,
                              struct server_stats *stats)
{
    if (viewer->is_operator || stats->namespace_count == 0)
        return false;
    size_t all = stats->namespace_count;
    stats->namespace_count = 0;
    struct reading at;
    if (!reading_begin(&at, server))
        return true;
    for (const struct namespace_traffic *each = stats->namespaces; each < stats->namespaces + all;
         each++) {
        char path[1 + sizeof each->name] = "/";
        memcpy(path + 1, each->name, each->name_bytes);
        if (viewer_find(viewer, &at, slice_of(path, 1 + each->name_bytes)) != NULL)
            stats->namespaces[stats->namespace_count++] = *each;
    }
    reading_end(&at);
    return stats->namespace_count < all;
}
