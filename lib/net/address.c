#include "lib/net/address.h"

#include "lib/base/settings.h"

#include <arpa/inet.h>
#include <netdb.h>

enum {
    MAPPED_PREFIX_BYTES = 12
};

static struct in6_addr as_v6(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->v6.sin6_addr;
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&mapped.s6_addr[MAPPED_PREFIX_BYTES], &address->v4.sin_addr, sizeof(struct in_addr));
    return mapped;
}

union address address_loopback(void)
{
    return (union address){.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
}

socklen_t address_size(const union address *address)
{
    return address->any.sa_family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);
}

uint16_t address_port(const union address *address)
{
    return ntohs(address->any.sa_family == AF_INET6 ? address->v6.sin6_port : address->v4.sin_port);
}

void address_set_port(union address *address, uint16_t port)
{
    if (address->any.sa_family == AF_INET6)
        address->v6.sin6_port = htons(port);
    else
        address->v4.sin_port = htons(port);
}

bool address_resolve(const char *host, uint16_t port, union address *address, struct error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    int status = getaddrinfo(host, NULL, &hints, &found);
    if (status != 0)
        return error_set(error, "cannot resolve '%s': %s", host, gai_strerror(status));
    *address = (union address){0};
    memcpy(address, found->ai_addr, MIN(found->ai_addrlen, sizeof(*address)));
    freeaddrinfo(found);
    address_set_port(address, port);
    return true;
}

bool address_parse(const char *text, union address *address, struct error *error)
{
    const char *colon = strrchr(text, ':');
    uint64_t port;
    if (!settings_parse_number(colon ? colon + 1 : text, 1, UINT16_MAX, &port, error))
        return error_set(error, "'%s' is not a port from 1 to 65535, or an address:port", text);
    if (!colon)
        return address_resolve("::", (uint16_t)port, address, error);

    size_t brackets = text[0] == '[' && colon[-1] == ']';
    g_autofree char *host = g_strndup(text + brackets, (size_t)(colon - text) - 2 * brackets);
    return address_resolve(host, (uint16_t)port, address, error);
}

bool host_and_port_parse(const char *text, struct host_and_port *parsed, struct error *error)
{
    g_autoptr(GRegex) form =
        g_regex_new("^(?|([\\w.-]{1,255})|\\[([[:xdigit:]:.]{2,45})\\])(?::(\\d+))?$",
                    G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(form, text, 0, &match))
        return error_set(error, "'%s' is not a host or a host:port", text);
    g_autofree char *host = g_match_info_fetch(match, 1);
    g_autofree char *digits = g_match_info_fetch(match, 2);
    uint64_t port = 0;
    if (digits && *digits && !settings_parse_number(digits, 1, UINT16_MAX, &port, error))
        return error_wrap(error, "the port");
    g_strlcpy(parsed->host, host, sizeof(parsed->host));
    parsed->port = (uint16_t)port;
    return true;
}

struct address_text address_format_host(const union address *address)
{
    struct in6_addr ip = as_v6(address);
    struct address_text result;
    if (IN6_IS_ADDR_V4MAPPED(&ip))
        inet_ntop(AF_INET, &ip.s6_addr[MAPPED_PREFIX_BYTES], result.text, sizeof(result.text));
    else
        inet_ntop(AF_INET6, &ip, result.text, sizeof(result.text));
    return result;
}

struct address_text address_format(const union address *address)
{
    struct address_text host = address_format_host(address);
    struct address_text result;
    g_snprintf(result.text, sizeof(result.text), strchr(host.text, ':') ? "[%s]:%u" : "%s:%u",
               host.text, address_port(address));
    return result;
}

bool address_same_host(const union address *a, const union address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    return a->any.sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
                                       : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

bool address_is_wildcard(const union address *address)
{
    return address->any.sa_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)
                                              : address->v4.sin_addr.s_addr == INADDR_ANY;
}

bool address_is_loopback(const union address *address)
{
    struct in6_addr ip = as_v6(address);
    return IN6_IS_ADDR_LOOPBACK(&ip) ||
           (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[MAPPED_PREFIX_BYTES] == IN_LOOPBACKNET);
}

bool address_reaches_loopback(const union address *address)
{
    struct in6_addr ip = as_v6(address);
    return address_is_loopback(address) || IN6_IS_ADDR_UNSPECIFIED(&ip) ||
           (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr32[3] == INADDR_ANY);
}

bool network_parse(const char *text, struct network *network, struct error *error)
{
    const char *slash = strchrnul(text, '/');
    g_autofree char *host = g_strndup(text, (size_t)(slash - text));
    union address address = {0};
    if (inet_pton(AF_INET, host, &address.v4.sin_addr) == 1)
        address.any.sa_family = AF_INET;
    else if (inet_pton(AF_INET6, host, &address.v6.sin6_addr) == 1)
        address.any.sa_family = AF_INET6;
    else
        return error_set(error, "'%s' is not an IP address or a network like 10.0.0.0/24", text);

    uint64_t family_bits = address.any.sa_family == AF_INET ? 32 : 128;
    uint64_t bits = family_bits;
    if (*slash && !settings_parse_number(slash + 1, 0, family_bits, &bits, error))
        return error_wrap(error, "prefix length");
    *network = (struct network){as_v6(&address), (unsigned)(128 - family_bits + bits)};
    return true;
}

bool network_contains(const struct network *network, const union address *address)
{
    struct in6_addr ip = as_v6(address);
    size_t whole_bytes = network->prefix_bits / 8;
    unsigned odd_bits = network->prefix_bits % 8;
    if (memcmp(&ip, &network->prefix, whole_bytes) != 0)
        return false;
    return odd_bits == 0 ||
           (ip.s6_addr[whole_bytes] ^ network->prefix.s6_addr[whole_bytes]) >> (8 - odd_bits) == 0;
}
