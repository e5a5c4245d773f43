from itertools import pairwise, product

import numpy as np
import pytest
import torch
from helpers import random_graph

from asrkit.graphs import hmm
from asrkit.graphs.graph import Graph
from asrkit.graphs.sweeps import best_path, posteriors, total_score
from asrkit.graphs.tying import tie_states
from asrkit.text.language import Language
from asrkit.text.lexicon import Lexicon
from asrkit.text.tokenizers import Tokenizer


def every_path(graph, scores):
    arcs = dict(zip(zip(graph.sources[0].tolist(), graph.targets[0].tolist()), graph.weights[0].tolist()))
    outputs, initial, final, rows = (x.tolist() for x in (graph.outputs[0], graph.initial[0], graph.final[0], scores))
    return {
        path: initial[path[0]]
        + final[path[-1]]
        + sum(arcs.get(step, -np.inf) for step in pairwise(path))
        + sum(row[outputs[state]] for row, state in zip(rows, path))
        for path in product(range(len(outputs)), repeat=len(rows))
    }


@pytest.mark.parametrize("seed", range(8))
def test_sweeps_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    graphs, lengths = [random_graph(rng, states, 3) for states in (4, 2, 3)], torch.tensor([5, 6, 1])
    scores = torch.from_numpy(rng.normal(size=(3, 6, 3)) * 10 ** (seed % 3))
    totals, shares, loops = posteriors(Graph.stack(graphs), scores, lengths)
    bests, states = best_path(Graph.stack(graphs), scores, lengths)
    for b, graph in enumerate(graphs):
        paths = every_path(graph, scores[b, : lengths[b]])
        total, expected, stays = np.logaddexp.reduce(list(paths.values())), np.zeros((6, 3)), np.zeros(4)
        for path, score in paths.items():
            if score > -np.inf:
                expected[np.arange(len(path)), graph.outputs[0, list(path)].numpy()] += np.exp(score - total)
                np.add.at(stays, [x for x, y in pairwise(path) if x == y], np.exp(score - total))
        assert totals[b].item() == pytest.approx(total) and bests[b].item() == pytest.approx(max(paths.values()))
        np.testing.assert_allclose(shares[b], expected, atol=1e-9)
        np.testing.assert_allclose(loops[b], stays, atol=1e-9)
        if total > -np.inf:
            assert paths[tuple(states[b, : lengths[b]].tolist())] == pytest.approx(bests[b].item())


def test_the_total_passes_gradcheck():
    graph = Graph.stack([random_graph(np.random.default_rng(seed), 4, 3, 0.9) for seed in range(2)])
    scores = torch.randn(2, 5, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: total_score(graph, x, torch.tensor([5, 3])), scores)


PHONES = ["<unk>", "<sil>", "a", "b", "c"]
LANGUAGE = Language(Tokenizer("phone", PHONES), lexicon=Lexicon.of({"x": ["a", "b c"], "y": ["c"]}))


def sequences(graph):
    """The outputs along every path that never stays in a state."""
    arcs, outputs = list(zip(graph.sources[0].tolist(), graph.targets[0].tolist())), graph.outputs[0].tolist()
    waiting, found = [[s] for s in range(len(outputs)) if graph.initial[0, s] > -np.inf], []
    for path in waiting:
        found += [tuple(outputs[s] for s in path)] * bool(graph.final[0, path[-1]] > -np.inf)
        waiting += [[*path, b] for a, b in arcs if a == path[-1] != b]
    return sorted(found)


def test_a_transcript_has_every_pronunciation_and_pause_in_its_context():
    tying = np.arange(125).reshape(5, 5, 5, 1)
    expected = []
    for before, said, between, after in product([[], [1]], [[2], [3, 4]], [[], [1]], [[], [1]]):
        phones = [1, *before, *said, *between, 4, *after, 1]
        expected.append(tuple(tying[p, left, right, 0] for left, p, right in zip(phones, phones[1:], phones[2:])))
    assert sequences(hmm.expand(hmm.word_network(["x", "y"], LANGUAGE), tying)) == sorted(expected)


def test_a_word_without_a_pronunciation_is_garbage():
    assert (0, 1) in sequences(hmm.expand(hmm.word_network(["zzz"], LANGUAGE), hmm.monophones(5, 2)))


def test_the_tree_splits_by_the_neighbour_that_matters():
    rng, contexts = np.random.default_rng(0), np.array(list(product(range(1, 5), range(1, 5), range(1, 5), [0])))
    means = 3.0 * contexts[:, 0] + 9 * ((contexts[:, 0] == 2) & (contexts[:, 1] == 4))
    frames = means[:, None] + rng.normal(size=(len(means), 200))
    statistics = np.stack([(frames**2).sum(1), frames.sum(1), np.full(len(means), 200)], 1)
    tying = tie_states(contexts, statistics, (5, 1), 6, 50)
    assert tying.max() == 5 and len({*tying[2, 4].ravel()}) == 1
    assert tying[2, 4, 0, 0] not in tying[2, 1:4]
