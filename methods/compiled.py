"""The one way a function becomes a Numba kernel."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast, overload

from filelock import FileLock
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

# One target for every x86 processor with AVX2: a cluster's nodes then share compiled kernels and
# round alike. A program that loaded Numba first has made its own choice.
if "numba" not in sys.modules and __cpu_features__.get("X86_V3"):
    os.environ.setdefault("NUMBA_CPU_NAME", "x86-64-v3")
    os.environ.setdefault("NUMBA_CPU_FEATURES", "")

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import caching, types
from numba.core.extending import intrinsic

# The rest is offered here because Numba must not be imported before its target is chosen.
__all__ = ["intrinsic", "ir", "kernel", "types"]

Function = TypeVar("Function", bound=Callable[..., object])


class _ReadOnly(caching.InTreeCacheLocator):
    """Numba takes a folder only if it can write there, and fails if it finds none."""

    def ensure_cache_path(self) -> None:
        pass


class _Precompiled(_ReadOnly):
    def ensure_cache_path(self) -> None:
        if not any(Path(self.get_cache_path()).glob("*.nbi")):  # type: ignore[no-untyped-call]
            raise FileNotFoundError


class _Locations(caching.CompileResultCacheImpl):
    _locator_classes = [  # noqa: RUF012
        caching.UserProvidedCacheLocator,
        caching.InTreeCacheLocator,
        _Precompiled,
        caching.UserWideCacheLocator,
        _ReadOnly,
    ]


class _Cache(caching.FunctionCache):
    _impl_class = _Locations

    def save_overload(self, sig: Any, data: Any) -> None:
        # Unlocked, two processes can file different signatures under one number.
        with suppress(OSError), FileLock(Path(self.cache_path) / "kernels.lock"):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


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

    def decorate(plain: Function) -> Function:
        njit: Any = numba.njit
        compiled = njit(**{"nogil": True, "error_model": "numpy", **options})(plain)
        compiled._cache = _Cache(plain)  # type: ignore[no-untyped-call]
        return cast("Function", compiled)

    return decorate if function is None else decorate(function)
