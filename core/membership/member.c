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
    error_set(error, "expected host:quorumPort:electionPort[|...][:role][;[host:]clientPort]"
                     "[;[host:]securePort], with IPv6 addresses in brackets");
    return ZK_BAD_ARGUMENTS;
}

static int32_t parse_client_part(struct slice text, char host[HOST_NAME_BYTES], int32_t *port,
                                 struct error *error)
{
    if (text.size == 0)
        return ZK_OK;
    struct slice fields[2];
    size_t count = split_address(text, fields, ARRAY_COUNT(fields));
    if (count < 1 || count > 2)
        return wrong_form(error);
    int32_t result = parse_host(count == 2 ? fields[0] : slice_text("0.0.0.0"), host, error);
    return result != ZK_OK ? result : parse_port(fields[count - 1], port, error);
}

bool member_has_address(const struct member *member, const struct member_address *address)
{
    for (size_t i = 0; i < member->address_count; i++) {
        const struct member_address *own = &member->addresses[i];
        if (strcasecmp(own->host, address->host) == 0 && own->quorum_port == address->quorum_port &&
            own->election_port == address->election_port)
            return true;
    }
    return false;
}

bool member_add_address(struct member *member, const struct member_address *address)
{
    if (member_has_address(member, address))
        return true;
    if (member->address_count == MEMBER_MAX_ADDRESSES)
        return false;
    member->addresses[member->address_count++] = *address;
    return true;
}

static bool is_role(struct slice text, const char *role)
{
    return text.size == strlen(role) && strncasecmp((const char *)text.data, role, text.size) == 0;
}

/* Any of a member's addresses may carry its role. */
static int32_t parse_role(struct slice text, struct member *member, bool *has_role,
                          struct error *error)
{
    bool observer = is_role(text, "observer");
    if (!observer && !is_role(text, "participant")) {
        error_set(error, "the role is participant or observer, not '%.*s'", SLICE_ARGS(text));
        return ZK_BAD_ARGUMENTS;
    }
    if (*has_role && member->observer != observer) {
        error_set(error, "its addresses give different roles");
        return ZK_BAD_ARGUMENTS;
    }
    *has_role = true;
    member->observer = observer;
    return ZK_OK;
}

static int32_t parse_address(struct slice text, struct member *member, bool *has_role,
                             struct error *error)
{
    struct slice fields[4];
    size_t count = split_address(text, fields, ARRAY_COUNT(fields));
    if (count < 3 || count > 4)
        return wrong_form(error);
    struct member_address address = {0};
    int32_t result = parse_host(fields[0], address.host, error);
    if (result == ZK_OK)
        result = parse_port(fields[1], &address.quorum_port, error);
    if (result == ZK_OK)
        result = parse_port(fields[2], &address.election_port, error);
    if (result != ZK_OK)
        return result;

    if (address.quorum_port == address.election_port) {
        error_set(error, "the quorum port and the election port are both %d; they must differ",
                  address.quorum_port);
        return ZK_BAD_ARGUMENTS;
    }
    if (!member_add_address(member, &address)) {
        error_set(error, "a member has at most %d addresses", MEMBER_MAX_ADDRESSES);
        return ZK_BAD_ARGUMENTS;
    }
    return count == 4 ? parse_role(fields[3], member, has_role, error) : ZK_OK;
}

int32_t member_parse(int64_t id, struct slice text, struct member *out, struct error *error)
{
    *out = (struct member){.id = id, .client_port = PORT_NONE, .secure_port = PORT_NONE};
    struct slice server, client = SLICE_NULL, secure = SLICE_NULL;
    if (!text_next_part(&text, ';', &server))
        return wrong_form(error);
    text_next_part(&text, ';', &client);
    text_next_part(&text, ';', &secure);
    if (text.size > 0)
        return wrong_form(error);
    int32_t result = parse_client_part(client, out->client_host, &out->client_port, error);
    if (result == ZK_OK)
        result = parse_client_part(secure, out->secure_host, &out->secure_port, error);

    bool has_role = false;
    for (struct slice address; result == ZK_OK && text_next_part(&server, '|', &address);)
        result = parse_address(address, out, &has_role, error);
    return result == ZK_OK && out->address_count == 0 ? wrong_form(error) : result;
}
