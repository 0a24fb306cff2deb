/* client_port.h: moves the client port when a reconfig changes this member's server line.
 *
 * Thread: the consensus thread; the binding runs on a worker. */
#pragma once

struct client_port;
struct front;
struct membership;
struct settings;

struct client_port *client_port_create(const struct settings *settings, struct front *front);
/* If the new address cannot be had, that is logged and the old one stays. */
void client_port_follow(struct client_port *port, const struct membership *active);
/* Before front_close. Accepts NULL. */
void client_port_destroy(struct client_port *port);
