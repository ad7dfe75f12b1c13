"""Timing, peak memory and tables, shared by the benchmarks."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def race(
    rivals: Mapping[str, Callable[[Any], object]], inputs: Sequence[Any], rounds: int = 3
) -> dict[str, float]:
    """Mean milliseconds per input for each rival: the median of its rounds.

    Rivals take turns, so that a change in the machine's speed falls on all of them.
    """
    times_ms: dict[str, list[float]] = {name: [] for name in rivals}
    for call in rivals.values():
        call(inputs[0])
    for _ in range(rounds):
        for name, call in rivals.items():
            start = time.perf_counter()
            for item in inputs:
                call(item)
            times_ms[name].append((time.perf_counter() - start) * 1000 / len(inputs))
    return {name: statistics.median(values) for name, values in times_ms.items()}


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float
    stdout: str


def cost_of(*command: object, quiet: bool = False, **options: Any) -> Cost:
    """Runs a command under GNU time. A child of this process would inherit its peak memory.

    `quiet` keeps the command's messages back, unless it fails.
    """
    options |= {"stderr": subprocess.PIPE} if quiet else {}
    with tempfile.NamedTemporaryFile() as report:
        timed = ["/usr/bin/time", "-o", report.name, "-f", "%U %S %M", *map(str, command)]
        start = time.perf_counter()
        result = subprocess.run(timed, stdout=subprocess.PIPE, text=True, check=False, **options)
        wall_s = time.perf_counter() - start
        if result.returncode:
            raise RuntimeError(f"{command} failed: {result.stderr or result.returncode}")
        user_s, system_s, peak_kb = map(float, Path(report.name).read_text().split())
    return Cost(wall_s, user_s + system_s, peak_kb / 1024, result.stdout)


def cost_of_edgekit(*arguments: object, **options: Any) -> Cost:
    """The whole command, start-up included."""
    return cost_of(sys.executable, "-m", "edgekit", *arguments, **options)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
