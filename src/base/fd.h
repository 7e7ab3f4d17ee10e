/* Descriptors that cede keeps open inside someone else's program. */
#ifndef CEDE_BASE_FD_H
#define CEDE_BASE_FD_H

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Moves fd out of the range that programs reuse first, so that one that closes descriptors it does
 * not own gets none of cede's writes in its next file. Passes -1 through, with errno. */
static inline int cede_fd_hide(int fd)
{
    int high = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 512);
    if (high < 0)
        return fd;
    close(fd);
    return high;
}

static inline void cede_fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* fstat, which glibc 2.28 does not export. */
static inline int cede_fd_stat(int fd, struct stat *status_out)
{
    *status_out = (struct stat){0};
    return (int)syscall(SYS_fstat, fd, status_out);
}

static inline bool cede_fd_is_linked(int fd)
{
    struct stat status;
    return cede_fd_stat(fd, &status) == 0 && status.st_nlink > 0;
}

#endif
