import numpy as np
import torch

from asrkit.adaptation import fmllr
from asrkit.graphs.graph import Graph
from asrkit.graphs.hmm import monophones
from asrkit.heads.baum_welch import expect
from asrkit.heads.gaussians import Gaussians


def test_a_known_distortion_is_undone_unless_frames_are_few():
    gaussians = Gaussians(3, 10, 1)
    gaussians.means.normal_(0, 4)
    states = torch.arange(2, 10).repeat_interleave(1500)
    clean = (gaussians.means[states, 0] + torch.randn(len(states), 3)).expand(2, -1, -1)
    heard = clean @ (torch.eye(3) + 0.1 * torch.randn(3, 3)) + 0.5
    arcs = [(s, s + step, 0.0) for s in range(8) for step in range(1 + (s < 7))]
    graph = Graph.stack([Graph.of(np.arange(2, 10), arcs, {0: 0}, {7: 0})] * 2)
    statistics = fmllr.Statistics(2, gaussians, monophones(10, 1))
    statistics.add(expect(gaussians, heard, torch.tensor([len(states), 100]), graph), heard, [0, 1])
    transforms, enough = statistics.solve()
    assert enough.tolist() == [True, False] and torch.equal(transforms[1], torch.eye(3, 4))
    assert (fmllr.transformed(heard, transforms) - clean)[0].abs().mean() < 0.15 * (heard - clean).abs().mean()
