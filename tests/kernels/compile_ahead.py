"""Compiles each Triton kernel for the chip that is named, with the arguments that its launcher really passes."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from asrkit.graphs.ctc import ctc_chain
from asrkit.graphs.graph import Graph
from asrkit.kernels.cuda import beam, sweep

POINTERS = {torch.float32: "*fp32", torch.float64: "*fp64", torch.int32: "*i32", torch.int64: "*i64"}
SHARED_BYTES = 99 * 1024  # The least that any chip since sm_80 allows a block.
compiled = set()


class Compiling:
    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *arguments, num_warps=4, **named):
        values = dict(zip(self.kernel.arg_names, arguments)) | named
        constants = {p.name: values[p.name] for p in self.kernel.params if p.is_constexpr}
        kinds = {
            name: POINTERS[x.dtype] if torch.is_tensor(x) else "fp32" if isinstance(x, float) else "i32"
            for name, x in values.items()
        }
        signature = {name: "constexpr" if name in constants else kinds[name] for name in self.kernel.arg_names}
        target = GPUTarget("cuda", int(sys.argv[1]), 32)
        binary = triton.compile(ASTSource(self.kernel, signature, constants), target, {"num_warps": num_warps})
        assert binary.asm["cubin"] and binary.metadata.shared <= SHARED_BYTES, (constants, binary.metadata.shared)
        compiled.add(self.kernel.__name__)


kernels = [(module, name) for module in (sweep, beam) for name in vars(module) if name.endswith("_kernel")]
for module, name in kernels:
    setattr(module, name, Compiling(getattr(module, name)))

layouts = [ctc_chain(torch.ones(1, size, dtype=torch.long), torch.tensor([size])) for size in (60, 1000, 5000)]
layouts += [Graph.of([0] * size, [(s, 0, 0.0) for s in range(6)], {0: 0}, {0: 0}) for size in (200, 5000)]
for layout in layouts:
    for summed in (True, False):
        sweep.sweep(sweep.Arcs(*layout.device_arrays()), torch.zeros(1, 2, 40), torch.tensor([2]), summed, True)
for width in (4, 16, beam.WIDEST):
    beam.beam_search(torch.zeros(1, 2, 40), torch.tensor([2]), width, 1e-9)
assert compiled == {name for _, name in kernels}
