#include "launch/names.h"

#include <stdlib.h>

#include "unit.h"

TEST(a_stem_has_no_result_templates_or_parameters)
{
    static const char *const cases[][2] = {
        {"add", "add"},
        {"add(float*, int)", "add"},
        {"void at::native::reduce<4, at::Sum<float> >(int, at::Array<char*, 2>)",
         "at::native::reduce"},
        {"void at::(anonymous namespace)::copy<f()::{lambda(int)#1}>(int)", "at::copy"},
        {"(anonymous namespace)::copy(int)", "copy"},
        {"std::enable_if<!(false), void>::type internal::gemvx::kernel<int>(int)",
         "internal::gemvx::kernel"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char *stem = cede_name_stem(cases[i][0]);
        assert_string_equal(stem, cases[i][1]);
        free(stem);
    }
}

TEST(a_name_is_kept_once_and_demangled_if_it_can_be)
{
    char symbol[] = "_ZN2ns3addIfEEvPT_";
    struct cede_name name = cede_name_intern(symbol);
    assert_string_equal(name.demangled, "void ns::add<float>(float*)");
    assert_ptr_not_equal(name.symbol, symbol);
    assert_ptr_equal(name.symbol, cede_name_intern(symbol).symbol);
    assert_string_equal(cede_name_intern("f").demangled, "f"); /* not the type float */
    assert_string_equal(cede_name_intern("_Z").demangled, "_Z");
}

RUN(CASE(a_stem_has_no_result_templates_or_parameters),
    CASE(a_name_is_kept_once_and_demangled_if_it_can_be))
