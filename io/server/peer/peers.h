/* peers.h: a member's links to the others: its ports, dialling, TLS and SASL. It carries out the
 * link half of struct consensus_host, whose comments state the contract of those functions.
 *
 * Completions only record what happened, and peers_deliver passes it to consensus.
 *
 * Thread: the consensus thread. Memory: the options' pointers are borrowed for life. */
#pragma once

#include "consensus/member.h"
#include "io/os/address.h"

struct loop;
struct peers;
struct quorum_sasl;
struct tls_context;
struct worker;

struct peer_options {
    const struct settings *settings;
    struct loop *loop;
    struct worker *encoder;   /* of images, with one thread */
    struct tls_context *tls;  /* NULL without sslQuorum and portUnification */
    struct quorum_sasl *sasl; /* NULL without quorum.auth.enableSasl */
};

struct peers *peers_create(const struct peer_options *options);
/* Closes the ports and every link. Turn the loop until peers_are_idle, and then destroy. */
void peers_shut(struct peers *peers);
bool peers_are_idle(const struct peers *peers);
void peers_destroy(struct peers *peers);

/* Listens where this membership says, if this member is in it. */
void peers_set_membership(struct peers *peers, const struct membership *active);

bool peers_have_events(const struct peers *peers);
void peers_deliver(struct peers *peers, struct consensus *consensus);

void peers_dial(struct peers *peers, link_id id, const struct dial_target *target);
void peers_send(struct peers *peers, link_id id, struct buffer *bytes);
size_t peers_unsent_bytes(const struct peers *peers, link_id id);
/* All that the kernel has so far taken on the link, an image included. 0 if the link has gone. */
uint64_t peers_sent_bytes(const struct peers *peers, link_id id);
void peers_send_image(struct peers *peers, link_id id, struct tree_pin *pin);
void peers_authenticate(struct peers *peers, link_id id);
void peers_close(struct peers *peers, link_id id);

/* False if the link has gone. */
bool peers_address(const struct peers *peers, link_id id, union address *out);
