"""Checks the Triton kernels on this machine's GPU, times them against torch and torchaudio, and prints the tables."""

import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from common import Cost, header, ratio, row
from ctc import errors, one_by_one, problem, step
from torch import Tensor

import asrkit
from asrkit.kernels import cuda

TOKENS = [f"t{index}" for index in range(40)]


def measure(function: Callable[[], Any]) -> Cost:
    for _ in range(cuda.CHECKED_CALLS + 1):
        function()
    torch.cuda.reset_peak_memory_stats()
    before, times = torch.cuda.memory_allocated(), list[float]()
    while len(times) < 3 or sum(times) < 0.3:
        result = None
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return Cost(statistics.median(times), (torch.cuda.max_memory_allocated() - before) / 2**20, result)


def losses() -> None:
    header("Batch, frames, tokens", "asrkit.ctc_loss", "torch", "Ratio", "Errors: asrkit", "Errors: torch")
    ratios = []
    sizes = [(b, t, v) for b in (32, 256) for t in (300, 1000, 3000) for v in (40, 500, 5000)]
    for batch, frames, size in sizes:
        if 4 * batch * frames * (6 * size + 2 * frames) > torch.cuda.mem_get_info()[1] / 2:
            row(f"{batch}, {frames}, {size}", "too large for this GPU", "", "", "", "")
            continue
        scores, targets, lengths, counts = problem(batch, frames, size, 4, "cuda")
        # cuDNN takes only whole rows, and labels in one row of 32-bit integers on the host.
        lengths = torch.full_like(lengths, frames)
        flat = torch.cat([labels[:count] for labels, count in zip(targets.cpu(), counts)]).int()
        inputs = scores, targets, lengths, counts
        ours, native = (measure(partial(step, f, *inputs)) for f in (asrkit.ctc_loss, F.ctc_loss))
        few = [
            errors((c.result[0][:2], c.result[1][:, :2]), scores[:, :2], *(x[:2] for x in inputs[1:]))
            for c in (ours, native)
        ]
        ours, native = (cost._replace(result=None) for cost in (ours, native))
        cudnn = measure(partial(step, F.ctc_loss, scores, flat, lengths.int(), counts.int()))._replace(result=None)
        ratios.append(min(native, cudnn).seconds / ours.seconds)
        row(f"{batch}, {frames}, {size}", ours, min(native, cudnn), f"{ratios[-1]:.1f}x", *few)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


def speech_like() -> tuple[Tensor, Tensor]:
    """64 rows of 500 frames, in which a random token or, twice as often, the blank stands out."""
    torch.manual_seed(0)
    path = torch.randint(1, len(TOKENS), (64, 500)) * (torch.rand(64, 500) < 1 / 3)
    logits = 1.5 * torch.randn(64, 500, len(TOKENS)) + 9 * F.one_hot(path, len(TOKENS))
    return logits.log_softmax(-1).cuda(), torch.full((64,), 500, dtype=torch.int32, device="cuda")


def peer_search() -> None:
    from torchaudio.models.decoder import cuda_ctc_decoder

    print(*measure(partial(cuda_ctc_decoder(TOKENS, 1, 16), *speech_like()))[:2])


def searches() -> None:
    header("Job", "asrkit", "torchaudio", "Ratio", "Rows equal to the CPU's")
    scores, *rest = problem(64, 1000, 40, 0, "cuda")
    inputs = scores.transpose(0, 1).contiguous(), *rest
    ours, theirs = measure(partial(asrkit.forced_align, *inputs)), measure(partial(one_by_one, *inputs, 1))
    same = (ours.result[0].cpu() == asrkit.forced_align(*(x.cpu() for x in inputs))[0]).all(1).sum()
    row("forced_align, 64 x 1,000", ours, theirs, ratio(ours, theirs), f"{same} of 64")
    search, (scores, lengths) = asrkit.BeamSearch(TOKENS, 16, nbest=1), speech_like()
    ours = measure(partial(search, scores, lengths))
    same = sum(a.text == b.text for (a,), (b,) in zip(ours.result, search(scores.cpu(), lengths)))
    done = subprocess.run([sys.executable, __file__, "--peer"], capture_output=True, text=True, timeout=90)
    peer = None if done.returncode else Cost(*map(float, done.stdout.split()[-2:]))
    row("Beam 16, 64 x 500", ours, peer or "crashed", ratio(ours, peer) if peer else "", f"{same} of 64")


def training() -> None:
    """The share of time in which a kernel runs, as nvidia-smi reports it, over the epochs after the first."""
    with tempfile.TemporaryDirectory() as folder:
        data = "data.speakers=400", "data.epochs=6", "data.batch_seconds=600", f"data.root={folder}/data"
        sizes = "encoder.hidden_dim=256", "encoder.ffn_dim=1024", "encoder.num_layers=12"
        line = [sys.executable, "-m", "asrkit", "train", "experiment=ctc_conformer", "stages=[ctc]", *data, *sizes]
        query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "-i0", "-lms", "100"]
        with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as watcher:
            readings: list[tuple[float, int]] = []
            threading.Thread(target=lambda: [readings.append((time.time(), int(x))) for x in watcher.stdout]).start()
            with subprocess.Popen([*line, f"run_dir={folder}/run"], stderr=subprocess.PIPE, text=True) as job:
                messages = [(time.time(), text) for text in job.stderr]
            watcher.terminate()
    if job.returncode or any("takes over" in text for _, text in messages):
        sys.exit("".join(text for _, text in messages))
    ends = [when for when, text in messages if text.startswith("ctc epoch")]
    minutes = next(float(text.split()[3]) for _, text in messages if text.startswith("train:"))
    busy = statistics.mean(value for when, value in readings if ends[0] < when < ends[-1])
    header("Training on synthetic speech", "GPU busy", "Hours of audio a minute")
    row("Conformer 12 x 256", f"{busy:.0f}%", f"{minutes * (len(ends) - 1) / (ends[-1] - ends[0]):.1f}")


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device.")
    tests = Path(__file__).parents[2] / "tests" / "kernels"
    subprocess.run([sys.executable, "-m", "pytest", "-q", tests, "-k", "triton and not compile"], check=True)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    torch.manual_seed(0)
    losses()
    searches()
    if cuda.rejected:
        sys.exit(f"These ran on the CPU, so their times mean nothing: {', '.join(cuda.rejected)}")
    torch.cuda.empty_cache()
    training()


if __name__ == "__main__":
    peer_search() if "--peer" in sys.argv else main()
