/* Preloaded into `cede`, it stands for a file system that is less obliging than the tests' own.
 *
 *   DISK_BYTES    how much can be written to a capture before the disk is full
 *   NO_TMPFILE    if set, files cannot be nameless, as on NFS */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *setting(const char *name)
{
    return strcmp(program_invocation_short_name, "cede") ? NULL : getenv(name);
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
    const char *room = setting("DISK_BYTES");
    if (room && offset + (off_t)size > strtol(room, NULL, 10)) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_pwrite64, fd, data, size, offset);
}

int openat(int dir_fd, const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    mode_t mode = va_arg(args, mode_t);
    va_end(args);
    if ((flags & O_TMPFILE) == O_TMPFILE && setting("NO_TMPFILE")) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return (int)syscall(SYS_openat, dir_fd, path, flags, mode);
}
