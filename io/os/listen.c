#include "io/os/listen.h"

#include "io/os/clock.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

/* The kernel tears down a dead process's rings, and the sockets they hold, in the background. */
enum {
    BIND_PATIENCE_MS = 2000,
    BIND_PAUSE_US = 2000
};

enum socket_use {
    TO_LISTEN,
    TO_PROBE /* only bound, so no client can connect and no listener is kept out */
};

static int set_flag(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value);
}

/* Returns the descriptor or a negative errno. */
static int open_exactly(union address *address, struct listen_options options, enum socket_use use)
{
    int family = address->any.sa_family;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    socklen_t size = address_size(address);
    if (set_flag(fd, SOL_SOCKET, SO_REUSEADDR, 1) != 0 ||
        set_flag(fd, SOL_SOCKET, SO_KEEPALIVE, options.keep_alive) != 0 ||
        set_flag(fd, IPPROTO_TCP, TCP_NODELAY, 1) != 0 ||
        (family == AF_INET6 && set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) != 0) ||
        bind(fd, &address->any, size) != 0 ||
        (use == TO_LISTEN && listen(fd, options.backlog > 0 ? options.backlog : INT_MAX) != 0) ||
        getsockname(fd, &address->any, &size) != 0) {
        int code = errno;
        close(fd);
        return -code;
    }
    return fd;
}

static int open_listener(union address *address, struct listen_options options, enum socket_use use)
{
    if (!address_is_wildcard(address))
        return open_exactly(address, options, use);
    uint16_t port = htons(address_port(address));
    union address wildcard = {.v6 = {.sin6_family = AF_INET6, .sin6_port = port}};
    int fd = address_is_ipv4_only() ? -EAFNOSUPPORT : open_exactly(&wildcard, options, use);
    if (fd == -EAFNOSUPPORT) {
        wildcard = (union address){.v4 = {.sin_family = AF_INET, .sin_port = port}};
        fd = open_exactly(&wildcard, options, use);
    }
    if (fd >= 0)
        *address = wildcard;
    return fd;
}

static int explain(int code, const union address *address, const char *purpose, struct error *error)
{
    const char *advice = "";
    if (code == EADDRINUSE)
        advice = "; is another server running, or is the port named twice in the settings?";
    else if (code == EADDRNOTAVAIL)
        advice = "; this machine has no such address";
    else if (code == EACCES)
        advice = "; a port below 1024 needs CAP_NET_BIND_SERVICE";
    return error_set(error, "cannot listen on the %s port %s: %s%s", purpose,
                     address_text(address).text, strerror(code), advice);
}

int listen_at(union address *address, struct listen_options options, struct error *error)
{
    int fd = open_listener(address, options, TO_LISTEN);
    return fd >= 0 ? fd : explain(-fd, address, options.purpose, error);
}

static int resolve(const char *host, uint16_t port, const char *purpose, union address *out,
                   struct error *error)
{
    if (address_resolve(host != NULL && *host != 0 ? host : "0.0.0.0", port, out, error) < 0)
        return error_set(error, "cannot listen on the %s port: %s", purpose, error->text);
    return 0;
}

static int open_patiently(union address *address, struct listen_options options,
                          enum socket_use use, int64_t patience_ms)
{
    int64_t deadline_ms = clock_now_ms() + patience_ms;
    int fd;
    while ((fd = open_listener(address, options, use)) == -EADDRINUSE &&
           clock_now_ms() < deadline_ms)
        usleep(BIND_PAUSE_US);
    return fd;
}

int listen_on(const char *host, uint16_t port, struct listen_options options, union address *bound,
              struct error *error)
{
    union address address;
    if (resolve(host, port, options.purpose, &address, error) < 0)
        return -1;

    int fd = open_patiently(&address, options, TO_LISTEN, BIND_PATIENCE_MS);
    if (fd < 0)
        return explain(-fd, &address, options.purpose, error);
    if (bound != NULL)
        *bound = address;
    return fd;
}

enum listen_probe listen_probe(const char *host, uint16_t port, const char *purpose, bool wait,
                               struct error *error)
{
    union address address;
    if (resolve(host, port, purpose, &address, error) < 0)
        return LISTEN_IMPOSSIBLE;
    int fd = open_patiently(&address, (struct listen_options){.purpose = purpose}, TO_PROBE,
                            wait ? BIND_PATIENCE_MS : 0);
    if (fd >= 0) {
        close(fd);
        return LISTEN_FREE;
    }
    explain(-fd, &address, purpose, error);
    return fd == -EADDRINUSE ? LISTEN_IN_USE : LISTEN_IMPOSSIBLE;
}
