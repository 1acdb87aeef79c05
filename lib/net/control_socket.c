#include "lib/net/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

typedef bool socket_step(int fd, const struct sockaddr_un *address);

static bool connect_to(int fd, const struct sockaddr_un *address)
{
    return connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0;
}

/* Keeps the errno of what went before. */
static void close_quietly(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
}

static int socket_after(socket_step *step, const struct sockaddr_un *address)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || step(fd, address))
        return fd;
    close_quietly(fd);
    return -1;
}

static bool listen_at(int fd, const struct sockaddr_un *address)
{
    int probe = socket_after(connect_to, address);
    if (probe >= 0)
        close(probe);
    else if (errno == ECONNREFUSED)
        unlink(address->sun_path);

    /* Linux gives the file the mode that the socket has when it is bound. */
    return fchmod(fd, S_IRUSR | S_IWUSR) == 0 &&
           bind(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 &&
           listen(fd, SOMAXCONN) == 0;
}

bool control_socket_address(const char *directory, struct sockaddr_un *address, int *directory_fd)
{
    const size_t capacity = sizeof(address->sun_path);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    *directory_fd = -1;
    if ((size_t)g_snprintf(address->sun_path, capacity, "%s/" CONTROL_SOCKET_NAME, directory) <
        capacity)
        return true;
    *directory_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_snprintf(address->sun_path, capacity, "/proc/self/fd/%d/" CONTROL_SOCKET_NAME, *directory_fd);
    return *directory_fd >= 0;
}

static int socket_in(const char *directory, socket_step *step)
{
    struct sockaddr_un address;
    int directory_fd;
    if (!control_socket_address(directory, &address, &directory_fd))
        return -1;
    int fd = socket_after(step, &address);
    if (directory_fd >= 0)
        close_quietly(directory_fd);
    return fd;
}

int control_socket_open(const char *directory, struct error *error)
{
    int fd = socket_in(directory, listen_at);
    if (fd < 0)
        error_from_errno(error, "cannot listen on %s/" CONTROL_SOCKET_NAME, directory);
    return fd;
}

void control_socket_close(int fd, const char *directory)
{
    g_autofree char *path = g_build_filename(directory, CONTROL_SOCKET_NAME, NULL);
    unlink(path);
    close(fd);
}

int control_socket_connect(const char *directory, struct error *error)
{
    int fd = socket_in(directory, connect_to);
    if (fd < 0)
        error_from_errno(error, "cannot connect to %s/" CONTROL_SOCKET_NAME, directory);
    return fd;
}

bool control_socket_admits(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}
