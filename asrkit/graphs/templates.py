"""Dynamic time warping as a graph, with Itakura's slope limits of 2:1 as its arcs."""

from collections.abc import Sequence

import numpy as np

from asrkit.graphs.graph import Graph


def template_graph(templates: Sequence[range], pauses: Sequence[int] = ()) -> tuple[Graph, np.ndarray]:
    """Any one of these runs of columns and then perhaps a pause, and for each state whether it is in a template.

    Each frame of the audio takes the template's next frame, skips one, or takes the same one again, but not twice
    running. So a template frame has two states, for its first use and its second.
    """
    outputs, arcs, initial, final = list[int](), list[tuple[int, int, float]](), dict[int, float](), dict[int, float]()
    for columns in templates:
        first, end = len(outputs), len(outputs) + 2 * len(columns)
        outputs += [column for column in columns for _ in range(2)]
        for state in range(first, end, 2):
            arcs.append((state, state + 1, 0.0))
            arcs += [(state + use, ahead, 0.0) for ahead in (state + 2, state + 4) if ahead < end for use in (0, 1)]
        initial[first] = final[end - 2] = final[end - 1] = 0.0
    spoken, quiet = len(outputs), range(len(outputs), len(outputs) + len(pauses))
    arcs += [(source, target, 0.0) for source in (*final, *quiet) for target in quiet]
    graph = Graph.of([*outputs, *pauses], arcs, initial, final | dict.fromkeys(quiet, 0.0))
    return graph, np.arange(quiet.stop) < spoken


def pause_graph(columns: Sequence[int]) -> Graph:
    """These columns in any order."""
    ends = dict.fromkeys(range(len(columns)), 0.0)
    return Graph.of(columns, [(source, target, 0.0) for source in ends for target in ends], ends, ends)
