"""Long kernels run as slices, which see and leave just what the whole launch would."""

import random
import time

import pytest

from harness import foreign, until
from opencl import actors

each_order = pytest.mark.parametrize("order", ["in_order", "out_of_order"])
LINE = "launch 1  0  400  4"


def play(actor, commands):
    return [actors.ask(actor, command) for command in commands]


def run(board, commands, meddle="", **flags):
    """Returns the answers under cede, the number of slices, and cede's messages."""
    actor = board.start(*actors.meddled(meddle), actors.ACTOR, env=foreign(), **flags)
    answers = play(actor, commands)
    result = actor.finish()
    assert result.returncode == 0, result.stderr
    messages = [line for line in result.stderr.splitlines() if line.startswith("cede:")]
    return answers, actors.count_slices(result.stdout), messages


def run_bare(board, commands):
    return play(board.start_bare(actors.ACTOR, env=actors.TWO_UNITS), commands)


def slices_with_bares_answers(board, commands, **how):
    answers, slices, messages = run(board, commands, **how)
    assert (answers, messages) == (run_bare(board, commands), [])
    return slices


def script(*launches, before=("build",), order="in_order"):
    return [*before, f"prepare {order}", *launches, "collect"]


@each_order
@pytest.mark.parametrize(
    "shape",
    [
        "1  0  400  4",
        "1  60000  404  4",
        "1  2147483647  262144  2",
        "2  0 0  64 48  4 2",
        "2  7 32767  12 202  4 2",
        "2  5 0  800 2  4 2",
        "3  0 0 0  8 4 50  4 2 1",
        "3  1 2 4095  24 8 6  4 2 2",
    ],
)
def test_built_ins(board, shape, order):
    assert slices_with_bares_answers(board, script(*[f"launch {shape}"] * 2, order=order)) >= 4


@pytest.mark.parametrize("shape", ["1  3  100000", "2  0 9  300 400", "3  1 2 3  48 40 36"])
def test_open_local_size_is_the_one_bare_picks(board, shape):
    """cede gives up on learning it if a loaded machine takes too long."""
    commands = script(*[f"launch {shape}"] * 2)
    until(lambda: slices_with_bares_answers(board, commands), "the second launch is sliced")


@pytest.mark.parametrize("seed", range(3))
def test_random_shapes(board, seed):
    draw = random.Random(seed)
    launches = []
    for _ in range(100):
        local = draw.choice([[4], [4, 2], [4, 2, 1], [1, 1, 3]])
        groups = [draw.randint(1, [2000, 60, 15][len(local) - 1]) for _ in local]
        offset = [draw.choice([0, draw.randrange(4096)]) for _ in local]
        sizes = [size * count for size, count in zip(local, groups, strict=True)]
        launches.append(" ".join(map(str, ["launch", len(local), *offset, *sizes, *local])))
    order = "out_of_order" if seed else "in_order"
    assert slices_with_bares_answers(board, script(*launches, order=order)) > 500


SLICED = {
    "linear-ids": (
        "-cl-std=CL3.0",
        "#define EXTRA get_global_linear_id() * 999 + get_local_linear_id()",
    ),
    "variable-dimension": ("", "#define EXTRA get_global_id(cell_count % 3)"),
    "old-language": ("-cl-std=CL1.1", ""),
    "unoptimised": ("-cl-opt-disable", ""),
    "warnings-are-errors": ("-Werror", ""),
    "short-macros": ("-Dword=; -Dlow=; -Down=;", ""),
    "undef": ("", "#undef get_group_id~#undef get_global_id"),
    "ifdef": ("", "#ifndef get_group_id~#define EXTRA 5~#endif"),
    "define": ("", "#define get_group_id(d) (get_group_id(d) + get_num_groups(0))"),
    "push-macro": (
        "",
        '#pragma push_macro("get_group_id")~#undef get_group_id~'
        "size_t own(void) { return get_group_id(0); }~"
        '#pragma pop_macro("get_group_id")~#define EXTRA own()',
    ),
    "prototype": ("", "__attribute__((overloadable)) size_t get_group_id(uint);"),
    "required-size": ("", "#define ATTRIBUTES __attribute__((reqd_work_group_size(4, 1, 1)))"),
}
WHOLE = {
    "defined-by-option": ("-Dget_group_id=get_local_id", ""),
    "own-definition": ("", "__attribute__((overloadable)) size_t get_group_id(uint d) {return d;}"),
    "own-linear-id": (
        "-cl-std=CL1.2",
        "size_t get_global_linear_id(void) { return 3; }~#define EXTRA get_global_linear_id()",
    ),
    "assembler-label": ("", 'size_t own(uint) __asm__("_Z12get_group_idj");~#define EXTRA own(0)'),
    "byte-order-mark": ("", "\ufeff"),
}


@pytest.mark.parametrize("name", [*SLICED, *WHOLE])
def test_sources(board, name):
    options, preamble = (SLICED | WHOLE)[name]
    before = [f"options {options}", f"preamble {preamble}", "build", "describe"]
    launch = LINE if name == "required-size" else "launch 3  1 2 3  24 8 6  4 2 2"
    assert bool(slices_with_bares_answers(board, script(launch, before=before))) == (name in SLICED)


@pytest.mark.parametrize(
    "before",
    [[], ["options -D A=1  -cl-kernel-arg-info -w"], ["options -no-such-option"]]
    + [[f"preamble ~~#{kind} on line three"] for kind in ("warning", "error")],
    ids=["no-options", "options", "bad-option", "warning", "error"],
)
def test_queries(board, before):
    slices_with_bares_answers(board, [*before, "build", "describe"])


def test_linked_program_runs_whole(board):
    assert not slices_with_bares_answers(board, script(LINE, before=["compile_and_link"]))


def test_long_kernel_that_runs_whole_below_an_urgent_program_is_reported_once(board):
    actors.ask(urgent := actors.start_urgent(board), "rest")
    slow = "uint slow(void) { for (volatile uint i = 0; i < 400000; i++) {} return 0; }"
    preamble = f"preamble {slow}~#define EXTRA slow()"
    commands = [preamble, "compile_and_link", "prepare in_order", "repeat 5"]
    _, slices, messages = run(board, commands, priority="low")
    assert slices == 0 and len(messages) == 1 and "runs whole" in messages[0]
    actors.expect_clean_exit(urgent)


@pytest.mark.parametrize("maker", ["cede", "fallback", "bare"])
def test_binary_is_sliced_if_its_source_was_and_runs_without_cede(board, tmp_path, maker):
    launches = [LINE, "launch 3  1 2 3  24 8 6  4 2 2"]
    build = [f"preamble {WHOLE['assembler-label'][1] if maker == 'fallback' else ''}", "build"]
    (run_bare if maker == "bare" else run)(board, [*build, f"save_binary {tmp_path}/binary"])
    commands = script(*launches, before=[f"build_binary {tmp_path}/binary", "describe"])
    assert bool(slices_with_bares_answers(board, commands)) == (maker == "cede")
    assert run_bare(board, commands)[-1] == run_bare(board, script(*launches, before=build))[-1]


@pytest.mark.parametrize(
    "launches",
    [
        ["launch 1  0  8  4"],
        ["launch 1  2147483648  262144  2"],
        ["launch 2  0 32768  64 48  4 2"],
        ["launch 3  0 0 0  1 1 4096  1 1 1"],
        ["launch 1  0  100000"],
    ],
    ids=["one-wave", "offset-x", "offset-y", "groups-z", "lone-open-size"],
)
def test_launches_that_run_whole(board, launches):
    assert not slices_with_bares_answers(board, script(*launches))


@pytest.mark.parametrize(
    ("preamble", "launches"),
    [
        ("", ["launch 1  0  401  4"]),
        ("", ["launch 1  0  819200  8192"]),
        ("", ["forget_arguments", LINE]),
        (SLICED["required-size"][1], ["launch 1  0  400  2"]),
        (SLICED["required-size"][1], ["launch 1  0  100000"] * 2),
    ],
    ids=["non-uniform", "large-groups", "no-arguments", "other-size", "open-size"],
)
def test_refusals(board, preamble, launches):
    commands = script(*launches, before=[f"preamble {preamble}", "build"])
    assert not slices_with_bares_answers(board, commands)
    assert int(run_bare(board, commands)[-2]) < 0


@pytest.mark.parametrize("level", [1, 2], ids="level{}".format)
def test_lower_levels_do_not_slice(board, level):
    assert not slices_with_bares_answers(board, script(LINE), level=level)


def test_kernel_that_turns_out_short_runs_whole(board):
    actor = board.start(*actors.meddled(), actors.ACTOR, env=foreign())
    play(actor, ["build", "prepare in_order", "repeat 2000"])
    assert 0 < actors.count_slices(actor.finish().stdout) < 2 * 2000


@each_order
@pytest.mark.parametrize("shape", ["1  0  400  4", "2  0 0  400 6  4 2"])
def test_refused_slices_are_made_up_for(board, shape, order):
    commands = script(f"launch {shape}", order=order)
    assert slices_with_bares_answers(board, commands, meddle="stingy") >= 3


def test_slices_refused_for_good_are_an_error(board):
    answers, slices, messages = run(board, script(LINE), meddle="broken")
    assert (answers[-2], slices) == ("-5", 2)
    assert len(messages) == 1 and "part of a kernel" in messages[0]


def test_unknown_driver_is_tried_first(board):
    bare = run_bare(board, script(LINE))

    def passes():
        answers, slices, _ = run(board, script(LINE), meddle="unknown")
        assert answers == bare
        return slices

    until(passes, "the trial ends in time")
    answers, slices, messages = run(board, script(LINE), meddle="unknown narrow")
    assert (answers, slices) == (bare, 0)
    assert messages == ["cede: using level 2: a trial slice of a kernel failed"]


def test_nvidia_cards_are_not_sliced(board):
    assert run(board, script(LINE), meddle="nvidia")[:2] == (run_bare(board, script(LINE)), 0)


@pytest.mark.parametrize("scenario", [name for name in actors.SCENARIOS if "wide" in name])
def test_wide_scenarios_are_sliced(board, scenario):
    assert run(board, [scenario])[1] > 1


@each_order
@pytest.mark.parametrize("route", actors.ROUTES)
def test_kernel_is_held_midway(board, route, order):
    def stops_midway():
        """A slow machine may reach the held program's turn first."""
        low = actors.start_without(board, actors.ROUTES[route], priority="low")
        actors.ask(low, f"wide_begin {order}")
        urgent = actors.start_urgent(board)
        board.wait_for(low, "held")
        actors.ask(low, "wide_let_go")
        until(lambda: int(actors.ask(low, "wide_left")) >= 0, "the first group ends")
        time.sleep(4 * actors.TURN_S)
        left = int(actors.ask(low, "wide_left"))
        actors.ask(urgent, "rest")
        actors.ask(low, "wide_end")
        assert board.wait_for(low, "idle")["launches"] == 1
        for actor in low, urgent:
            actors.expect_clean_exit(actor)
        return left > 0

    until(stops_midway, "a kernel stops midway")
