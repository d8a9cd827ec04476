"""What the benchmarks share: the workloads, timed and checked runs, and tables.

Every function that measures ends the benchmark if a command fails or a recording is not complete.
"""
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
ROUNDS = int(os.environ.get("ROUNDS", "3"))
SCALE = float(os.environ.get("SCALE", "1"))
RECORDING = Path("recording").absolute()
HEAPTRACK_STEM = Path("heaptrack").absolute()
MIB = 1 << 20


@dataclass(frozen=True)
class Workload:
    name: str
    argv: list[str]
    cwd: str = "."
    env: dict[str, str] = field(default_factory=dict)

    def under(self, *prefix: str | Path) -> "Workload":
        return replace(self, argv=[*map(str, prefix), *self.argv])


@dataclass(frozen=True)
class Run:
    wall: float  # Seconds until the whole command had ended.
    cpu: float  # User and system seconds of all its processes.
    peak_rss: int = 0  # Bytes of the command's first process alone, if it was watched.
    events: int = 0  # In its recording.


def output_of(*argv: str | Path) -> str:
    done = subprocess.run(argv, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(map(str, argv))}: exit status {done.returncode}")
    return done.stdout


def workloads() -> list[Workload]:
    """Those of tinyprof.toml, or the ones that $WORKLOADS names, set up and ready to run."""
    runner = ("tinyprof-run", "--catalog", BENCH.parent / "tinyprof.toml", "--format", "json")
    chosen = os.environ.get("WORKLOADS")
    listed = [json.loads(row)["name"] for row in output_of(*runner, "--list").splitlines()]
    names = chosen.split(",") if chosen else listed
    plans = [json.loads(output_of(*runner, "--workload", name, "--dry-run")) for name in names]
    for plan in plans:
        for step in plan["setup"]:
            subprocess.run(step, cwd=plan["cwd"], check=True)
    return [Workload(plan["workload"], plan["argv"], plan["cwd"], plan["env"]) for plan in plans]


def synthetic(mode: str, count: int, threads: int = 1) -> Workload:
    """workloads/allocate.c, with `count` calls or blocks, times $SCALE."""
    if not Path("allocate").exists():
        output_of("cc", "-O2", "-g", "-pthread", BENCH / "workloads/allocate.c", "-o", "allocate")
    return Workload(mode, ["./allocate", mode, str(round(count * SCALE)), str(threads)])


def high_water_mark(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM:")), 0)


def native(workload: Workload, watch: bool = False) -> Run:
    """Times one run. `watch` also follows its peak RSS, which wait4 would mix up with that of its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_rss = 0
    with open("stderr", "w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(workload.argv, cwd=workload.cwd, env=os.environ | workload.env,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors)
        while watch and process.poll() is None:
            peak_rss = max(peak_rss, high_water_mark(process.pid))
            time.sleep(0.005)
        process.wait()
        wall = time.perf_counter() - start
        if process.returncode != 0:
            errors.seek(0)
            sys.exit(f"{shlex.join(workload.argv)}: exit status {process.returncode}\n{errors.read()}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Run(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak_rss)


def overview() -> dict[str, Any]:
    """The summary of the last recording, which must be complete."""
    summary: dict[str, Any] = json.loads(output_of("tinyprof-analyze", RECORDING, "--format", "jsonl").splitlines()[0])
    if summary["integrity"] != "complete":
        sys.exit(f"the recording is not complete: {summary['reasons']}")
    return summary


def recorded(workload: Workload, *flags: str, watch: bool = False) -> Run:
    """Times `tinyprof-run --preload`, which leaves RECORDING."""
    shutil.rmtree(RECORDING, ignore_errors=True)
    run = native(workload.under("tinyprof-run", "--preload", *flags, "-o", RECORDING, "--"), watch)
    return replace(run, events=overview()["events"])


def analysed(watch: bool = False) -> Run:
    """Times the overview of the last recording."""
    return native(Workload("overview", ["tinyprof-analyze", str(RECORDING)]), watch)


def heaptrack_file() -> Path:
    return next(HEAPTRACK_STEM.parent.glob("heaptrack.*"))


def heaptracked(workload: Workload) -> Run:
    """Times heaptrack, which leaves heaptrack_file()."""
    run = native(workload.under("heaptrack", "-o", HEAPTRACK_STEM))
    output_of("zstd", "--test", "--quiet", heaptrack_file())
    return run


def interleaved(*contenders: Callable[[], Run], rounds: int = ROUNDS) -> list[Run]:
    """Each contender's least wall time and least CPU time, over rounds in which they take turns."""
    turns = [[contender() for contender in contenders] for _ in range(rounds)]
    results = [[turn[index] for turn in turns] for index in range(len(contenders))]
    return [replace(min(runs, key=lambda run: run.wall), cpu=min(run.cpu for run in runs)) for runs in results]


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Markdown, a row at a time as they are measured."""
    def print_row(cells: Sequence[str | float]) -> None:
        texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
        padded = [text.rjust(len(title)) for text, title in zip(texts, heading)]
        print("|", " | ".join([texts[0].ljust(16), *padded[1:]]), "|", flush=True)

    print_row(heading)
    print("|" + "-" * 18 + "|" + "".join("-" * (len(title) + 1) + ":|" for title in heading[1:]))
    for row in rows:
        print_row(row)


def print_target(target: str, figure: float, limit: float) -> None:
    verdict = "not judged at this scale" if SCALE != 1 else "met" if figure <= limit else "MISSED"
    print(f"\n{target}: {figure:.3f}, against a target of at most {limit:g}: {verdict}.")


def pythons() -> list[str]:
    """The interpreters that $PYTHONS lists, with commas, or else the system's."""
    return os.environ.get("PYTHONS", "/usr/bin/python3").split(",")


def version_of(python: str) -> str:
    return output_of(python, "--version").split()[1]
