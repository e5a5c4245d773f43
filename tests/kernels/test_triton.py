"""The GPU kernels against the CPU's: on a CUDA device if there is one, and otherwise in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import random_graph

import asrkit
from asrkit.graphs.ctc import ctc_chain
from asrkit.graphs.graph import Graph
from asrkit.graphs.sweeps import best_path, posteriors
from asrkit.kernels import cuda

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def _on_triton(monkeypatch):
    """float32 goes to Triton without the guard, which would hide a fault. float64 is the CPU's reference."""
    monkeypatch.setattr(cuda, "DEVICES", {DEVICE})
    monkeypatch.setattr(cuda, "rejected", set())
    monkeypatch.setattr(cuda, "passed", cuda.passed.__class__())
    monkeypatch.setattr(cuda, "real_guard", cuda.guarded, raising=False)
    monkeypatch.setattr(cuda, "guarded", lambda name, form, run, agrees: run())


@pytest.fixture(params=["registers", "memory"])
def _either_way(request, monkeypatch):
    if request.param == "memory":
        monkeypatch.setattr("asrkit.kernels.cuda.sweep.MOST_RESIDENT", 0)
        monkeypatch.setattr("asrkit.kernels.cuda.sweep.BLOCK", 32)


def compare(make, scores, lengths):
    scores[torch.arange(scores.shape[1]) >= lengths[:, None]] = torch.nan
    for function in (posteriors, best_path):
        got = function(make(DEVICE), scores.to(DEVICE), lengths.to(DEVICE))
        for a, b in zip(got, function(make("cpu"), scores.double(), lengths)):
            torch.testing.assert_close(a.cpu().to(b.dtype), b, rtol=2e-5, atol=2e-5, equal_nan=True)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("longest", [15, 16])
def test_triton_chains_on_ragged_empty_repeated_and_impossible_targets(longest):
    targets = torch.randint(1, 30, (7, longest))
    targets[2:4, :3] = 5
    lengths, counts = torch.tensor([22, 5, 5, 4, 0, 0, 3]), torch.tensor([longest, 0, 3, 3, 0, 1, 1])
    scores = (4 * torch.randn(7, 22, 30)).log_softmax(-1)
    scores[0, 3, 0], scores[6, 1] = -torch.inf, torch.nan
    compare(lambda device: ctc_chain(targets.to(device), counts.to(device)), scores, lengths)


def test_triton_chains_wider_than_every_block():
    frames = 3000 if DEVICE == "cuda" else 140
    targets, counts = (torch.arange(frames * 19 // 20) % 7 + 1)[None], torch.tensor([frames * 19 // 20])
    scores = torch.randn(1, frames, 8) + 14 * torch.eye(1, 8)
    compare(
        lambda device: ctc_chain(targets.to(device), counts.to(device)), scores.log_softmax(-1), torch.tensor([frames])
    )


@pytest.mark.usefixtures("_either_way")
def test_triton_graphs():
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, states, 40, density) for states, density in ((33, 0.1), (5, 0.6), (4, 0), (3, 1))]
    compare(Graph.stack(graphs).to, 30 * torch.randn(4, 7, 40), torch.tensor([7, 4, 3, 0]))


def test_triton_gradient_repeats_and_is_no_further_from_float64_than_torchs():
    logits, labels = torch.randn(30, 2, 12).to(DEVICE), torch.randint(1, 12, (2, 9), device=DEVICE)

    def gradient(function, x, normalise=lambda x: x.log_softmax(-1)):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(function(normalise(x), labels, [30, 21], [9, 4], reduction="sum"), x)[0].double()

    ours, true = gradient(asrkit.ctc_loss, logits), gradient(F.ctc_loss, logits.double())
    assert torch.equal(ours, gradient(asrkit.ctc_loss, logits))
    assert (ours - true).norm() <= (gradient(F.ctc_loss, logits) - true).norm()
    for half in (logits.bfloat16(), logits.half()):  # Only the last rounding is in half precision.
        got, exact = (gradient(asrkit.ctc_loss, x, torch.clone) for x in (half, half.double()))
        torch.testing.assert_close(got, exact, rtol=torch.finfo(half.dtype).eps, atol=1e-6)


@pytest.mark.parametrize("beam, size", [(1, 5), (5, 3), (16, 30)])
def test_triton_beam_search_gives_the_cpus_lists(beam, size):
    scores, lengths = (2 * torch.randn(3, 14, size)).log_softmax(-1), torch.tensor([14, 6, 0])
    search = asrkit.BeamSearch([f"t{index}" for index in range(size)], beam)
    found = search._on_device(scores.to(DEVICE), lengths.tolist())
    for got, expected in zip(found, search(scores.double(), lengths), strict=True):
        assert [h.tokens for h in got] == [h.tokens for h in expected]
        assert [h.score for h in got] == pytest.approx([h.score for h in expected], abs=1e-3)
    with pytest.raises(ValueError, match="NaN"):
        search(scores.index_fill(2, torch.tensor([2]), torch.nan).to(DEVICE))


@pytest.mark.parametrize("fault", ["none", "wrong", "broken", "absent"])
def test_triton_faults_fall_back_to_the_cpu(monkeypatch, caplog, fault):
    from asrkit.kernels.cuda import sweep

    scores, targets, real = torch.randn(1, 6, 4).log_softmax(-1), torch.tensor([[1, 2]]), sweep.sweep
    stand_ins = {"wrong": lambda arcs, x, *rest: real(arcs, x.flip(1), *rest), "broken": lambda *_: 1 / 0}
    monkeypatch.setattr(sweep, "sweep", stand_ins.get(fault, real))
    monkeypatch.setattr(cuda, "guarded", cuda.real_guard)
    monkeypatch.setattr(cuda, "_has_triton", lambda: fault != "absent")
    for _ in range(2):
        loss = asrkit.ctc_loss(scores.transpose(0, 1).to(DEVICE), targets, [6], [2])
        assert loss.item() == pytest.approx(F.ctc_loss(scores.transpose(0, 1), targets, [6], [2]).item(), 1e-5)
        assert torch.equal(
            asrkit.forced_align(scores.to(DEVICE), targets)[0].cpu(), asrkit.forced_align(scores.double(), targets)[0]
        )
        assert (
            asrkit.BeamSearch("_abc")(scores.to(DEVICE))[0][0].text
            == asrkit.BeamSearch("_abc")(scores.double())[0][0].text
        )
    assert caplog.text.count("the CPU's takes over") == 2 * (fault in stand_ins)
    assert fault != "none" or len(cuda.passed) == 3


def test_triton_kernels_compile_for_sm_80_and_sm_90():
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_ahead.py")
    jobs = [subprocess.Popen([sys.executable, script, chip], env=environment) for chip in ("80", "90")]
    assert [job.wait() for job in jobs] == [0, 0]
