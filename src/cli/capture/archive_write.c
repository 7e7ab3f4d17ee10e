#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "cli/capture/archive.h"
#include "cli/cli.h"

/* Random floats shrink by 8% at LEVEL, for three times the work of storing them as they are. So a
 * piece that keeps over 7/8 of its size is followed by some at a level with no entropy coding. */
#define LEVEL 1
#define HASTY_LEVEL (-8)
#define HASTY_PIECES 31
#define MODE 0600

static bool append(struct cede_writer *writer, const void *data, size_t size_bytes)
{
    off_t start = (off_t)atomic_fetch_add(&writer->size_bytes, size_bytes);
    for (size_t done = 0; done < size_bytes;) {
        ssize_t written =
            pwrite(writer->fd, (const char *)data + done, size_bytes - done, start + (off_t)done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    /* The disk starts on it now, which leaves little for fsync. */
    if (size_bytes > CEDE_PIECE_BYTES / 8)
        sync_file_range(writer->fd, start, (off_t)size_bytes, SYNC_FILE_RANGE_WRITE);
    return true;
}

bool cede_writer_open(struct cede_writer *writer_out, int dir_fd)
{
    *writer_out = (struct cede_writer){openat(dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, MODE),
                                       .dir_fd = dir_fd};
    if (writer_out->fd < 0 && errno == EOPNOTSUPP) { /* as on NFS */
        writer_out->partial = cede_cli_format(".partial-%d-%" PRIx64, gettid(), cede_now_ns());
        writer_out->fd =
            openat(dir_fd, writer_out->partial, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, MODE);
    }
    struct cede_archive_header header = {CEDE_ARCHIVE_MAGIC, .version = CEDE_ARCHIVE_VERSION};
    header.checksum = cede_header_checksum(&header);
    return writer_out->fd >= 0 && append(writer_out, &header, sizeof header);
}

bool cede_writer_add(struct cede_writer *writer, struct cede_packer *packer,
                     struct cede_block block, const void *data)
{
    bool hasty = packer->hasty_count && packer->hasty_blob == block.blob;
    size_t stored_bytes =
        ZSTD_compressCCtx(packer->compressor, packer->stored, sizeof packer->stored, data,
                          block.size_bytes, hasty ? HASTY_LEVEL : LEVEL);
    bool gained = stored_bytes < block.size_bytes - block.size_bytes / 8;
    packer->hasty_count = gained ? 0 : hasty ? packer->hasty_count - 1 : HASTY_PIECES;
    packer->hasty_blob = block.blob;
    if (ZSTD_isError(stored_bytes)) {
        errno = ENOMEM;
        return false;
    }
    block.stored_bytes = (uint32_t)stored_bytes;
    block.checksum = cede_block_checksum(&block, packer->stored);
    packer->block = block;
    writer->block_count++;
    return append(writer, (const char *)packer + offsetof(struct cede_packer, block),
                  sizeof block + stored_bytes);
}

bool cede_writer_end(struct cede_writer *writer)
{
    struct cede_block end = {.kind = CEDE_BLOCK_END, .index = writer->block_count};
    end.checksum = cede_block_checksum(&end, NULL);
    return append(writer, &end, sizeof end);
}

/* A link, unlike a rename, never replaces a file. */
char *cede_writer_publish(struct cede_writer *writer, const char *stem)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", writer->fd);
    if (fsync(writer->fd) != 0)
        return NULL;
    for (unsigned copy = 1;; copy++) {
        char *name = copy == 1 ? cede_cli_format("%s" CEDE_ARCHIVE_SUFFIX, stem)
                               : cede_cli_format("%s_%u" CEDE_ARCHIVE_SUFFIX, stem, copy);
        if (linkat(writer->dir_fd, writer->partial ? writer->partial : self, writer->dir_fd, name,
                   AT_SYMLINK_FOLLOW) == 0)
            return name;
        free(name);
        if (errno != EEXIST)
            return NULL;
    }
}

void cede_writer_close(struct cede_writer *writer)
{
    if (writer->partial && writer->fd >= 0)
        unlinkat(writer->dir_fd, writer->partial, 0);
    free(writer->partial);
    cede_fd_close(&writer->fd);
}
