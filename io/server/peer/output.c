/* output.c: a link's bytes on their way out.
 *
 * They go to the socket directly, not through the loop: a send nearly always finishes at once, so
 * its completion would only cost the thread another turn. The loop waits for room. */
#include "io/server/peer/socket.h"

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
struct image_sender {
    struct task task;
    struct peer_socket *link;
    struct loop *loop;
    struct tree_pin *pin;
    struct image_writer *writer;
    struct buffer chunk;
    bool encoding;
    bool complete;
};

static size_t waiting_bytes(const struct peer_socket *link)
{
    return link->wire.size - link->wire_sent;
}

size_t peer_socket_unsent_bytes(const struct peer_socket *link)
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

static void put_on_wire(struct peer_socket *link, struct buffer *plain)
{
    if (link->tls == NULL)
        move_bytes(&link->wire, plain);
    else if (plain->size > 0 && tls_encrypt(link->tls, buffer_slice(plain), &link->wire) != TLS_OK)
        peer_socket_break(link, "TLS has ended");
    plain->size = 0;
}

/* Returns 0 or an errno. */
static int write_some(struct peer_socket *link)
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

static void free_sender(struct image_sender *sender)
{
    if (sender->writer != NULL)
        image_writer_close(sender->writer);
    tree_unpin(sender->pin);
    buffer_free(&sender->chunk);
    free(sender);
}

static void on_chunk(struct task *task)
{
    struct image_sender *sender = CONTAINER_OF(task, struct image_sender, task);
    struct peer_socket *link = sender->link;
    sender->encoding = false;
    if (!peer_socket_release(link)) {
        free_sender(sender);
        return;
    }
    put_on_wire(link, &sender->chunk);
    if (sender->complete) {
        free_sender(sender);
        link->image = NULL;
        put_on_wire(link, &link->behind_image);
        buffer_free(&link->behind_image);
    }
    peer_socket_flush(link);
}

static void encode_chunk(struct task *task)
{
    struct image_sender *sender = CONTAINER_OF(task, struct image_sender, task);
    if (sender->writer == NULL)
        sender->writer = image_writer_open(sender->pin);
    sender->complete = !image_writer_next(sender->writer, &sender->chunk, IMAGE_CHUNK_BYTES);
    task->run = on_chunk;
    loop_post(sender->loop, task);
}

static void ask_for_chunk(struct peer_socket *link)
{
    struct image_sender *sender = link->image;
    if (sender == NULL || sender->encoding || waiting_bytes(link) >= IMAGE_CHUNK_BYTES)
        return;
    sender->encoding = true;
    sender->task.run = encode_chunk;
    link->holds++;
    worker_submit(link->peers->options.encoder, &sender->task);
}

static void on_writable(struct completion *completion, struct io_result result)
{
    (void)result;
    struct peer_socket *link = CONTAINER_OF(completion, struct peer_socket, writable);
    link->awaiting_room = false;
    if (peer_socket_release(link))
        peer_socket_flush(link);
}

void peer_socket_flush(struct peer_socket *link)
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

void peer_socket_send(struct peer_socket *link, struct buffer *plain)
{
    ASSERT(link->phase > LINK_TLS);
    if (peer_socket_unsent_bytes(link) > MOST_UNSENT_BYTES)
        peer_socket_refuse(link, "the peer is too slow", "its backlog is full");
    if (link->broken) {
        plain->size = 0;
    } else if (link->image != NULL) {
        move_bytes(&link->behind_image, plain);
    } else {
        put_on_wire(link, plain);
        peer_socket_flush(link);
    }
}

void peer_socket_send_image(struct peer_socket *link, struct tree_pin *pin)
{
    ASSERT(link->image == NULL);
    link->image = must_zalloc(sizeof *link->image);
    link->image->link = link;
    link->image->loop = link->peers->options.loop;
    link->image->pin = pin;
    ask_for_chunk(link);
}

void peer_socket_end_output(struct peer_socket *link)
{
    if (link->tls != NULL && link->phase > LINK_TLS)
        tls_shutdown(link->tls, &link->wire);
    if (waiting_bytes(link) > 0)
        write_some(link);
    if (link->image != NULL && !link->image->encoding)
        free_sender(link->image);
    link->image = NULL;
    link->wire_sent = 0;
    buffer_free(&link->wire);
    buffer_free(&link->behind_image);
}
