#ifndef CEDE_TESTS_UNIT_H
#define CEDE_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE cmocka_unit_test
#define RUN(...)                                          \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The same numbers in every run. */
static inline uint64_t draw(uint64_t below)
{
    static uint64_t drawn;
    return cede_hash(1, drawn++) % below;
}

#endif
