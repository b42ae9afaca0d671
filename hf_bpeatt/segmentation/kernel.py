"""Loops over NumPy arrays that numba compiles when it is installed and the work is worth it."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

# Loading numba takes about as long as interpreting this many elements.
INTERPRETED_ELEMENTS = 30_000


class Kernel:
    """Decorates a loop whose first argument measures its work. Compiled or not, it gives the same result.

    A loop fills arrays that it is given. Making any itself, or calling NumPy, would triple the time to compile it.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.elements_seen = 0

    def __call__(self, elements: np.ndarray, *arguments: Any) -> Any:
        self.elements_seen += len(elements)
        run = compiled(self.function) if self.elements_seen > INTERPRETED_ELEMENTS else self.function
        return run(elements, *arguments)


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        import numba
    except ImportError:
        return function
    try:
        return numba.njit(function, cache=True, nogil=True)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(function, nogil=True)
