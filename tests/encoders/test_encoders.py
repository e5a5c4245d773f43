import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from asrkit.encoders import BiLSTM, Conformer, Projection
from asrkit.encoders.layers import Dropout

ENCODERS = [
    lambda: BiLSTM(10, 8, 2, 0.0),
    lambda: BiLSTM(10, 8, 2, 0.0, subsampling=3, channels=4),
    lambda: Conformer(10, 16, 2, dropout=0.0),
    lambda: Conformer(10, 16, 2, dropout=0.0, subsampling=2, channels=4, context=3),
    lambda: Projection(10, 6, 2),
]
LENGTHS = torch.tensor([31, 14, 1])


def padded(filling):
    x = torch.randn(3, 31, 10, generator=torch.Generator().manual_seed(1))
    return x.masked_fill((torch.arange(31) >= LENGTHS[:, None])[..., None], filling)


@pytest.mark.parametrize("make", ENCODERS)
def test_an_utterance_does_not_depend_on_its_batch(make):
    encoder, x = make().eval(), padded(torch.nan)
    together, counts = encoder(x, LENGTHS)
    for b, length in enumerate(LENGTHS.tolist()):
        alone, count = encoder(x[b : b + 1, :length], LENGTHS[b : b + 1])
        assert count == counts[b] == -(-length // encoder.subsampling)
        torch.testing.assert_close(together[b, :count], alone[0], atol=1e-5, rtol=0)


@pytest.mark.parametrize("make", ENCODERS[:4])
def test_padding_never_enters_a_gradient(make):
    encoder = make()
    gradients = [
        torch.autograd.grad(encoder(padded(filling), LENGTHS)[0].sin().sum(), list(encoder.parameters()))
        for filling in (0, torch.nan)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.usefixtures("threads")
def test_the_plain_bilstm_is_a_packed_lstm():
    ours, theirs = BiLSTM(10, 8, 2, 0.0, residual=False), torch.nn.LSTM(10, 8, 2, bidirectional=True)
    for mine, peer in zip(ours.parameters(), theirs.parameters(), strict=True):
        mine.data.copy_(peer)
    expected = pad_packed_sequence(theirs(pack_padded_sequence(padded(0), LENGTHS, True))[0], True)[0]
    got = ours(padded(0), LENGTHS)[0]
    torch.testing.assert_close(got, expected)
    gradients = (torch.autograd.grad(y.sin().sum(), list(m.parameters())) for y, m in ((got, ours), (expected, theirs)))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    kept = Dropout(0.3)(torch.ones(200_001))
    assert (kept == 0).float().mean().item() == pytest.approx(0.3, abs=0.005)
    assert kept.mean().item() == pytest.approx(1, abs=0.01)
