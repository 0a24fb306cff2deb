/* One server line, and the hosts in it. */
#include "core/membership/parse.h"
#include "core/wire/protocol.h"

#include <arpa/inet.h>
#include <stdio.h>

/* Leaves anything but an IPv6 address as it is. */
static void spell_out_ipv6(char host[HOST_NAME_BYTES])
{
    char address[HOST_NAME_BYTES], zone[64];
    size_t length = strcspn(host, "%");
    *slice_copy(address, slice_of(host, length)) = 0;
    struct in6_addr ip;
    if (strlen(host + length) >= sizeof zone || inet_pton(AF_INET6, address, &ip) != 1)
        return;
    *slice_copy(zone, slice_text(host + length)) = 0;

    if (IN6_IS_ADDR_V4MAPPED(&ip)) {
        inet_ntop(AF_INET, &ip.s6_addr[12], host, HOST_NAME_BYTES);
        return;
    }
    int at = 0;
    for (int i = 0; i < 8; i++)
        at += sprintf(host + at, i > 0 ? ":%x" : "%x", ntohs(ip.s6_addr16[i]));
    *slice_copy(host + at, slice_text(zone)) = 0;
}

bool host_normalize(struct slice text, char out[HOST_NAME_BYTES])
{
    if (text.size >= 2 && text.data[0] == '[' && text.data[text.size - 1] == ']')
        text = slice_of(text.data + 1, text.size - 2);
    if (text.size == 0)
        text = slice_text("localhost");
    if (text.size >= HOST_NAME_BYTES)
        return false;
    /* A host must read back the same from the membership's text. */
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] <= ' ' || text.data[i] > '~' || strchr("\\[];|,=#\"'/", text.data[i]))
            return false;
    }
    *slice_copy(out, text) = 0;
    spell_out_ipv6(out);
    return true;
}

bool host_is_address(const char *host)
{
    return host == NULL || strchr(host, ':') != NULL || host[strspn(host, "0123456789.")] == 0;
}

bool host_is_wildcard(const char *host)
{
    return host == NULL || host[strspn(host, "0.:")] == 0;
}

bool host_is_loopback(const char *host)
{
    return host != NULL &&
           (strcasecmp(host, "localhost") == 0 || strcmp(host, "0:0:0:0:0:0:0:1") == 0 ||
            (host_is_address(host) && strncmp(host, "127.", 4) == 0));
}

/* Cuts at the colons outside brackets. Returns the number of fields, which may pass `most`. */
static size_t split_address(struct slice text, struct slice *fields, size_t most)
{
    size_t count = 0;
    const uint8_t *bracket =
        text.size > 0 && text.data[0] == '[' ? memchr(text.data, ']', text.size) : NULL;
    if (bracket != NULL) {
        fields[count++] = slice_of(text.data, (size_t)(bracket - text.data) + 1);
        text = slice_from(text, fields[0].size);
        if (!slice_starts_with(text, slice_text(":")))
            return 0;
        text = slice_from(text, 1);
    }
    for (struct slice field; text_next_part(&text, ':', &field); count++) {
        if (count < most)
            fields[count] = field;
    }
    return count;
}

static int32_t parse_host(struct slice text, char host[HOST_NAME_BYTES], struct error *error)
{
    if (host_normalize(text, host))
        return ZK_OK;
    error_set(error, "'%.*s' is not a host name or an address", SLICE_ARGS(text));
    return ZK_BAD_ARGUMENTS;
}

static int32_t parse_port(struct slice text, int32_t *port, struct error *error)
{
    int64_t number;
    bool numeric = text_to_integer(text, 10, &number) && number == (int32_t)number;
    if (numeric && number >= 0 && number <= UINT16_MAX) {
        *port = (int32_t)number;
        return ZK_OK;
    }
    error_set(error, "'%.*s' is not a port number", SLICE_ARGS(text));
    return numeric ? ZK_MARSHALLING_ERROR : ZK_BAD_ARGUMENTS;
}

static int32_t wrong_form(struct error *error)
{
    error_set(error, "expected host:quorumPort:electionPort[:role][;[clientHost:]clientPort], "
                     "with IPv6 addresses in brackets");
    return ZK_BAD_ARGUMENTS;
}

static int32_t parse_client_part(struct slice text, struct member *member, struct error *error)
{
    struct slice fields[2];
    size_t count = split_address(text, fields, ARRAY_COUNT(fields));
    if (count < 1 || count > 2)
        return wrong_form(error);
    int32_t result =
        parse_host(count == 2 ? fields[0] : slice_text("0.0.0.0"), member->client_host, error);
    return result != ZK_OK ? result : parse_port(fields[count - 1], &member->client_port, error);
}

static bool is_role(struct slice text, const char *role)
{
    return text.size == strlen(role) && strncasecmp((const char *)text.data, role, text.size) == 0;
}

static int32_t parse_server_part(struct slice text, struct member *member, struct error *error)
{
    if (memchr(text.data, '|', text.size) != NULL) {
        error_set(error, "several addresses for one member are not supported yet");
        return ZK_BAD_ARGUMENTS;
    }
    struct slice fields[4];
    size_t count = split_address(text, fields, ARRAY_COUNT(fields));
    if (count < 3 || count > 4)
        return wrong_form(error);
    int32_t result = parse_host(fields[0], member->host, error);
    if (result == ZK_OK)
        result = parse_port(fields[1], &member->quorum_port, error);
    if (result == ZK_OK)
        result = parse_port(fields[2], &member->election_port, error);
    if (result != ZK_OK)
        return result;

    if (member->quorum_port == member->election_port) {
        error_set(error, "the quorum port and the election port are both %d; they must differ",
                  member->quorum_port);
        return ZK_BAD_ARGUMENTS;
    }
    member->observer = count == 4 && is_role(fields[3], "observer");
    if (count == 4 && !member->observer && !is_role(fields[3], "participant")) {
        error_set(error, "the role is participant or observer, not '%.*s'", SLICE_ARGS(fields[3]));
        return ZK_BAD_ARGUMENTS;
    }
    return ZK_OK;
}

int32_t member_parse(int64_t id, struct slice text, struct member *out, struct error *error)
{
    *out = (struct member){.id = id, .client_port = PORT_NONE};
    struct slice server, client = SLICE_NULL;
    if (!text_next_part(&text, ';', &server))
        return wrong_form(error);
    text_next_part(&text, ';', &client);
    if (text.size > 0)
        return wrong_form(error);
    int32_t result = client.size > 0 ? parse_client_part(client, out, error) : ZK_OK;
    return result != ZK_OK ? result : parse_server_part(server, out, error);
}
