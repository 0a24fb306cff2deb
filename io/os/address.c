#include "io/os/address.h"

#include "core/base/slice.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

enum {
    MAPPED_PREFIX_BYTES = 12
};

static bool ipv4_only;

void address_set_ipv4_only(bool only)
{
    ipv4_only = only;
}

bool address_is_ipv4_only(void)
{
    return ipv4_only;
}

socklen_t address_size(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

uint16_t address_port(const union address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

bool address_is_wildcard(const union address *address)
{
    return address->any.sa_family == AF_INET ? address->v4.sin_addr.s_addr == htonl(INADDR_ANY)
                                             : IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

bool address_is_loopback(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool address_same_host(const union address *a, const union address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    return a->any.sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
                                       : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

union address address_unmapped(const union address *address)
{
    if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        return *address;
    union address plain = {.v6 = {0}};
    plain.v4.sin_family = AF_INET;
    plain.v4.sin_port = address->v6.sin6_port;
    memcpy(&plain.v4.sin_addr, address->v6.sin6_addr.s6_addr + MAPPED_PREFIX_BYTES,
           sizeof plain.v4.sin_addr);
    return plain;
}

bool address_of_peer(int fd, union address *out)
{
    union address peer = {.v6 = {0}};
    socklen_t size = sizeof peer;
    if (getpeername(fd, &peer.any, &size) != 0)
        return false;
    *out = address_unmapped(&peer);
    return true;
}

struct address_text address_host_text(const union address *address)
{
    union address plain = address_unmapped(address);
    struct address_text host = {""};
    if (plain.any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &plain.v4.sin_addr, host.text, sizeof host.text);
        return host;
    }
    /* Java never shortens a run of zeros, as inet_ntop does. */
    const uint16_t *groups = plain.v6.sin6_addr.s6_addr16;
    snprintf(host.text, sizeof host.text, "%x:%x:%x:%x:%x:%x:%x:%x", ntohs(groups[0]),
             ntohs(groups[1]), ntohs(groups[2]), ntohs(groups[3]), ntohs(groups[4]),
             ntohs(groups[5]), ntohs(groups[6]), ntohs(groups[7]));
    return host;
}

struct address_text address_text(const union address *address)
{
    struct address_text host = address_host_text(address);
    struct address_text whole;
    bool bracketed = strchr(host.text, ':') != NULL;
    snprintf(whole.text, sizeof whole.text, "%s%.*s%s:%u", bracketed ? "[" : "", INET6_ADDRSTRLEN,
             host.text, bracketed ? "]" : "", address_port(address));
    return whole;
}

/* Returns getaddrinfo's code. */
static int look_up(const char *host, uint16_t port, int flags, union address *out)
{
    struct slice name = slice_text(host);
    if (name.size >= 2 && host[0] == '[' && host[name.size - 1] == ']')
        name = slice_of(host + 1, name.size - 2);
    char *bare = slice_strdup(name);
    char service[sizeof "65535"];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags | AI_NUMERICSERV};
    if (ipv4_only && strchr(bare, ':') == NULL)
        hints.ai_family = AF_INET;
    struct addrinfo *found;
    int code = getaddrinfo(bare, service, &hints, &found);
    free(bare);
    if (code != 0)
        return code;

    const struct addrinfo *best = found;
    for (const struct addrinfo *each = found->ai_next; each != NULL; each = each->ai_next) {
        if (best->ai_family != AF_INET && each->ai_family == AF_INET)
            best = each;
    }
    *out = (union address){.v6 = {0}};
    memcpy(out, best->ai_addr, LESSER(best->ai_addrlen, sizeof *out));
    freeaddrinfo(found);
    return 0;
}

bool address_parse(const char *host, uint16_t port, union address *out)
{
    return look_up(host, port, AI_NUMERICHOST, out) == 0;
}

int address_resolve(const char *host, uint16_t port, union address *out, struct error *error)
{
    int code = look_up(host, port, 0, out);
    return code == 0 ? 0 : error_set(error, "cannot resolve %s: %s", host, gai_strerror(code));
}

/* Whoever holds an address chooses its reverse name, so the name must lead back to it. */
bool address_find_name(const union address *address, struct host_name *out)
{
    char *name = out->text;
    struct addrinfo hints = {.ai_family = address->any.sa_family, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    if (getnameinfo(&address->any, address_size(address), name, sizeof out->text, NULL, 0,
                    NI_NAMEREQD) ||
        getaddrinfo(name, NULL, &hints, &found) != 0)
        return false;
    bool confirmed = false;
    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next) {
        union address other = {.v6 = {0}};
        memcpy(&other, each->ai_addr, LESSER(each->ai_addrlen, sizeof other));
        confirmed |= strcmp(address_host_text(&other).text, address_host_text(address).text) == 0;
    }
    freeaddrinfo(found);
    return confirmed;
}
