/* remote.h: gathers the doctor's facts from outside, with the client protocol and four-letter
 * words, so from ZooKeeper too. Only the clients' activity needs Paddock and an operator. It
 * changes nothing, though its sessions are transactions.
 *
 * Thread: any that may block. */
#pragma once

#include "io/client/requests.h"
#include "io/operate/doctor/facts.h"

/* Both add a sentence to `unchecked` for each thing that they could not learn, with the cause. */

/* Asks every member about itself, and then walks the tree, unless `client` is NULL. Returns -1 if
 * the list of servers is malformed. */
int doctor_gather_remote(const struct client_options *options, struct client *client,
                         struct doctor_facts *facts, struct names *unchecked, struct error *error);
/* Adds one member, from a zoo.cfg and its folders. Returns 0, and the settings for the caller to
 * free, or -1. */
int doctor_gather_config(const char *path, struct settings **settings, struct doctor_facts *facts,
                         struct names *unchecked, struct error *error);
