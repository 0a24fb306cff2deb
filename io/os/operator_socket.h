/* operator_socket.h: the Unix socket on which a server takes requests from its own host.
 *
 * Its name is abstract, so it needs no folder and ends with the process. Anyone may take such a
 * name. So the name has a random part, and lists the inodes of the server's TCP listeners; and a
 * client accepts a socket only from the user who owns the listener that it was asked to reach.
 *
 * Thread: any that may block. Memory: the caller closes the descriptors, which are non-blocking. */
#pragma once

#include "io/os/address.h"

#include <stddef.h>
#include <sys/types.h>

enum {
    MOST_NAMED_LISTENERS = 4
};

struct operator_socket_name {
    char text[108]; /* without the NUL that starts an abstract name */
};

ino_t socket_inode(int fd);

/* Returns the listening descriptor, or -1. */
int operator_socket_listen(const ino_t *listeners, size_t count, struct operator_socket_name *name,
                           struct error *error);
/* Connects to the socket of the server that listens on this TCP address. Returns -1 if that is not
 * on this host, has no such socket, or would not take this process for an operator. */
int operator_socket_connect(const union address *server);

/* For an accepted socket: whether the other end is root or this process's user. */
bool operator_socket_peer_is_operator(int fd);
