#include "cli/capture/files.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/cli.h"

void cede_make_file_name(char *text)
{
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && *text != '-')
            *text = '_';
}

int cede_open_output_dir(const char *path)
{
    int error = 0;
    char *copy = cede_cli_format("%s/", path);
    for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(copy, 0700) != 0 && errno != EEXIST && !error)
            error = errno;
    }
    free(copy);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) == 0)
        return fd;
    cede_log("cannot write in '%s': %s", path, strerror(fd < 0 && error ? error : errno));
    cede_fd_close(&fd);
    return -1;
}
