#include "io/operate/admin/host_names.h"

#include "core/settings/settings.h"
#include "io/operate/status/stats.h"

#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

static struct host_name machine_name, machine_full_name;

static void find_machine_names(void)
{
    struct addrinfo hints = {.ai_flags = AI_CANONNAME}, *found;
    if (gethostname(machine_name.text, sizeof machine_name.text - 1) != 0 ||
        getaddrinfo(machine_name.text, NULL, &hints, &found) != 0)
        return;
    (void)snprintf(machine_full_name.text, sizeof machine_full_name.text, "%s",
                   found->ai_canonname ?: "");
    freeaddrinfo(found);
}

static struct slice without_last_dot(struct slice name)
{
    return slice_of(name.data, name.size - (name.size > 0 && name.data[name.size - 1] == '.'));
}

static bool is_same(struct slice name, struct slice other)
{
    other = without_last_dot(other);
    return name.size == other.size &&
           strncasecmp((const char *)name.data, (const char *)other.data, name.size) == 0;
}

/* An entry that starts with "*." stands for every name below it. */
static bool is_listed(struct slice name, const char *list)
{
    static const char separators[] = ", \t";
    for (const char *next = list ?: ""; *(next += strspn(next, separators)) != 0;) {
        struct slice entry = slice_of(next, strcspn(next, separators));
        next += entry.size;
        entry = without_last_dot(
            slice_of(entry.data, LESSER(entry.size, strcspn((const char *)entry.data, ":"))));
        bool covers = slice_starts_with(entry, slice_text("*.")) && name.size >= entry.size &&
                      is_same(slice_from(name, name.size - entry.size + 1), slice_from(entry, 1));
        if (covers || is_same(name, entry))
            return true;
    }
    return false;
}

static bool names_member(const struct server_parts *server, struct slice name)
{
    struct server_stats *stats = stats_collect(server);
    const struct membership *membership = stats->consensus.membership;
    bool found = false;
    for (const struct member *m = membership->members; m < membership->members + membership->count;
         m++) {
        found |= is_same(name, slice_text(m->client_host));
        for (size_t i = 0; i < m->address_count; i++)
            found |= is_same(name, slice_text(m->addresses[i].host));
    }
    stats_free(stats);
    return found;
}

bool host_name_is_trusted(const struct server_parts *server, const char *text)
{
    static const char not_in_public_dns[] = "*.localhost *.local *.internal *.home.arpa *.svc";
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct settings *s = server->settings;
    struct slice name = without_last_dot(slice_text(text));
    if (strchr(text, '.') == NULL || is_listed(name, not_in_public_dns) ||
        is_listed(name, s->admin.host_names) || is_listed(name, s->admin.address.host) ||
        is_listed(name, s->client.plain.host) || names_member(server, name))
        return true;
    pthread_once(&once, find_machine_names);
    return is_listed(name, machine_name.text) || is_listed(name, machine_full_name.text);
}
