#include "tools/ptx/cache.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "base/fd.h"
#include "tools/ptx/job.h"

#define CACHE_MAX_BYTES (UINT64_C(1) << 30)
#define PREFIX "cede-ptx-"
#define NAME_BYTES 64

/* A file is the bytes and then their checksum, which also stands in for a sync. */
static uint64_t checksum(struct cache_key key, const void *bytes, size_t size_bytes)
{
    return cede_ptx_hash(key.words[0], bytes, size_bytes);
}

static void name_entry(struct cache_key key, char name_out[NAME_BYTES])
{
    snprintf(name_out, NAME_BYTES, PREFIX "%016" PRIx64 "%016" PRIx64, key.words[0], key.words[1]);
}

/* Entries are code that will run, so nobody else may have been able to write them. */
static int open_private(const char *dir)
{
    struct stat status;
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cede_fd_stat(fd, &status) != 0 || status.st_uid != geteuid() || status.st_mode & 077)
        cede_fd_close(&fd);
    return fd;
}

static int open_entry(int dir_fd, const char *name, size_t *size_out)
{
    struct stat status;
    int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    *size_out = cede_fd_stat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    return fd;
}

void *cede_ptx_cache_load(const char *dir, struct cache_key key)
{
    char name[NAME_BYTES];
    size_t size_bytes;
    uint64_t sum;
    name_entry(key, name);
    int dir_fd = open_private(dir), fd = open_entry(dir_fd, name, &size_bytes);
    char *bytes =
        size_bytes > sizeof sum && size_bytes <= CACHE_MAX_BYTES ? malloc(size_bytes) : NULL;
    bool is_whole = bytes && read(fd, bytes, size_bytes) == (ssize_t)size_bytes;
    cede_fd_close(&fd);
    cede_fd_close(&dir_fd);
    if (is_whole) {
        memcpy(&sum, bytes + size_bytes - sizeof sum, sizeof sum);
        if (sum == checksum(key, bytes, size_bytes - sizeof sum))
            return bytes;
    }
    free(bytes);
    return NULL;
}

static void make_directories(const char *dir)
{
    char path[PATH_MAX];
    for (size_t i = 0; dir[i] && i < sizeof path - 1; i++) {
        path[i] = dir[i];
        path[i + 1] = '\0';
        if (dir[i + 1] == '/' || !dir[i + 1])
            mkdir(path, 0700);
    }
}

/* Keeps what fits, in the directory's order. Any entry is quickly made again. */
static void make_room(const char *dir, int dir_fd, uint64_t used_bytes)
{
    DIR *listing = opendir(dir);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0)
            continue;
        size_t size_bytes;
        int fd = open_entry(dir_fd, entry->d_name, &size_bytes);
        cede_fd_close(&fd);
        if (used_bytes + size_bytes > CACHE_MAX_BYTES)
            unlinkat(dir_fd, entry->d_name, 0);
        else
            used_bytes += size_bytes;
    }
    closedir(listing);
}

void cede_ptx_cache_store(const char *dir, struct cache_key key, const void *bytes,
                          size_t size_bytes)
{
    uint64_t sum = checksum(key, bytes, size_bytes);
    size_t file_bytes = size_bytes + sizeof sum;
    struct rlimit limit; /* a write past it would kill the program */
    if (file_bytes > CACHE_MAX_BYTES || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
        file_bytes > limit.rlim_cur)
        return;
    make_directories(dir);
    int dir_fd = open_private(dir);
    if (dir_fd < 0)
        return;
    make_room(dir, dir_fd, file_bytes);

    char name[NAME_BYTES], draft[2 * NAME_BYTES];
    name_entry(key, name);
    snprintf(draft, sizeof draft, "%s.%ld", name, syscall(SYS_gettid));
    int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct iovec parts[] = {{(void *)bytes, size_bytes}, {&sum, sizeof sum}};
    if (writev(fd, parts, 2) != (ssize_t)file_bytes || renameat(dir_fd, draft, dir_fd, name) != 0)
        unlinkat(dir_fd, draft, 0);
    cede_fd_close(&fd);
    cede_fd_close(&dir_fd);
}
