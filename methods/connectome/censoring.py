"""Which volumes of a run are censored for motion, and when the whole run is set aside."""

import numpy as np
from numpy.typing import NDArray

from evensite.methods.errors import ExcludedError
from evensite.methods.imaging.motion import Doubles, framewise_displacement, largest_displacement


def censored_volumes(motion: Doubles, fd_threshold: float | None) -> NDArray[np.bool_]:
    """The volumes whose FD exceeds the threshold in mm. The first has no FD, and is kept."""
    if fd_threshold is None:
        return np.zeros(len(motion), bool)
    return framewise_displacement(motion) > fd_threshold


def require_duration(volumes: int, repetition_time: float, least_seconds: float) -> None:
    """Exclude a run whose usable `volumes` are too short a time for a connectome."""
    seconds = max(volumes, 0) * repetition_time
    if volumes < 2 or round(seconds, 3) < least_seconds:
        raise ExcludedError(
            f"Only {seconds:g} s are usable, under the least of {least_seconds:g} s (--min-time)."
        )


def require_stillness(motion: Doubles, limit_mm: float) -> None:
    """Exclude a run in which the head strays too far from its place in the reference volume."""
    furthest = largest_displacement(motion).max()
    if furthest > limit_mm:
        raise ExcludedError(
            f"The head moved {furthest:.1f} mm from the reference volume, over the limit of "
            f"{limit_mm:g} mm (--max-displacement)."
        )
