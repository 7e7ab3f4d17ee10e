/* Cases and their checks. A failed check ends the process. */
#ifndef TESTS_LIBRARY_CHECK_H
#define TESTS_LIBRARY_CHECK_H

#include <cede/backend.h>

#define US UINT64_C(1000)
#define MS UINT64_C(1000000)
#define PATIENCE_NS (20000 * MS) /* only a hang takes this long */
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct test_case {
    const char *name;
    void (*run)(void);
    struct test_case *next;
};

extern struct test_case *test_cases;
extern const char *skip_reason;
void add_case(struct test_case *test_case);

#define CASE(name)                                               \
    static void name(void);                                      \
    __attribute__((constructor)) static void add_##name(void)    \
    {                                                            \
        static struct test_case test_case = {#name, name, NULL}; \
        add_case(&test_case);                                    \
    }                                                            \
    static void name(void)

/* Skips the rest of the case unless the condition holds. */
#define REQUIRE(condition, reason) \
    do {                           \
        if (!(condition)) {        \
            skip_reason = reason;  \
            return;                \
        }                          \
    } while (0)

/* Where a check is, and what it says. */
#define SITE(...) __FILE__, __LINE__, #__VA_ARGS__
#define SITE_PARAMETERS const char *file, int line, const char *what

#define EXPECT(condition) ((condition) ? (void)0 : fail(SITE(condition), "is false"))
#define BETWEEN(value, least, most) expect_between(SITE(value), value, least, most)
#define EQUAL(value, wanted) expect_between(SITE(value), value, wanted, wanted)
#define MUST(...) EQUAL((__VA_ARGS__), 0)
/* The call fails with that status, and leaves a message. */
#define REFUSED(call, status) (forget_message(), expect_refusal(SITE(call), call, status))

/* Repeats the statement that follows until the condition holds. */
#define TRY_UNTIL(condition)                                          \
    for (uint64_t deadline_ns = now_ns() + PATIENCE_NS; !(condition); \
         now_ns() < deadline_ns ? (void)0 : fail(SITE(condition), "never came true"))
#define UNTIL(condition)  \
    TRY_UNTIL (condition) \
    pause_ns(200 * US)

_Noreturn void fail(SITE_PARAMETERS, const char *format, ...) __attribute__((format(printf, 4, 5)));
void expect_between(SITE_PARAMETERS, int64_t value, int64_t least, int64_t most);
void forget_message(void);
void expect_refusal(SITE_PARAMETERS, cede_status status, cede_status wanted);
/* Names what the case is at, such as a level or a seed, for the message of a failure. */
void note(const char *name, uint64_t number);

uint64_t now_ns(void);
void pause_ns(uint64_t span_ns);

#endif
