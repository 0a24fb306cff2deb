#include "io/server/client_port.h"

#include "core/settings/settings.h"
#include "io/os/listen.h"
#include "io/os/worker.h"
#include "io/server/reactor/reactor_group.h"

#include <stdio.h>

struct client_port {
    const struct settings *settings;
    struct reactor_group *reactor_group;
    void (*on_move)(void *context, int fd);
    void *context;
    struct worker *binder; /* started by the first move */
    char host[HOST_NAME_BYTES];
    int32_t number;
};

struct move {
    struct task task;
    struct client_port to;
};

static void bind_port(struct task *task)
{
    struct move *move = CONTAINER_OF(task, struct move, task);
    const struct client_settings *client = &move->to.settings->client;
    const struct listen_options options = {"client", client->listen_backlog,
                                           client->tcp_keep_alive};
    union address bound;
    struct error error;
    int fd = listen_on(move->to.host, (uint16_t)move->to.number, options, &bound, &error);
    if (fd < 0) {
        log_error("the client port stays where it is until the next start: %s", error.text);
    } else {
        log_info("the client port has moved to %s", address_text(&bound).text);
        move->to.on_move(move->to.context, fd);
        reactor_group_move_port(move->to.reactor_group, fd, address_port(&bound));
    }
    free(move);
}

static void remember(struct client_port *port, const char *host, int32_t number)
{
    snprintf(port->host, sizeof port->host, "%s", host != NULL ? host : "0.0.0.0");
    port->number = number;
}

struct client_port *client_port_create(const struct settings *settings,
                                       struct reactor_group *reactor_group,
                                       void (*on_move)(void *context, int fd), void *context)
{
    struct client_port *port = must_zalloc(sizeof *port);
    port->settings = settings;
    port->reactor_group = reactor_group;
    port->on_move = on_move;
    port->context = context;
    const struct member *self = membership_find(settings->membership, settings->my_id);
    if (self != NULL && self->client_port != PORT_NONE)
        remember(port, self->client_host, self->client_port);
    else
        remember(port, settings->client.plain.host, settings->client.plain.port);
    return port;
}

void client_port_follow(struct client_port *port, const struct membership *active)
{
    const struct member *self = membership_find(active, port->settings->my_id);
    if (self == NULL || self->client_port == PORT_NONE ||
        (self->client_port == port->number && strcmp(self->client_host, port->host) == 0))
        return;
    remember(port, self->client_host, self->client_port);
    if (port->binder == NULL)
        port->binder = worker_start("client-port", 1);
    struct move *move = must_alloc(sizeof *move);
    *move = (struct move){.task.run = bind_port, .to = *port};
    worker_submit(port->binder, &move->task);
}

void client_port_destroy(struct client_port *port)
{
    if (port != NULL && port->binder != NULL)
        worker_stop(port->binder);
    free(port);
}
