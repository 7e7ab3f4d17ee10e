/* The conformance suite. Prints "ok" or "skip: REASON" for each case, and exits 1 at a failure. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lane.h"

enum {
    CASE_LIMIT_S = 40,
};

static void run(const struct test_case *test_case)
{
    printf("%s ", test_case->name);
    fflush(stdout);
    alarm(CASE_LIMIT_S);
    skip_reason = NULL;
    note(NULL, 0);
    test_case->run();
    lanes_close();
    alarm(0);
    printf("%s%s\n", skip_reason ? "skip: " : "ok", skip_reason ? skip_reason : "");
    fflush(stdout);
}

static void run_named(const char *name)
{
    const struct test_case *test_case = test_cases;
    while (test_case && strcmp(test_case->name, name) != 0)
        test_case = test_case->next;
    if (!test_case)
        fail(__FILE__, __LINE__, name, "is not a case");
    run(test_case);
}

int main(int argc, char **argv)
{
    if (argc < 2 || argv[1][0] == '-') {
        fputs("usage: conformance ADAPTER.so [CASE...]    (- reads cases from stdin)\n", stderr);
        return 2;
    }
    backend_load(argv[1]);
    if (argc == 2) {
        for (const struct test_case *test_case = test_cases; test_case; test_case = test_case->next)
            run(test_case);
        puts("no case failed");
    } else if (!strcmp(argv[2], "-")) {
        for (char name[128]; scanf("%127s", name) == 1;)
            run_named(name);
    } else {
        for (int i = 2; i < argc; i++)
            run_named(argv[i]);
    }
    return 0;
}
