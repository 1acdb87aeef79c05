/* control_socket.h: the unix socket in a directory through which its owner controls a program.
 * The directory's path may be longer than a socket address can hold. */
#pragma once

#include "lib/base/error.h"

#include <sys/un.h>

#define CONTROL_SOCKET_NAME "control.sock"

/* Returns a listening, non-blocking socket, or -1. Its file has mode 0600 from the start, and
 * replaces one that nobody listens on; the caller keeps rivals out, by a lock on the directory. */
int control_socket_open(const char *directory, struct error *error);

/* Closes fd and removes the file. */
void control_socket_close(int fd, const char *directory);

/* Returns a connected, non-blocking socket, or -1. The os_code is ENOENT or ECONNREFUSED if nobody
 * listens. */
int control_socket_connect(const char *directory, struct error *error);

/* For a library that connects by itself. If the path is too long, the address leads through
 * *directory_fd, which the caller closes afterwards; otherwise that is -1. Sets errno on failure.
 */
bool control_socket_address(const char *directory, struct sockaddr_un *address, int *directory_fd);

/* Whether the peer of an accepted socket is root or this process's user. */
bool control_socket_admits(int fd);
