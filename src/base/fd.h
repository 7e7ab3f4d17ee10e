/* Descriptors that cede keeps open inside someone else's program. */
#ifndef CEDE_BASE_FD_H
#define CEDE_BASE_FD_H

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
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

/* Sets or clears a POSIX lock without waiting. A length of 0 reaches past the end of the file. */
static inline bool cede_fd_lock(int fd, short type, uint64_t start, uint64_t length)
{
    struct flock lock = {.l_type = type, .l_start = (off_t)start, .l_len = (off_t)length};
    return fcntl(fd, F_SETLK, &lock) == 0;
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
