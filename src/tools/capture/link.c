#include "tools/capture/link.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/text.h"

#define ALL_SLOTS ((1U << CEDE_WIRE_SLOTS) - 1)

static bool send_request(struct cede_link *link, struct cede_wire_request *request)
{
    request->total_bytes = link->total_bytes;
    link->busy_slots |= 1U << request->slot;
    link->failed = link->failed || TEMP_FAILURE_RETRY(send(link->fd, request, sizeof *request,
                                                           MSG_NOSIGNAL)) != sizeof *request;
    return !link->failed;
}

static void map_shared(struct cede_link *link, struct msghdr *message)
{
    int fd;
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (!header)
        return;
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
    void *shared = mmap(NULL, CEDE_WIRE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    link->shared = shared == MAP_FAILED ? NULL : shared;
    close(fd);
}

static void take_reply(struct cede_link *link)
{
    struct cede_wire_reply reply;
    union cede_wire_descriptor descriptor;
    struct msghdr message = {.msg_iov = &(struct iovec){&reply, sizeof reply},
                             .msg_iovlen = 1,
                             .msg_control = &descriptor,
                             .msg_controllen = sizeof descriptor};
    link->failed =
        TEMP_FAILURE_RETRY(recvmsg(link->fd, &message, MSG_CMSG_CLOEXEC)) != sizeof reply ||
        reply.failed;
    if (link->failed)
        return;
    link->busy_slots &= ~(1U << reply.slot);
    map_shared(link, &message);
}

static bool drain(struct cede_link *link)
{
    while (link->busy_slots && !link->failed)
        take_reply(link);
    return !link->failed;
}

bool cede_link_ask(struct cede_link *link, enum cede_wire_kind kind, uint32_t blob,
                   const char *text)
{
    struct cede_wire_request request = {.kind = kind, .blob = blob};
    snprintf(request.text, sizeof request.text, "%s", text ? text : "");
    return drain(link) && send_request(link, &request) && drain(link);
}

bool cede_link_open(struct cede_link *link_out, const char *dir, const char *label)
{
    *link_out =
        (struct cede_link){.fd = cede_fd_hide(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0))};
    if (link_out->fd < 0 || TEMP_FAILURE_RETRY(cede_wire_reach(link_out->fd, dir, connect))) {
        cede_log("cannot capture %s: cannot reach `cede capture`: %m", label);
        link_out->failed = true;
    }
    if (cede_link_ask(link_out, CEDE_WIRE_BEGIN, 0, label) && !link_out->shared) {
        cede_link_ask(link_out, CEDE_WIRE_GIVE_UP, 0,
                      "the program is out of memory or descriptors");
        link_out->failed = true;
    }
    return !link_out->failed;
}

void cede_link_close(struct cede_link *link)
{
    if (link->shared)
        munmap(link->shared, CEDE_WIRE_BYTES);
    if (link->fd >= 0)
        shutdown(link->fd, SHUT_RDWR); /* a child forked meanwhile has it too */
    cede_fd_close(&link->fd);
}

void *cede_link_room(struct cede_link *link)
{
    if (link->busy_slots == ALL_SLOTS && !link->failed)
        take_reply(link);
    return link->failed
               ? NULL
               : link->shared + (size_t)__builtin_ctz(~link->busy_slots) * CEDE_PIECE_BYTES;
}

bool cede_link_send(struct cede_link *link, enum cede_wire_kind kind, const void *room,
                    uint32_t blob, uint64_t offset_bytes, size_t size_bytes)
{
    return send_request(link,
                        &(struct cede_wire_request){
                            .kind = kind,
                            .slot = (size_t)((const char *)room - link->shared) / CEDE_PIECE_BYTES,
                            .blob = blob,
                            .index = (uint32_t)(offset_bytes / CEDE_PIECE_BYTES),
                            .size_bytes = (uint32_t)size_bytes});
}

bool cede_link_send_blob(struct cede_link *link, uint32_t blob, const void *data, size_t size_bytes)
{
    link->total_bytes += size_bytes;
    for (size_t done = 0; done < size_bytes; done += CEDE_PIECE_BYTES) {
        size_t piece_bytes = MIN(size_bytes - done, CEDE_PIECE_BYTES);
        void *room = cede_link_room(link);
        if (!room)
            break;
        memcpy(room, (const char *)data + done, piece_bytes);
        cede_link_send(link, CEDE_WIRE_PIECE, room, blob, done, piece_bytes);
    }
    return !link->failed;
}
