#include "io/http/browser.h"

#include <ctype.h>
#include <event2/http.h>

static bool has(const struct evkeyvalq *headers, const char *name)
{
    return evhttp_find_header(headers, name) != NULL;
}

/* A page can change this header only for its own site. */
static bool names_browser_engine(const struct evkeyvalq *headers)
{
    const char *agent = evhttp_find_header(headers, "User-Agent") ?: "";
    return strstr(agent, "AppleWebKit/") != NULL || strstr(agent, "Gecko/") != NULL;
}

/* Whether a header holds a URL with the request's own host and port. */
static bool is_of_this_site(const struct evkeyvalq *headers, const char *name)
{
    const char *host = evhttp_find_header(headers, "Host");
    const char *scheme_end = strstr(evhttp_find_header(headers, name) ?: "", "://");
    if (host == NULL || scheme_end == NULL)
        return false;
    const char *authority = scheme_end + strlen("://");
    return slice_is(slice_of(authority, strcspn(authority, "/")), host);
}

enum http_sender browser_judge_sender(const struct evkeyvalq *headers)
{
    /* Browsers send this only over HTTPS and to localhost. */
    const char *site = evhttp_find_header(headers, "Sec-Fetch-Site");
    if (site != NULL) {
        if (strcmp(site, "same-origin") == 0)
            return SENDER_TRUSTED;
        /* A link or a typed address can lead to another site, which redirects here. */
        const char *target = evhttp_find_header(headers, "Sec-Fetch-Dest") ?: "";
        return strcmp(target, "document") == 0 || strcmp(site, "none") == 0 ? SENDER_UNKNOWN_PAGE
                                                                            : SENDER_OTHER_SITE;
    }
    /* Another site could set this only if we agreed in a preflight, and we answer none. Unlike
     * the next two, it survives a proxy that changes the host. */
    if (has(headers, "X-Own-Page"))
        return SENDER_TRUSTED;
    if (is_of_this_site(headers, "Origin") || is_of_this_site(headers, "Referer"))
        return SENDER_TRUSTED;
    return has(headers, "Origin") || names_browser_engine(headers) ? SENDER_UNKNOWN_PAGE
                                                                   : SENDER_TRUSTED;
}

char *browser_unverified_name(const struct evkeyvalq *headers, bool is_tls)
{
    const char *host = evhttp_find_header(headers, "Host");
    /* With Sec-Fetch-Mode the URL was HTTPS, perhaps at a proxy, or localhost. */
    if (host == NULL || is_tls || has(headers, "Sec-Fetch-Mode") ||
        !(has(headers, "Accept-Language") || has(headers, "Origin") ||
          names_browser_engine(headers)))
        return NULL;
    size_t size = host[0] == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":");
    char *name = must_format("%.*s", (int)size, host);
    for (char *letter = name; *letter != 0; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    union address literal;
    if (!address_parse(name, 0, &literal))
        return name;
    free(name);
    return NULL;
}
