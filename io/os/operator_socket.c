#include "io/os/operator_socket.h"

#include "core/base/check.h"
#include "io/os/random.h"

#include <inttypes.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define NAME_PREFIX "paddock/"

struct tcp_listener {
    int closeness; /* to the address that is looked for; 0 if none was found */
    uid_t owner;
    uintmax_t inode;
};

ino_t socket_inode(int fd)
{
    struct stat facts;
    ASSERT(fstat(fd, &facts) == 0);
    return facts.st_ino;
}

/* Returns the size of the address, or 0 if the name is too long. */
static socklen_t abstract_address(const char *name, struct sockaddr_un *out)
{
    size_t bytes = strlen(name);
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (bytes >= sizeof out->sun_path)
        return 0;
    memcpy(out->sun_path + 1, name, bytes);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + bytes);
}

int operator_socket_listen(const ino_t *listeners, size_t count, struct operator_socket_name *name,
                           struct error *error)
{
    ASSERT(count <= MOST_NAMED_LISTENERS);
    uint64_t random;
    random_fill(&random, sizeof random);
    char *next = name->text, *end = next + sizeof name->text;
    next += snprintf(next, (size_t)(end - next), NAME_PREFIX);
    for (size_t i = 0; i < count; i++)
        next += snprintf(next, (size_t)(end - next), "%" PRIu32 "/", (uint32_t)listeners[i]);
    (void)snprintf(next, (size_t)(end - next), "%016" PRIx64, random);

    struct sockaddr_un address;
    socklen_t size = abstract_address(name->text, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, INT_MAX) == 0)
        return fd;
    error_set(error, "cannot listen on the operator socket: %m");
    if (fd >= 0)
        close(fd);
    return -1;
}

static bool peer_user(int fd, uid_t *user)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    *user = peer.uid;
    return true;
}

bool operator_socket_peer_is_operator(int fd)
{
    uid_t user;
    return peer_user(fd, &user) && (user == 0 || user == geteuid());
}

/* The route to one of this host's addresses starts at that address. Nothing is sent. */
static bool is_on_this_host(const union address *address)
{
    if (address_is_loopback(address))
        return true;
    union address source;
    int fd = socket(address->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool is_own = connect(fd, &address->any, address_size(address)) == 0 &&
                  getsockname(fd, &source.any, &(socklen_t){sizeof source}) == 0 &&
                  address_same_host(&source, address);
    close(fd);
    return is_own;
}

/* The kernel prints an address as 32-bit words in the machine's order, then a colon and the port.
 */
static union address parse_table_address(const char *text)
{
    uint32_t words[4] = {0};
    size_t digits = strcspn(text, ":");
    for (size_t i = 0; i < LESSER(digits / 8, ARRAY_COUNT(words)); i++) {
        char word[9] = {0};
        memcpy(word, text + 8 * i, 8);
        words[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    uint16_t port = htons((uint16_t)strtoul(text + digits + (text[digits] != 0), NULL, 16));
    if (digits == 8)
        return (union address){
            .v4 = {.sin_family = AF_INET, .sin_port = port, .sin_addr = {words[0]}}};
    union address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = port}};
    memcpy(&address.v6.sin6_addr, words, sizeof words);
    return address_unmapped(&address);
}

/* In the order in which the kernel would choose between listeners. */
static int closeness(const union address *bound, const union address *wanted)
{
    if (address_port(bound) != address_port(wanted))
        return 0;
    if (address_same_host(bound, wanted))
        return 3;
    if (!address_is_wildcard(bound))
        return 0;
    return bound->any.sa_family == wanted->any.sa_family ? 2 : bound->any.sa_family == AF_INET6;
}

static void search_table(const char *path, const union address *wanted, struct tcp_listener *best)
{
    enum {
        LOCAL_COLUMN = 1,
        STATE_COLUMN = 3,
        USER_COLUMN = 7,
        INODE_COLUMN = 9,
        COLUMNS
    };
    FILE *table = fopen(path, "re");
    if (table == NULL)
        return;
    char line[512];
    for (bool is_heading = true; fgets(line, sizeof line, table) != NULL; is_heading = false) {
        if (is_heading)
            continue;
        char *columns[COLUMNS], *rest = NULL;
        for (size_t i = 0; i < COLUMNS; i++)
            columns[i] = strtok_r(i == 0 ? line : NULL, " ", &rest);
        /* Listeners come first, and very many connections may follow. */
        if (columns[INODE_COLUMN] == NULL || strtol(columns[STATE_COLUMN], NULL, 16) != TCP_LISTEN)
            break;
        union address bound = parse_table_address(columns[LOCAL_COLUMN]);
        struct tcp_listener row = {closeness(&bound, wanted),
                                   (uid_t)strtoul(columns[USER_COLUMN], NULL, 10),
                                   strtoumax(columns[INODE_COLUMN], NULL, 10)};
        if (row.closeness > best->closeness)
            *best = row;
    }
    (void)fclose(table);
}

static int connect_if_owned_by(const char *name, uid_t owner)
{
    struct sockaddr_un address;
    socklen_t size = abstract_address(name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    uid_t user;
    if (fd < 0 || (connect(fd, (struct sockaddr *)&address, size) == 0 && peer_user(fd, &user) &&
                   user == owner))
        return fd;
    close(fd);
    return -1;
}

int operator_socket_connect(const union address *server)
{
    struct tcp_listener listener = {0};
    if (!is_on_this_host(server))
        return -1;
    search_table("/proc/net/tcp", server, &listener);
    search_table("/proc/net/tcp6", server, &listener);
    if (listener.closeness == 0 || (geteuid() != 0 && geteuid() != listener.owner))
        return -1;

    FILE *table = fopen("/proc/net/unix", "re");
    if (table == NULL)
        return -1;
    char inode[32], line[512];
    (void)snprintf(inode, sizeof inode, "/%ju/", listener.inode);
    int fd = -1;
    while (fd < 0 && fgets(line, sizeof line, table) != NULL) {
        *strchrnul(line, '\n') = 0;
        const char *name = strstr(line, " @" NAME_PREFIX);
        if (name != NULL && strstr(name, inode) != NULL)
            fd = connect_if_owned_by(name + strlen(" @"), listener.owner);
    }
    (void)fclose(table);
    return fd;
}
