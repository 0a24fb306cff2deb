/* address.h: an IP address with a port, and its text as Java prints it.
 *
 * Thread: any. */
#pragma once

#include "core/base/error.h"

#include <netinet/in.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address_text {
    char text[64];
};

struct host_name {
    char text[256];
};

/* For the whole process, before it starts a thread: names resolve to IPv4 addresses only, and a
 * listener on all addresses takes no IPv6. */
void address_set_ipv4_only(bool only);
bool address_is_ipv4_only(void);

socklen_t address_size(const union address *address);
uint16_t address_port(const union address *address);
bool address_is_wildcard(const union address *address);
/* These two take unmapped addresses. */
bool address_is_loopback(const union address *address);
bool address_same_host(const union address *a, const union address *b);
/* Turns ::ffff:a.b.c.d, which a dual-stack socket reports, into a.b.c.d. */
union address address_unmapped(const union address *address);
/* The other end of a connected socket, unmapped. False if it has gone. */
bool address_of_peer(int fd, union address *out);

/* "127.0.0.1" or "0:0:0:0:0:0:0:1". */
struct address_text address_host_text(const union address *address);
/* "127.0.0.1:2181" or "[0:0:0:0:0:0:0:1]:2181". */
struct address_text address_text(const union address *address);

/* Takes a numeric address, in brackets or not. False for a name. Never blocks. */
bool address_parse(const char *host, uint16_t port, union address *out);
/* Takes a name too, and so may block for long. Like Java, prefers IPv4. */
int address_resolve(const char *host, uint16_t port, union address *out, struct error *error);
/* The reverse DNS name, if it resolves back to the address. May block for long. */
bool address_find_name(const union address *address, struct host_name *out);
