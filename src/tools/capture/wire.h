/* How a program hands a capture to `cede capture`, which compresses and writes it.
 *
 * Each capture is one SOCK_SEQPACKET connection. The reply to BEGIN carries a descriptor of shared
 * memory, which has room for CEDE_WIRE_SLOTS pieces. Every request gets one reply. Requests with a
 * piece may be under way together, and any other is sent alone. */
#ifndef CEDE_TOOLS_CAPTURE_WIRE_H
#define CEDE_TOOLS_CAPTURE_WIRE_H

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define CEDE_PIECE_BYTES ((size_t)1 << 20) /* as in the file */
#define CEDE_MANIFEST_BLOB 0
#define CEDE_WIRE_SLOTS 16
#define CEDE_WIRE_BYTES (CEDE_WIRE_SLOTS * CEDE_PIECE_BYTES)
#define CEDE_WIRE_TEXT_BYTES 320

enum cede_wire_kind {
    CEDE_WIRE_BEGIN,   /* text: which launch it is */
    CEDE_WIRE_PIECE,   /* of a blob */
    CEDE_WIRE_GLOBALS, /* fills the shared memory with the names of the globals in a blob of code */
    CEDE_WIRE_RAN,     /* every piece of memory has been sent once, and the kernel has run */
    CEDE_WIRE_AFTER,   /* a piece again */
    CEDE_WIRE_FINISH,
    CEDE_WIRE_GIVE_UP, /* text: why */
};

struct cede_wire_request {
    uint32_t kind, slot, blob, index, size_bytes;
    uint64_t total_bytes; /* of all pieces, as far as is known */
    char text[CEDE_WIRE_TEXT_BYTES];
};

struct cede_wire_reply {
    uint32_t failed; /* and the command has said why */
    uint32_t slot;
};

union cede_wire_descriptor {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

/* Binds or connects to the socket in a tool's directory, whose path may be too long for a socket's.
 */
static inline int cede_wire_reach(int fd, const char *dir, __typeof__(connect) *reach)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int dir_fd = open(dir, O_PATH | O_CLOEXEC);
    if (dir_fd < 0)
        return -1;
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/capture", dir_fd);
    int result = reach(fd, (const struct sockaddr *)&address, sizeof address);
    close(dir_fd);
    return result;
}

#endif
