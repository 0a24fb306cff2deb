/* browser.h: what a request's headers show of the web page that caused it. A browser lends its
 * address and certificate to any page, so those prove nothing until the page is known to be ours.
 * Every test here rests on a header that no page can forge or remove. Private to io/http.
 *
 * Thread: any. */
#pragma once

#include "io/http/http.h"

struct evkeyvalq;

enum http_sender browser_judge_sender(const struct evkeyvalq *headers);
/* The host in the request's URL, if a browser sent it and has not verified that name with TLS. Its
 * owner may have pointed it at us to make their page count as ours (DNS rebinding). The name is in
 * lower case, for the caller to free; otherwise NULL. */
char *browser_unverified_name(const struct evkeyvalq *headers, bool is_tls);
