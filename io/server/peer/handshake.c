/* handshake.c: takes a link through TLS and SASL. Their steps sign, read keytabs and ask other
 * servers, so each runs on a worker. */
#include "io/server/peer/socket.h"

#include "io/os/worker.h"
#include "io/security/sasl/quorum.h"
#include "io/security/tls/engine.h"

static bool is_dialled(const struct peer_socket *link)
{
    return link->dial != NULL;
}

static void enter(struct peer_socket *link, enum peer_socket_phase phase)
{
    link->phase = phase;
    link->announce = phase == LINK_OPEN;
    link->step_wanted = is_dialled(link) || link->unread.size > 0;
    peer_socket_wake(link);
    if (phase == LINK_OPEN)
        return;
    const struct peer_options *options = &link->peers->options;
    const struct settings *s = options->settings;
    int64_t limit_ms = GREATER((int64_t)s->quorum.sync_limit_ticks * s->tick_ms,
                               (int64_t)s->quorum.connect_timeout_ms);
    loop_set_timer(options->loop, &link->deadline, loop_now_ms(options->loop) + limit_ms);
}

void peer_socket_begin_sasl(struct peer_socket *link)
{
    const struct peers *peers = link->peers;
    if (is_dialled(link)) {
        link->exchange = quorum_exchange_dial(peers->options.sasl, dial_principal_host(link->dial));
    } else {
        const struct membership *m = peers->membership;
        const char *hosts[MEMBERSHIP_MAX_MEMBERS * MEMBER_MAX_ADDRESSES];
        size_t count = 0;
        for (const struct member *member = m->members; member < m->members + m->count; member++) {
            for (size_t i = 0; i < member->address_count; i++)
                hosts[count++] = member->addresses[i].host;
        }
        link->exchange = quorum_exchange_accept(peers->options.sasl, hosts, count);
    }
    enter(link, link->exchange != NULL ? LINK_SASL : LINK_OPEN);
}

static void pass_transport(struct peer_socket *link)
{
    /* On the election port consensus speaks first, and then asks for SASL. */
    if (link->port != PEER_PORT_ELECTION)
        peer_socket_begin_sasl(link);
    else
        enter(link, LINK_OPEN);
}

static void begin_tls(struct peer_socket *link)
{
    struct tls_context *context = link->peers->options.tls;
    link->tls = is_dialled(link) ? tls_connect(context, link->dialled_host, &link->address.any)
                                 : tls_accept(context, &link->address.any);
    enter(link, LINK_TLS);
}

void peer_socket_begin_handshake(struct peer_socket *link)
{
    const struct quorum_settings *quorum = &link->peers->options.settings->quorum;
    if (quorum->port_unification && !is_dialled(link))
        enter(link, LINK_SNIFFING);
    else if (quorum->tls)
        begin_tls(link);
    else
        pass_transport(link);
}

static void on_step_done(struct task *task)
{
    struct peer_socket *link = CONTAINER_OF(task, struct peer_socket, step);
    link->stepping = false;
    if (peer_socket_release(link))
        peer_socket_wake(link);
}

static enum step_result step_tls(struct peer_socket *link)
{
    enum tls_status status =
        tls_handshake(link->tls, buffer_slice(&link->unread), &link->step_output);
    link->unread.size = 0;
    if (status == TLS_OK) {
        status = tls_decrypt(link->tls, slice_text(""), &link->unread, &link->step_output);
        return status == TLS_FAILED ? STEP_FAILED : STEP_PASSED;
    }
    return status == TLS_NEEDS_INPUT ? STEP_NEEDS_INPUT : STEP_FAILED;
}

static enum step_result step_sasl(struct peer_socket *link)
{
    enum quorum_sasl_status status =
        quorum_exchange_step(link->exchange, &link->unread, &link->step_output);
    if (status == QUORUM_SASL_NEEDS_INPUT)
        return STEP_NEEDS_INPUT;
    return status == QUORUM_SASL_ADMITTED ? STEP_PASSED : STEP_FAILED;
}

static void run_step(struct task *task)
{
    struct peer_socket *link = CONTAINER_OF(task, struct peer_socket, step);
    link->step_result = link->phase == LINK_TLS ? step_tls(link) : step_sasl(link);
    task->run = on_step_done;
    loop_post(link->peers->options.loop, task);
}

static void pass_sasl(struct peer_socket *link)
{
    quorum_exchange_free(link->exchange);
    link->exchange = NULL;
    enter(link, LINK_OPEN);
}

static void finish_step(struct peer_socket *link)
{
    enum step_result result = link->step_result;
    link->step_result = STEP_NONE;
    if (link->phase == LINK_TLS) {
        buffer_append(&link->wire, buffer_slice(&link->step_output));
        link->step_output.size = 0;
        peer_socket_flush(link);
        if (result == STEP_FAILED)
            peer_socket_refuse(link, "TLS failed", tls_failure(link->tls));
        else if (result == STEP_PASSED)
            pass_transport(link);
        return;
    }
    peer_socket_send(link, &link->step_output);
    if (result == STEP_FAILED)
        peer_socket_refuse(link, "SASL failed", quorum_exchange_failure(link->exchange));
    else if (result == STEP_PASSED)
        pass_sasl(link);
}

static void meet_end(struct peer_socket *link)
{
    /* A member with a lower id hangs up straight after its greeting, to be dialled back. Where SASL
     * is optional that greeting still counts. */
    const struct quorum_auth_settings *auth = &link->peers->options.settings->quorum.auth;
    if (link->phase == LINK_SASL && !is_dialled(link) && !auth->server_requires_sasl)
        pass_sasl(link);
    else if (link->phase == LINK_SNIFFING || (link->phase == LINK_TLS && !is_dialled(link)))
        peer_socket_break(link, "the peer closed it");
    else
        peer_socket_refuse(link, link->phase == LINK_TLS ? "TLS failed" : "SASL failed",
                           "the peer hung up; does it have the same security settings?");
}

static void sniff(struct peer_socket *link)
{
    if (link->unread.size < TLS_SNIFF_BYTES)
        return;
    if (tls_begins(buffer_slice(&link->unread)))
        begin_tls(link);
    else
        pass_transport(link);
}

void peer_socket_advance_handshake(struct peer_socket *link)
{
    if (link->step_result != STEP_NONE) {
        finish_step(link);
        return;
    }
    if (!link->step_wanted) {
        meet_end(link);
        return;
    }
    link->step_wanted = false;
    if (link->phase == LINK_SNIFFING) {
        sniff(link);
        return;
    }
    link->stepping = true;
    link->holds++;
    link->step.run = run_step;
    worker_submit(link->peers->handshaker, &link->step);
}
