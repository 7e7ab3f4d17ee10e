#include "board/board.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/hash.h"
#include "base/text.h"

static uint64_t process_token;

static void draw_process_token(void)
{
    process_token = cede_hash(cede_hash(cede_now_ns(), (uint64_t)getpid()), (uintptr_t)&errno);
}

uint64_t cede_board_process_token(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, draw_process_token);
    return process_token;
}

static struct cede_file_name file_name(const char *stem, const char *ending)
{
    struct cede_file_name name;
    snprintf(name.text, sizeof name.text, "%s%s", stem, ending);
    return name;
}

struct cede_file_name cede_board_slot_name(const char *stem)
{
    return file_name(stem, ".slot");
}

struct cede_file_name cede_board_bell_name(const char *stem)
{
    return file_name(stem, ".bell");
}

int cede_board_open(const struct cede_settings *settings)
{
    if (mkdir(settings->dir, 0700) != 0 && errno != EEXIST)
        return -1;
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (settings->dir_is_default ? O_NOFOLLOW : 0);
    int fd = cede_fd_hide(open(settings->dir, flags));
    struct stat status;
    if (fd >= 0 && settings->dir_is_default &&
        (cede_fd_stat(fd, &status) != 0 || status.st_uid != geteuid() || status.st_mode & 0022)) {
        cede_fd_close(&fd);
        errno = EPERM;
    }
    return fd;
}

bool cede_board_prepare(const struct cede_settings *settings)
{
    int fd = cede_board_open(settings);
    if (fd < 0)
        return false;
    close(fd);
    return access(settings->dir, W_OK | X_OK) == 0;
}

void cede_board_log_failure(const struct cede_settings *settings, const char *consequence)
{
    bool foreign = errno == EPERM && settings->dir_is_default;
    cede_log("cannot use the board %.700s (--dir, CEDE_DIR): %s%s", settings->dir,
             foreign ? "it is not private to this user" : strerror(errno), consequence);
}

/* Other files in the directory are not cede's to remove. */
static bool parse_stem(const char *name, char stem_out[CEDE_STEM_BYTES])
{
    const char *hex = "0123456789abcdef";
    for (int part = 0; part < 2; part++) {
        const char *digits = name + (ptrdiff_t)part * 17;
        if (strspn(digits, hex) != 16 || digits[16] != '-')
            return false;
    }
    size_t length = 34 + strspn(name + 34, hex);
    if (length >= CEDE_STEM_BYTES || strcmp(name + length, ".slot") != 0)
        return false;
    snprintf(stem_out, CEDE_STEM_BYTES, "%.*s", (int)length, name);
    return true;
}

void cede_board_list(int dir_fd, void (*visit)(const char *stem, void *data), void *data)
{
    int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        cede_fd_close(&fd);
        return;
    }
    char stem[CEDE_STEM_BYTES];
    for (struct dirent *entry = readdir(dir); entry; entry = readdir(dir))
        if (parse_stem(entry->d_name, stem))
            visit(stem, data);
    closedir(dir);
}

int cede_board_open_slot(int dir_fd, const char *stem)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC;
    return cede_fd_hide(openat(dir_fd, cede_board_slot_name(stem).text, flags));
}

pid_t cede_board_check_owner(int dir_fd, const char *stem, int slot_fd)
{
    /* Holding a read lock while removing makes an owner that has yet to lock its new slot notice.
     */
    struct flock lock = {.l_type = F_RDLCK};
    if (fcntl(slot_fd, F_SETLK, &lock) == 0) {
        cede_board_remove(dir_fd, stem);
        return -1;
    }
    return fcntl(slot_fd, F_GETLK, &lock) == 0 && lock.l_pid > 0 ? lock.l_pid : 0;
}

void cede_board_remove(int dir_fd, const char *stem)
{
    /* The slot goes last, since it is by the slot that leftovers are found. */
    unlinkat(dir_fd, cede_board_bell_name(stem).text, 0);
    unlinkat(dir_fd, cede_board_slot_name(stem).text, 0);
}
