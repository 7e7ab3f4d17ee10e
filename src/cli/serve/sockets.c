#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/serve/serve.h"

#define BACKLOG 128
#define LOOPBACK "127.0.0.1"

static int open_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int listen_at(const struct sockaddr *address, socklen_t length)
{
    int fd = open_socket(address->sa_family);
    if (fd >= 0 && (evutil_make_listen_socket_reuseable(fd) != 0 ||
                    bind(fd, address, length) != 0 || listen(fd, BACKLOG) != 0)) {
        int saved = errno;
        cede_fd_close(&fd);
        errno = saved;
    }
    return fd;
}

bool cede_address_parse(const char *text, struct cede_address *address_out)
{
    const char *colon = strrchr(text, ':');
    int length = colon ? (int)(colon - text) : 0;
    int brackets = length > 2 && text[0] == '[' && text[length - 1] == ']';
    *address_out = (struct cede_address){.host = LOOPBACK};
    if (length)
        snprintf(address_out->host, sizeof address_out->host, "%.*s", length - 2 * brackets,
                 text + brackets);
    return (brackets || !strchr(address_out->host, ':')) &&
           cede_parse_integer(colon ? colon + 1 : text, 0, UINT16_MAX, &address_out->port);
}

static struct cede_word address_of(int fd)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";
    if (getsockname(fd, (struct sockaddr *)&address, &length) == 0)
        getnameinfo((struct sockaddr *)&address, length, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    return strchr(host, ':') ? cede_word("[%s]:%s", host, port) : cede_word("%s:%s", host, port);
}

int cede_socket_listen_tcp(const struct cede_address *address, struct cede_word *bound_out)
{
    struct addrinfo *found = NULL, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(address->host, cede_word("%d", address->port).text, &hints, &found);
    int fd = -1;
    for (const struct addrinfo *each = found; !error && each && fd < 0; each = each->ai_next)
        fd = listen_at(each->ai_addr, each->ai_addrlen);
    if (fd < 0)
        cede_log("cannot listen on port %d of %.200s (--listen): %s", address->port, address->host,
                 error ? gai_strerror(error) : strerror(errno));
    else
        *bound_out = address_of(fd);
    if (!error)
        freeaddrinfo(found);
    return fd;
}

/* Returns NULL, or why the path cannot be had. */
static const char *make_way(const struct sockaddr_un *address)
{
    struct stat file;
    if (lstat(address->sun_path, &file) != 0)
        return NULL;
    if (!S_ISSOCK(file.st_mode))
        return "a file of that name is in the way";
    int fd = open_socket(AF_UNIX);
    int error = fd >= 0 && !connect(fd, (struct sockaddr *)address, sizeof *address) ? 0 : errno;
    cede_fd_close(&fd);
    if (!error || error == EAGAIN)
        return "another server is using it";
    if (error != ECONNREFUSED)
        return strerror(error);
    return unlink(address->sun_path) == 0 ? NULL : strerror(errno);
}

int cede_socket_listen_unix(const char *path, struct stat *file_out)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    bool fits = *path && strlen(path) < sizeof address.sun_path;
    const char *fault = fits ? make_way(&address) : "a socket's path has 1 to 107 bytes";

    /* Setting the mode afterwards would leave a moment in which anyone could connect. */
    mode_t mask = umask(0117);
    int fd = fault ? -1 : listen_at((struct sockaddr *)&address, sizeof address);
    umask(mask);
    if (fd >= 0 && lstat(path, file_out) == 0)
        return fd;
    cede_log("cannot listen on '%.700s' (--socket): %s", path, fault ? fault : strerror(errno));
    cede_fd_close(&fd);
    return -1;
}

void cede_socket_remove(const char *path, const struct stat *file)
{
    struct stat now;
    if (lstat(path, &now) == 0 && now.st_dev == file->st_dev && now.st_ino == file->st_ino)
        unlink(path);
}
