/* address.h: IPv4 and IPv6 socket addresses, and networks of them. */
#pragma once

#include "lib/base/error.h"

#include <netinet/in.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* Resolves a name or a numeric address. Blocks while a name is looked up. */
bool address_resolve(const char *host, uint16_t port, union address *address, struct error *error);

/* Reads "host:port", "[v6]:port", "v6:port", or a bare port, which means every interface. */
bool address_parse(const char *text, union address *address, struct error *error);

struct host_and_port {
    char host[256];
    uint16_t port;
};

/* Reads "host", "host:port" or "[v6]:port". The port is 0 if there is none. */
bool host_and_port_parse(const char *text, struct host_and_port *parsed, struct error *error);

/* As "127.0.0.1:5672" or "[::1]:5672". */
struct address_text address_format(const union address *address);

/* As "127.0.0.1" or "::1". */
struct address_text address_format_host(const union address *address);

/* 127.0.0.1:0, for a peer on this machine that has no IP address. */
union address address_loopback(void);

socklen_t address_size(const union address *address);
uint16_t address_port(const union address *address);
void address_set_port(union address *address, uint16_t port);
bool address_is_wildcard(const union address *address);
bool address_is_loopback(const union address *address);
bool address_same_host(const union address *a, const union address *b);

/* Whether a connection to it would come from loopback, as one to the wildcard address does too. */
bool address_reaches_loopback(const union address *address);

/* IPv4 is held in its IPv6-mapped form, so one comparison serves both families. */
struct network {
    struct in6_addr prefix;
    unsigned prefix_bits;
};

/* Reads a numeric address, or one with a prefix length such as "10.0.0.0/24". */
bool network_parse(const char *text, struct network *network, struct error *error);
bool network_contains(const struct network *network, const union address *address);
