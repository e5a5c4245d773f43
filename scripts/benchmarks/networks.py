"""Front ends against torchaudio's Kaldi features, and encoders' training steps against torch's and torchaudio's."""

from collections.abc import Callable
from functools import partial

import torch
import torchaudio
from common import header, measure, ratio, row
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torchaudio.compliance import kaldi

from asrkit.encoders import BiLSTM, Conformer
from asrkit.frontends import MFCC, LogMel
from asrkit.model import has_fast_bf16


def front_ends() -> None:
    header("Front end, 32 utterances", "asrkit", "torchaudio.compliance.kaldi", "Ratio", "Largest difference")
    pairs = [(LogMel(), partial(kaldi.fbank, num_mel_bins=40)), (MFCC(), partial(kaldi.mfcc, use_energy=True))]
    for frontend, peer in pairs:
        for seconds in (3, 12):
            waves, lengths = (
                0.1 * torch.randn(32, 16000 * seconds),
                torch.linspace(16000 * seconds, 8000 * seconds, 32).long(),
            )
            rows = [32768 * wave[None, :length] for wave, length in zip(waves, lengths)]
            ours, theirs = measure(partial(frontend, waves, lengths)), measure(partial(list_map, peer, rows))
            difference = max((a[: len(b)] - b).abs().max() for a, b in zip(ours.result[0], theirs.result))
            name = f"{type(frontend).__name__}, up to {seconds} s"
            row(name, ours, theirs, ratio(ours, theirs), f"{difference:.0e}")


def list_map(function: Callable[[Tensor], Tensor], rows: list[Tensor]) -> list[Tensor]:
    return list(map(function, rows))


class Packed(nn.LSTM):
    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return pad_packed_sequence(super().forward(pack_padded_sequence(x, lengths, True))[0], True)


def step(encoder: nn.Module, x: Tensor, lengths: Tensor, half: bool) -> Tensor:
    encoder.zero_grad()
    with torch.autocast("cpu", enabled=half):
        y = encoder(x, lengths)[0]
    y.float().square().mean().backward()
    return y.detach()


def encoders() -> None:
    header("Training step", "Batch, frames", "asrkit", "Peer", "Ratio")
    lstms = BiLSTM(40, 192, 3, 0.0, residual=False), Packed(40, 192, 3, bidirectional=True)
    for ours, theirs in zip(*(lstm.parameters() for lstm in lstms)):
        ours.data.copy_(theirs)
    conformers = Conformer(144, 144, 4, 4, 576, 15, 0.1, 1), torchaudio.models.Conformer(144, 4, 576, 4, 15, 0.1)
    for name, pair, dim in (("BiLSTM 3 x 192", lstms, 40), ("Conformer 4 x 144", conformers, 144)):
        for half in sorted({False, has_fast_bf16(torch.device("cpu"))}):
            for batch, frames in ((8, 150), (16, 300)):
                x, lengths = torch.randn(batch, frames, dim), torch.linspace(frames, frames / 2, batch).long()
                ours, theirs = (measure(partial(step, encoder, x, lengths, half), 2) for encoder in pair)
                if pair is lstms and not half:
                    torch.testing.assert_close(ours.result, theirs.result)
                row(f"{name}, {'bf16' if half else 'float32'}", f"{batch}, {frames}", ours, theirs, ratio(ours, theirs))


if __name__ == "__main__":
    torch.manual_seed(0)
    front_ends()
    encoders()
