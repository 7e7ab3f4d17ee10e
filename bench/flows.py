"""What a task costs a flow and other task runtimes, on Task Bench's patterns."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from outcome import Failure, attempt, need
from report import Target, note
from rig import Rig
from schedulers import BARE, Scheduler

PEER = Scheduler("peer")
GRAPHS = [
    (pattern, width)
    for pattern in ("stencil", "fft", "tree", "random")
    for width in (1, 8, 64, 1024)
    if width > 1 or pattern == "stencil"  # at width 1 they are all the same chain
]
SHARED_CELLS, OWN_CELLS = 4, 0  # the programs' FIELDS
CORES = len(os.sched_getaffinity(0))
OPENMP = [
    f"OMP_WAIT_POLICY={policy} OMP_PROC_BIND={bind}"
    for policy, bind in (("active", "true"), ("active", "false"), ("passive", "false"))
]
STARPU = [
    f"STARPU_SILENT=1 STARPU_NOPENCL=0 STARPU_NCUDA=0 STARPU_SCHED={policy} STARPU_NCPU={workers}"
    for policy in ("lws", "eager")
    for workers in sorted({max(CORES - 1, 1), CORES})
]


@dataclass(frozen=True)
class Runtime:
    """Its figure for each graph is the best that any of its modes and settings gives."""

    name: str
    program: str
    modes: Sequence[str] = ("-",)
    settings: Sequence[str] = ("",)


@dataclass(frozen=True)
class Contest:
    name: str
    ours: Runtime
    peers: Sequence[Runtime]
    fields: int
    tasks: int
    target: Target | None
    floors: Sequence[Runtime] = ()  # shown, but no part of the target
    rounds: int = 0  # of work in each task on the host, at 2 or 3 ns each


def ours(program: str, mode: str) -> Runtime:
    return Runtime("cede", program, [mode])


FIRST_RUN = [
    Runtime("GCC OpenMP", "gomp", settings=OPENMP),
    Runtime("LLVM OpenMP", "libomp", settings=OPENMP),
    Runtime("StarPU", "starpu", settings=STARPU),
]
PREBUILT = [Runtime("oneTBB", "tbb", ["spawning", "lightweight"]), Runtime("Taskflow", "taskflow")]
CUDASTF, LAUNCH = Runtime("CUDASTF", "cudastf"), Runtime("bare launch", "cuda", ["launch"])
GRAPH, UPDATE = Runtime("graph", "cuda", ["graph"]), Runtime("updated graph", "cuda", ["update"])
LATER = Runtime("graph after other streams", "cuda", ["later"])
HOST = [
    Contest("first", ours("cede", "first"), FIRST_RUN, SHARED_CELLS, 8192, Target(0.5)),
    Contest("cached", ours("cede", "cached"), PREBUILT, OWN_CELLS, 16384, Target(0.5)),
    # Tasks that are long enough to be shared among the workers.
    Contest("busy first", ours("cede", "first"), FIRST_RUN, SHARED_CELLS, 4096, Target(1), (), 400),
    Contest("busy cached", ours("cede", "cached"), PREBUILT, OWN_CELLS, 4096, Target(1), (), 400),
]
CUDA = [
    Contest("first", ours("cuda", "first"), [CUDASTF], SHARED_CELLS, 8192, Target(0.5), [LAUNCH]),
    Contest("cached", ours("cuda", "cached"), [GRAPH], OWN_CELLS, 4096, Target(1.1), [LATER]),
    Contest("long cached", ours("cuda", "cached"), [GRAPH], OWN_CELLS, 16384, Target(1.1), [LATER]),
    Contest("moved", ours("cuda", "moved"), [UPDATE], OWN_CELLS, 4096, Target(1.1)),
    Contest("placed", ours("cuda", "placed"), [], SHARED_CELLS, 8192, None),
    Contest("split", ours("cuda", "split"), [], SHARED_CELLS, 8192, None),
]
CHOLESKY = [(512, 8, 0.5), (1024, 16, 0.5), (2048, 64, 1), (4096, 256, 1)]  # rows, width, target
CUDA_ROWS = 8192
EXAMPLES = {  # pairs of figures that each prints
    "attention": [("new lengths", "plain loop"), ("repeated lengths", "plain loop")],
    "conjugate_gradients": [("parallel", "serial")],
    "allreduce": [("two processes", "plain loop")],
}


def printed(rig: Rig, program: str, words: Sequence[object], setting: str = "") -> list[str]:
    """StarPU's files go to the scratch directory. OpenBLAS's own threads would spin at first."""
    env = ["env", f"STARPU_HOME={rig.scratch}", f"LD_LIBRARY_PATH={library_path(rig)}"]
    env.append("OPENBLAS_NUM_THREADS=1")
    command = [*env, *setting.split(), str(rig.build / "bench" / program), *map(str, words)]
    return rig.output(program, command, BARE).splitlines()


def library_path(rig: Rig) -> str:
    """The build may have been moved, and not all compilers can link to a relative path."""
    return ":".join(filter(None, [str(rig.build / "lib"), rig.env.get("LD_LIBRARY_PATH")]))


def output(rig: Rig, program: str, words: Sequence[object], setting: str = "") -> list[list[float]]:
    return [
        [float(word) for word in line.split()] for line in printed(rig, program, words, setting)
    ]


def example(rig: Rig, program: str, words: Sequence[object], setting: str = "") -> dict[str, float]:
    lines = (line.partition(": ") for line in printed(rig, program, words, setting))
    return {what: float(figure.split()[0]) for what, _, figure in lines}


def pick(figures: dict[str, float] | Failure, what: str) -> float | Failure:
    return figures if isinstance(figures, Failure) else figures[what]


def is_built(rig: Rig, name: str, program: str) -> bool:
    if not (built := (rig.build / "bench" / program).exists()):
        note(f"skipped {name}: it was not installed when this was built; see docs/performance.md")
    return built


def measure(rig: Rig, fields: int, graphs: Sequence[str], runtime: Runtime) -> list[float]:
    runs = [
        output(rig, f"bench-flow-{runtime.program}", [mode, fields, *graphs], setting)
        for mode in runtime.modes
        for setting in runtime.settings
    ]
    return [min(line[0] for line in lines) for lines in zip(*runs, strict=True)]


def add_ratio(rig: Rig, case: str, ratio: Callable[[], float], target: Target) -> None:
    rig.report.add(case, "x", {rig.compared[0]: ratio}, lambda figure: figure(), target)


def add_pair(rig: Rig, case: str, unit: str, own: float | Failure, peer: float | Failure) -> None:
    rig.report.add(case, unit, {rig.compared[0]: own, PEER: peer}, float)


def report(
    rig: Rig, case: str, contest: Contest, times: Sequence[tuple[Runtime, float | Failure]]
) -> None:
    (_, own), *others = times
    for runtime, time in others:
        add_pair(rig, f"{case}, {runtime.name}", "ns", own, time)
    peers = [time for runtime, time in others if runtime in contest.peers]
    if peers and contest.target:
        best = functools.partial(min, map(need, peers))
        add_ratio(rig, f"{case}, over the best", lambda: need(own) / best(), contest.target)
    elif not others:
        rig.report.add(f"{case}, a task", "ns", {rig.compared[0]: own}, float)


def hold(rig: Rig, device: str, contest: Contest) -> None:
    cases = {
        case: f"{pattern}:{width}:{contest.tasks}:{contest.rounds}"
        for pattern, width in GRAPHS
        if rig.wants(case := f"{device} {contest.name} {pattern} {width}")
    }
    if not cases:
        return
    runtimes = [contest.ours] + [
        peer
        for peer in (*contest.peers, *contest.floors)
        if rig.report.peer and is_built(rig, peer.name, f"bench-flow-{peer.program}")
    ]
    action = functools.partial(measure, rig, contest.fields, list(cases.values()))
    results = [(runtime, attempt(action, runtime)) for runtime in runtimes]
    for i, case in enumerate(cases):
        times = [(who, got if isinstance(got, Failure) else got[i]) for who, got in results]
        report(rig, case, contest, times)


def scale(rig: Rig) -> None:
    def run(tasks: int) -> list[float]:
        words = ["first", SHARED_CELLS, f"stencil:64:{tasks}"]
        return output(rig, "bench-flow-cede", words)[0]

    sizes = {tasks: attempt(run, tasks) for tasks in (10**4, 10**5, 10**6, 10**7)}
    for tasks, result in sizes.items():
        sample = {rig.compared[0]: result}
        rig.report.add(f"scale {tasks} tasks, a task", "ns", sample, lambda line: line[0])
        rig.report.add(f"scale {tasks} tasks, peak memory", "KiB", sample, lambda line: line[1])

    def growth(column: int) -> float:
        return need(sizes[10**7])[column] / need(sizes[10**4])[column]

    add_ratio(rig, "scale, time a task at the most over the fewest", lambda: growth(0), Target(1.2))
    add_ratio(rig, "scale, memory at the most over the fewest", lambda: growth(1), Target(1.2))


def cholesky(rig: Rig, rows: int, width: int, target: Target) -> None:
    def on_starpu(program: str) -> float:
        return min(example(rig, program, [rows, width], setting)["time"] for setting in STARPU)

    def error_percent() -> float:
        return 100 * abs(need(own)["predicted"] / need(own)["median"] - 1)

    if not rig.wants(case := f"cholesky {rows} in tiles of {width}"):
        return
    own = attempt(lambda program: example(rig, program, [rows, width]), "flow-cholesky")
    if rig.report.peer and is_built(rig, "StarPU", "bench-starpu-cholesky"):
        peer = attempt(on_starpu, "bench-starpu-cholesky")
        add_pair(rig, f"{case}, StarPU", "ms", pick(own, "time"), peer)
        add_ratio(rig, f"{case}, over StarPU", lambda: need(own)["time"] / need(peer), target)
    else:
        rig.report.add(f"{case}, time", "ms", {rig.compared[0]: pick(own, "time")}, float)
    sample = {rig.compared[0]: error_percent}
    rig.report.add(f"{case}, simulation's error", "%", sample, lambda error: error(), Target(15))


def examples(rig: Rig) -> None:
    for name, rows in EXAMPLES.items():
        if rig.wants(name):
            figures = attempt(lambda program: example(rig, program, []), f"flow-{name}")
            for own, peer in rows:
                add_pair(
                    rig, f"{name}, {own}; {peer}", "ms", pick(figures, own), pick(figures, peer)
                )


def cholesky_on_cuda(rig: Rig) -> None:
    """The peer is one tile, and so a single call to cuSOLVER."""

    def time(width: int) -> float:
        return example(rig, "flow-cholesky_cuda", [CUDA_ROWS, width])["time"]

    if rig.wants(case := f"cuda cholesky {CUDA_ROWS}"):
        whole = attempt(time, CUDA_ROWS)
        for width in 512, 2048:
            add_pair(rig, f"{case}, tiles of {width}; cuSOLVER", "ms", attempt(time, width), whole)


def has_cuda(rig: Rig) -> bool:
    try:
        measure(rig, SHARED_CELLS, ["stencil:1:1"], LAUNCH)
    except Failure as cause:
        note(f"skipped the cuda rows, which need nvcc and a card: {cause}")
        return False
    return True


def run(rig: Rig) -> None:
    note(f"on {CORES} cores")
    for contest in HOST:
        hold(rig, "host", contest)
    if rig.wants("scale"):
        scale(rig)
    if is_built(rig, "OpenBLAS", "flow-cholesky"):
        for rows, width, limit in CHOLESKY:
            cholesky(rig, rows, width, Target(limit))
    examples(rig)
    if has_cuda(rig):
        for contest in CUDA:
            hold(rig, "cuda", contest)
        cholesky_on_cuda(rig)
