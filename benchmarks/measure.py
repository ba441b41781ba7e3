"""Runs one command as a whole process, and measures it with all that it starts."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

# RSS is read, not PSS: reading PSS walks a process's page tables, which slows what is being timed.
SAMPLE_S = 0.02
# Finding children reads the whole process table, so it is done less often.
_SAMPLES_PER_SEARCH = 5


class BenchmarkError(Exception):
    """One comparison cannot be made. The others go on."""


class ToolMissingError(BenchmarkError):
    """A program that one comparison needs is not installed."""


@dataclass(frozen=True)
class Measurement:
    wall_s: float
    cpu_s: float
    peak_gb: float
    stdout: str


class _Watcher(threading.Thread):
    def __init__(self, pid: int, timeout_s: float) -> None:
        super().__init__(daemon=True)
        self._root, self._deadline = psutil.Process(pid), time.monotonic() + timeout_s
        self.finished = threading.Event()
        self.is_overdue = False
        self.peak_bytes = 0
        self.cpu_s_by_pid: dict[int, float] = {}

    def run(self) -> None:
        tree = [self._root]
        for sample in count():
            if sample % _SAMPLES_PER_SEARCH == 0:
                tree = self._tree()
            self.peak_bytes = max(self.peak_bytes, sum(map(self._sample, tree)))
            if self.finished.wait(SAMPLE_S):
                return
            if time.monotonic() > self._deadline:
                self.is_overdue = True
                self.kill_tree()

    def kill_tree(self) -> None:
        for process in self._tree():
            with suppress(psutil.Error):
                process.kill()

    def _tree(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return [self._root, *self._root.children(recursive=True)]
        return []

    def _sample(self, process: psutil.Process) -> int:
        with suppress(psutil.Error):
            times = process.cpu_times()
            self.cpu_s_by_pid[process.pid] = times.user + times.system
            return int(process.memory_info().rss)
        return 0


def measure(command: Sequence[str | Path], environment: Mapping[str, str], cwd: Path, timeout_s: float) -> Measurement:
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment, cwd=cwd
        )
        watcher = _Watcher(process.pid, timeout_s)
        watcher.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - started
        except BaseException:
            watcher.kill_tree()
            raise
        finally:
            watcher.finished.set()
            watcher.join()
        process.returncode = os.waitstatus_to_exitcode(status)
        if watcher.is_overdue:
            raise BenchmarkError(f"still running after {timeout_s:g} s")
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            last_words = stderr.read().strip().rpartition("\n")[2]
            raise BenchmarkError(f"exit code {process.returncode}: {last_words}")
        # The kernel's count is exact, but leaves out children that nobody waited for.
        cpu_s = max(usage.ru_utime + usage.ru_stime, sum(watcher.cpu_s_by_pid.values()))
        return Measurement(wall_s, cpu_s, watcher.peak_bytes / 1e9, stdout.read())
