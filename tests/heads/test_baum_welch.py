import numpy as np
import pytest
import torch
from hmmlearn.hmm import GMMHMM, GaussianHMM

from asrkit.data.batching import pad
from asrkit.graphs.graph import Graph
from asrkit.heads.baum_welch import Accumulators, expect
from asrkit.heads.gaussians import Gaussians

STATES, DIM = 3, 2
RNG = np.random.default_rng(0)
START, MOVES = RNG.dirichlet(np.ones(STATES)), RNG.dirichlet(np.ones(STATES), STATES)
SEQUENCES = [RNG.normal(size=(frames, DIM)) * 2 for frames in (40, 25, 60)]
ARCS = [(a, b, np.log(MOVES[a, b])) for a in range(STATES) for b in range(STATES)]
GRAPH = Graph.of(range(STATES), ARCS, dict(enumerate(np.log(START))), dict.fromkeys(range(STATES), 0.0))


def start(mixtures, states=STATES):
    rng, gaussians = np.random.default_rng(1), Gaussians(DIM, states, mixtures).double()
    gaussians.means[:] = torch.from_numpy(rng.normal(size=gaussians.means.shape))
    gaussians.weights[:] = torch.from_numpy(rng.dirichlet(np.ones(mixtures), states))
    return gaussians


def gathered(gaussians, sequences, weighting="pooled", viterbi=False):
    sums = Accumulators(gaussians, weighting)
    x, lengths = pad([torch.from_numpy(sequence) for sequence in sequences])
    sums.add(expect(gaussians, x, lengths, Graph.stack([GRAPH] * len(x)), viterbi))
    return sums


def iterate(gaussians, sequences=SEQUENCES, floor=1e-9, **options):
    sums = gathered(gaussians, sequences, **options)
    gaussians.update(torch.from_numpy(sums.moments), torch.from_numpy(sums.frames), torch.tensor(floor), 1e-6)
    return sums.log_likelihood


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("mixtures", [1, 3])
def test_an_iteration_is_hmmlearns(mixtures):
    ours = start(mixtures)
    if mixtures == 1:
        peer = GaussianHMM(STATES, n_iter=1, init_params="", params="mc", covars_prior=0)
    else:
        peer = GMMHMM(STATES, mixtures, n_iter=1, init_params="", params="mcw")
    peer.startprob_, peer.transmat_, peer.weights_ = START, MOVES, ours.weights.numpy().copy()
    peer.means_, peer.covars_ = (x.squeeze(1).numpy().copy() for x in (ours.means, ours.variances))
    peer.fit(np.concatenate(SEQUENCES), list(map(len, SEQUENCES)))
    assert iterate(ours) == pytest.approx(peer.monitor_.history[0])
    np.testing.assert_allclose(ours.means.squeeze(1), peer.means_, atol=1e-5)
    np.testing.assert_allclose(ours.weights, peer.weights_, atol=1e-5)
    if mixtures == 1:
        np.testing.assert_allclose(ours.variances[:, 0], peer.covars_.diagonal(0, 1, 2), atol=1e-5)


@pytest.mark.parametrize("viterbi", [False, True])
def test_the_likelihood_never_falls(viterbi):
    gaussians = start(2)
    assert (np.diff([iterate(gaussians, floor=0.01, viterbi=viterbi) for _ in range(15)]) > -1e-6).all()


def test_the_three_weightings_follow_their_formulas():
    own = [gathered(start(1), [sequence]) for sequence in SEQUENCES]
    firsts, counts = np.stack([s.moments[:, 0, DIM:-1] for s in own]), np.stack([s.frames for s in own])[..., None]
    inverse = np.exp(-np.array([s.log_likelihood for s in own]) + min(s.log_likelihood for s in own))[:, None, None]
    for weighting, factors in {"pooled": 1, "mean": 1 / counts, "inverse_likelihood": inverse}.items():
        iterate(gaussians := start(1), weighting=weighting)
        np.testing.assert_allclose(gaussians.means[:, 0], (factors * firsts).sum(0) / (factors * counts).sum(0))


@pytest.mark.parametrize("weighting", ["pooled", "mean", "inverse_likelihood"])
def test_merged_sums_are_those_of_one_process(weighting):
    whole, first, second = (gathered(start(2), part, weighting) for part in (SEQUENCES, SEQUENCES[:1], SEQUENCES[1:]))
    np.testing.assert_allclose(first.merge(second).moments, whole.moments)


def test_identical_frames_and_an_unseen_state_do_no_harm():
    gaussians = start(4, STATES + 1)
    unseen = gaussians.means[-1].clone()
    for _ in range(6):
        assert np.isfinite(iterate(gaussians, [np.ones((50, DIM))], 0.01)) and gaussians.variances.min() >= 0.0099
    assert torch.equal(gaussians.means[-1], unseen)
