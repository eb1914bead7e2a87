"""The cores and memory of this job or container, which may be a small part of the host's."""

import os
from pathlib import Path

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)
_CGROUPS = Path("/sys/fs/cgroup")


def limit_threads(count: int) -> None:
    """Set each numerical library's threads, whether it is loaded already or later."""
    from threadpoolctl import threadpool_limits

    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(count)))
    threadpool_limits(count)


def cores() -> int:
    import joblib  # heeds the affinity mask and a container's quota

    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return int(min(joblib.cpu_count(), int(granted or joblib.cpu_count())))


def memory_gb() -> float:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
        limits.append(megabytes * 2**20)
    if megabytes := int(os.environ.get("SLURM_MEM_PER_CPU", 0)):
        limits.append(megabytes * 2**20 * cores())
    for path in (_CGROUPS / "memory.max", _CGROUPS / "memory" / "memory.limit_in_bytes"):
        if path.exists() and (text := path.read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limits) / 2**30
