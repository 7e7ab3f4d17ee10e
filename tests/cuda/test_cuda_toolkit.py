"""cede's copy of the driver's interface, and the tests' additions to it, against CUDA's toolkit."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

HERE = Path(__file__).parent
SOURCE = HERE.parents[1] / "src"
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def toolkit_file(name):
    if not (TOOLKIT / name).exists():
        pytest.skip(f"needs the CUDA toolkit: {TOOLKIT / name} is missing")
    return TOOLKIT / name


def run(*command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return result.stdout


def compile_c(text, *flags):
    return run(
        "cc", "-xc", "-", f"-I{TOOLKIT / 'include'}", f"-I{SOURCE}", f"-I{HERE}", *flags, text=text
    )


class Row(NamedTuple):
    name: str
    suffix: str
    version: int
    twin: str  # "" if the row does not say
    parameters: str


@pytest.fixture(scope="module")
def rows():
    toolkit_file("include/cudaTypedefs.h")
    text = """
        #define CALL(name, suffix, version, ...) name|suffix|version||__VA_ARGS__;
        #define HOOK(name, suffix, version, twin, action, ...) name|suffix|version|twin|__VA_ARGS__;
        #include "device/cuda/calls.def"
        #include "hook/cuda.def"
        #include "api.def"
    """
    lines = compile_c(text, "-E", "-P").split(";")[:-1]
    fields = [[field.strip() for field in line.split("|")] for line in lines]
    assert len(fields) > 100
    return [Row(name, suffix, int(version), *rest) for name, suffix, version, *rest in fields]


@pytest.fixture(scope="module")
def versions():
    """The versions at which each function's signature changed, as far as the toolkit knows."""
    found = {}
    text = toolkit_file("include/cudaTypedefs.h").read_text()
    for name, version in re.findall(r"\*PFN_(\w+)_v(\d+)\)", text):
        found.setdefault(name, set()).add(int(version))
    return found


@pytest.fixture(scope="module")
def known_rows(rows):
    """Leaves out the rows that are newer than the toolkit."""
    header = toolkit_file("include/cuda.h").read_text()
    release = int(re.search(r"#define CUDA_VERSION (\d+)", header)[1])
    return [row for row in rows if row.version <= release]


def facts_of(text):
    """An expression for each constant, size and offset that a header of ours declares."""
    facts = re.findall(r"^(?:    |#define )((?:CU|CUDA|NVML)_\w+) ", text, re.M)
    for name in re.findall(r"^typedef (?!struct)[\w ]+ (\w+);", text, re.M):
        facts += [f"sizeof({name})", f"({name})-1 < 0"]
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.S):
        facts += [f"sizeof({name})", f"_Alignof({name})"]
        for field in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            facts += [f"offsetof({name}, {field})", f"sizeof((({name} *)0)->{field})"]
    return facts


def evaluate(facts, header, tmp_path):
    prints = "".join(f'printf("{fact} = %lld\\n", (long long)({fact}));' for fact in facts)
    includes = f"#include <stddef.h>\n#include <stdio.h>\n#include <{header}>\n"
    compile_c(f"{includes}int main(void) {{ {prints} }}", "-o", tmp_path / "facts")
    return run(tmp_path / "facts").splitlines()


def test_values_and_layouts(tmp_path):
    toolkit_file("include/cuda.h")
    facts = facts_of((SOURCE / "device/cuda/types.h").read_text() + (HERE / "api.h").read_text())
    facts += ["sizeof(CUlaunchAttribute)", "offsetof(CUlaunchAttribute, value.cooperative)"]
    assert len(facts) > 80
    assert evaluate(facts, "api.h", tmp_path) == evaluate(facts, "cuda.h", tmp_path)


def test_nvml_values_and_layouts(tmp_path):
    toolkit_file("include/nvml.h")
    facts = facts_of((SOURCE / "hook/nvml.h").read_text())
    assert len(facts) > 20
    assert evaluate(facts, "hook/nvml.h", tmp_path) == evaluate(facts, "nvml.h", tmp_path)


def test_every_array_format_has_a_size():
    header = toolkit_file("include/cuda.h").read_text()
    theirs = set(re.findall(r"CU_AD_FORMAT_(?!MAX)(\w+) += (0x\w+)", header))
    ours = re.findall(r"\((\w+), (0x\w+),", (SOURCE / "memory/cuda_formats.def").read_text())
    assert theirs and theirs <= set(ours)


def test_signatures(known_rows):
    checks = []
    for row in known_rows:
        types = [f"PFN_{row.name}_v{row.version}"]
        if row.twin not in ("", "_none"):
            types.append(f"PFN_{row.name}_v{max(row.version, 7000)}{row.twin}")
        for name in types:
            same = f"__builtin_types_compatible_p({name}, CUresult (*)({row.parameters}))"
            checks.append(f'_Static_assert({same}, "{name}");')
    text = "\n".join(["#include <cudaTypedefs.h>", *checks])
    compile_c(text, "-fsyntax-only", "-D__CUDA_API_VERSION_INTERNAL")


def test_no_hooked_function_has_a_newer_form_that_is_missed(rows, versions):
    hooked = {(row.name, row.version) for row in rows if row.twin}
    assert {(name, max(versions[name])) for name, _ in hooked if name in versions} <= hooked


def test_exports(known_rows):
    stub = toolkit_file("lib64/stubs/libcuda.so")
    exported = set(run("nm", "-D", "--defined-only", "--format=just-symbols", stub).split())
    for row in known_rows:
        symbol = row.name + row.suffix
        assert symbol in exported
        twins = [twin for twin in ("_ptsz", "_ptds") if symbol + twin in exported] or ["_none"]
        assert not row.twin or twins == [row.twin], symbol


def test_the_kernels_assemble(tmp_path):
    ptxas = toolkit_file("bin/ptxas")
    run(
        ptxas,
        "--warning-as-error",
        "-arch=sm_80",
        HERE / "program/kernels.ptx",
        "-o",
        tmp_path / "cubin",
    )
