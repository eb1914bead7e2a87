"""The one way a function becomes a Numba kernel."""

from collections.abc import Callable
from typing import TypeVar, cast, overload

import numba

Function = TypeVar("Function", bound=Callable[..., object])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: object) -> Callable[[Function], Function]: ...
def kernel(
    function: Function | None = None, /, **options: object
) -> Function | Callable[[Function], Function]:
    """Compile on first use and cache on disk. `options` go to `numba.njit`.

    Kernels release the GIL and divide as NumPy does, giving inf or NaN and no exception.
    """
    njit = cast("Callable[..., Callable[[Function], Function]]", numba.njit)
    decorate = njit(**{"cache": True, "nogil": True, "error_model": "numpy", **options})
    return decorate if function is None else decorate(function)
