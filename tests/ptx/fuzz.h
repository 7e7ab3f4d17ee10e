#ifndef TESTS_PTX_FUZZ_H
#define TESTS_PTX_FUZZ_H

#include <stddef.h>
#include <stdint.h>

extern unsigned long accepted_count;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
