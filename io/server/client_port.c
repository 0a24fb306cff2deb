#include "io/server/client_port.h"

#include "core/settings/settings.h"
#include "io/os/listen.h"
#include "io/os/worker.h"
#include "io/security/auth/authenticator.h"
#include "io/server/reactor/reactor_group.h"

#include <stdio.h>

enum {
    PLAIN,
    SECURE,
    PORT_KINDS
};

static const char *const port_names[PORT_KINDS] = {"client", "secure client"};

struct place {
    char host[HOST_NAME_BYTES];
    int32_t number; /* PORT_NONE for none */
};

struct client_port {
    struct client_port_options options;
    struct worker *binder; /* started by the first move */
    struct place in_line[PORT_KINDS];

    /* The binder's. */
    struct place open[PORT_KINDS];
    bool is_from_line[PORT_KINDS]; /* and not from zoo.cfg alone */
};

struct move {
    struct task task;
    struct client_port *port;
    struct place to[PORT_KINDS];
};

static struct place place_of(const char *host, int32_t number)
{
    struct place place = {.number = number};
    (void)snprintf(place.host, sizeof place.host, "%s", host_is_wildcard(host) ? "0.0.0.0" : host);
    return place;
}

static bool same_place(const struct place *a, const struct place *b)
{
    return a->number == b->number && strcmp(a->host, b->host) == 0;
}

static void replace_socket(struct client_port *port, int kind, int fd, int32_t number)
{
    reactor_group_move_port(port->options.reactor_group, kind == SECURE, fd, number);
    port->options.on_move(port->options.context);
}

static void close_port(struct client_port *port, int kind)
{
    if (port->open[kind].number == PORT_NONE || !port->is_from_line[kind])
        return;
    replace_socket(port, kind, -1, PORT_NONE);
    port->open[kind].number = PORT_NONE;
    log_info("the %s port is closed, since the server line no longer has it", port_names[kind]);
}

static int move_port(struct client_port *port, int kind, const struct place to[PORT_KINDS],
                     struct error *error)
{
    if (!same_place(&port->open[kind], &to[kind])) {
        if (kind == SECURE && authenticator_start_tls(port->options.authenticator, error) < 0)
            return -1;
        int other = kind == PLAIN ? SECURE : PLAIN;
        if (to[other].number == PORT_NONE && port->open[other].number == to[kind].number)
            close_port(port, other);

        const struct client_settings *client = &port->options.settings->client;
        const struct listen_options options = {port_names[kind], client->listen_backlog,
                                               client->tcp_keep_alive};
        union address bound;
        int fd = listen_on(to[kind].host, (uint16_t)to[kind].number, options, &bound, error);
        if (fd < 0)
            return -1;
        replace_socket(port, kind, fd, address_port(&bound));
        log_info("the %s port has moved to %s", port_names[kind], address_text(&bound).text);
        port->open[kind] = to[kind];
    }
    port->is_from_line[kind] = true;
    return 0;
}

static void run_move(struct task *task)
{
    struct move *move = CONTAINER_OF(task, struct move, task);
    struct client_port *port = move->port;
    bool failed = false;
    for (int kind = 0; kind < PORT_KINDS; kind++) {
        struct error error;
        if (move->to[kind].number == PORT_NONE || move_port(port, kind, move->to, &error) == 0)
            continue;
        log_error("the %s port stays where it is until the next start: %s", port_names[kind],
                  error.text);
        failed = true;
    }
    /* Clients keep the one port that they have until the other is there. */
    for (int kind = 0; kind < PORT_KINDS && !failed; kind++) {
        if (move->to[kind].number == PORT_NONE)
            close_port(port, kind);
    }
    free(move);
}

struct client_port *client_port_create(const struct client_port_options *options)
{
    struct client_port *port = must_zalloc(sizeof *port);
    const struct settings *s = options->settings;
    const struct member *self = membership_find(s->membership, s->my_id);
    port->options = *options;
    port->in_line[PLAIN] = place_of(self->client_host, self->client_port);
    port->in_line[SECURE] = place_of(self->secure_host, self->secure_port);
    port->open[PLAIN] = place_of(s->client.plain.host, s->client.plain.port);
    port->open[SECURE] = place_of(s->client.secure.host, s->client.secure.port);
    for (int kind = 0; kind < PORT_KINDS; kind++)
        port->is_from_line[kind] = port->in_line[kind].number != PORT_NONE;
    return port;
}

void client_port_follow(struct client_port *port, const struct membership *active)
{
    const struct member *self = membership_find(active, port->options.settings->my_id);
    if (self == NULL || (self->client_port == PORT_NONE && self->secure_port == PORT_NONE))
        return;
    const struct move wanted = {.task.run = run_move,
                                .port = port,
                                .to = {place_of(self->client_host, self->client_port),
                                       place_of(self->secure_host, self->secure_port)}};
    if (same_place(&wanted.to[PLAIN], &port->in_line[PLAIN]) &&
        same_place(&wanted.to[SECURE], &port->in_line[SECURE]))
        return;
    memcpy(port->in_line, wanted.to, sizeof wanted.to);
    if (port->binder == NULL)
        port->binder = worker_start("client-port", 1);
    struct move *move = must_alloc(sizeof *move);
    *move = wanted;
    worker_submit(port->binder, &move->task);
}

void client_port_destroy(struct client_port *port)
{
    if (port != NULL && port->binder != NULL)
        worker_stop(port->binder);
    free(port);
}
