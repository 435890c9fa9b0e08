"""Run commands in turn, and report their medians."""

from __future__ import annotations

import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    command: str
    # Run before each timing, and not timed.
    prepare: str = ""
    slow: bool = False
    exit_codes: tuple[int, ...] = (0,)


class Bench(NamedTuple):
    work: Path
    runs: int
    slow_runs: int

    def shell(self, script: str, *wrapper: str, exit_codes: tuple[int, ...] = (0,)) -> None:
        done = subprocess.run(
            [*wrapper, "bash", "-ec", script],
            cwd=self.work,
            env={**os.environ, "XPUSDK_STORE": str(self.work / "store")},
            capture_output=True,
            text=True,
        )
        if done.returncode not in exit_codes:
            raise SystemExit(f"{script}\nfailed:\n{done.stderr[-2000:]}")

    def table(self, title: str, *cases: Case) -> dict[str, float]:
        """Ratios are to the first case."""
        samples: dict[str, list[tuple[float, int]]] = {case.name: [] for case in cases}
        for turn in range(max(self.runs, self.slow_runs)):
            for case in cases:
                if turn < (self.slow_runs if case.slow else self.runs):
                    samples[case.name].append(self._sample(case))
        medians = {
            name: statistics.median(seconds for seconds, _ in taken)
            for name, taken in samples.items()
            if taken
        }
        print(f"\n| {title} | Median s | Range s | Ratio | Peak MB |\n|---|--:|--:|--:|--:|")
        for name, median in medians.items():
            times, peaks = zip(*samples[name], strict=True)
            spread, ratio = f"{min(times):.2f}-{max(times):.2f}", median / medians[cases[0].name]
            print(f"| {name} | {median:.2f} | {spread} | {ratio:.1f} | {max(peaks)} |", flush=True)
        return medians

    def peak_scratch(self, script: str) -> int:
        """The most bytes that the store's scratch space held, sampled five times a second."""
        peak = 0
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.shell, script)
            while wait([running], 0.2).not_done:
                with suppress(FileNotFoundError):
                    peak = max(
                        peak, sum(f.stat().st_size for f in self.work.glob("store/tmp/*/*/*"))
                    )
        running.result()
        return peak

    def _sample(self, case: Case) -> tuple[float, int]:
        # Without sync, a command would pay for writing back the one before it.
        self.shell(f"{case.prepare}\nsync")
        report = self.work / "peak"
        start = time.perf_counter()
        self.shell(case.command, "time", "-qf", "%M", "-o", str(report), exit_codes=case.exit_codes)
        return time.perf_counter() - start, round(int(report.read_text()) * 1024 / 1e6)
