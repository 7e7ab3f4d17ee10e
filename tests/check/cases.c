#include "cases.h"

#include <string.h>

extern struct planted __start_cases[], __stop_cases[];

int main(int count, char **words)
{
    for (const struct planted *each = __start_cases; each < __stop_cases; each++) {
        if (count == 1) {
            printf("%s %s\n", each->name, each->kind);
        } else if (count == 3 && !strcmp(words[1], each->name)) {
            set_up();
            each->run(!strcmp(words[2], "bad"));
            tear_down();
            puts("done");
            return 0;
        }
    }
    return count == 1 ? 0 : 2;
}
