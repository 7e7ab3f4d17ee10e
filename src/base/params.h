/* Turns a list of up to 11 types into parameters (int a1, char a2) or arguments (a1, a2), so that
 * a function list spells each signature once. A lone `void` gives neither. */
#ifndef CEDE_BASE_PARAMS_H
#define CEDE_BASE_PARAMS_H

#define CEDE_PARAMS(...) CEDE_LIST(CEDE_PARAM, void, __VA_ARGS__)
#define CEDE_MORE_PARAMS(...) CEDE_LIST(CEDE_PARAM, , __VA_ARGS__) /* to follow others */
#define CEDE_ARGS(...) CEDE_LIST(CEDE_ARG, , __VA_ARGS__)

// clang-format off
#define CEDE_PARAM(type, name) type name
#define CEDE_ARG(type, name) name
#define CEDE_LIST(f, none, ...) \
    CEDE_TWELFTH(__VA_ARGS__, CEDE_11, CEDE_10, CEDE_9, CEDE_8, CEDE_7, CEDE_6, CEDE_5, CEDE_4, \
                 CEDE_3, CEDE_2, CEDE_1, )(f, none, __VA_ARGS__)
#define CEDE_TWELFTH(a, b, c, d, e, f, g, h, i, j, k, twelfth, ...) twelfth
#define CEDE_SECOND(...) CEDE_SECOND_(__VA_ARGS__)
#define CEDE_SECOND_(first, second, ...) second
#define CEDE_IF_void(none) , none

#define CEDE_1(f, none, a) CEDE_SECOND(CEDE_IF_##a(none), f(a, a1), )
#define CEDE_2(f, n, a, b) f(a, a1), f(b, a2)
#define CEDE_3(f, n, a, b, c) CEDE_2(f, n, a, b), f(c, a3)
#define CEDE_4(f, n, a, b, c, d) CEDE_3(f, n, a, b, c), f(d, a4)
#define CEDE_5(f, n, a, b, c, d, e) CEDE_4(f, n, a, b, c, d), f(e, a5)
#define CEDE_6(f, n, a, b, c, d, e, g) CEDE_5(f, n, a, b, c, d, e), f(g, a6)
#define CEDE_7(f, n, a, b, c, d, e, g, h) CEDE_6(f, n, a, b, c, d, e, g), f(h, a7)
#define CEDE_8(f, n, a, b, c, d, e, g, h, i) CEDE_7(f, n, a, b, c, d, e, g, h), f(i, a8)
#define CEDE_9(f, n, a, b, c, d, e, g, h, i, j) CEDE_8(f, n, a, b, c, d, e, g, h, i), f(j, a9)
#define CEDE_10(f, n, a, b, c, d, e, g, h, i, j, k) \
    CEDE_9(f, n, a, b, c, d, e, g, h, i, j), f(k, a10)
#define CEDE_11(f, n, a, b, c, d, e, g, h, i, j, k, l) \
    CEDE_10(f, n, a, b, c, d, e, g, h, i, j, k), f(l, a11)
// clang-format on

#endif
