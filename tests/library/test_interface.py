"""What the installed library and headers show to a program that is built against them."""

import re

import pytest

from harness import SANITIZE, expect_only_glibc_2_28
from library.backends import pkg_config, prefix, run

plain_only = pytest.mark.skipif(bool(SANITIZE), reason="sanitizers add symbols and libraries")


def declared():
    text = "".join(header.read_text() for header in prefix().glob("include/cede/*.h"))
    return set(re.findall(r"^CEDE_(?:API|CHECKED) [\w *]*?(cede_\w+)\(", text, re.M))


@plain_only
def test_the_exports_are_what_the_headers_declare():
    lines = run("nm", "--dynamic", "--defined-only", prefix() / "lib/libcede.so").splitlines()
    exported = {name.split("@")[0] for _, kind, name in map(str.split, lines) if kind != "A"}
    assert exported == declared()


@plain_only
def test_the_library_loads_with_glibc_2_28():
    expect_only_glibc_2_28(prefix() / "lib/libcede.so")


@plain_only
@pytest.mark.parametrize(("compiler", "standard"), [("cc", "c99"), ("c++", "c++11")])
def test_every_function_links(tmp_path, compiler, standard):
    uses = "".join(f"    use = (void (*)(void))&{name};\n" for name in declared())
    headers = "".join(f"#include <cede/{h.name}>\n" for h in prefix().glob("include/cede/*.h"))
    text = f"{headers}void (*volatile use)(void);\nint main(void) {{\n{uses}}}\n"
    language = ["-x", standard[:-2], f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    flags = pkg_config("--cflags", "--libs")
    run(compiler, *language, "-", "-o", tmp_path / "program", *flags, input=text)
