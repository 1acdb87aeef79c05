#include "lib/net/proxy.h"

#include "lib/base/bytes.h"

#include <arpa/inet.h>

#define V1_SIGNATURE SLICE("PROXY ")
#define V2_SIGNATURE SLICE("\r\n\r\n\0\r\nQUIT\n")

enum {
    V1_MAX_BYTES = 107,
    V2_LOCAL = 0x20,
    V2_PROXY = 0x21,
    V2_TCP4 = 0x11,
    V2_TCP6 = 0x21,
};

static void *ip_of(union address *address)
{
    return address->any.sa_family == AF_INET ? (void *)&address->v4.sin_addr
                                             : (void *)&address->v6.sin6_addr;
}

static bool parse_v1_address(sa_family_t family, const char *ip, const char *port_text,
                             union address *address)
{
    guint64 port;
    address->any.sa_family = family;
    if (inet_pton(family, ip, ip_of(address)) != 1 ||
        !g_ascii_string_to_unsigned(port_text, 10, 0, UINT16_MAX, &port, NULL))
        return false;
    address_set_port(address, (uint16_t)port);
    return true;
}

static enum proxy_result parse_v1(struct slice input, struct proxy_header *header)
{
    const uint8_t *end = memmem(input.data, MIN(input.len, V1_MAX_BYTES), "\r\n", 2);
    if (!end)
        return input.len < V1_MAX_BYTES ? PROXY_INCOMPLETE : PROXY_MALFORMED;
    header->len = (size_t)(end - input.data) + 2;
    if (memchr(input.data, '\0', header->len))
        return PROXY_MALFORMED;

    g_autofree char *line = g_strndup((const char *)input.data, header->len - 2);
    g_auto(GStrv) words = g_strsplit(line, " ", 0);
    if (strcmp(words[1], "UNKNOWN") == 0)
        return PROXY_OK;

    bool is_v4 = strcmp(words[1], "TCP4") == 0;
    sa_family_t family = is_v4 ? AF_INET : AF_INET6;
    header->names_client = (is_v4 || strcmp(words[1], "TCP6") == 0) && g_strv_length(words) == 6 &&
                           parse_v1_address(family, words[2], words[4], &header->client) &&
                           parse_v1_address(family, words[3], words[5], &header->server);
    return header->names_client ? PROXY_OK : PROXY_MALFORMED;
}

static enum proxy_result parse_v2(struct slice input, struct proxy_header *header)
{
    struct reader reader = reader_of(slice_from(input, V2_SIGNATURE.len));
    uint8_t command = read_u8(&reader);
    if (!reader.failed && command != V2_LOCAL && command != V2_PROXY)
        return PROXY_MALFORMED;
    uint8_t transport = read_u8(&reader);
    struct reader body = reader_of(read_bytes(&reader, read_u16(&reader)));
    if (reader.failed)
        return PROXY_INCOMPLETE;
    header->len = input.len - reader.rest.len;
    if (command == V2_LOCAL || (transport != V2_TCP4 && transport != V2_TCP6))
        return PROXY_OK;

    header->names_client = true;
    header->client.any.sa_family = transport == V2_TCP4 ? AF_INET : AF_INET6;
    header->server.any.sa_family = header->client.any.sa_family;
    size_t ip_bytes = transport == V2_TCP4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    slice_put(ip_of(&header->client), read_bytes(&body, ip_bytes));
    slice_put(ip_of(&header->server), read_bytes(&body, ip_bytes));
    address_set_port(&header->client, read_u16(&body));
    address_set_port(&header->server, read_u16(&body));
    return body.failed ? PROXY_MALFORMED : PROXY_OK;
}

enum proxy_result proxy_header_parse(struct slice input, struct proxy_header *header)
{
    memset(header, 0, sizeof(*header));
    if (slice_starts_with(input, V1_SIGNATURE))
        return parse_v1(input, header);
    if (slice_starts_with(input, V2_SIGNATURE))
        return parse_v2(input, header);
    bool may_become_one =
        slice_starts_with(V1_SIGNATURE, input) || slice_starts_with(V2_SIGNATURE, input);
    return may_become_one ? PROXY_INCOMPLETE : PROXY_MALFORMED;
}
