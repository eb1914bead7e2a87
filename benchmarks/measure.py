"""What every benchmark shares: measuring a command or a call, and printing it beside its peer."""

import os
import subprocess
import tempfile
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

DATA = Path(os.environ.get("EVENSITE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
MRIQC = os.environ.get("EVENSITE_MRIQC")  # where peers/mriqc/setup.sh, beside DATA, installed it
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    peak_mb: float


def command(argv, status=0):
    """The cost of a command with its children. The peak is that of its largest process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [str(word) for word in argv], stdout=log, stderr=log, env=os.environ | ONE_THREAD
        )
        _, code, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(code)
        if process.returncode != status:
            log.seek(0)
            raise RuntimeError(f"{argv} gave {process.returncode}:\n{log.read().decode()[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1e3)


def call(function, memory=True):
    """The cost of a call on one thread. With `memory`, a second call finds what it allocates."""
    with threadpool_limits(1):
        cpu, wall = time.process_time(), time.perf_counter()
        function()
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        if not memory:
            return Cost(cpu, wall, float("nan"))
        tracemalloc.start()
        function()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return Cost(cpu, wall, peak / 1e6)


def report(name, ours, peer=None, peer_name=""):
    line = f"{name:<62} {ours.cpu:8.2f} CPU-s {ours.wall:8.2f} s {ours.peak_mb:7.0f} MB"
    if peer:
        line += f"   {peer_name}: {peer.cpu:.2f} CPU-s, ratio {peer.cpu / ours.cpu:.1f}"
    print(line.replace("nan MB", "n/a MB"), flush=True)
