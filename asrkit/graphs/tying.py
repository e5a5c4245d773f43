"""Tying triphone states with a decision tree (Young, Odell and Woodland, 1994) whose questions come from the data.

Statistics are rows of `[x ** 2, x, 1]` summed over frames, as in `heads.gaussians`.
"""

import heapq
from itertools import count

import numpy as np

from asrkit.graphs.hmm import SILENCE

MOST_STATES = 32_000  # The tying table holds 16-bit numbers.
VARIANCE_FLOOR = 0.01


def _likelihood(statistics: np.ndarray) -> np.ndarray:
    """Of the frames under their own diagonal Gaussian, but for a constant for each frame."""
    frames = statistics[..., -1]
    squares, means = np.split(statistics[..., :-1] / np.maximum(frames, 1e-10)[..., None], 2, -1)
    return -0.5 * frames * np.log(np.maximum(squares - means**2, VARIANCE_FLOOR)).sum(-1)


def _totals(groups: np.ndarray, statistics: np.ndarray, size: int) -> np.ndarray:
    return (groups == np.arange(size)[:, None]) @ statistics


def cluster_phones(statistics: np.ndarray) -> np.ndarray:
    """(questions, phones) sets of phones: every cluster that arises from merging the two most alike, over and over."""
    seen = statistics[:, -1] > 0
    members = np.eye(len(statistics), dtype=bool)[seen]
    # With equal weights, a rare phone joins those that sound like it, and not merely whichever is handy.
    statistics, questions = statistics[seen] / statistics[seen, -1:], list(members.copy())
    while len(members) > 2:
        alone = _likelihood(statistics)
        losses = alone[:, None] + alone - _likelihood(statistics[:, None] + statistics)
        np.fill_diagonal(losses, np.inf)
        a, b = np.unravel_index(losses.argmin(), losses.shape)
        members[a], statistics[a] = members[a] | members[b], statistics[a] + statistics[b]
        questions.append(members[a].copy())
        members, statistics = np.delete(members, b, 0), np.delete(statistics, b, 0)
    return np.array(questions)


def tie_states(
    contexts: np.ndarray, statistics: np.ndarray, shape: tuple[int, int], most: int, least_frames: float
) -> np.ndarray:
    """Split the phones' states by their neighbours, always where the likelihood gains most.

    Silence and garbage are not split. Contexts that were never seen follow the same questions.

    Args:
        contexts, statistics: for each context that was seen, its phone, left, right and state, and its statistics.
        shape: how many phones there are, and states in each.
        most, least_frames: how many tied states there may be, and how few frames one may have.

    Returns:
        The tying table that `hmm.expand` takes.
    """
    phones, states = shape
    # A left neighbour matters by how it ends, and a right one by how it begins.
    questions = [
        np.concatenate([cluster_phones(_totals(contexts[rows, 0], statistics[rows], phones)) for rows in views])
        for edge in (states - 1, 0)
        for views in [(contexts[:, 3] == edge, contexts[:, 3] == states // 2)]
    ]
    tying, labels = np.empty((phones, phones, phones, states), np.int16), count()
    waiting: list[tuple[float, int, int, int, np.ndarray, int, np.ndarray]] = []

    def consider(leaf: int, phone: int, state: int, rows: np.ndarray) -> None:
        best = (0.0, 0, np.zeros(phones, bool))
        for side, asked in enumerate(questions if phone > SILENCE else ()):
            by_neighbour = _totals(contexts[rows, 1 + side], statistics[rows], phones)
            yes, no = asked @ by_neighbour, ~asked @ by_neighbour
            gains = _likelihood(yes) + _likelihood(no) - _likelihood(by_neighbour.sum(0))
            gains[np.minimum(yes[:, -1], no[:, -1]) < least_frames] = 0
            best = max(best, (gains.max(), side, asked[gains.argmax()]), key=lambda option: option[0])
        if best[0] > 0:
            heapq.heappush(waiting, (-best[0], leaf, phone, state, rows, *best[1:]))

    for phone, state in np.ndindex(shape):
        tying[phone, :, :, state] = leaf = next(labels)
        consider(leaf, phone, state, np.flatnonzero((contexts[:, 0] == phone) & (contexts[:, 3] == state)))
    while waiting and (new := next(labels)) < min(most, MOST_STATES):
        _, leaf, phone, state, rows, side, question = heapq.heappop(waiting)
        table = tying[phone, :, :, state]
        table[(table == leaf) & (question if side else question[:, None])] = new
        answers = question[contexts[rows, 1 + side]]
        consider(new, phone, state, rows[answers])
        consider(leaf, phone, state, rows[~answers])
    return tying
