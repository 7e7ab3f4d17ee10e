#include "base/quantity.h"

#include "base/clock.h"
#include "unit.h"

#define GIB (UINT64_C(1) << 30)
#define REFUSED UINT64_MAX

struct example {
    const char *text;
    uint64_t value;
};

static void check(bool (*parse)(const char *, uint64_t *), const struct example *example)
{
    for (; example->text; example++) {
        uint64_t value = REFUSED;
        if (parse(example->text, &value) != (example->value != REFUSED) || value != example->value)
            fail_msg("'%s' gave %llu", example->text, (unsigned long long)value);
    }
}

TEST(sizes)
{
    check(cede_parse_size, (const struct example[]){{"8G", 8 * GIB},
                                                    {"8GiB", 8 * GIB},
                                                    {" 8 gb\r\n", 8 * GIB},
                                                    {"08G", 8 * GIB},
                                                    {"4Gi", 4 * GIB},
                                                    {"1.5G", 3 * GIB / 2},
                                                    {".5t", 512 * GIB},
                                                    {"4096", 4096},
                                                    {"", REFUSED},
                                                    {"G", REFUSED},
                                                    {"-1", REFUSED},
                                                    {"1,5G", REFUSED},
                                                    {"1.2.3G", REFUSED},
                                                    {"8 G B", REFUSED},
                                                    {"1e9", REFUSED},
                                                    {"0x10", REFUSED},
                                                    {"9999999999T", REFUSED},
                                                    {"18446744073709551617", REFUSED},
                                                    {0}});
}

TEST(durations)
{
    check(cede_parse_duration, (const struct example[]){{"20ms", 20 * CEDE_MS},
                                                        {"0.5s", 500 * CEDE_MS},
                                                        {"500 µs", 500 * CEDE_US},
                                                        {"7US", 7 * CEDE_US},
                                                        {"2 min", 120 * CEDE_S},
                                                        {"1h", 3600 * CEDE_S},
                                                        {"20", REFUSED},
                                                        {"1m", REFUSED},
                                                        {"1min30s", REFUSED},
                                                        {"infs", REFUSED},
                                                        {0}});
}

TEST(percentages)
{
    check(cede_parse_percentage, (const struct example[]){{"30%", 300000},
                                                          {"30 %", 300000},
                                                          {"30", 300000},
                                                          {"0.5%", 5000},
                                                          {"1%", 10000},
                                                          {"0.3", REFUSED},
                                                          {"1", REFUSED},
                                                          {"%", REFUSED},
                                                          {"30%%", REFUSED},
                                                          {0}});
}

RUN(CASE(sizes), CASE(durations), CASE(percentages))
