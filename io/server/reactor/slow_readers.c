/* slow_readers.c: keeps alive the sessions that are paused for their unsent output. Their pings
 * wait unread, and the kernel reports a send only once much of its buffer is free, so its queues
 * are the only sign of life. */
#include "io/server/reactor/internal.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

enum {
    LOOKS_PER_TIMEOUT = 4
};

static bool queues_have_moved(struct connection *connection)
{
    int unread = 0;
    int unsent = 0;
    if (ioctl(connection->fd, SIOCINQ, &unread) < 0 || ioctl(connection->fd, SIOCOUTQ, &unsent) < 0)
        return false;
    bool moved = unread != connection->unread_bytes || unsent != connection->unsent_bytes;
    connection->unread_bytes = unread;
    connection->unsent_bytes = unsent;
    return moved;
}

static void set_timer(struct reactor *reactor)
{
    int32_t delay_ms = reactor->shard.settings->session.min_timeout_ms / LOOKS_PER_TIMEOUT;
    if (!timer_is_armed(&reactor->slow_reader_timer) && !list_is_empty(&reactor->slow_readers))
        loop_set_timer(reactor->loop, &reactor->slow_reader_timer,
                       loop_now_ms(reactor->loop) + GREATER(delay_ms, 1));
}

static void look(struct timer *timer)
{
    struct reactor *reactor = CONTAINER_OF(timer, struct reactor, slow_reader_timer);
    LIST_EACH (link, &reactor->slow_readers) {
        struct connection *connection = CONTAINER_OF(link, struct connection, in_slow_readers);
        if (connection->client.wait != CONN_AWAITS_OUTPUT ||
            client_conn_is_closing(&connection->client))
            list_remove(link);
        else if (queues_have_moved(connection))
            client_conn_touch(&connection->client);
    }
    set_timer(reactor);
}

void slow_readers_init(struct reactor *reactor)
{
    list_init(&reactor->slow_readers);
    reactor->slow_reader_timer.fire = look;
}

void slow_readers_add(struct connection *connection)
{
    if (!list_is_linked(&connection->in_slow_readers))
        list_append(&connection->reactor->slow_readers, &connection->in_slow_readers);
    set_timer(connection->reactor);
}
