#include "board/slot.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "unit.h"

static int written(struct cede_slot *slot)
{
    int fd = memfd_create("slot", MFD_CLOEXEC);
    assert_true(cede_slot_write(fd, slot));
    return fd;
}

TEST(any_changed_byte_or_truncation_is_noticed)
{
    struct cede_slot slot = {.pid = 7, .name = "server"}, seen;
    int fd = written(&slot);
    assert_int_equal(cede_slot_read(fd, &seen), CEDE_SLOT_OK);
    for (size_t at = 0; at < sizeof slot; at++) {
        unsigned char byte = ((unsigned char *)&slot)[at] ^ (1 + draw(255));
        assert_true(cede_slot_write(fd, &slot));
        assert_int_equal(pwrite(fd, &byte, 1, (off_t)at), 1);
        assert_int_equal(cede_slot_read(fd, &seen),
                         at < sizeof slot.format ? CEDE_SLOT_FOREIGN : CEDE_SLOT_NOT_NOW);
        assert_int_equal(ftruncate(fd, (off_t)at), 0);
        assert_int_equal(cede_slot_read(fd, &seen), CEDE_SLOT_NOT_NOW);
        assert_memory_equal(&seen, &slot, sizeof slot);
    }
    close(fd);
}

TEST(a_peers_strings_come_back_terminated)
{
    struct cede_slot slot, seen;
    memset(&slot, 'x', sizeof slot);
    int fd = written(&slot);
    assert_int_equal(cede_slot_read(fd, &seen), CEDE_SLOT_OK);
    assert_int_equal(strlen(seen.api), sizeof seen.api - 1);
    assert_int_equal(strlen(seen.device), sizeof seen.device - 1);
    assert_int_equal(strlen(seen.name), sizeof seen.name - 1);
    assert_int_equal(strlen(seen.limit), sizeof seen.limit - 1);
    close(fd);
}

RUN(CASE(any_changed_byte_or_truncation_is_noticed), CASE(a_peers_strings_come_back_terminated))
