#include "base/text.h"

#include <stdio.h>

#include "unit.h"

TEST(only_what_is_malformed_or_unprintable_is_replaced)
{
    const struct {
        const char *text, *valid, *printable;
    } cases[] = {
        {"a \"b\" é 模 🙂", "a \"b\" é 模 🙂", "a \"b\" é 模 🙂"},
        {"a\n\033[0m\177", "a\n\033[0m\177", "a??[0m?"},
        {"\302\233", "\302\233", "??"},       /* a one-character escape */
        {"\377a\200", "?a?", "?a?"},          /* stray bytes */
        {"a\346\250", "a??", "a??"},          /* cut short */
        {"\300\257", "??", "??"},             /* overlong */
        {"\355\240\200", "???", "???"},       /* a surrogate */
        {"\364\220\200\200", "????", "????"}, /* past the last code point */
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char text[64];
        snprintf(text, sizeof text, "%s", cases[i].text);
        cede_text_make_valid(text);
        assert_string_equal(text, cases[i].valid);
        cede_text_make_printable(text);
        assert_string_equal(text, cases[i].printable);
    }
}

RUN(CASE(only_what_is_malformed_or_unprintable_is_replaced))
