"""How CPU kernels are compiled. Numba's cache does not notice an edit to a helper in another file."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import event


class _Notice(event.Listener):
    """Numba sends this event only when its cache does not have the kernel."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("asrkit."):
            self.given = True
            logging.getLogger(__name__).info("Compiling the kernels that this job needs. That is done only once.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Notice())

# Numba's own `parallel=True` kills forked loader workers and cannot be entered by two threads, so kernels are serial
# and release the interpreter lock. Only fused multiply-add is taken from fast-math: infinities must keep their meaning.
_jit = partial(numba.njit, error_model="numpy", fastmath={"contract"})
kernel: Callable[[Any], Any] = _jit(cache=True, nogil=True)
summing: Callable[[Any], Any] = _jit(cache=True, nogil=True, fastmath={"contract", "reassoc"})  # For dot products.
# The other three are called from kernels only. The last two may not allocate or return arrays. In exchange they count
# no references, which would cost an atomic operation for each array argument and slice.
_inner = partial(_jit, no_cpython_wrapper=True, no_cfunc_wrapper=True)
allocating: Callable[[Any], Any] = _inner(_nrt=True)
helper: Callable[[Any], Any] = _inner(_nrt=False)
inline: Callable[[Any], Any] = _inner(_nrt=False, forceinline=True)
