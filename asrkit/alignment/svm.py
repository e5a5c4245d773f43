"""Boundary classifiers: a reduced SVM (Lee and Mangasarian, 2001) for each cluster of phone transitions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from asrkit.alignment.features import BANDS, ENERGIES, ENTROPIES, FRAME, specific
from asrkit.scoring.boundaries import CLASSES, transition_class

CENTRES = 150  # Of the kernel, in each cluster.
MOST_EXAMPLES = 6000  # True boundaries that one classifier, or one search for a number of clusters, is given.
ENOUGH = 8  # Boundaries that a transition needs to take part in the clustering.
LEAST_CLUSTER = 60
CLUSTER_COUNTS = (1, 2, 4, 8, 12, 16, 20)
FOLDS = 3
WIDTH, COST = 0.3, 1.0  # The kernel is exp(-WIDTH) at the mean distance from the mean.

Machine = dict[str, np.ndarray]


def _kernel(machine: Machine, raw: np.ndarray) -> np.ndarray:
    x = specific(raw, machine["entropy"], int(machine["band"])) * machine["scales"] - machine["origin"]
    centres = machine["centres"]
    return np.exp(2 * x @ centres.T - (x * x).sum(-1, keepdims=True) - (centres * centres).sum(1))


def decide(machine: Machine, raw: np.ndarray) -> np.ndarray:
    """Above 0 where these look like boundaries."""
    return _kernel(machine, raw) @ machine["weights"] + machine["bias"]


def _train(examples: np.ndarray) -> Machine:
    """From (N, 3, RAW) vectors: a true boundary, and places well before and after it, or NaN for want of one."""
    from sklearn.svm import LinearSVC

    rng = np.random.default_rng(0)
    examples = examples[rng.permutation(len(examples))[:MOST_EXAMPLES]]
    is_true = np.tile([True, False, False], len(examples))
    raw = examples.reshape(-1, examples.shape[2])
    raw, is_true = raw[known := ~np.isnan(raw[:, 0])], is_true[known]
    # The two sides of the boundary are the classes that the entropy's weights and the band should tell apart.
    left, right = (np.where(np.isnan(x), examples[:, 0], x)[:, :FRAME] for x in (examples[:, 1], examples[:, 2]))
    sides = LinearSVC(dual=False).fit(np.concatenate([left, right])[:, ENTROPIES], np.repeat([0, 1], len(left)))
    apart = np.abs(left.mean(0) - right.mean(0)) / (left.std(0) + right.std(0) + 1e-6)
    entropy, band = sides.coef_[0].reshape(BANDS), apart[ENERGIES].argmax()
    x = specific(raw, entropy, band)
    # A dimension counts for more the more its mean or its spread differs between boundaries and other places.
    deviation, (true, false) = x.std(0) + 1e-6, (x[is_true], x[~is_true])
    telling = (np.abs(true.mean(0) - false.mean(0)) + np.abs(true.std(0) - false.std(0))) / deviation + 0.05
    scales = np.sqrt(WIDTH * telling / telling.sum()) / deviation
    origin = x.mean(0) * scales
    machine = {"entropy": entropy, "band": band, "scales": scales, "origin": origin}
    machine["centres"] = x[rng.integers(len(x), size=CENTRES)] * scales - origin
    svm = LinearSVC(C=COST, dual=False).fit(_kernel(machine, raw), is_true)
    return {
        k: np.asarray(v, np.float32)
        for k, v in (machine | {"weights": svm.coef_[0], "bias": svm.intercept_[0]}).items()
    }


def _clusters(pairs: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray | None:
    """Each boundary's cluster, by k-means on the means of common transitions. Rare ones join the nearest."""
    from sklearn.cluster import KMeans

    _, kinds, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
    means = np.zeros((len(sizes), vectors.shape[1]))
    np.add.at(means, kinds, vectors / (vectors.std(0) + 1e-6) / sizes[kinds, None])
    if count == 1 or (common := sizes >= ENOUGH).sum() < count:
        return np.zeros(len(pairs), int) if count == 1 else None
    found = (
        KMeans(count, n_init=4, random_state=0).fit(means[common], sample_weight=sizes[common]).predict(means)[kinds]
    )
    return found if np.bincount(found, minlength=count).min() >= LEAST_CLUSTER else None


def _accuracy(examples: np.ndarray, clusters: np.ndarray) -> float:
    """By cross-validation over consecutive stretches, which keeps most speakers on one side."""
    right, every = 0, 1 + len(examples) // MOST_EXAMPLES
    examples, clusters = examples[::every], clusters[::every]
    for members in (examples[clusters == cluster] for cluster in np.unique(clusters)):
        folds = np.arange(len(members)) * FOLDS // len(members)
        for fold in range(FOLDS):
            if not np.isnan(members[folds != fold, 1:, 0]).all():
                right += (decide(_train(members[folds != fold]), members[folds == fold]) * [1, -1, -1] > 0).sum()
    return right


def train_machines(phones: Sequence[str], pairs: np.ndarray, examples: np.ndarray) -> dict[str, Any] | None:
    """Stacked machines, and `table`: the one for each pair of phones, or -1.

    Args:
        pairs, examples: each true boundary's (N, 2) phones, and its (N, 3, RAW) vectors as `_train` takes them.
    """
    classes = np.array([[transition_class(left, right) for right in phones] for left in phones])
    table, machines = np.full(classes.shape, -1), list[Machine]()
    for kind in range(len(CLASSES)):
        mine = classes[tuple(pairs.T)] == kind
        members, (lefts, rights) = examples[mine], pairs[mine].T
        if (~np.isnan(members[:, 1:, 0])).sum() < LEAST_CLUSTER:
            continue
        vectors = specific(members[:, 0], np.ones(BANDS), 0)
        options = [_clusters(lefts * len(phones) + rights, vectors, count) for count in CLUSTER_COUNTS]
        clusters = max((found for found in options if found is not None), key=lambda c: _accuracy(members, c))
        # A transition that was never seen goes where its two phones mostly went.
        votes = np.zeros((2, len(phones), clusters.max() + 1))
        for side, phone in enumerate((lefts, rights)):
            np.add.at(votes[side], (phone, clusters), 1)
        votes = (votes + 0.1) / (votes + 0.1).sum(2, keepdims=True)
        table = np.where(classes == kind, len(machines) + (votes[0][:, None] * votes[1]).argmax(2), table)
        table[lefts, rights] = len(machines) + clusters
        machines += [_train(members[clusters == cluster]) for cluster in range(clusters.max() + 1)]
    return (
        {key: np.stack([machine[key] for machine in machines]) for key in machines[0]} | {"table": table}
        if machines
        else None
    )


def scores(machines: dict[str, np.ndarray], pairs: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """(N, K) for (N, K, RAW) candidates, and NaN for a transition that has no machine."""
    clusters, found = machines["table"][tuple(pairs.T)], np.full(candidates.shape[:2], np.nan)
    for cluster in np.unique(clusters[clusters >= 0]):
        machine = {key: value[cluster] for key, value in machines.items() if key != "table"}
        found[clusters == cluster] = decide(machine, candidates[clusters == cluster])
    return found
