/* output.c: a link's bytes on their way out.
 *
 * They go to the socket directly, not through the loop: a send nearly always finishes at once, so
 * its completion would only cost the thread another turn. The loop waits for room. */
#include "io/server/peer/channel.h"

#include "core/tree/image.h"
#include "io/os/worker.h"
#include "io/security/tls/engine.h"

#include <errno.h>

enum {
    IMAGE_CHUNK_BYTES = 256 << 10,
    KEPT_BUFFER_BYTES = 4 << 20,
    /* Consensus drops a slow learner long before this. It is the bound that holds regardless. */
    MOST_UNSENT_BYTES = 512 << 20,
};

/* While `encoding` it is the worker's, but for `link`. */
struct image_feed {
    struct task task;
    struct channel *link;
    struct loop *loop;
    struct tree_pin *pin;
    struct image_writer *writer;
    struct buffer chunk;
    bool encoding;
    bool complete;
};

static size_t waiting_bytes(const struct channel *link)
{
    return link->wire.size - link->wire_sent;
}

size_t channel_unsent_bytes(const struct channel *link)
{
    return waiting_bytes(link) + link->behind_image.size;
}

static void move_bytes(struct buffer *to, struct buffer *from)
{
    if (to->size == 0) {
        struct buffer spare = *to;
        *to = *from;
        *from = spare;
    } else {
        buffer_append(to, buffer_slice(from));
    }
    from->size = 0;
}

static void put_on_wire(struct channel *link, struct buffer *plain)
{
    if (link->tls == NULL)
        move_bytes(&link->wire, plain);
    else if (plain->size > 0 && tls_encrypt(link->tls, buffer_slice(plain), &link->wire) != TLS_OK)
        channel_break(link, "TLS has ended");
    plain->size = 0;
}

/* Returns 0 or an errno. */
static int write_some(struct channel *link)
{
    ssize_t sent = send(link->fd, link->wire.data + link->wire_sent, waiting_bytes(link),
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : errno;
    link->wire_sent += (size_t)sent;
    link->sent_bytes += (uint64_t)sent;
    /* Not before half has gone, so that each byte is moved once on average. */
    if (link->wire_sent >= waiting_bytes(link)) {
        buffer_consume(&link->wire, link->wire_sent);
        link->wire_sent = 0;
    }
    if (link->wire.size == 0 && link->wire.capacity > KEPT_BUFFER_BYTES)
        buffer_free(&link->wire);
    return 0;
}

static void free_feed(struct image_feed *feed)
{
    if (feed->writer != NULL)
        image_writer_close(feed->writer);
    tree_unpin(feed->pin);
    buffer_free(&feed->chunk);
    free(feed);
}

static void on_chunk(struct task *task)
{
    struct image_feed *feed = CONTAINER_OF(task, struct image_feed, task);
    struct channel *link = feed->link;
    feed->encoding = false;
    if (!channel_release(link)) {
        free_feed(feed);
        return;
    }
    put_on_wire(link, &feed->chunk);
    if (feed->complete) {
        free_feed(feed);
        link->image = NULL;
        put_on_wire(link, &link->behind_image);
        buffer_free(&link->behind_image);
    }
    channel_flush(link);
}

static void encode_chunk(struct task *task)
{
    struct image_feed *feed = CONTAINER_OF(task, struct image_feed, task);
    if (feed->writer == NULL)
        feed->writer = image_writer_open(feed->pin);
    feed->complete = !image_writer_next(feed->writer, &feed->chunk, IMAGE_CHUNK_BYTES);
    task->run = on_chunk;
    loop_post(feed->loop, task);
}

static void ask_for_chunk(struct channel *link)
{
    struct image_feed *feed = link->image;
    if (feed == NULL || feed->encoding || waiting_bytes(link) >= IMAGE_CHUNK_BYTES)
        return;
    feed->encoding = true;
    feed->task.run = encode_chunk;
    link->holds++;
    worker_submit(link->peers->options.encoder, &feed->task);
}

static void on_writable(struct completion *completion, struct io_result result)
{
    (void)result;
    struct channel *link = CONTAINER_OF(completion, struct channel, writable);
    link->awaiting_room = false;
    if (channel_release(link))
        channel_flush(link);
}

void channel_flush(struct channel *link)
{
    if (link->awaiting_room || link->broken)
        return;
    if (waiting_bytes(link) > 0 && write_some(link) != 0) {
        /* The peer has gone. What it said first may still be unread, so the receive ends the link.
         */
        link->wire.size = link->wire_sent = 0;
        shutdown(link->fd, SHUT_RDWR);
        return;
    }
    if (waiting_bytes(link) > 0) {
        link->awaiting_room = true;
        link->holds++;
        link->writable.done = on_writable;
        loop_await_writable(link->peers->options.loop, &link->writable, link->fd);
    }
    ask_for_chunk(link);
}

void channel_send(struct channel *link, struct buffer *plain)
{
    ASSERT(link->phase > LINK_TLS);
    if (channel_unsent_bytes(link) > MOST_UNSENT_BYTES)
        channel_refuse(link, "the peer is too slow", "its backlog is full");
    if (link->broken) {
        plain->size = 0;
    } else if (link->image != NULL) {
        move_bytes(&link->behind_image, plain);
    } else {
        put_on_wire(link, plain);
        channel_flush(link);
    }
}

void channel_send_image(struct channel *link, struct tree_pin *pin)
{
    ASSERT(link->image == NULL);
    link->image = must_zalloc(sizeof *link->image);
    link->image->link = link;
    link->image->loop = link->peers->options.loop;
    link->image->pin = pin;
    ask_for_chunk(link);
}

void channel_end_output(struct channel *link)
{
    if (link->tls != NULL && link->phase > LINK_TLS)
        tls_shutdown(link->tls, &link->wire);
    if (waiting_bytes(link) > 0)
        write_some(link);
    if (link->image != NULL && !link->image->encoding)
        free_feed(link->image);
    link->image = NULL;
    link->wire_sent = 0;
    buffer_free(&link->wire);
    buffer_free(&link->behind_image);
}
