/* preflight.h: tests that tell whether a server can start, and change nothing. Each may block.
 *
 * Thread: the main thread. */
#pragma once

#include "io/os/listen.h"

struct loop;
struct settings;
struct tls_context;

/* The files that the start opens late: the admin server's stores, the audit log and the copy of
 * zoo.cfg. Returns 0 or -1. */
int preflight_files(const struct settings *s, struct error *error);
/* Whether a member's certificate fits its server line. `tls` may be NULL. Returns 0 or -1. */
int preflight_own_certificate(const struct settings *s, struct tls_context *tls,
                              struct error *error);
/* The worse result of the plain and the secure port. `wait` is listen_probe's. */
enum listen_probe preflight_client_ports(const struct settings *s, bool wait, struct error *error);
/* Opens the folders and loads the data, as a dry run. With `in_use` the data is not loaded, since a
 * running server changes it meanwhile. Returns 0 or the exit code. */
int preflight_data(const struct settings *s, struct loop *loop, bool in_use, struct error *error);
/* The others that the server stops without. One that is in use passes. Returns 0 or the exit code.
 */
int preflight_other_ports(const struct settings *s, struct error *error);
