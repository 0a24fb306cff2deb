/* client_port.h: opens, moves and closes the client ports when a reconfig changes this member's
 * server line.
 *
 * Thread: the consensus thread; the binding runs on a worker. */
#pragma once

struct authenticator;
struct client_port;
struct reactor_group;
struct membership;
struct settings;

struct client_port_options {
    const struct settings *settings;
    struct reactor_group *reactor_group;
    struct authenticator *authenticator;
    /* Called after each change, on a thread that may block. */
    void (*on_move)(void *context);
    void *context;
};

struct client_port *client_port_create(const struct client_port_options *options);
/* If a new address cannot be bound, that is logged and the old one stays. A line with no client
 * part changes nothing. */
void client_port_follow(struct client_port *port, const struct membership *active);
/* Before reactor_group_close. Accepts NULL. */
void client_port_destroy(struct client_port *port);
