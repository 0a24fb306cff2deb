/* client_port.h: moves the client port when a reconfig changes this member's server line.
 *
 * Thread: the consensus thread; the binding runs on a worker. */
#pragma once

struct client_port;
struct reactor_group;
struct membership;
struct settings;

/* `on_move` is shown each new listening socket, on a thread that may block. */
struct client_port *client_port_create(const struct settings *settings,
                                       struct reactor_group *reactor_group,
                                       void (*on_move)(void *context, int fd), void *context);
/* If the new address cannot be bound, that is logged and the old one stays. */
void client_port_follow(struct client_port *port, const struct membership *active);
/* Before reactor_group_close. Accepts NULL. */
void client_port_destroy(struct client_port *port);
